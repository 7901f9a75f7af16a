//! The commands of `gate`, and the code that each leads to.

use crate::arguments::{Author, MachineArguments, SelectionArguments};
use crate::commands::{
    attest, audit, check, completions, decide, dispatch, doctor, hook, init, overview, pipeline,
    submit, tasks, transfer, workers,
};
use crate::exit::Outcome;
use crate::render::Printer;
use crate::selftest;
use clap::{CommandFactory, Parser, Subcommand};
use gate_client::connection;
use std::path::PathBuf;

const AFTER_HELP: &str = "\
Exit codes:
  0 verified or done, 1 rejected, 2 wrong usage or contract, 3 the gate could not judge, 4 escalated to a person

Environment:
  GATE_HOME   The state folder [default: ~/.local/state/gate]
  GATE_ADDR   Another runner, as unix:///path or https://host:port. When unset, gate starts one in GATE_HOME if need be
  GATE_CA     The certificate of the authority that vouches for it [default: the system's]
  GATE_TOKEN  The bearer token [default: admin.token in GATE_HOME]";

/// An acceptance gate for coding agents. A worker can only submit; the gate decides whether the work is verified.
#[derive(Parser)]
#[command(name = "gate", version, after_help = AFTER_HELP)]
pub struct Arguments {
    /// Print one JSON document on standard output (for `watch` and a pipeline's progress, one a line)
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Look at the project, write a gate.toml for it, and try that once
    Init(init::InitArguments),
    /// Have the gate judge each turn of a coding agent
    #[command(subcommand)]
    Hook(hook::HookCommand),
    #[command(flatten)]
    Task(TaskCommand),
    /// Judge the workspace against a commit, in this process, with no runner
    Check(check::CheckArguments),
    /// Have a coding agent take issues to verified branches, merges or pull requests
    #[command(subcommand)]
    Pipeline(pipeline::PipelineCommand),
    /// Read a sample of verified work, and record whether each is sound or escaped
    Audit(audit::AuditArguments),
    /// Run known good and known bad deliveries through the checks
    Selftest(selftest::SelftestArguments),
    /// Say whether this machine has what the gate needs, and how to get what it lacks
    Doctor(MachineArguments),
    /// Fill a new state folder from an export, while no runner is up there
    Import { file: PathBuf },
    /// Print the script that completes gate's arguments in a shell
    Completions { shell: clap_complete::Shell },
}

/// The commands that talk to a runner.
#[derive(Subcommand)]
pub enum TaskCommand {
    /// Start a task: freeze the contract and the baseline, and print the brief
    Dispatch(dispatch::DispatchArguments),
    /// Claim that a task is done, and wait for the verdict
    Submit {
        id: String,
        /// Return once the workspace is frozen
        #[arg(long)]
        no_wait: bool,
        /// For a task that was uploaded: the folder with the work [default: the one that it was dispatched from]
        #[arg(long, value_name = "DIR")]
        workspace: Option<PathBuf>,
    },
    /// Show a task's state and its verdicts
    Status { id: String },
    /// List tasks, newest first
    List {
        /// Only tasks in this state
        #[arg(long)]
        state: Option<tasks::State>,
        /// The most tasks to list
        #[arg(long, default_value = "100", value_name = "COUNT")]
        limit: std::num::NonZeroU32,
    },
    /// Follow one task from its start until it is verified or cancelled, or every task from now on
    Watch {
        id: Option<String>,
        /// Begin after the event with this sequence number
        #[arg(long, value_name = "SEQUENCE")]
        after: Option<u64>,
    },
    /// Print the output of an attempt's commands
    Logs {
        id: String,
        /// Which attempt; 0 is the baseline's run [default: the latest]
        #[arg(long, value_name = "NUMBER")]
        attempt: Option<u32>,
    },
    /// Print how an attempt differs from the baseline
    Diff {
        id: String,
        /// Which attempt [default: the latest]
        #[arg(long, value_name = "NUMBER")]
        attempt: Option<u32>,
    },
    /// Open the live board in a browser, and print its address
    Ui {
        /// Only print the address
        #[arg(long)]
        no_open: bool,
    },
    /// Print pass rates, where attempts fail and take their time, and how well hints work
    Stats(SelectionArguments),
    /// Print the rules of a task
    Brief { id: String },
    /// Say, as the worker, that the tests or the task are wrong
    Dispute {
        id: String,
        /// What is wrong, for the person who will decide
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
    /// Send an escalated task back to work with a fresh budget
    Resume {
        id: String,
        /// A contract to take the old one's place
        #[arg(long, value_name = "FILE")]
        contract: Option<PathBuf>,
        /// Lock the tests as the workspace has them now. Read them first: the worker may have edited them
        #[arg(long)]
        relock: bool,
        /// For a task that was uploaded: the folder to relock from [default: the one that it was dispatched from]
        #[arg(long, value_name = "DIR", requires = "relock")]
        workspace: Option<PathBuf>,
        #[command(flatten)]
        by: Author,
    },
    /// Print a task's whole history as Markdown
    Report { id: String },
    /// Get a signed record that a tree was verified, or check one
    #[command(subcommand)]
    Attest(attest::AttestCommand),
    /// Manage the keys of the workers that a runner with --nats hands its runs to
    #[command(subcommand)]
    Worker(workers::WorkerCommand),
    /// Write every task, verdict, tree and log to a new file
    Export { file: PathBuf },
    /// End a task and its processes
    Cancel {
        id: String,
        #[command(flatten)]
        by: Author,
    },
}

pub fn run(command: Command, printer: Printer) -> Outcome {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
    match command {
        Command::Init(arguments) => init::run(&arguments, printer),
        Command::Hook(hook::HookCommand::Install(it)) => {
            hook::install(it.agent, &it.workspace, printer)
        }
        Command::Hook(hook::HookCommand::Uninstall(it)) => {
            runtime()?.block_on(hook::uninstall(it.agent, &it.workspace, printer))
        }
        Command::Hook(hook::HookCommand::Run { agent }) => runtime()?.block_on(hook::run(agent)),
        Command::Completions { shell } => completions::print(shell, Arguments::command(), printer),
        Command::Check(arguments) => check::run(&arguments, printer),
        Command::Pipeline(command) => pipeline::run(command, printer),
        Command::Audit(arguments) => audit::run(&runtime()?, arguments, printer),
        Command::Selftest(arguments) => selftest::run(&arguments, printer),
        Command::Doctor(machine) => doctor::run(&runtime()?, &machine.confinement(), printer),
        Command::Import { file } => transfer::import(&file, printer),
        Command::Task(command) => runtime()?.block_on(run_on_runner(command, printer)),
    }
}

async fn run_on_runner(command: TaskCommand, printer: Printer) -> Outcome {
    let connect = connection::connect;
    match command {
        TaskCommand::Dispatch(arguments) => dispatch::run(arguments, printer).await,
        TaskCommand::Submit { id, no_wait, workspace } => {
            submit::run(id, no_wait, workspace.as_deref(), printer).await
        }
        TaskCommand::Attest(command) => attest::run(command, printer).await,
        TaskCommand::Worker(command) => workers::run(command, printer).await,
        TaskCommand::Status { id } => tasks::status(connect().await?, id, printer).await,
        TaskCommand::List { state, limit } => {
            tasks::list(connect().await?, state, limit.get(), printer).await
        }
        TaskCommand::Watch { id, after } => {
            tasks::watch(connect().await?, id, after, printer).await
        }
        TaskCommand::Logs { id, attempt } => {
            tasks::logs(connect().await?, id, attempt, printer).await
        }
        TaskCommand::Diff { id, attempt } => {
            tasks::diff(connect().await?, id, attempt, printer).await
        }
        TaskCommand::Ui { no_open } => overview::ui(connect().await?, no_open, printer).await,
        TaskCommand::Stats(selection) => {
            overview::stats(connect().await?, &selection, printer).await
        }
        TaskCommand::Brief { id } => tasks::brief(connect().await?, id, printer).await,
        TaskCommand::Report { id } => tasks::report(connect().await?, id, printer).await,
        TaskCommand::Export { file } => transfer::export(connect().await?, &file, printer).await,
        TaskCommand::Dispute { id, reason } => decide::dispute(id, reason, printer).await,
        TaskCommand::Resume { id, contract, relock, workspace, by } => {
            decide::resume(id, contract.as_deref(), relock, workspace.as_deref(), by.by, printer)
                .await
        }
        TaskCommand::Cancel { id, by } => decide::cancel(id, by.by, printer).await,
    }
}
