//! The web pages and the metrics, which only read. They are served on the loopback, and each request needs a token.
//!
//! The pages' token is the first part of their path. A cookie would also go to every other port of this machine, and
//! so to any server that a worker has started.

mod charts;
mod pages;
mod stats_page;
mod task_page;

use crate::metrics::{self, Metrics};
use crate::tokens;
use crate::workers::Workers;
use axum::Router;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use gate_api::v1::OpenBoardResponse;
use gate_engine::Engine;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::sync::OnceCell;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::WatchStream;

/// However busy the runner is, a page is told no more often than this.
const NEWS_INTERVAL: Duration = Duration::from_millis(250);
const MOST_UNUSED_CODES: usize = 16;
const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub(crate) struct Board {
    engine: Arc<Engine>,
    workers: Workers,
    metrics: Metrics,
    /// New at each start, since whoever takes the port after a stop is sent it by the pages that are still open.
    token: String,
    metrics_token_digest: String,
    /// The digests of the one-time codes that have not been used.
    codes: Mutex<VecDeque<String>>,
    address: OnceCell<SocketAddr>,
}

type Shared = State<Arc<Board>>;

impl Board {
    pub fn new(
        engine: Arc<Engine>,
        workers: Workers,
        metrics: Metrics,
        metrics_token: &str,
    ) -> io::Result<Arc<Self>> {
        let (token, metrics_token_digest) = (tokens::secret()?, tokens::digest(metrics_token));
        Ok(Arc::new(Self {
            engine,
            workers,
            metrics,
            token,
            metrics_token_digest,
            codes: Mutex::default(),
            address: OnceCell::new(),
        }))
    }

    /// Starts serving at `address`, unless it is served somewhere already. Returns where it is.
    pub async fn listen(self: &Arc<Self>, address: SocketAddr) -> io::Result<SocketAddr> {
        let start = async || {
            let listener = TcpListener::bind(address).await?;
            let address = listener.local_addr()?;
            tokio::spawn(axum::serve(listener, self.routes()).into_future());
            tracing::info!(%address, "serving the board");
            Ok(address)
        };
        self.address.get_or_try_init(start).await.copied()
    }

    pub async fn open(self: &Arc<Self>) -> io::Result<OpenBoardResponse> {
        let (address, code) =
            (self.listen((Ipv4Addr::LOCALHOST, 0).into()).await?, tokens::secret()?);
        let mut codes = self.codes();
        codes.push_front(tokens::digest(&code));
        codes.truncate(MOST_UNUSED_CODES);
        Ok(OpenBoardResponse {
            url: format!("http://{address}{}/", self.root()),
            one_time_url: format!("http://{address}/open/{code}"),
            metrics_url: format!("http://{address}/metrics"),
        })
    }

    fn codes(&self) -> MutexGuard<'_, VecDeque<String>> {
        self.codes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What every page's path begins with.
    fn root(&self) -> String {
        format!("/{}", self.token)
    }

    fn routes(self: &Arc<Self>) -> Router {
        let asset = |kind: &'static str, text: &'static str| {
            get(async move || ([(header::CONTENT_TYPE, kind)], text))
        };
        Router::new()
            .route(
                "/{token}",
                get(async |State(board): Shared| Redirect::to(&format!("{}/", board.root()))),
            )
            .route("/{token}/", get(pages::tasks))
            .route("/{token}/task/{id}", get(task_page::show))
            .route("/{token}/stats", get(stats_page::show))
            .route("/{token}/events", get(events))
            .route(
                "/{token}/board.css",
                asset("text/css; charset=utf-8", include_str!("../../templates/board.css")),
            )
            .route(
                "/{token}/live.js",
                asset("text/javascript; charset=utf-8", include_str!("../../templates/live.js")),
            )
            .route_layer(middleware::from_fn_with_state(Arc::clone(self), require_token))
            .route("/open/{code}", get(redeem))
            .route("/metrics", get(read_metrics))
            .fallback(async || unknown_address())
            .layer(middleware::from_fn(guard))
            .with_state(Arc::clone(self))
    }
}

async fn guard(request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
    let mut response = if host.is_some_and(gate_api::is_loopback) {
        next.run(request).await
    } else {
        (StatusCode::FORBIDDEN, "The board answers only as localhost or 127.0.0.1.\n")
            .into_response()
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

async fn require_token(State(board): Shared, request: Request, next: Next) -> Response {
    let presented = request.uri().path().split('/').nth(1).map(tokens::digest);
    if presented == Some(tokens::digest(&board.token)) {
        next.run(request).await
    } else {
        unknown_address()
    }
}

fn unknown_address() -> Response {
    (
        StatusCode::UNAUTHORIZED,
        "This is no page of the board, or its token is not valid. Run `gate ui` for the address.\n",
    )
        .into_response()
}

async fn redeem(State(board): Shared, Path(code): Path<String>) -> Response {
    let (mut codes, digest) = (board.codes(), tokens::digest(&code));
    let used =
        codes.iter().position(|known| *known == digest).and_then(|index| codes.remove(index));
    used.map_or_else(unknown_address, |_| {
        Redirect::to(&format!("{}/", board.root())).into_response()
    })
}

/// Only says that there is news, at once and then whenever there is more. The page then asks for itself again.
async fn events(State(board): Shared) -> impl IntoResponse {
    let news = WatchStream::new(board.engine.watch_activity()).throttle(NEWS_INTERVAL);
    Sse::new(news.map(|()| Ok::<_, Infallible>(Event::default().data("changed"))))
        .keep_alive(KeepAlive::default())
}

async fn read_metrics(State(board): Shared, headers: HeaderMap) -> Response {
    let token =
        headers.get(header::AUTHORIZATION).and_then(|value| tokens::bearer(value.to_str().ok()?));
    if token.is_none_or(|token| tokens::digest(token) != board.metrics_token_digest) {
        let advice =
            "Send `Authorization: Bearer TOKEN`, with the token in metrics.token in GATE_HOME.\n";
        return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], advice)
            .into_response();
    }
    pages::respond(board, |board| {
        Ok((
            [(header::CONTENT_TYPE, metrics::CONTENT_TYPE)],
            board.metrics.text(&board.engine, board.workers.status())?,
        ))
    })
    .await
}
