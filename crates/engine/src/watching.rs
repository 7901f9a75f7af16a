//! Follows the changes of state, from any point in the past, without a gap.

use crate::{Engine, EngineError, Event, StateChange, TaskId};
use gate_checks::Progress;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, MutexGuard, PoisonError};
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::watch;

const REPLAY_BATCH: usize = 256;

pub struct Subscription {
    engine: Arc<Engine>,
    task_id: Option<TaskId>,
    live: Receiver<Event>,
    /// The last change that was handed out or read into `backlog`.
    sequence: u64,
    backlog: VecDeque<StateChange>,
    missed_progress: VecDeque<Event>,
    is_behind: bool,
    /// The one task that is followed will not change again.
    is_over: bool,
}

impl Engine {
    fn progress_so_far(&self) -> MutexGuard<'_, HashMap<TaskId, Vec<Event>>> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn announce_progress(&self, id: &TaskId, attempt: u32, progress: Progress) {
        let (event, mut so_far) =
            (Event::Progress { task_id: id.clone(), attempt, progress }, self.progress_so_far());
        if attempt > 0 {
            so_far.entry(id.clone()).or_default().push(event.clone());
        }
        let _ = self.events.send(event);
        self.activity.send_replace(());
    }

    /// What the task's verification has done so far, if one is under way.
    pub fn progress_of(&self, id: &TaskId) -> Vec<Event> {
        self.progress_so_far().get(id).cloned().unwrap_or_default()
    }

    /// Has a message whenever anything has happened, which is all that it tells.
    pub fn watch_activity(&self) -> watch::Receiver<()> {
        self.activity.subscribe()
    }

    pub fn announce_activity(&self) {
        self.activity.send_replace(());
    }

    pub(crate) fn forget_progress(&self, id: &TaskId) {
        self.progress_so_far().remove(id);
    }

    /// The events of one task, or of all, after the change numbered `after`. With `None`, only new ones.
    pub fn subscribe(
        self: &Arc<Self>,
        task_id: Option<TaskId>,
        after: Option<u64>,
    ) -> Result<Subscription, EngineError> {
        let so_far = self.progress_so_far();
        // Before the store is read, so that a change is in one or the other.
        let live = self.events.subscribe();
        let missed_progress = task_id
            .as_ref()
            .filter(|_| after.is_some())
            .and_then(|id| so_far.get(id))
            .cloned()
            .unwrap_or_default()
            .into();
        drop(so_far);
        let sequence = after.unwrap_or_else(|| self.store.last_sequence());
        let task = task_id.as_ref().map(|id| self.store.task(id)).transpose()?;
        let is_over = task.is_some_and(|task| task.state().is_final() && task.sequence <= sequence);
        Ok(Subscription {
            engine: Arc::clone(self),
            task_id,
            live,
            sequence,
            backlog: VecDeque::new(),
            missed_progress,
            is_behind: true,
            is_over,
        })
    }
}

impl Subscription {
    /// `None` at the end of the stream.
    pub async fn next(&mut self) -> Result<Option<Event>, EngineError> {
        while !self.is_over {
            if let Some(change) = self.backlog.pop_front() {
                self.is_over = self.task_id.is_some() && change.state.is_final();
                let attempt = change.attempt;
                let record = change
                    .has_verdict
                    .then(|| self.engine.store.attempts(&change.task_id, attempt..=attempt).next())
                    .flatten();
                return Ok(Some(Event::Changed(change, record.transpose()?.map(Arc::new))));
            }
            if self.is_behind {
                self.catch_up()?;
                continue;
            }
            if let Some(event) = self.missed_progress.pop_front() {
                return Ok(Some(event));
            }
            match self.live.recv().await {
                Ok(Event::Changed(change, _))
                    if self.follows(&change.task_id) && change.sequence > self.sequence =>
                {
                    self.sequence = change.sequence;
                    self.backlog.push_back(change);
                }
                Ok(Event::Progress { task_id, attempt, progress }) if self.follows(&task_id) => {
                    return Ok(Some(Event::Progress { task_id, attempt, progress }));
                }
                Ok(_) => {}
                Err(RecvError::Lagged(_)) => self.is_behind = true,
                Err(RecvError::Closed) => break,
            }
        }
        Ok(None)
    }

    fn follows(&self, id: &TaskId) -> bool {
        self.task_id.as_ref().is_none_or(|followed| followed == id)
    }

    fn catch_up(&mut self) -> Result<(), EngineError> {
        let store = &self.engine.store;
        let synced = store.last_sequence();
        self.backlog = store
            .changes_after(self.task_id.as_ref(), self.sequence)
            .take(REPLAY_BATCH)
            .collect::<Result<_, _>>()?;
        self.backlog.retain(|change| change.sequence <= synced);
        self.sequence = self.backlog.back().map_or(self.sequence, |change| change.sequence);
        self.is_behind = self.backlog.len() == REPLAY_BATCH;
        Ok(())
    }
}
