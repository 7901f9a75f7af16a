//! What every page has to go by.

use crate::metrics::Metrics;
use crate::tokens;
use crate::workers::Workers;
use axum::extract::State;
use gate_engine::Engine;
use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tokio::sync::OnceCell;

pub(crate) struct Board {
    pub(super) engine: Arc<Engine>,
    pub(super) workers: Workers,
    pub(super) metrics: Metrics,
    /// New at each start, since whoever takes the port after a stop is sent it by the pages that are still open.
    pub(super) token: String,
    pub(super) metrics_token_digest: String,
    /// The digests of the one-time codes that have not been used.
    codes: Mutex<VecDeque<String>>,
    pub(super) address: OnceCell<SocketAddr>,
}

pub(super) type Shared = State<Arc<Board>>;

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

    pub(super) fn codes(&self) -> MutexGuard<'_, VecDeque<String>> {
        self.codes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What every page's path begins with.
    pub(super) fn root(&self) -> String {
        format!("/{}", self.token)
    }
}
