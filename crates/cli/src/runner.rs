use crate::arguments::{MachineArguments, parse_size};
use crate::exit::Exit;
use crate::signals::stop_signal;
use clap::parser::ValueSource;
use clap::{Args, CommandFactory, Parser, Subcommand};
use gate_api::{ALREADY_RUNNING, Home};
use gate_engine::Settings;
use gate_fleet::{Credential, Nats, WorkerSettings};
use gate_sandbox::Confinement;
use gate_server::{ServeError, Serving};
use std::collections::BTreeMap;
use std::error::Error;
use std::fs;
use std::io::IsTerminal;
use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use tokio::runtime::Runtime;
use tonic::transport::Identity;
use tracing_subscriber::EnvFilter;

/// The daemon that decides whether a task is verified. It serves gRPC on gate.sock in GATE_HOME, in the foreground.
#[derive(Parser)]
#[command(name = "gate-runner", version, args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    role: Option<Role>,
    #[command(flatten)]
    common: CommonArguments,
    /// Also take calls over TCP. Off the loopback that needs TLS
    #[arg(long, env = "GATE_LISTEN", value_name = "HOST:PORT", value_parser = parse_address)]
    listen: Option<SocketAddr>,
    /// The certificate chain for --listen, in PEM
    #[arg(long, env = "GATE_TLS_CERT", value_name = "FILE", requires_all = ["tls_key", "listen"], value_parser = parse_file)]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, env = "GATE_TLS_KEY", value_name = "FILE", requires = "tls_cert", value_parser = parse_file)]
    tls_key: Option<PathBuf>,
    /// How long a worker may be silent before its run goes to another
    #[arg(long, env = "GATE_LEASE", default_value = "30s", value_name = "DURATION", value_parser = parse_lease)]
    lease: Duration,
    /// The most submissions that may await a verdict
    #[arg(long, env = "GATE_MAX_QUEUE", default_value = "10000", value_name = "COUNT")]
    max_queue: NonZeroUsize,
    /// A shell command that is given the report of each escalated task on standard input
    #[arg(long, env = "GATE_ON_ESCALATE", value_name = "COMMAND")]
    on_escalate: Option<String>,
    /// Serve the board and the metrics at this loopback address from the start [default: a free port, from the first `gate ui` on]
    #[arg(long, env = "GATE_BOARD", value_name = "HOST:PORT", value_parser = parse_loopback)]
    board: Option<SocketAddr>,
    /// Print the script that completes these options in a shell, and exit
    #[arg(long, value_name = "SHELL")]
    completions: Option<clap_complete::Shell>,
    /// Leave the terminal's session, as when `gate` starts the runner
    #[arg(long, hide = true)]
    detach: bool,
}

#[derive(Subcommand)]
enum Role {
    /// Make runs for a runner with --nats. It keeps no task, and judges with this machine's tools
    Worker {
        /// The file from `gate worker add`
        #[arg(long, env = "GATE_WORKER_KEY", value_name = "FILE", requires = "nats", value_parser = parse_file)]
        key: PathBuf,
        #[command(flatten)]
        common: CommonArguments,
    },
}

/// What the runner and its workers both take.
#[derive(Args)]
struct CommonArguments {
    /// How many submissions are checked at once [default: the number of processors]
    #[arg(long, short, env = "GATE_JOBS", value_name = "COUNT")]
    jobs: Option<std::num::NonZeroU16>,
    /// How much of old snapshots and logs is kept. Verdicts always are
    #[arg(long, env = "GATE_KEEP", default_value = "10GiB", value_name = "SIZE", value_parser = parse_size)]
    keep: u64,
    /// How long verifications that are under way get to end after SIGTERM. The next start takes up the rest
    #[arg(long, env = "GATE_DRAIN", default_value = "60s", value_name = "DURATION", value_parser = humantime::parse_duration)]
    drain: Duration,
    /// How the log is written
    #[arg(
        long,
        env = "GATE_LOG_FORMAT",
        default_value = "text",
        value_name = "FORMAT",
        ignore_case = true
    )]
    log_format: LogFormat,
    /// The NATS server, with JetStream, through which the runner hands all runs to workers. Off the loopback, tls://HOST:PORT
    #[arg(long, env = "GATE_NATS", hide_env_values = true, value_name = "URL")]
    nats: Option<String>,
    /// A NATS credentials file
    #[arg(long, env = "GATE_NATS_CREDS", value_name = "FILE", requires = "nats", value_parser = parse_file)]
    nats_creds: Option<PathBuf>,
    /// The certificate of the authority that vouches for NATS [default: the system's]
    #[arg(long, env = "GATE_NATS_CA", value_name = "FILE", requires = "nats", value_parser = parse_file)]
    nats_ca: Option<PathBuf>,
    #[command(flatten)]
    machine: MachineArguments,
}

impl CommonArguments {
    fn jobs(&self) -> usize {
        self.jobs
            .map(NonZeroUsize::from)
            .or_else(|| std::thread::available_parallelism().ok())
            .map_or(1, NonZeroUsize::get)
    }

