use crate::arguments::{MachineArguments, parse_size};
use crate::exit::Exit;
use clap::parser::ValueSource;
use clap::{CommandFactory, Parser};
use gate_engine::Settings;
use gate_server::{Home, ServeError, Serving};
use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Duration;
use tracing_subscriber::EnvFilter;

/// The exit status when another runner has the state folder.
pub const ALREADY_RUNNING: u8 = Exit::Usage as u8;

/// The daemon that decides whether a task is verified. It serves gRPC on gate.sock in GATE_HOME, in the foreground.
#[derive(Parser)]
#[command(name = "gate-runner", version)]
struct Arguments {
    /// How many submissions are checked at once [default: the number of processors]
    #[arg(long, short, env = "GATE_JOBS", value_name = "COUNT")]
    jobs: Option<std::num::NonZeroU16>,
    /// The most submissions that may await a verdict
    #[arg(long, env = "GATE_MAX_QUEUE", default_value = "10000", value_name = "COUNT")]
    max_queue: NonZeroUsize,
    #[command(flatten)]
    machine: MachineArguments,
    /// How much of old snapshots and logs is kept. Verdicts always are
    #[arg(long, env = "GATE_KEEP", default_value = "10GiB", value_name = "SIZE", value_parser = parse_size)]
    keep: u64,
    /// A shell command that is given the report of each escalated task on standard input
    #[arg(long, env = "GATE_ON_ESCALATE", value_name = "COMMAND")]
    on_escalate: Option<String>,
    /// How long verifications that are under way get to end after SIGTERM. The next start takes up the rest
    #[arg(long, env = "GATE_DRAIN", default_value = "60s", value_name = "DURATION", value_parser = humantime::parse_duration)]
    drain: Duration,
    /// Serve the board and the metrics at this loopback address from the start [default: a free port, from the first `gate ui` on]
    #[arg(long, env = "GATE_BOARD", value_name = "HOST:PORT", value_parser = parse_loopback)]
    board: Option<SocketAddr>,
    /// How the log is written
    #[arg(long, env = "GATE_LOG_FORMAT", default_value = "text", value_name = "FORMAT", ignore_case = true)]
    log_format: LogFormat,
    /// Print the script that completes these options in a shell, and exit
    #[arg(long, value_name = "SHELL")]
    completions: Option<clap_complete::Shell>,
    /// Leave the terminal's session, as when `gate` starts the runner
    #[arg(long, hide = true)]
    detach: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum LogFormat {
    Text,
    /// One object a line, with `task` and `attempt` where there is one
    Json,
}

fn parse_loopback(text: &str) -> Result<SocketAddr, String> {
    let address = text.to_lowercase().replacen("localhost:", "127.0.0.1:", 1).parse().ok();
    address.filter(|address: &SocketAddr| address.ip().is_loopback()).ok_or_else(|| {
        "write a loopback address and a port, as in 127.0.0.1:7400. From another machine, reach it with `ssh -L`"
            .to_owned()
    })
}

pub fn runner_main() -> ExitCode {
    let arguments = Arguments::parse();
    if let Some(shell) = arguments.completions {
        let _ =
            crate::commands::completions::print(shell, Arguments::command(), crate::render::Printer { json: false });
        return ExitCode::SUCCESS;
    }
    if arguments.detach {
        let _ = rustix::process::setsid();
    }
    let filter = EnvFilter::try_from_env("GATE_LOG").unwrap_or_else(|_| EnvFilter::new("info"));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(std::io::stderr);
    match arguments.log_format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
    let jobs = arguments.jobs.map(NonZeroUsize::from).or_else(|| std::thread::available_parallelism().ok());
    let mut confinement = arguments.machine.confinement();
    if confinement.cgroups.is_empty() {
        confinement.cgroups.extend(gate_sandbox::delegated_cgroup());
    }
    let settings = Settings {
        jobs: jobs.map_or(1, NonZeroUsize::get),
        queue: arguments.max_queue.get(),
        confinement,
        tree_limits: arguments.machine.tree_limits(),
        keep: arguments.keep,
        on_escalate: arguments.on_escalate,
    };
    let serving =
        Serving { drain: arguments.drain, options: (!arguments.detach).then(given_options), board: arguments.board };
    match serve(settings, serving) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            match arguments.log_format {
                LogFormat::Text => eprintln!("error: {error}"),
                LogFormat::Json => tracing::error!("{error}"),
            }
            let is_second = matches!(error.downcast_ref(), Some(ServeError::AlreadyRunning(_)));
            ExitCode::from(if is_second { ALREADY_RUNNING } else { Exit::CouldNotJudge as u8 })
        }
    }
}

/// The options that are not at their defaults, as a JSON table of their variables.
fn given_options() -> String {
    let (command, matches) = (Arguments::command(), Arguments::command().get_matches());
    let given = command.get_arguments().filter_map(|option| {
        let (variable, id) = (option.get_env()?.to_string_lossy(), option.get_id().as_str());
        let values = matches.get_raw(id).filter(|_| matches.value_source(id) != Some(ValueSource::DefaultValue))?;
        Some((variable, values.map(|value| value.to_string_lossy()).collect::<Vec<_>>().join(":")))
    });
    serde_json::json!(given.collect::<BTreeMap<_, _>>()).to_string()
}

fn serve(settings: Settings, serving: Serving) -> Result<(), Box<dyn std::error::Error>> {
    let home = Home::from_environment()?;
    tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .build()?
        .block_on(async { Ok(gate_server::serve(&home, settings, serving, crate::stop_signal()?).await?) })
}
