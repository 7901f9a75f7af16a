//! What watchers are told.

use crate::{AttemptRecord, StateChange, TaskId};
use gate_checks::Progress;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

#[derive(Clone, Debug)]
pub enum Event {
    /// With the attempt that it ends, if it does.
    Changed(StateChange, Option<Arc<AttemptRecord>>),
    Progress {
        task_id: TaskId,
        attempt: u32,
        progress: Progress,
    },
}

/// Of each verification that is under way, since a watcher always arrives after its submission.
pub(crate) type ProgressSoFar = Mutex<HashMap<TaskId, Vec<Event>>>;
