//! The parts that the engine is made of. The modules that act on them add its methods.

use crate::event::ProgressSoFar;
use crate::health::Health;
use crate::run_queue::Runs;
use crate::store::Store;
use crate::unclaimed::Unclaimed;
use crate::{Event, FailingChecker, Settings, TaskId};
use gate_snapshot::TreeStore;
use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, RwLock};
use tokio::sync::{broadcast, watch};

pub struct Engine {
    pub(crate) home: PathBuf,
    pub(crate) settings: Settings,
    pub(crate) health: Health,
    /// Held by every call, so that no tree is collected between its freezing and the record that names it.
    pub(crate) trees_in_use: RwLock<()>,
    pub(crate) store: Store,
    pub(crate) trees: TreeStore,
    pub(crate) runs: Arc<Runs>,
    pub(crate) events: broadcast::Sender<Event>,
    pub(crate) unclaimed: Unclaimed,
    pub(crate) activity: watch::Sender<()>,
    pub(crate) progress: ProgressSoFar,
    /// The tasks that a call is changing. Another call for the same task waits its turn.
    pub(crate) changing: (Mutex<HashSet<TaskId>>, Condvar),
}

impl Engine {
    pub fn failing_checkers(&self) -> Vec<FailingChecker> {
        self.health.failing_checkers()
    }

    /// Changes whenever the failing checkers may have.
    pub fn watch_health(&self) -> watch::Receiver<impl Send + Sync + use<>> {
        self.health.watch()
    }

    pub fn isolation(&self) -> gate_sandbox::Isolation {
        self.settings.confinement.isolation
    }
}
