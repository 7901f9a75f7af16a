//! Which token a call carries. The admin token of a state folder goes to that folder's daemon, and to no other.

use crate::address::{home, socket_address, variable};
use crate::error::{ClientError, ClientResult};
use gate_api::{Client, Home, v1};
use std::fs;
use std::net::{SocketAddr, UdpSocket};
use std::path::Path;
use tonic::transport::{Channel, Uri};

/// A client for the daemon at `address`, which `channel` has reached.
pub async fn client(address: &str, channel: Channel) -> ClientResult<Client> {
    if let Some(token) = variable("GATE_TOKEN") {
        return Ok(gate_api::client(channel, &token)?);
    }
    let home = home()?;
    if address == socket_address(&home) {
        return admin_client(&home, channel);
    }
    // The calls go through the folder's own socket, so whoever else may answer at `address` gets no token.
    if let Ok(own_channel) = gate_api::connect(&socket_address(&home)).await {
        let mut own = admin_client(&home, own_channel)?;
        if is_its_address(address, &home, &mut own).await {
            return Ok(own);
        }
    }
    Err(ClientError::usage(format!(
        "GATE_TOKEN is not set, and {address} is not the gate-runner of {}, whose admin token goes to no other. \
         Set GATE_TOKEN to a token of the one at that address",
        home.path().display()
    )))
}

fn admin_client(home: &Home, channel: Channel) -> ClientResult<Client> {
    let file = home.admin_token();
    let token = fs::read_to_string(&file).map_err(|error| {
        ClientError::usage(format!(
            "GATE_TOKEN is not set, and {} can't be read: {error}",
            file.display()
        ))
    })?;
    Ok(gate_api::client(channel, &token)?)
}

/// Whether `address` is another spelling of the socket of `home`, or where its daemon listens.
async fn is_its_address(address: &str, home: &Home, daemon: &mut Client) -> bool {
    if let Some(socket) = address.strip_prefix("unix://") {
        return Path::new(socket)
            .canonicalize()
            .is_ok_and(|real| home.socket().canonicalize().ok() == Some(real));
    }
    let Ok(about) = daemon.get_runner(v1::GetRunnerRequest {}).await else { return false };
    let Ok(listening) = about.into_inner().listen_address.parse::<SocketAddr>() else {
        return false;
    };
    let Ok(uri) = address.parse::<Uri>() else { return false };
    let port = uri.port_u16().unwrap_or(if uri.scheme_str() == Some("https") { 443 } else { 80 });
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    let Ok(mut places) = tokio::net::lookup_host((host, port)).await else { return false };
    // Only an address of this machine can be bound.
    let is_here = |place: SocketAddr| UdpSocket::bind((place.ip(), 0)).is_ok();
    port == listening.port()
        && places
            .any(|place| place == listening || listening.ip().is_unspecified() && is_here(place))
}
