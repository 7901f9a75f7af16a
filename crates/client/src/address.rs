//! Where the daemon is, by the environment's variables.

use crate::error::{ClientError, ClientResult};
use gate_api::Home;

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn home() -> ClientResult<Home> {
    Home::from_environment().map_err(ClientError::usage)
}

/// The runner that `GATE_ADDR` names.
pub fn named_address() -> ClientResult<Option<String>> {
    let Some(address) = variable("GATE_ADDR") else { return Ok(None) };
    let (scheme, rest) = address.trim().split_once("://").unwrap_or_default();
    let (scheme, host) = (scheme.to_lowercase(), rest.trim_end_matches('/'));
    match scheme.as_str() {
        "http" if !gate_api::is_loopback(host) => Err(ClientError::usage(format!(
            "GATE_ADDR is `{address}`, over which the token and the code would travel in clear. Write https://{host}"
        ))),
        "unix" | "http" | "https" => Ok(Some(format!("{scheme}://{host}"))),
        _ => Err(ClientError::usage(format!(
            "GATE_ADDR is `{address}`; write unix:///path, https://host:port or http://localhost:port"
        ))),
    }
}

/// Whether the runner is taken to be on another machine.
pub fn is_remote() -> ClientResult<bool> {
    Ok(named_address()?.is_some_and(|address| address.starts_with("http")))
}

pub fn socket_address(home: &Home) -> String {
    format!("unix://{}", home.socket().display())
}
