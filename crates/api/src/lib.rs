//! The generated gRPC types, and a client that carries a token.

mod json;
pub mod text;

pub mod v1 {
    tonic::include_proto!("gate.v1");
}

use std::time::Duration;
use tonic::metadata::{Ascii, MetadataValue};
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status};
use v1::gate_service_client::GateServiceClient;

/// The encoded `FileDescriptorSet`, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
/// A task carries all of its verdicts, which can outgrow gRPC's default of 4 MiB.
const LARGEST_RESPONSE: usize = 256 << 20;

pub type Client = GateServiceClient<InterceptedService<Channel, Bearer>>;

#[derive(Clone)]
pub struct Bearer(MetadataValue<Ascii>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert("authorization", self.0.clone());
        Ok(request)
    }
}

/// Connects to `unix:///path` or `http://host:port`.
pub async fn connect(address: &str) -> Result<Channel, tonic::transport::Error> {
    Endpoint::from_shared(address.to_owned())?.connect_timeout(Duration::from_secs(10)).connect().await
}

pub fn client(channel: Channel, token: &str) -> Result<Client, Status> {
    let header = format!("Bearer {}", token.trim()).parse();
    let header = header.map_err(|_| Status::unauthenticated("the token has characters that no token has"))?;
    Ok(GateServiceClient::with_interceptor(channel, Bearer(header)).max_decoding_message_size(LARGEST_RESPONSE))
}
