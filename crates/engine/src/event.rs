//! What watchers are told.

use crate::{AttemptRecord, RunKind, StateChange, TaskId};
use gate_checks::Progress;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub enum Event {
    /// With the attempt that it ends, if it does.
    Changed(StateChange, Option<Arc<AttemptRecord>>),
    Progress {
        task_id: TaskId,
        run: RunKind,
        progress: Progress,
    },
}
