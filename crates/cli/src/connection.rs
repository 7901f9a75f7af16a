//! Reaches the runner, and starts one if that is up to the client.

use crate::credentials;
use crate::exit::{Failure, Outcome};
use crate::runner::ALREADY_RUNNING;
use gate_api::Client;
use gate_server::Home;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tonic::transport::Channel;

const START_LIMIT: Duration = Duration::from_secs(60);
const RESTART_GRACE: Duration = Duration::from_secs(10);
const RECONNECT_POLL: Duration = Duration::from_millis(50);
const MOST_RECONNECTIONS: usize = 1000;
const START_POLL: Duration = Duration::from_millis(5);
const RESTART_PAUSE: Duration = Duration::from_millis(200);

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn home() -> Outcome<Home> {
    Home::from_environment().map_err(Failure::usage)
}

/// The runner that `GATE_ADDR` names.
pub fn named_address() -> Outcome<Option<String>> {
    let Some(address) = variable("GATE_ADDR") else { return Ok(None) };
    let (scheme, rest) = address.trim().split_once("://").unwrap_or_default();
    let (scheme, host) = (scheme.to_lowercase(), rest.trim_end_matches('/'));
    match scheme.as_str() {
        "http" if !gate_server::is_loopback(host) => Err(Failure::usage(format!(
            "GATE_ADDR is `{address}`, over which the token and the code would travel in clear. Write https://{host}"
        ))),
        "unix" | "http" | "https" => Ok(Some(format!("{scheme}://{host}"))),
        _ => Err(Failure::usage(format!(
            "GATE_ADDR is `{address}`; write unix:///path, https://host:port or http://localhost:port"
        ))),
    }
}

/// Whether the runner is taken to be on another machine.
pub fn is_remote() -> Outcome<bool> {
    Ok(named_address()?.is_some_and(|address| address.starts_with("http")))
}

fn authority() -> Outcome<Option<Vec<u8>>> {
    let read = |file: String| {
        fs::read(&file).map_err(|error| {
            Failure::usage(format!("can't read GATE_CA, which is {file}: {error}"))
        })
    };
    variable("GATE_CA").map(read).transpose()
}

pub fn socket_address(home: &Home) -> String {
    format!("unix://{}", home.socket().display())
}

pub async fn reach(address: &str) -> Outcome<Channel> {
    gate_api::connect_trusting(address, authority()?.as_deref()).await.map_err(|error| {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        Failure::could_not_judge(if cause.contains("certificate") {
            let fix = if cause.contains("CaUsedAsEndEntity") {
                "Make its certificate again, with basicConstraints=CA:false"
            } else if cause.contains("for name") {
                "Use a host name that its certificate has"
            } else {
                "GATE_CA names the certificate, and not the key, of the authority that has signed its own"
            };
            format!("the runner at {address} is not trusted: {cause}. {fix}")
        } else {
            format!("no runner answers at {address}: {cause}. Start gate-runner there, or unset GATE_ADDR")
        })
    })
}

pub async fn connect() -> Outcome<Client> {
    if let Some(address) = named_address()? {
        return credentials::client(&address, reach(&address).await?).await;
    }
    let home = home()?;
    credentials::client(&socket_address(&home), reach_or_start(&home).await?).await
}

/// Calls `call`, and again with a new connection whenever the runner goes away. What it sends needs a request id.
pub async fn persistently<T>(mut call: impl AsyncFnMut(&mut Client) -> Outcome<T>) -> Outcome<T> {
    let mut client = connect().await?;
    for _ in 0..MOST_RECONNECTIONS {
        match call(&mut client).await {
            Err(failure) if failure.is_transient => client = reconnect().await?,
            result => return result,
        }
    }
    call(&mut client).await
}

async fn reconnect() -> Outcome<Client> {
    // A runner that something else restarts must get there first, or it would find its place taken.
    let (address, patience) = match named_address()? {
        Some(address) => (address, START_LIMIT),
        None => (socket_address(&home()?), RESTART_GRACE),
    };
    let deadline = Instant::now() + patience;
    while Instant::now() < deadline {
        tokio::time::sleep(RECONNECT_POLL).await;
        if let Ok(channel) = reach(&address).await {
            return credentials::client(&address, channel).await;
        }
    }
    connect().await
}

pub fn new_request_id() -> Outcome<String> {
    let half = || getrandom::u64().map_err(Failure::could_not_judge);
    Ok(format!("{:016x}{:016x}", half()?, half()?))
}

async fn reach_or_start(home: &Home) -> Outcome<Channel> {
    let address = socket_address(home);
    if let Ok(channel) = gate_api::connect(&address).await {
        return Ok(channel);
    }
    let path = home.path().join("runner.log");
    let unusable =
        |error| Failure::could_not_judge(format!("can't use {}: {error}", home.path().display()));
    let log = home
        .create()
        .and_then(|()| File::options().create(true).append(true).open(&path))
        .map_err(unusable)?;
    let deadline = Instant::now() + START_LIMIT;
    let mut runner = start_runner(home, &log)?;
    loop {
        tokio::time::sleep(START_POLL).await;
        if let Ok(channel) = gate_api::connect(&address).await {
            return Ok(channel);
        }
        match runner.try_wait()? {
            // The one that has the folder is still starting, or still stopping.
            Some(status)
                if status.code() == Some(ALREADY_RUNNING.into()) && Instant::now() < deadline =>
            {
                tokio::time::sleep(RESTART_PAUSE).await;
                runner = start_runner(home, &log)?;
            }
            None if Instant::now() < deadline => {}
            _ => break,
        }
    }
    let text = fs::read_to_string(&path).unwrap_or_default();
    let last_words = text.lines().next_back().unwrap_or_default().trim_start_matches("error: ");
    Err(Failure::could_not_judge(format!(
        "gate-runner did not start: {last_words}. Its log is {}",
        path.display()
    )))
}

fn start_runner(home: &Home, log: &File) -> Outcome<Child> {
    let program = std::env::current_exe()?.with_file_name("gate-runner");
    let mut command = Command::new(&program);
    // Defaults in place of an operator's options could collect logs, or leave an escalation unheard.
    if let Ok(text) = fs::read(home.options_file()) {
        let options: BTreeMap<String, String> = serde_json::from_slice(&text).map_err(|error| {
            Failure::could_not_judge(format!(
                "can't read {}: {error}. Start gate-runner yourself",
                home.options_file().display()
            ))
        })?;
        command.envs(options.into_iter().filter(|(name, _)| variable(name).is_none()));
    }
    command.arg("--detach").env("GATE_HOME", home.path()).env_remove("GATE_TOKEN").current_dir("/");
    let started =
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log.try_clone()?).spawn();
    started.map_err(|error| {
        Failure::could_not_judge(format!("can't start {}: {error}", program.display()))
    })
}
