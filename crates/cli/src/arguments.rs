use crate::commands::hook::HookCommand;
use crate::exit::{Failure, Outcome};
use clap::{Args, Parser, Subcommand, ValueEnum};
use gate_api::v1;
use gate_contract::{Pattern, Size};
use gate_sandbox::{Confinement, Isolation};
use gate_server::typed;
use gate_snapshot::TreeLimits;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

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
    Init(InitArguments),
    /// Have the gate judge each turn of a coding agent
    #[command(subcommand)]
    Hook(HookCommand),
    #[command(flatten)]
    Task(TaskCommand),
    /// Judge the workspace against a commit, in this process, with no runner
    Check(CheckArguments),
    /// Have a coding agent take issues to verified branches, merges or pull requests
    #[command(subcommand)]
    Pipeline(crate::commands::pipeline::PipelineCommand),
    /// Read a sample of verified work, and record whether each is sound or escaped
    Audit(AuditArguments),
    /// Run known good and known bad deliveries through the checks
    Selftest(SelftestArguments),
    /// Say whether this machine has what the gate needs, and how to get what it lacks
    Doctor(MachineArguments),
    /// Fill a new state folder from an export, while no runner is up there
    Import { file: PathBuf },
    /// Print the script that completes gate's arguments in a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct InitArguments {
    /// The project's folder
    #[arg(long, default_value = ".", value_name = "DIR")]
    pub workspace: PathBuf,
    /// Replace a gate.toml that exists
    #[arg(long)]
    pub force: bool,
    /// List the tests that fail in the sandbox under known_failures, so that work is judged without them
    #[arg(long)]
    pub accept_failures: bool,
    #[command(flatten)]
    pub machine: MachineArguments,
}

#[derive(Args)]
pub struct ReportArguments {
    /// Also write the verdict as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Also write the findings as SARIF
    #[arg(long, value_name = "FILE")]
    pub sarif: Option<PathBuf>,
    /// Also write the verdict as Markdown
    #[arg(long, value_name = "FILE")]
    pub markdown: Option<PathBuf>,
}

/// The commands that talk to a runner.
#[derive(Subcommand)]
pub enum TaskCommand {
    /// Start a task: freeze the contract and the baseline, and print the brief
    Dispatch(DispatchArguments),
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
        state: Option<State>,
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
    Attest(crate::commands::attest::AttestCommand),
    /// Manage the keys of the workers that a runner with --nats hands its runs to
    #[command(subcommand)]
    Worker(crate::commands::workers::WorkerCommand),
    /// Write every task, verdict, tree and log to a new file
    Export { file: PathBuf },
    /// End a task and its processes
    Cancel {
        id: String,
        #[command(flatten)]
        by: Author,
    },
}

#[derive(Args)]
pub struct Author {
    /// Who decided this, for the record
    #[arg(long, env = "USER", default_value = "", hide_env_values = true, value_name = "NAME")]
    pub by: String,
}

#[derive(Args)]
pub struct SelectionArguments {
    /// Only verdicts from this time on: how long ago, as in 7d, or a date or a time in UTC
    #[arg(long, value_name = "TIME", value_parser = typed::parse_time)]
    since: Option<SystemTime>,
    /// Only verdicts before this time
    #[arg(long, value_name = "TIME", value_parser = typed::parse_time)]
    until: Option<SystemTime>,
    /// Only tasks with this label, such as agent=claude. May be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    label: Vec<String>,
}

impl SelectionArguments {
    pub fn wire(&self) -> Outcome<v1::Selection> {
        Ok(v1::Selection {
            since: self.since.map(Into::into),
            until: self.until.map(Into::into),
            labels: labels(&self.label)?,
        })
    }
}

