//! Opens the engine, and takes up what was interrupted.

use crate::run_queue::Runs;
use crate::store::Store;
use crate::{Engine, EngineError, Event, Settings};
use gate_snapshot::TreeStore;
use std::path::Path;
use std::sync::Arc;
use tokio::sync::{broadcast, watch};

/// How far a watcher may fall behind before it has to read from the store.
const EVENT_BUFFER: usize = 1024;

impl Engine {
    /// Opens the state in `home`, of which the caller has sole use, and takes up the runs that were interrupted.
    /// Call it inside a tokio runtime.
    pub fn open(home: &Path, settings: Settings) -> Result<Arc<Self>, EngineError> {
        let events = broadcast::Sender::new(EVENT_BUFFER);
        let activity = watch::Sender::new(());
        let (announcer, signal) = (events.clone(), activity.clone());
        let store = Store::open(&home.join("store"), move |change| {
            let _ = announcer.send(Event::Changed(change, None));
            signal.send_replace(());
        })?;
        let mut trees = TreeStore::open_durable(&home.join("trees"))?;
        trees.limits = settings.tree_limits;
        let runs = Arc::new(Runs::new(&home.join("scratch"), &settings)?);
        let (health, trees_in_use, changing) = Default::default();
        let engine = Arc::new(Self {
            home: home.to_owned(),
            settings,
            health,
            trees_in_use,
            store,
            trees,
            runs,
            events,
            activity,
            unclaimed: Default::default(),
            progress: Default::default(),
            changing,
        });
        for task in engine.store.unfinished()? {
            tracing::info!(task = %task.id, attempt = task.details.attempt, "taking up interrupted work");
            engine.queue_baseline_run(&task);
            engine.queue_verification(&task);
            engine.give_notice(&task);
        }
        engine.keep_collecting();
        Ok(engine)
    }
}
