//! What the daemon and its clients agree on: the generated gRPC types, a client that carries a token, and the state folder.

mod home;
mod json;
pub mod text;
pub mod tree_entries;

pub mod v1 {
    tonic::include_proto!("gate.v1");
}

pub use home::Home;

use std::net::IpAddr;
use std::time::Duration;
use tonic::metadata::{Ascii, MetadataValue};
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tonic::{Request, Status};
use v1::gate_service_client::GateServiceClient;

/// The encoded `FileDescriptorSet`, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
/// A task carries all of its verdicts, which can outgrow gRPC's default of 4 MiB.
const LARGEST_RESPONSE: usize = 256 << 20;

/// The daemon's exit status when another has the state folder.
pub const ALREADY_RUNNING: u8 = 2;
pub const PING_INTERVAL: Duration = Duration::from_secs(30);
/// In the metadata of a refusal that an upload of the work would mend.
pub const NEEDS_UPLOAD: &str = "gate-needs-upload";

pub type Client = GateServiceClient<InterceptedService<Channel, Bearer>>;

#[derive(Clone)]
pub struct Bearer(MetadataValue<Ascii>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert("authorization", self.0.clone());
        Ok(request)
    }
}

/// Connects to `unix:///path`, `http://host:port` or `https://host:port`, which the system's authorities must vouch for.
pub async fn connect(address: &str) -> Result<Channel, tonic::transport::Error> {
    connect_trusting(address, None).await
}

/// With `authority`, which is PEM, only that is trusted.
pub async fn connect_trusting(
    address: &str,
    authority: Option<&[u8]>,
) -> Result<Channel, tonic::transport::Error> {
    let mut endpoint =
        Endpoint::from_shared(address.to_owned())?.connect_timeout(Duration::from_secs(10));
    if !address.starts_with("unix:") {
        // A verdict may take an hour, and a connection that has died says nothing.
        endpoint =
            endpoint.http2_keep_alive_interval(PING_INTERVAL).keep_alive_timeout(PING_INTERVAL);
    }
    if address.starts_with("https:") {
        let tls = ClientTlsConfig::new().timeout(Duration::from_secs(10));
        endpoint = endpoint.tls_config(match authority {
            Some(pem) => tls.ca_certificate(Certificate::from_pem(pem)),
            None => tls.with_native_roots(),
        })?;
    }
    endpoint.connect().await
}

/// `host` may have any port, for a tunnel's sake. A name that merely resolves to the loopback is not one.
pub fn is_loopback(host: &str) -> bool {
    let name = host
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(host, |(name, _)| name);
    name.eq_ignore_ascii_case("localhost")
        || name.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

pub fn client(channel: Channel, token: &str) -> Result<Client, Status> {
    let header = format!("Bearer {}", token.trim()).parse();
    let header = header
        .map_err(|_| Status::unauthenticated("the token has characters that no token has"))?;
    Ok(GateServiceClient::with_interceptor(channel, Bearer(header))
        .max_decoding_message_size(LARGEST_RESPONSE))
}
