//! What a submission would hold, without making one.

use crate::{Engine, EngineError, TaskId};
use gate_snapshot::Tree;
use std::sync::PoisonError;

const MOST_LEFT_OUT: usize = 20;

pub struct Changes {
    pub paths: Vec<String>,
    pub test_paths: Vec<String>,
    /// The first few of the ignored files that are new or changed.
    pub left_out: Vec<String>,
    pub tree_digest: String,
    /// An ignored file or an installed package is not as it was at dispatch.
    pub has_changed_surroundings: bool,
}

impl Engine {
    pub fn changes(&self, id: &TaskId, uploaded: &str) -> Result<Changes, EngineError> {
        let _trees = self.trees_in_use.read().unwrap_or_else(PoisonError::into_inner);
        let task = self.store.task(id)?;
        if task.details.baseline.is_none() {
            return Err(EngineError::IllegalMove {
                id: task.id.clone(),
                state: task.state(),
                call: "compare".to_owned(),
            });
        }
        let (task_spec, place) = (
            self.task_spec(id, &task.details, self.store.contract(id)?)?,
            self.trees.cache().draft()?,
        );
        let now = self.work_of(&task, uploaded, &place.path().join("now"))?;
        let has_other_packages = task_spec
            .has_other_packages(now.dependencies())
            .map_err(|fault| EngineError::Internal(fault.reason))?;
        // Otherwise the baseline lacks most ignored files, so that they all look new.
        let has_all_ignored = !task.details.is_uploaded && self.settings.workers.is_none();
        Ok(Changes {
            paths: now.changes().keys().map(ToString::to_string).collect(),
            test_paths: task_spec
                .tests_among(now.changes().keys())
                .map(ToString::to_string)
                .collect(),
            left_out: now.left_out().iter().take(MOST_LEFT_OUT).map(ToString::to_string).collect(),
            tree_digest: now.manifest().digest().to_string(),
            has_changed_surroundings: has_other_packages
                || has_all_ignored && !now.left_out().is_empty(),
        })
    }
}
