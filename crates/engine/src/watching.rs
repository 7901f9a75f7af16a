//! Follows the changes of state, from any point in the past, without a gap.

use crate::announcer::Announcer;
use crate::store::Store;
use crate::{AttemptRecord, EngineError, Event, StateChange, TaskId};
use std::collections::VecDeque;
use std::sync::Arc;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;

const REPLAY_BATCH: usize = 256;

pub struct Subscription {
    store: Arc<Store>,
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

impl Subscription {
    pub(crate) fn new(
        store: Arc<Store>,
        announcer: &Announcer,
        task_id: Option<TaskId>,
        after: Option<u64>,
    ) -> Result<Self, EngineError> {
        let replayed_task = if after.is_some() { task_id.as_ref() } else { None };
        // Before the store is read, so that a change is in one or the other.
        let (live, missed_progress) = announcer.listen(replayed_task);
        let sequence = after.unwrap_or_else(|| store.last_sequence());
        let is_over = match &task_id {
            Some(id) => {
                let task = store.task(id)?;
                task.state().is_final() && task.sequence <= sequence
            }
            None => false,
        };
        Ok(Self {
            store,
            task_id,
            live,
            sequence,
            backlog: VecDeque::new(),
            missed_progress: missed_progress.into(),
            is_behind: true,
            is_over,
        })
    }

    /// `None` at the end of the stream.
    pub async fn next(&mut self) -> Result<Option<Event>, EngineError> {
        while !self.is_over {
            if let Some(change) = self.backlog.pop_front() {
                self.is_over = self.task_id.is_some() && change.state.is_final();
                let record = self.verdict_behind(&change)?;
                return Ok(Some(Event::Changed(change, record)));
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
                Ok(Event::Progress { task_id, run, progress }) if self.follows(&task_id) => {
                    return Ok(Some(Event::Progress { task_id, run, progress }));
                }
                Ok(_) => {}
                Err(RecvError::Lagged(_)) => self.is_behind = true,
                Err(RecvError::Closed) => break,
            }
        }
        Ok(None)
    }

    fn verdict_behind(
        &self,
        change: &StateChange,
    ) -> Result<Option<Arc<AttemptRecord>>, EngineError> {
        if !change.has_verdict {
            return Ok(None);
        }
        match self.store.attempts(&change.task_id, change.attempt..=change.attempt).next() {
            Some(record) => Ok(Some(Arc::new(record?))),
            None => Ok(None),
        }
    }

    fn follows(&self, id: &TaskId) -> bool {
        self.task_id.as_ref().is_none_or(|followed| followed == id)
    }

    fn catch_up(&mut self) -> Result<(), EngineError> {
        let store = &self.store;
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
