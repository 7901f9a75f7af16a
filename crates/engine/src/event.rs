//! What watchers are told.

use crate::{AttemptRecord, StateChange, TaskId};
use gate_checks::Progress;
use std::sync::Arc;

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
