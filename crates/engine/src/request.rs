//! Names a run, and asks workers for it.

use crate::{Task, TaskId};
use gate_snapshot::Digest;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RunId {
    pub task: TaskId,
    /// 0 for the baseline's run.
    pub attempt: u32,
    /// Covers the task, the attempt, the contract, the variables and every tree.
    pub digest: String,
}

impl RunId {
    pub(crate) fn of(task: &Task, attempt: u32) -> Self {
        let details = &task.details;
        let tree = if attempt > 0 { Some(&details.tree_digest) } else { None };
        let subject = (
            &task.id,
            task.created,
            attempt,
            &details.contract_digest,
            &details.baseline,
            &details.hidden_tests,
            tree,
        );
        let mut subject = serde_json::json!(subject).to_string();
        if details.variables.version > 0 {
            subject += &details.variables.version.to_string();
        }
        Self { task: task.id.clone(), attempt, digest: Digest::of(subject).hex() }
    }

    pub fn is_baseline_run(&self) -> bool {
        self.attempt == 0
    }

    pub(crate) fn is_awaited_by(&self, task: &Task) -> bool {
        let is_due = if self.is_baseline_run() {
            task.details.awaits_baseline_run && !task.state().is_final()
        } else {
            task.state().awaits_verdict() && task.details.attempt == self.attempt
        };
        is_due && Self::of(task, self.attempt) == *self
    }
}

/// What the engine asks of whoever reaches its workers.
pub enum Request {
    Hand(RunId),
    /// The task's runs are no longer wanted.
    Withdraw(TaskId),
}
