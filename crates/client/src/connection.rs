//! Reaches the daemon, and reaches it again when it goes away.

use crate::address::{home, named_address, socket_address, variable};
use crate::credentials;
use crate::error::{ClientError, ClientResult};
use crate::launch::{START_LIMIT, reach_or_start};
use gate_api::Client;
use std::fs;
use std::time::{Duration, Instant};
use tonic::transport::Channel;

const RESTART_GRACE: Duration = Duration::from_secs(10);
const RECONNECT_POLL: Duration = Duration::from_millis(50);
const MOST_RECONNECTIONS: usize = 1000;

fn authority() -> ClientResult<Option<Vec<u8>>> {
    let read = |file: String| {
        fs::read(&file).map_err(|error| {
            ClientError::usage(format!("can't read GATE_CA, which is {file}: {error}"))
        })
    };
    variable("GATE_CA").map(read).transpose()
}

pub async fn reach(address: &str) -> ClientResult<Channel> {
    gate_api::connect_trusting(address, authority()?.as_deref()).await.map_err(|error| {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        ClientError::could_not_judge(if cause.contains("certificate") {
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

pub async fn connect() -> ClientResult<Client> {
    if let Some(address) = named_address()? {
        return credentials::client(&address, reach(&address).await?).await;
    }
    let home = home()?;
    credentials::client(&socket_address(&home), reach_or_start(&home).await?).await
}

/// Calls `call`, and again with a new connection whenever the runner goes away. What it sends needs a request id.
pub async fn persistently<T>(
    mut call: impl AsyncFnMut(&mut Client) -> ClientResult<T>,
) -> ClientResult<T> {
    let mut client = connect().await?;
    for _ in 0..MOST_RECONNECTIONS {
        match call(&mut client).await {
            Err(ClientError::Transient(_)) => client = reconnect().await?,
            result => return result,
        }
    }
    call(&mut client).await
}

async fn reconnect() -> ClientResult<Client> {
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

pub fn new_request_id() -> ClientResult<String> {
    let half = || getrandom::u64().map_err(ClientError::could_not_judge);
    Ok(format!("{:016x}{:016x}", half()?, half()?))
}
