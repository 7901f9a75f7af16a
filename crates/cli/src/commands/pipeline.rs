//! `gate pipeline`: its arguments, and how its runs are shown.

use crate::arguments::{Author, labels};
use crate::exit::{Exit, Failure, Outcome};
use crate::render::{PipelineProgress, Printer, pipeline_outcomes, plain};
use clap::{Args, Subcommand};
use gate_api::{Client, v1};
use gate_checks::Variables;
use gate_client::{ClientError, ClientResult, address, connection, dispatch, paths, tasks, upload};
use gate_pipeline::{Activity, Decision, Link, Options, Pipeline, Runner, Stage, Status, Trouble};
use gate_snapshot::Digest;
use serde_json::json;
use std::path::{Path, PathBuf};

#[derive(Subcommand)]
pub enum PipelineCommand {
    /// Take each issue through analysis, design, coding, the gate and review, to a branch, a merge or a pull request
    Run(Box<RunArguments>),
    /// List this repository's runs, or show all there is to know of one
    Status { id: Option<String> },
    /// Pass the review that a run waits for, and go on with it
    Approve(Subject),
    /// Send the work under review back, and go on with it
    Reject {
        #[command(flatten)]
        subject: Subject,
        /// What is wrong, for the agent
        #[arg(long, value_name = "TEXT")]
        note: String,
    },
    /// Answer the question that a run has asked, and go on with it
    Answer {
        #[command(flatten)]
        subject: Subject,
        text: String,
    },
    /// Go on with a run that was interrupted, failed or was escalated, or else with all that were interrupted
    Resume {
        id: Option<String>,
        /// Advice for the agent
        #[arg(long, value_name = "TEXT", requires = "id")]
        note: Option<String>,
        #[command(flatten)]
        commands: CommandArguments,
        #[command(flatten)]
        by: Author,
    },
    /// End a run and its processes. A branch with work on it is kept
    Cancel(Subject),
}

#[derive(Args)]
pub struct Subject {
    id: String,
    #[command(flatten)]
    by: Author,
}

#[derive(Args)]
pub struct CommandArguments {
    /// The settings, which these options outrank [default for a new run: gate-pipeline.toml in the repository]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A shell command that gets its prompt on standard input, or a preset: claude, codex, gemini or mini-swe-agent. `@claude ARGS` adds arguments
    #[arg(long, value_name = "COMMAND")]
    agent: Option<String>,
    /// A shell command that installs the project's dependencies in a new worktree
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
    /// The time limit of one turn of an agent, and of each other command [default: 30m]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<String>,
}

#[derive(Args)]
pub struct RunArguments {
    /// Files, sentences, or numbers of GitHub issues
    #[arg(long, required = true, num_args = 1.., value_name = "ISSUE")]
    issue: Vec<String>,
    #[command(flatten)]
    commands: CommandArguments,
    /// Where it pauses for a person: at all three reviews, at the design review, or at none [default: collaborative]
    #[arg(long, value_parser = ["manual", "collaborative", "trust"], ignore_case = true)]
    mode: Option<String>,
    /// The branch to start from [default: production, or else staging, or else the current one]
    #[arg(long, value_name = "BRANCH")]
    base: Option<String>,
    /// Merge into this branch before the staging review
    #[arg(long, value_name = "BRANCH")]
    staging: Option<String>,
    /// Merge into this branch at the end [default: leave the work on its own branch]
    #[arg(long, value_name = "BRANCH")]
    production: Option<String>,
    /// Open a pull request at the end, with `gh`
    #[arg(long)]
    pr: bool,
    /// Fetch those branches from this remote, and push to it [default with --pr: origin]
    #[arg(long, value_name = "NAME")]
    remote: Option<String>,
    /// The contract that each issue's own is built on [default: gate.toml]
    #[arg(long, value_name = "FILE")]
    contract: Option<PathBuf>,
    /// How many issues are worked on at once [default: 6]
    #[arg(long, short, value_name = "COUNT")]
    jobs: Option<std::num::NonZeroU16>,
    /// A label for its tasks, such as model=NAME. May be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    label: Vec<String>,
}

fn given<const N: usize>(
    values: [(&str, Option<String>); N],
) -> impl Iterator<Item = (String, toml::Value)> {
    values.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?.into())))
}

impl CommandArguments {
    fn options(self) -> Options {
        let values =
            given([("agent", self.agent), ("setup", self.setup), ("timeout", self.timeout)]);
        Options { file: self.config, values: values.collect() }
    }
}

impl RunArguments {
    fn options(self) -> Outcome<Options> {
        let mut options = self.commands.options();
        let contract = match self.contract {
            Some(path) => Some(paths::as_text(std::path::absolute(path)?)?),
            None => None,
        };
        options.values.extend(given([
            ("mode", self.mode.map(|mode| mode.to_lowercase())),
            ("base", self.base),
            ("staging.branch", self.staging),
            ("production.branch", self.production),
            ("remote", self.remote),
            ("contract", contract),
        ]));
        if self.pr {
            options.values.insert("pr".to_owned(), true.into());
        }
        options
            .values
            .extend(self.jobs.map(|jobs| ("jobs".to_owned(), i64::from(jobs.get()).into())));
        options.values.extend(
            labels(&self.label)?
                .into_iter()
                .map(|(key, value)| (format!("labels.{key}"), value.into())),
        );
        Ok(options)
    }
}

