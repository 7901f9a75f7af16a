//! Reads the verdicts of a period back, task by task.

use crate::store::Store;
use crate::{AttemptRecord, EngineError, Labels, Task, TaskId};
use std::collections::{BTreeMap, HashMap};
use std::time::SystemTime;

/// Which verdicts count.
#[derive(Default)]
pub struct Selection {
    pub since: Option<SystemTime>,
    pub until: Option<SystemTime>,
    pub labels: Labels,
}

impl Selection {
    pub(crate) fn covers(&self, time: SystemTime) -> bool {
        self.since.is_none_or(|since| since <= time) && self.until.is_none_or(|until| time < until)
    }
}

pub struct History {
    pub task: Task,
    /// Every verdict, oldest first, with its time if that is in the period.
    pub attempts: Vec<(AttemptRecord, Option<SystemTime>)>,
}

/// Hands each task with a selected verdict to `take`. Nothing from before the period is read but those tasks.
pub(crate) fn each(
    store: &Store,
    selection: &Selection,
    mut take: impl FnMut(History),
) -> Result<(), EngineError> {
    let mut selected: HashMap<TaskId, BTreeMap<u32, SystemTime>> = HashMap::new();
    let mut order = Vec::new();
    for change in store.changes_after(None, 0).rev() {
        let change = change?;
        if selection.since.is_some_and(|since| change.time < since) {
            break;
        }
        if change.has_verdict && selection.covers(change.time) {
            if !selected.contains_key(&change.task_id) {
                order.push(change.task_id.clone());
            }
            selected.entry(change.task_id).or_default().insert(change.attempt, change.time);
        }
    }
    for id in order {
        let task = store.task(&id)?;
        if !task.details.labels.include(&selection.labels) {
            continue;
        }
        let mut attempts = Vec::new();
        for record in store.judged_attempts(&task)? {
            let time = selected[&id].get(&record.number).copied();
            attempts.push((record, time));
        }
        take(History { task, attempts });
    }
    Ok(())
}
