//! The web pages and the metrics, which only read. They are served on the loopback, and each request needs a token.
//!
//! The pages' token is the first part of their path. A cookie would also go to every other port of this machine, and
//! so to any server that a worker has started.

mod charts;
mod pages;
mod routes;
mod state;
mod stats_page;
mod task_page;

pub(crate) use state::Board;

use crate::tokens;
use gate_api::v1::OpenBoardResponse;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use tokio::net::TcpListener;

const MOST_UNUSED_CODES: usize = 16;

impl Board {
    /// Starts serving at `address`, unless it is served somewhere already. Returns where it is.
    pub async fn listen(self: &Arc<Self>, address: SocketAddr) -> io::Result<SocketAddr> {
        let start = async || {
            let listener = TcpListener::bind(address).await?;
            let address = listener.local_addr()?;
            tokio::spawn(axum::serve(listener, routes::routes(self)).into_future());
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
}
