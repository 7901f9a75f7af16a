//! Makes the calls that change one task take turns, and makes a repeated call harmless.

use crate::files::Files;
use crate::store::{Store, Transaction};
use crate::{EngineError, Task, TaskId};
use std::collections::HashSet;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

const LONGEST_REQUEST_ID: usize = 128;

/// A call that changes a task. One that repeats an earlier `request_id` changes nothing.
pub struct Call {
    pub id: TaskId,
    pub request_id: String,
}

/// Notes the call's request id in the transaction that makes the call's change.
type Remember<'a> = &'a dyn Fn(&mut Transaction) -> Result<(), EngineError>;

pub(crate) struct Calls {
    store: Arc<Store>,
    files: Arc<Files>,
    /// The tasks that a call is changing.
    changing: Mutex<HashSet<TaskId>>,
    turn_ended: Condvar,
}

impl Calls {
    pub fn new(store: Arc<Store>, files: Arc<Files>) -> Self {
        Self { store, files, changing: Mutex::default(), turn_ended: Condvar::new() }
    }

    /// Carries out `act`, unless this call was made before. `act` must hand its transaction to `Remember`.
    pub fn once(
        &self,
        call: &Call,
        verb: &str,
        act: impl FnOnce(Remember<'_>) -> Result<Task, EngineError>,
    ) -> Result<Task, EngineError> {
        let (task, _) = self.once_with_attempt(call, verb, act)?;
        Ok(task)
    }

    /// Like [`Self::once`], and also returns the attempt that was the latest when the call was first made.
    pub fn once_with_attempt(
        &self,
        call: &Call,
        verb: &str,
        act: impl FnOnce(Remember<'_>) -> Result<Task, EngineError>,
    ) -> Result<(Task, u32), EngineError> {
        if call.request_id.len() > LONGEST_REQUEST_ID {
            return Err(EngineError::Invalid(format!(
                "a request id has at most {LONGEST_REQUEST_ID} bytes"
            )));
        }
        let _turn = self.take_turn(&call.id);
        let _no_collection = self.files.hold();
        match self.store.request(&call.id, &call.request_id)? {
            Some((done, attempt)) if done == verb => Ok((self.store.task(&call.id)?, attempt)),
            Some((done, _)) => Err(EngineError::Invalid(format!(
                "this request id was used to {done} the task. Give each call its own"
            ))),
            None => {
                let task = act(&|transaction| transaction.remember(&call.request_id, verb))?;
                let attempt = task.details.attempt;
                Ok((task, attempt))
            }
        }
    }

    /// Waits until no other call is changing the task.
    pub fn take_turn<'a>(&'a self, id: &'a TaskId) -> Turn<'a> {
        let changing = self.changing.lock().unwrap_or_else(PoisonError::into_inner);
        self.turn_ended
            .wait_while(changing, |changing| changing.contains(id))
            .unwrap_or_else(PoisonError::into_inner)
            .insert(id.clone());
        Turn { calls: self, id }
    }
}

pub(crate) struct Turn<'a> {
    calls: &'a Calls,
    id: &'a TaskId,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.calls.changing.lock().unwrap_or_else(PoisonError::into_inner).remove(self.id);
        self.calls.turn_ended.notify_all();
    }
}
