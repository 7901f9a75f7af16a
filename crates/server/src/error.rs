use gate_engine::EngineError;
use std::net::SocketAddr;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("another gate-runner is serving {}", .0.display())]
    AlreadyRunning(PathBuf),
    #[error("can't use {}: {cause}", path.display())]
    Home { path: PathBuf, cause: std::io::Error },
    #[error("can't listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: std::io::Error },
    #[error(transparent)]
    Engine(#[from] EngineError),
    #[error(transparent)]
    Fleet(#[from] gate_fleet::FleetError),
    #[error("can't use the TLS certificate and key: {0}")]
    Tls(String),
    #[error(transparent)]
    Reflection(#[from] tonic_reflection::server::Error),
    #[error(transparent)]
    Transport(#[from] tonic::transport::Error),
}
