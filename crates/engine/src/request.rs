//! Names a run, and asks workers for it.

use crate::{RunKind, Task, TaskId};
use gate_snapshot::Digest;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RunId {
    pub task: TaskId,
    #[serde(rename = "attempt")]
    pub kind: RunKind,
    /// Covers the task, the attempt, the contract, the variables and every tree.
    pub digest: String,
}

impl RunId {
    pub(crate) fn of(task: &Task, kind: RunKind) -> Self {
        let details = &task.details;
        let tree = match kind {
            RunKind::Baseline => None,
            RunKind::Attempt(_) => Some(&details.tree_digest),
        };
        let subject = (
            &task.id,
            task.created,
            kind.number(),
            &details.contract_digest,
            &details.baseline,
            &details.hidden_tests,
            tree,
        );
        let mut subject = serde_json::json!(subject).to_string();
        if details.variables.version > 0 {
            subject += &details.variables.version.to_string();
        }
        Self { task: task.id.clone(), kind, digest: Digest::of(subject).hex() }
    }

    pub fn is_baseline_run(&self) -> bool {
        self.kind == RunKind::Baseline
    }

    pub(crate) fn is_awaited_by(&self, task: &Task) -> bool {
        let is_due = match self.kind {
            RunKind::Baseline => task.details.awaits_baseline_run && !task.state().is_final(),
            RunKind::Attempt(number) => {
                task.state().awaits_verdict() && task.details.attempt == number
            }
        };
        is_due && Self::of(task, self.kind) == *self
    }
}

/// What the engine asks of whoever reaches its workers.
pub enum Request {
    Hand(RunId),
    /// The task's runs are no longer wanted.
    Withdraw(TaskId),
}
