//! The runner's workers, as the service, the board and the metrics show them.

use gate_api::v1;
use gate_fleet::{Fleet, Roster};
use std::sync::Arc;

#[derive(Clone)]
pub(crate) struct Workers {
    pub roster: Arc<Roster>,
    /// `None` for a runner that makes its runs itself.
    pub fleet: Option<Arc<Fleet>>,
}

impl Workers {
    pub fn status(&self) -> Option<v1::Fleet> {
        let status = self.fleet.as_ref()?.status();
        let workers = status.workers.into_iter().map(|(name, presence)| v1::Worker {
            name,
            instance: presence.instance,
            version: presence.version,
            isolation: presence.isolation,
            jobs: presence.jobs,
            running: presence.running,
        });
        Some(v1::Fleet {
            nats: status.address,
            trouble: status.trouble,
            workers: workers.collect(),
        })
    }
}
