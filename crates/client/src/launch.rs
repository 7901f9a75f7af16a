//! Starts the daemon of a state folder, if none is up.

use crate::address::{socket_address, variable};
use crate::error::{ClientError, ClientResult};
use gate_api::{ALREADY_RUNNING, Home};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tonic::transport::Channel;

pub const START_LIMIT: Duration = Duration::from_secs(60);
const START_POLL: Duration = Duration::from_millis(5);
const RESTART_PAUSE: Duration = Duration::from_millis(200);

pub async fn reach_or_start(home: &Home) -> ClientResult<Channel> {
    let address = socket_address(home);
    if let Ok(channel) = gate_api::connect(&address).await {
        return Ok(channel);
    }
    let path = home.path().join("runner.log");
    let unusable = |error| {
        ClientError::could_not_judge(format!("can't use {}: {error}", home.path().display()))
    };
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
    Err(ClientError::could_not_judge(format!(
        "gate-runner did not start: {last_words}. Its log is {}",
        path.display()
    )))
}

fn start_runner(home: &Home, log: &File) -> ClientResult<Child> {
    let program = std::env::current_exe()?.with_file_name("gate-runner");
    let mut command = Command::new(&program);
    // Defaults in place of an operator's options could collect logs, or leave an escalation unheard.
    if let Ok(text) = fs::read(home.options_file()) {
        let options: BTreeMap<String, String> = serde_json::from_slice(&text).map_err(|error| {
            ClientError::could_not_judge(format!(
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
        ClientError::could_not_judge(format!("can't start {}: {error}", program.display()))
    })
}