impl From<Trouble> for Failure {
    fn from(trouble: Trouble) -> Self {
        if matches!(trouble, Trouble::Usage(_)) {
            Self::usage(trouble)
        } else {
            Self::could_not_judge(trouble)
        }
    }
}

struct Connection {
    runtime: tokio::runtime::Handle,
    is_remote: bool,
}

impl Connection {
    fn call<T>(&self, call: impl AsyncFnOnce(Client) -> ClientResult<T>) -> Result<T, Trouble> {
        let result = self.runtime.block_on(async { call(connection::connect().await?).await });
        result.map_err(|error| match error {
            ClientError::Usage(message) => Trouble::Usage(message),
            other => Trouble::Transient(other.to_string()),
        })
    }
}

impl Link for Connection {
    fn connect(&self) -> Result<Client, Trouble> {
        self.call(async |client| Ok(client))
    }

    fn add_variables(&self, request: &mut v1::CreateTaskRequest) -> Result<(), Trouble> {
        dispatch::add_variables(request, Variables::of_this_process())
            .map_err(|error| Trouble::Usage(error.to_string()))
    }

    fn upload_baseline(&self, request: &mut v1::CreateTaskRequest) -> Result<(), Trouble> {
        if self.is_remote {
            self.call(async |mut client| upload::baseline(&mut client, request, None).await)
                .map(drop)
        } else {
            Ok(())
        }
    }

    fn upload_work(&self, task_id: &str) -> Result<String, Trouble> {
        let send = async |mut client| {
            let task = tasks::get_task(&mut client, task_id, v1::Wait::Unspecified).await?;
            upload::work(&mut client, &task, None).await
        };
        if self.is_remote { self.call(send) } else { Ok(String::new()) }
    }
}

pub fn run(command: PipelineCommand, printer: Printer) -> Outcome {
    let (runtime, home) = (
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?,
        address::home()?,
    );
    let runner = Runner {
        address: address::named_address()?.unwrap_or_else(|| address::socket_address(&home)),
        runtime: runtime.handle().clone(),
        link: Box::new(Connection {
            runtime: runtime.handle().clone(),
            is_remote: address::is_remote()?,
        }),
    };
    // Beside the state folder, since no workspace may lie inside that.
    let state_of = |git: &Path| {
        let name = git.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        let runs = home.path().with_file_name(format!(
            "{}-pipelines",
            home.path().file_name().unwrap_or_default().display()
        ));
        runs.join(format!("{name}-{}", &Digest::of(git.as_os_str().as_encoded_bytes()).hex()[..8]))
    };
    let progress = PipelineProgress::new(printer);
    let listener = |event: &gate_pipeline::Event| progress.show(event);
    let pipeline = Pipeline::open(&std::env::current_dir()?, state_of, &runner, &listener)?;

    let is_cancel = matches!(command, PipelineCommand::Cancel(_));
    let decide =
        |subject: Subject, decision| pipeline.decide(&subject.id, decision, &subject.by.by);
    let runs = match command {
        PipelineCommand::Status { id } => {
            return show(&pipeline.status(id.as_deref())?, id.is_some(), printer);
        }
        PipelineCommand::Run(arguments) => {
            pipeline.run(&arguments.issue.clone(), &arguments.options()?)
        }
        PipelineCommand::Approve(subject) => decide(subject, Decision::Approve),
        PipelineCommand::Reject { subject, note } => decide(subject, Decision::Reject(note)),
        PipelineCommand::Answer { subject, text } => decide(subject, Decision::Answer(text)),
        PipelineCommand::Cancel(subject) => decide(subject, Decision::Cancel),
        PipelineCommand::Resume { id: None, commands, .. } => {
            pipeline.resume_all(&commands.options())
        }
        PipelineCommand::Resume { id: Some(id), note, commands, by } => {
            decide(Subject { id, by }, Decision::Resume(note, commands.options()))
        }
    };
    progress.finish();
    let runs = runs?;
    let text = || {
        if runs.is_empty() {
            "No run was interrupted.\n".to_owned()
        } else {
            format!("\n{}", pipeline_outcomes(&runs, true))
        }
    };
    printer.line(&json!({ "event": "result", "runs": runs }), text);
    let exit_of = |run: &Status| match run.stage {
        Stage::Completed => Exit::Done,
        Stage::Cancelled if is_cancel => Exit::Done,
        Stage::Cancelled => Exit::Rejected,
        Stage::Failed => Exit::CouldNotJudge,
        _ => Exit::Escalated,
    };
    Ok(runs.iter().map(exit_of).max_by_key(|exit| *exit as u8).unwrap_or(Exit::Done))
}

fn show(runs: &[Status], is_one: bool, printer: Printer) -> Outcome {
    match runs {
        [run] if is_one => {
            let idle = if run.activity == Activity::Interrupted {
                format!("\nIt was interrupted. {}\n", run.next.join(" "))
            } else {
                String::new()
            };
            printer.document(run, || {
                plain(&format!(
                    "{}{}\nPrompts, answers and logs are in {}\n",
                    run.report,
                    idle,
                    run.folder.display()
                ))
            });
        }
        [] => printer
            .document(&json!({ "runs": runs }), || "This repository has no run.\n".to_owned()),
        _ => printer.document(&json!({ "runs": runs }), || pipeline_outcomes(runs, false)),
    }
    Ok(Exit::Done)
}