pub fn labels(given: &[String]) -> Outcome<BTreeMap<String, String>> {
    typed::parse_labels(given.iter().map(String::as_str)).map_err(Failure::usage)
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct AuditArguments {
    #[command(subcommand)]
    pub command: Option<AuditCommand>,
    /// How many tasks to draw. Those with warnings come first
    #[arg(long, default_value = "5", value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..=100))]
    pub count: u32,
    /// The same seed draws the same tasks [default: a random one]
    #[arg(long, value_name = "NUMBER")]
    pub seed: Option<u64>,
    #[command(flatten)]
    pub selection: SelectionArguments,
    #[command(flatten)]
    pub by: Author,
}

#[derive(Subcommand)]
pub enum AuditCommand {
    /// Record that a verified task's work is right
    Sound(AuditNote),
    /// Record that a verified task's work is wrong. Its verdict stays as it is
    Escaped(AuditNote),
    /// Write an escaped task as a self-test case, which fails until the gate rejects that work
    Export {
        id: String,
        /// A folder of cases. This one goes into DIR/ID
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        #[command(flatten)]
        machine: MachineArguments,
    },
}

#[derive(Args)]
pub struct AuditNote {
    pub id: String,
    /// What you found. An escape needs one
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
    #[command(flatten)]
    pub by: Author,
}

/// What every program that runs checks is told of the machine.
#[derive(Args)]
pub struct MachineArguments {
    /// `namespace`, or the weaker `process` where there are no user namespaces
    #[arg(long, env = "GATE_ISOLATION", default_value = "namespace", value_name = "KIND")]
    isolation: Isolation,
    /// A cgroup beneath which each command gets its own. For cgroups v1, give the memory and the pids one
    #[arg(long, env = "GATE_CGROUP", value_delimiter = ':', value_name = "DIR")]
    cgroup: Vec<PathBuf>,
    /// The most files that a workspace may have, dependency folders aside
    #[arg(long, env = "GATE_MAX_FILES", default_value_t = TreeLimits::default().files, value_name = "COUNT")]
    max_files: u64,
    /// The most that those files may hold
    #[arg(long, env = "GATE_MAX_BYTES", default_value = "8GiB", value_name = "SIZE", value_parser = parse_size)]
    max_bytes: u64,
}

impl MachineArguments {
    pub fn confinement(&self) -> Confinement {
        Confinement { isolation: self.isolation, cgroups: self.cgroup.clone() }
    }

    pub fn tree_limits(&self) -> TreeLimits {
        TreeLimits { files: self.max_files, bytes: self.max_bytes }
    }
}

pub fn parse_size(text: &str) -> Result<u64, String> {
    Size::try_from(text.to_owned()).map(|size| size.0)
}

#[derive(Args)]
pub struct DispatchArguments {
    /// Letters, digits, `.`, `_` and `-`
    pub id: String,
    /// The contract, in TOML or JSON [default: gate.toml, in the workspace or else here]
    #[arg(long, value_name = "FILE")]
    pub contract: Option<PathBuf>,
    /// The folder in which the work is done
    #[arg(long, default_value = ".", value_name = "DIR")]
    pub workspace: PathBuf,
    /// Also wait for the baseline's run of the tests, and say what it found
    #[arg(long)]
    pub wait: bool,
    /// For a runner on another machine: take the baseline from the merge base with this branch or commit, as `gate check` does
    #[arg(long, value_name = "REF")]
    pub base: Option<String>,
    /// A label for `gate stats` to filter by, such as agent=claude or model=NAME. May be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub label: Vec<String>,
}

#[derive(Args)]
pub struct CheckArguments {
    /// The contract, in TOML or JSON [default: gate.toml as the baseline has it]
    #[arg(long, value_name = "FILE")]
    pub contract: Option<PathBuf>,
    /// The folder to judge
    #[arg(long, default_value = ".", value_name = "DIR")]
    pub workspace: PathBuf,
    /// The branch or commit that the work started from. The baseline is its merge base with HEAD
    #[arg(long, default_value = "HEAD", value_name = "REF")]
    pub base: String,
    /// Approve changes to these locked files. May be repeated
    #[arg(long, value_name = "GLOB")]
    pub unlock: Vec<Pattern>,
    #[command(flatten)]
    pub reports: ReportArguments,
    #[command(flatten)]
    pub machine: MachineArguments,
}

#[derive(Args)]
pub struct SelftestArguments {
    /// A folder of cases, or one case [default: the cases that are built in]
    #[arg(value_name = "DIR")]
    pub folder: Option<PathBuf>,
    /// Only the cases whose name has this text. May be repeated
    #[arg(long, value_name = "TEXT")]
    pub filter: Vec<String>,
    /// Use copies in place of overlays, as on a machine with an older bubblewrap
    #[arg(long)]
    pub copies: bool,
    /// Upload each case to the runner, which must have this machine's tools and temporary folder, and have it judged there
    #[arg(long, conflicts_with = "copies")]
    pub remote: bool,
    /// Print every verdict, and not only those of missed cases
    #[arg(long, short)]
    pub verbose: bool,
    #[command(flatten)]
    pub machine: MachineArguments,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum State {
    Pending,
    Running,
    Submitted,
    Verifying,
    Verified,
    Rejected,
    Escalated,
    Cancelled,
}
