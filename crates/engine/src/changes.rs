//! What a submission would hold, without making one.

use crate::files::Files;
use crate::task_specs::{TaskSpecs, rules_of};
use crate::{EngineError, Task};
use gate_snapshot::Tree;

const MOST_LEFT_OUT: usize = 20;

pub struct Changes {
    pub paths: Vec<String>,
    pub test_paths: Vec<String>,
    /// The first few of the ignored files that are new or changed.
    pub left_out: Vec<String>,
    pub tree_digest: String,
    /// An ignored file or an installed package is not as it was at dispatch.
    pub has_changed_environment: bool,
}

pub(crate) fn of(
    task: &Task,
    uploaded: &str,
    files: &Files,
    task_specs: &TaskSpecs,
) -> Result<Changes, EngineError> {
    if task.details.baseline.is_none() {
        return Err(EngineError::IllegalMove {
            id: task.id.clone(),
            state: task.state(),
            call: "compare".to_owned(),
        });
    }
    let task_spec = task_specs.load(task)?;
    let rules = rules_of(&task_spec);
    let place = files.trees.cache().draft()?;
    let now = files.work_of(task, uploaded, &place.path().join("now"))?;
    let has_other_packages = rules
        .has_other_packages(now.dependencies())
        .map_err(|gate_error| EngineError::Internal(gate_error.reason))?;
    // Otherwise the baseline lacks most ignored files, so that they all look new.
    let has_all_ignored = !task.details.is_uploaded && !task_specs.has_workers;
    Ok(Changes {
        paths: now.changes().keys().map(ToString::to_string).collect(),
        test_paths: rules
            .tests_among(now.changes().keys())
            .into_iter()
            .map(ToString::to_string)
            .collect(),
        left_out: now.left_out().iter().take(MOST_LEFT_OUT).map(ToString::to_string).collect(),
        tree_digest: now.manifest().digest().to_string(),
        has_changed_environment: has_other_packages
            || has_all_ignored && !now.left_out().is_empty(),
    })
}
