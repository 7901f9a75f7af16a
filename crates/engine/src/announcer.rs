//! Tells whoever watches what is happening.

use crate::{Event, RunKind, StateChange, TaskId};
use gate_checks::Progress;
use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use tokio::sync::{broadcast, watch};

/// How far a watcher may fall behind before it has to read from the store.
const EVENT_BUFFER: usize = 1024;

pub(crate) struct Announcer {
    events: broadcast::Sender<Event>,
    activity: watch::Sender<()>,
    /// Of each verification that is under way, since a watcher always arrives after its submission.
    progress_so_far: Mutex<HashMap<TaskId, Vec<Event>>>,
}

impl Announcer {
    pub fn new() -> Self {
        Self {
            events: broadcast::Sender::new(EVENT_BUFFER),
            activity: watch::Sender::new(()),
            progress_so_far: Mutex::default(),
        }
    }

    pub fn announce_change(&self, change: StateChange) {
        let _ = self.events.send(Event::Changed(change, None));
        self.announce_activity();
    }

    pub fn announce_progress(&self, id: &TaskId, run: RunKind, progress: Progress) {
        let event = Event::Progress { task_id: id.clone(), run, progress };
        // Held while the event is sent, so that a new listener gets the event exactly once.
        let mut so_far = self.progress_so_far();
        if run != RunKind::Baseline {
            so_far.entry(id.clone()).or_default().push(event.clone());
        }
        let _ = self.events.send(event);
        self.announce_activity();
    }

    pub fn announce_activity(&self) {
        self.activity.send_replace(());
    }

    pub fn watch_activity(&self) -> watch::Receiver<()> {
        self.activity.subscribe()
    }

    pub fn progress_of(&self, id: &TaskId) -> Vec<Event> {
        self.progress_so_far().get(id).cloned().unwrap_or_default()
    }

    pub fn forget_progress(&self, id: &TaskId) {
        self.progress_so_far().remove(id);
    }

    /// The events from now on, and the progress up to now of the task `missed_of`.
    pub fn listen(&self, missed_of: Option<&TaskId>) -> (broadcast::Receiver<Event>, Vec<Event>) {
        let so_far = self.progress_so_far();
        let missed = missed_of.and_then(|id| so_far.get(id)).cloned().unwrap_or_default();
        (self.events.subscribe(), missed)
    }

    fn progress_so_far(&self) -> MutexGuard<'_, HashMap<TaskId, Vec<Event>>> {
        self.progress_so_far.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
