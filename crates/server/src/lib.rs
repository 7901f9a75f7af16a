//! The gRPC service and the board. It checks tokens and converts wire types, and leaves every decision to the engine.

pub mod attestation;
mod board;
mod error;
mod home;
mod metrics;
mod service;
mod stats;
mod tokens;
pub mod typed;
mod uploads;
pub mod wire;
mod workers;

pub use error::ServeError;
pub use home::claim_for_worker;

use board::Board;
use gate_api::Home;
use gate_api::v1::gate_service_server::GateServiceServer;
use gate_engine::{Engine, Settings};
use gate_fleet::{Fleet, Nats, Roster};
use metrics::Metrics;
use service::Service;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::UnixListenerStream;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use workers::Workers;

/// How long calls that are under way get to finish once the runner is told to stop.
const GRACE: Duration = Duration::from_secs(5);

pub struct Serving {
    /// How long verifications get to end once the runner is told to stop.
    pub drain: Duration,
    /// Kept for a runner that `gate` may start in this one's place.
    pub options: Option<String>,
    /// Without one, the board gets a free port when it is first asked for.
    pub board: Option<SocketAddr>,
    /// Where calls are taken beside the socket, with the certificate and its key for TLS.
    pub listen: Option<(SocketAddr, Option<Identity>)>,
    /// With the lease of a run.
    pub nats: Option<(Nats, Duration)>,
}

/// Serves `home` on its socket until `stop` completes and the verifications have drained.
pub async fn serve(
    home: &Home,
    settings: Settings,
    serving: Serving,
    stop: impl Future<Output = ()>,
) -> Result<(), ServeError> {
    let Serving { drain, options, board: board_address, listen, nats } = serving;
    let claim = home::claim(home)?;
    let unusable = |cause| ServeError::Home { path: claim.folder.clone(), cause };
    options.map(|options| claim.keep_options(&options)).transpose()?;
    let key = home::ensure_signing_key(home).map_err(unusable)?;
    let roster =
        Arc::new(Roster::open(&claim.folder.join("worker-keys"), key.public()).map_err(unusable)?);
    let (jobs, isolation, (for_workers, requests)) =
        (settings.jobs, settings.confinement.isolation, mpsc::unbounded_channel());
    let engine = Engine::open(
        &claim.folder,
        Settings { workers: nats.as_ref().map(|_| for_workers), ..settings },
    )?;
    let (fleet, _fleets_tasks) = match nats {
        Some((nats, lease)) => Some(
            Fleet::start(
                Arc::clone(&engine),
                requests,
                &nats,
                key.clone(),
                Arc::clone(&roster),
                lease,
            )
            .await?,
        )
        .unzip(),
        None => (None, None),
    };
    let (workers, (stopping, is_stopping)) = (Workers { roster, fleet }, watch::channel(false));
    let (metrics, token) = (
        Metrics::of(engine.subscribe(None, None)?),
        home::ensure_token(home, "metrics").map_err(unusable)?,
    );
    let board =
        Board::new(Arc::clone(&engine), workers.clone(), metrics, &token).map_err(unusable)?;
    if let Some(address) = board_address {
        board.listen(address).await.map_err(|cause| ServeError::Listen { address, cause })?;
    }
    let over_tcp = listen.map(|(address, identity)| listen_on(address, identity)).transpose()?;
    let service = Service {
        listen_address: over_tcp.as_ref().and_then(|(_, incoming)| incoming.local_addr().ok()),
        engine: Arc::clone(&engine),
        board,
        workers,
        key,
        uploads: Arc::default(),
        admin_token: claim.admin_token.as_str().into(),
        is_stopping,
    };

    let (health, health_service) = tonic_health::server::health_reporter();
    health.set_serving::<GateServiceServer<Service>>().await;
    let reporting = tokio::spawn(report_health(Arc::clone(&engine), health.clone()));
    let reflection = || {
        let builder = tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(gate_api::DESCRIPTORS);
        builder.register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let routes = Routes::new(GateServiceServer::new(service)).add_service(health_service);
    let routes =
        routes.add_service(reflection().build_v1()?).add_service(reflection().build_v1alpha()?);
    let stopped = || {
        let mut stopping = stopping.subscribe();
        async move { drop(stopping.changed().await) }
    };
    let over_tcp = over_tcp.map(|(mut server, incoming)| {
        server.add_routes(routes.clone()).serve_with_incoming_shutdown(incoming, stopped())
    });
    let over_socket = Server::builder()
        .add_routes(routes)
        .serve_with_incoming_shutdown(UnixListenerStream::new(claim.listen()?), stopped());
    tracing::info!(socket = %home.socket().display(), jobs, %isolation, "serving");
    let serving = async {
        let over_tcp = async { if let Some(serving) = over_tcp { serving.await } else { Ok(()) } };
        tokio::try_join!(over_socket, over_tcp).map(drop)
    };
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

fn listen_on(
    address: SocketAddr,
    identity: Option<Identity>,
) -> Result<(Server, TcpIncoming), ServeError> {
    let mut server = Server::builder()
        .http2_keepalive_interval(Some(gate_api::PING_INTERVAL))
        .http2_keepalive_timeout(Some(gate_api::PING_INTERVAL));
    let scheme = if identity.is_some() { "https" } else { "http" };
    if let Some(identity) = identity {
        let with_cause = |error: tonic::transport::Error| {
            std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string)
        };
        server = server
            .tls_config(ServerTlsConfig::new().identity(identity).timeout(GRACE * 2))
            .map_err(|error| ServeError::Tls(with_cause(error)))?;
    }
    let incoming = TcpIncoming::bind(address)
        .map_err(|cause| ServeError::Listen { address, cause })?
        .with_nodelay(Some(true));
    tracing::info!(address = %format_args!("{scheme}://{}", incoming.local_addr().unwrap_or(address)), "listening");
    Ok((server, incoming))
}

/// The runner as a whole is not healthy while a checker keeps failing, though its service still answers.
async fn report_health(engine: Arc<Engine>, health: HealthReporter) {
    let mut changes = engine.watch_health();
    loop {
        let status = if engine.failing_checkers().is_empty() {
            ServingStatus::Serving
        } else {
            ServingStatus::NotServing
        };
        health.set_service_status("", status).await;
        if changes.changed().await.is_err() {
            return;
        }
    }
}

/// Fills a state folder that has no tasks, and no runner, from an export. Returns how many tasks came.
pub fn import(home: &Home, source: &std::path::Path) -> Result<usize, ServeError> {
    let claim = home::claim(home)?;
    Ok(gate_engine::import(&claim.folder, source)?)
}
