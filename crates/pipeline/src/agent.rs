//! One turn of an agent: its prompt goes in through files, and its answer comes back through one.

use crate::answers::{self, Answer};
use crate::checkpoint::{Checkpoint, EventKind, OpenTask};
use crate::error::{Outcome, Trouble};
use crate::exchange::{ANSWER_FILE, DIFF_FILE, EXCHANGE, PROMPT_FILE};
use crate::gate::Gate;
use crate::issue::read_text;
use crate::journal::Journal;
use crate::presets::expand;
use crate::prompt::Role;
use crate::settings::RoleSettings;
use crate::shell::{Purpose, Shell};
use crate::worktree::Worktree;
use serde::de::DeserializeOwned;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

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

pub(crate) struct Agent<'a> {
    gate: Gate<'a>,
    worktree: Worktree,
    shell: Shell,
}

impl<'a> Agent<'a> {
    pub fn new(gate: Gate<'a>, worktree: Worktree, shell: Shell) -> Self {
        Self { gate, worktree, shell }
    }

    /// Lets the agent work in the worktree. The inner error says what is wrong with its answer.
    pub fn turn<T: DeserializeOwned>(
        &self,
        journal: &Journal<'_>,
        role: Role,
        settings: &RoleSettings,
    ) -> Outcome<Result<T, String>> {
        let (run, name) = (&journal.run, format!("{role:?}").to_lowercase());
        let task = match role {
            Role::Design | Role::Coding => run.task.as_ref(),
            _ => None,
        };
        let brief = match task {
            Some(task) => self.gate.settled_task(&task.id)?.brief,
            None => String::new(),
        };
        self.write_prompt(&run.prompt(role, settings.prompt.as_deref(), &brief))?;
        if role == Role::Review {
            self.write_diff(run)?;
        }

        let command = self.command(run, &name, settings, task)?;
        let ended = self.shell.run(journal, Purpose::Agent { role: &name, settings }, command);

        let text = self.read_answer(role);
        let folder = &journal.folder;
        self.move_exchange_to(
            &folder.logs().join(format!("{:03}-{name}.files", folder.logs_made())),
        )?;
        ended?;
        match text.and_then(|text| answers::parse(&text)) {
            Ok(Answer::Question(question)) => Err(Trouble::Question(question)),
            Ok(Answer::Given(answer)) => Ok(Ok(answer)),
            Err(problem) => {
                Ok(Err(format!("The answer in {ANSWER_FILE} can't be used: {problem}")))
            }
        }
    }

    fn write_prompt(&self, prompt: &str) -> Outcome {
        let root = self.worktree.path();
        let _ = fs::remove_dir_all(root.join(EXCHANGE));
        fs::create_dir(root.join(EXCHANGE))?;
        fs::write(root.join(EXCHANGE).join(".gitignore"), "*\n")?;
        Ok(fs::write(root.join(PROMPT_FILE), prompt)?)
    }

    fn write_diff(&self, run: &Checkpoint) -> Outcome {
        let output = format!("--output={DIFF_FILE}");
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
        Ok(())
    }

    fn command(
        &self,
        run: &Checkpoint,
        role: &str,
        settings: &RoleSettings,
        task: Option<&OpenTask>,
    ) -> Outcome<Command> {
        let root = self.worktree.path();
        let mut command = self.shell.command(run, &expand(run.settings.command_of(settings))?);
        for name in WITHHELD {
            command.env_remove(name);
        }
        let (id, token) = match task {
            Some(task) => (task.id.as_str(), task.token.as_str()),
            // With no token at all, `gate` would read the admin's.
            None => ("", "none"),
        };
        command
            .env("GATE_ROLE", role)
            .env("GATE_PROMPT_FILE", root.join(PROMPT_FILE))
            .env("GATE_ANSWER_FILE", root.join(ANSWER_FILE))
            .env("GATE_ADDR", &self.gate.runner.address)
            .env("GATE_TASK_ID", id)
            .env("GATE_TOKEN", token)
            .stdin(File::open(root.join(PROMPT_FILE))?);
        Ok(command)
    }

    fn read_answer(&self, role: Role) -> Result<String, String> {
        let file = self.worktree.path().join(ANSWER_FILE);
        if file.is_file() {
            read_text(&file).map_err(|problem| problem.to_string())
        } else if role == Role::Coding {
            Ok("{}".to_owned())
        } else {
            Err("there is none".to_owned())
        }
    }

    /// The agent may have removed the folder.
    fn move_exchange_to(&self, destination: &Path) -> Outcome {
        let exchange = self.worktree.path().join(EXCHANGE);
        match fs::rename(&exchange, destination) {
            Err(error) if exchange.exists() => Err(error.into()),
            _ => Ok(()),
        }
    }
}

/// Has the turn done again, with `problem` for its feedback, unless that has been tried too often.
pub(crate) fn repeat_turn(journal: &mut Journal<'_>, problem: String) -> Outcome {
    journal.run.spent.useless_turns += 1;
    journal.record(EventKind::Warning, &problem);
    if journal.run.spent.useless_turns >= MOST_USELESS_TURNS {
        return Err(Trouble::Fatal(format!(
            "{MOST_USELESS_TURNS} turns in a row were of no use. {problem}"
        )));
    }
    journal.run.feedback = Some(match &journal.run.feedback {
        Some(earlier) => format!("{earlier}\n\n{problem}"),
        None => problem,
    });
    Ok(())
}
