//! Which path leads where, and who may ask for it.

use super::state::{Board, Shared};
use super::{pages, stats_page, task_page};
use crate::metrics::{self};
use crate::tokens;
use axum::Router;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::WatchStream;

/// However busy the runner is, a page is told no more often than this.
const NEWS_INTERVAL: Duration = Duration::from_millis(250);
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

pub(super) fn routes(board: &Arc<Board>) -> Router {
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
        .route_layer(middleware::from_fn_with_state(Arc::clone(board), require_token))
        .route("/open/{code}", get(redeem))
        .route("/metrics", get(read_metrics))
        .fallback(async || unknown_address())
        .layer(middleware::from_fn(guard))
        .with_state(Arc::clone(board))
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