    fn confinement(&self) -> Confinement {
        let mut confinement = self.machine.confinement();
        if confinement.cgroups.is_empty() {
            confinement.cgroups.extend(gate_sandbox::delegated_cgroup());
        }
        confinement
    }

    /// Clap would repeat a wrong value, password and all.
    fn nats(&self) -> Option<Nats> {
        let mut nats: Nats =
            self.nats.as_ref()?.parse().unwrap_or_else(|why| refuse(&format!("--nats: {why}")));
        (nats.credentials, nats.authority) = (self.nats_creds.clone(), self.nats_ca.clone());
        Some(nats)
    }
}

fn refuse(mistake: &str) -> ! {
    Arguments::command().error(clap::error::ErrorKind::InvalidValue, mistake).exit()
}

fn parse_file(text: &str) -> Result<PathBuf, std::io::Error> {
    fs::File::open(text).and_then(|_| fs::canonicalize(text))
}

fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let addresses = text
        .to_socket_addrs()
        .map_err(|error| format!("{error}. Write a host and a port, as in 0.0.0.0:7443"))?;
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "that host has no address".to_owned())
}

fn parse_lease(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text)
        .ok()
        .filter(|lease| lease.as_secs() > 0)
        .ok_or_else(|| "write a second or more, as in 30s".to_owned())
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
        let _ = crate::commands::completions::print(
            shell,
            Arguments::command(),
            crate::render::Printer { json: false },
        );
        return ExitCode::SUCCESS;
    }
    if arguments.detach {
        let _ = rustix::process::setsid();
    }
    let common =
        arguments.role.as_ref().map_or(&arguments.common, |Role::Worker { common, .. }| common);
    let filter = EnvFilter::try_from_env("GATE_LOG")
        .unwrap_or_else(|_| EnvFilter::new("info,async_nats=off"));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_writer(std::io::stderr);
    match common.log_format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
    match arguments
        .role
        .as_ref()
        .map_or_else(|| serve(&arguments), |Role::Worker { key, common }| work(key, common))
    {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            match common.log_format {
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
        let values = matches
            .get_raw(id)
            .filter(|_| matches.value_source(id) != Some(ValueSource::DefaultValue))?;
        // That runner starts in another folder.
        let is_file = option.get_value_names().is_some_and(|names| names == ["FILE"]);
        let values = values.map(|value| {
            if is_file { std::path::absolute(value).unwrap_or_default() } else { value.into() }
        });
        Some((
            variable,
            values.map(|value| value.display().to_string()).collect::<Vec<_>>().join(":"),
        ))
    });
    serde_json::json!(given.collect::<BTreeMap<_, _>>()).to_string()
}

fn serve(arguments: &Arguments) -> Result<(), Box<dyn Error>> {
    let (common, home) = (&arguments.common, Home::from_environment()?);
    let files = arguments.tls_cert.as_ref().zip(arguments.tls_key.as_ref());
    let identity = files
        .map(|(chain, key)| {
            Ok::<_, std::io::Error>(Identity::from_pem(fs::read(chain)?, fs::read(key)?))
        })
        .transpose()?;
    if identity.is_none() && arguments.listen.is_some_and(|address| !address.ip().is_loopback()) {
        refuse(
            "off the loopback, --listen needs --tls-cert and --tls-key, or tokens and code would travel in clear",
        );
    }
    let settings = Settings {
        jobs: common.jobs(),
        queue: arguments.max_queue.get(),
        confinement: common.confinement(),
        tree_limits: common.machine.tree_limits(),
        keep: common.keep,
        on_escalate: arguments.on_escalate.clone(),
        private: arguments.tls_key.iter().cloned().collect(),
        workers: None,
    };
    let serving = Serving {
        drain: common.drain,
        options: (!arguments.detach).then(given_options),
        board: arguments.board,
        listen: arguments.listen.map(|address| (address, identity)),
        nats: common.nats().map(|nats| (nats, arguments.lease)),
    };
    Runtime::new()?
        .block_on(async { Ok(gate_server::serve(&home, settings, serving, stop_signal()?).await?) })
}

fn work(key: &Path, common: &CommonArguments) -> Result<(), Box<dyn Error>> {
    let credential = Credential::parse(&String::from_utf8_lossy(&fs::read(key)?));
    let credential = credential
        .unwrap_or_else(|| refuse(&format!("{} is no file from `gate worker add`", key.display())));
    let (nats, home) = (common.nats().ok_or("a worker needs --nats")?, Home::from_environment()?);
    let (folder, _lock) = gate_server::claim_for_worker(&home)?;
    let private = [home.path().canonicalize()?, key.to_owned()]
        .into_iter()
        .chain(common.nats_creds.clone())
        .collect();
    let (jobs, confinement, keep, drain) =
        (common.jobs(), common.confinement(), common.keep, common.drain);
    let settings =
        WorkerSettings { nats, credential, folder, private, jobs, confinement, keep, drain };
    Runtime::new()?.block_on(async { Ok(gate_fleet::work(settings, stop_signal()?).await?) })
}
