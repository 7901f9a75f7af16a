//! One turn of an agent, and the other commands that a user configures. None has an issue's text on its command line.

use crate::answers::{self, Answer};
use crate::driver::Driver;
use crate::error::{Outcome, Trouble};
use crate::exchange::{ANSWER_FILE, DIFF_FILE, EXCHANGE, PROMPT_FILE};
use crate::git::LOCATING_VARIABLES;
use crate::issue::read_text;
use crate::presets::expand;
use crate::process::Supervision;
use crate::prompt::Role;
use crate::settings::RoleSettings;
use serde::de::DeserializeOwned;
use std::fs::{self, File};
use std::process::{Command, Stdio};

const MOST_USELESS_TURNS: u32 = 3;
/// What would let an agent do more than its own task.
const WITHHELD: [&str; 6] = [
    "GATE_HOME",
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "SSH_AUTH_SOCK",
];

impl Driver<'_> {
    /// Lets the agent work in the worktree. The inner error says what is wrong with its answer.
    pub(crate) fn turn<T: DeserializeOwned>(
        &mut self,
        role: Role,
        settings: &RoleSettings,
    ) -> Outcome<Result<T, String>> {
        let name = format!("{role:?}").to_lowercase();
        let task = self.run.task.clone().filter(|_| matches!(role, Role::Design | Role::Coding));
        let brief = task
            .as_ref()
            .map(|task| self.gate.settled_task(&task.id))
            .transpose()?
            .unwrap_or_default()
            .brief;
        let prompt = self.run.prompt(role, settings.prompt.as_deref(), &brief);
        let root = self.worktree.path().to_owned();
        let _ = fs::remove_dir_all(root.join(EXCHANGE));
        fs::create_dir(root.join(EXCHANGE))?;
        fs::write(root.join(EXCHANGE).join(".gitignore"), "*\n")?;
        fs::write(root.join(PROMPT_FILE), &prompt)?;
        if role == Role::Review {
            let (output, run) = (format!("--output={DIFF_FILE}"), &self.run);
            self.worktree.git.run(&[
                "diff",
                "--no-ext-diff",
                "--no-textconv",
                "--no-color",
                "--text",
                &output,
                &run.base,
                &run.head,
            ])?;
        }

        let mut command = self.shell(&expand(self.run.settings.command_of(settings))?);
        WITHHELD.iter().for_each(|name| _ = command.env_remove(name));
        command
            .env("GATE_ROLE", &name)
            .env("GATE_PROMPT_FILE", root.join(PROMPT_FILE))
            .env("GATE_ANSWER_FILE", root.join(ANSWER_FILE));
        // With no token at all, `gate` would read the admin's.
        let (id, token) =
            task.map_or((String::new(), "none".to_owned()), |task| (task.id, task.token));
        command
            .env("GATE_ADDR", &self.gate.runner.address)
            .env("GATE_TASK_ID", id)
            .env("GATE_TOKEN", token);
        command.stdin(File::open(root.join(PROMPT_FILE))?);
        let subject = format!(
            "the {name} agent{}",
            settings.name.as_ref().map(|name| format!(" `{name}`")).unwrap_or_default()
        );
        let ended = self.supervise(&subject, &name, command, Some(settings));

        let file = root.join(ANSWER_FILE);
        let text = file.is_file().then(|| read_text(&file).map_err(|problem| problem.to_string()));
        let kept = self.folder.logs().join(format!("{:03}-{name}.files", self.logs_made()));
        fs::rename(root.join(EXCHANGE), kept)
            .or_else(|error| if root.join(EXCHANGE).exists() { Err(error) } else { Ok(()) })?;
        ended?;
        let text = text.unwrap_or_else(|| {
            if role == Role::Coding { Ok("{}".to_owned()) } else { Err("there is none".to_owned()) }
        });
        match text.and_then(|text| answers::parse(&text)) {
            Ok(Answer::Question(question)) => Err(Trouble::Question(question)),
            Ok(Answer::Given(answer)) => Ok(Ok(answer)),
            Err(problem) => {
                Ok(Err(format!("The answer in {ANSWER_FILE} can't be used: {problem}")))
            }
        }
    }

    /// Has the turn done again, with `problem` for its feedback, unless that has been tried too often.
    pub(crate) fn repeat_turn(&mut self, problem: String) -> Outcome {
        self.run.spent.useless_turns += 1;
        self.record("warning", &problem);
        if self.run.spent.useless_turns >= MOST_USELESS_TURNS {
            return Err(Trouble::Fatal(format!(
                "{MOST_USELESS_TURNS} turns in a row were of no use. {problem}"
            )));
        }
        self.run.feedback = Some(
            self.run
                .feedback
                .take()
                .map_or(problem.clone(), |earlier| format!("{earlier}\n\n{problem}")),
        );
        Ok(())
    }

    pub(crate) fn set_up(&mut self) -> Outcome {
        let Some(script) = self.run.settings.setup.clone() else { return Ok(()) };
        let mut command = self.shell(&script);
        // It may run the work's own install scripts.
        command.env_remove("GATE_HOME").env("GATE_TOKEN", "none");
        self.supervise("the set-up command", "setup", command, None)?;
        // What is judged is what is committed, so a lock file that it has rewritten is put back.
        self.worktree.git.run(&["reset", "--quiet", "--hard"]).map(drop)
    }

    pub(crate) fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        LOCATING_VARIABLES.iter().for_each(|name| _ = command.env_remove(name));
        command
            .args(["-c", script])
            .current_dir(self.worktree.path())
            .env("PWD", self.worktree.path())
            .stdin(Stdio::null());
        command.env("GATE_PIPELINE_ID", &self.run.id).env("GATE_CHECKOUT", &self.repository.root);
        command
    }

    fn logs_made(&self) -> usize {
        fs::read_dir(self.folder.logs())
            .into_iter()
            .flatten()
            .flatten()
            .filter(|file| file.path().extension() == Some("log".as_ref()))
            .count()
    }

    pub(crate) fn supervise(
        &self,
        subject: &str,
        kind: &str,
        mut command: Command,
        role: Option<&RoleSettings>,
    ) -> Outcome {
        fs::create_dir_all(self.folder.logs())?;
        let path = self.folder.logs().join(format!("{:03}-{kind}.log", self.logs_made() + 1));
        let log = File::options().read(true).append(true).create(true).open(path)?;
        self.tell("step", format!("running {subject}"));
        let supervision = Supervision {
            subject,
            time_limit: self.run.settings.time_limit(role),
            cancel_request: Some(&self.folder.cancel_request()),
            lock: self.repository.git.lock.as_deref(),
            spares_children: kind == "deploy",
        };
        supervision.run(command.stdout(log.try_clone()?), &log)
    }
}
