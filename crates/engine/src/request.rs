//! Names a run, and asks workers for it.

use crate::TaskId;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RunId {
    pub task: TaskId,
    /// 0 for the baseline's run.
    pub attempt: u32,
    /// Covers the task, the attempt, the contract, the variables and every tree.
    pub digest: String,
}

/// What the engine asks of whoever reaches its workers.
pub enum Request {
    Hand(RunId),
    /// The task's runs are no longer wanted.
    Withdraw(TaskId),
}
