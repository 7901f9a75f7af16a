//! The gRPC service and the board. It checks tokens and converts wire types, and leaves every decision to the engine.

mod board;
mod home;
mod metrics;
mod service;
mod stats;
mod tokens;
pub mod typed;
pub mod wire;

pub use home::Home;

use board::Board;
use gate_api::v1::gate_service_server::GateServiceServer;
use gate_engine::{Engine, EngineError, Settings};
use metrics::Metrics;
use service::Service;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch;
use tokio_stream::wrappers::UnixListenerStream;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

/// How long calls that are under way get to finish once the runner is told to stop.
const GRACE: Duration = Duration::from_secs(5);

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
    Reflection(#[from] tonic_reflection::server::Error),
    #[error(transparent)]
    Transport(#[from] tonic::transport::Error),
}

pub struct Serving {
    /// How long verifications get to end once the runner is told to stop.
    pub drain: Duration,
    /// Kept for a runner that `gate` may start in this one's place.
    pub options: Option<String>,
    /// Without one, the board gets a free port when it is first asked for.
    pub board: Option<SocketAddr>,
}

/// Serves `home` on its socket until `stop` completes and the verifications have drained.
pub async fn serve(
    home: &Home,
    settings: Settings,
    serving: Serving,
    stop: impl Future<Output = ()>,
) -> Result<(), ServeError> {
    let Serving { drain, options, board: board_address } = serving;
    let claim = home.claim()?;
    options.map(|options| claim.keep_options(&options)).transpose()?;
    let (jobs, isolation) = (settings.jobs, settings.confinement.isolation);
    let engine = Engine::open(&claim.folder, settings)?;
    let (stopping, is_stopping) = watch::channel(false);
    let metrics = Metrics::of(engine.subscribe(None, None)?);
    let board = home.ensure_token("metrics").and_then(|token| Board::new(Arc::clone(&engine), metrics, &token));
    let board = board.map_err(|cause| ServeError::Home { path: claim.folder.clone(), cause })?;
    if let Some(address) = board_address {
        board.listen(address).await.map_err(|cause| ServeError::Listen { address, cause })?;
    }
    let service = Service::new(Arc::clone(&engine), board, &claim.admin_token, is_stopping);

    let (health, health_service) = tonic_health::server::health_reporter();
    health.set_serving::<GateServiceServer<Service>>().await;
    let reporting = tokio::spawn(report_health(Arc::clone(&engine), health.clone()));
    let reflection = || {
        let builder =
            tonic_reflection::server::Builder::configure().register_encoded_file_descriptor_set(gate_api::DESCRIPTORS);
        builder.register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let router = tonic::transport::Server::builder()
        .add_service(GateServiceServer::new(service))
        .add_service(health_service)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?);

    let incoming = UnixListenerStream::new(claim.listen()?);
    tracing::info!(socket = %home.socket().display(), jobs, %isolation, "serving");
    let mut draining = stopping.subscribe();
    let serving = router.serve_with_incoming_shutdown(incoming, async move { drop(draining.changed().await) });
    let give_up = async {
        stop.await;
        tracing::info!("draining");
        reporting.abort();
        health.set_service_status("", ServingStatus::NotServing).await;
        let draining = Arc::clone(&engine);
        let _ = tokio::task::spawn_blocking(move || draining.drain(drain)).await;
        tracing::info!("stopping");
        stopping.send_replace(true);
        tokio::time::sleep(GRACE).await;
    };
    let result = tokio::select! {
        result = serving => result,
        () = give_up => Ok(()),
    };
    let _ = tokio::task::spawn_blocking(move || engine.stop()).await;
    Ok(result?)
}

/// The runner as a whole is not healthy while a checker keeps failing, though its service still answers.
async fn report_health(engine: Arc<Engine>, health: HealthReporter) {
    let mut changes = engine.watch_health();
    loop {
        let status =
            if engine.failing_checkers().is_empty() { ServingStatus::Serving } else { ServingStatus::NotServing };
        health.set_service_status("", status).await;
        if changes.changed().await.is_err() {
            return;
        }
    }
}

/// Fills a state folder that has no tasks, and no runner, from an export. Returns how many tasks came.
pub fn import(home: &Home, source: &std::path::Path) -> Result<usize, ServeError> {
    let claim = home.claim()?;
    Ok(gate_engine::import(&claim.folder, source)?)
}
