//! Hands a runner's runs to workers through NATS JetStream, and is such a worker.
//!
//! JetStream leases, redelivers and deduplicates, but is trusted with nothing: the runner's store says what is due,
//! orders and results are signed, and files are checked by their digests.

mod bus;
mod dispatcher;
mod execution;
mod keys;
mod messages;
mod packs;
mod worker;
mod worker_settings;

pub use bus::Nats;
pub use dispatcher::{Fleet, FleetStatus};
pub use keys::{Credential, Roster};
pub use messages::Presence;
pub use worker::work;
pub use worker_settings::WorkerSettings;

#[derive(Debug, thiserror::Error)]
pub enum FleetError {
    /// NATS is away, or slow.
    #[error("{0}")]
    Transient(String),
    /// What was sent is gone, damaged or forged, so it must be sent again.
    #[error("{0}")]
    Unusable(String),
    #[error(transparent)]
    Engine(#[from] gate_engine::EngineError),
    #[error(transparent)]
    Snapshot(#[from] gate_snapshot::SnapshotError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

type Outcome<T = ()> = Result<T, FleetError>;

fn transient(error: impl std::fmt::Display) -> FleetError {
    FleetError::Transient(format!("NATS: {error}"))
}

fn unusable(error: impl std::fmt::Display) -> FleetError {
    FleetError::Unusable(error.to_string())
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Outcome<T> + Send + 'static,
) -> Outcome<T> {
    tokio::task::spawn_blocking(work).await.map_err(std::io::Error::other)?
}
