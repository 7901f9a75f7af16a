//! Keeps trees and logs under the size limit, by removing the oldest that no run can need. Verdicts are never removed.

use crate::folders::TaskFolder;
use crate::{Engine, EngineError, TaskId};
use gate_sandbox::disk_usage;
use gate_snapshot::TreeId;
use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::{Arc, TryLockError};
use std::time::{Duration, Instant, SystemTime};

const INTERVAL: Duration = Duration::from_secs(60);
/// Measuring the files may take no more than this share of the time.
const WALK_SHARE: u32 = 20;
/// A build that has not been used for this long goes before any task's logs do.
const BUILD_IDLE: Duration = Duration::from_secs(3600);

/// What the collector needs of a task. There may be very many.
struct Holder {
    id: TaskId,
    /// It is final, and no audit has found that it escaped, which would make its files a self-test.
    is_done_with: bool,
    updated: SystemTime,
    attempt: u32,
    trees: Vec<TreeId>,
}

impl Engine {
    /// Collects now, and then whenever something has happened, for as long as the engine lives.
    pub(crate) fn keep_collecting(self: &Arc<Self>) {
        let (engine, mut collected_at) = (Arc::downgrade(self), None);
        std::thread::spawn(move || {
            while let Some(engine) = engine.upgrade() {
                let (sequence, started) = (Some(engine.store.last_sequence()), Instant::now());
                if std::mem::replace(&mut collected_at, sequence) != sequence {
                    engine.collect().unwrap_or_else(
                        |error| tracing::error!(%error, "old files were not collected"),
                    );
                }
                drop(engine);
                std::thread::sleep(INTERVAL.max(started.elapsed() * WALK_SHARE));
            }
        });
    }

    fn collect(&self) -> Result<(), EngineError> {
        let used = disk_usage(&self.home.join("tasks")) + disk_usage(&self.home.join("trees"));
        let Some(mut excess) = used.checked_sub(self.settings.keep).filter(|excess| *excess > 0)
        else {
            return Ok(());
        };
        self.discard_builds(BUILD_IDLE, &mut excess);
        // A writer that waits would hold up every call behind a long one, such as an export.
        let no_calls = loop {
            match self.trees_in_use.try_write() {
                Ok(guard) => break guard,
                Err(TryLockError::Poisoned(poisoned)) => break poisoned.into_inner(),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(20)),
            }
        };
        let mut tasks = Vec::new();
        for folder in fs::read_dir(self.home.join("tasks")).into_iter().flatten().flatten() {
            match folder.file_name().to_string_lossy().parse().and_then(|id| self.store.task(&id)) {
                Ok(task) => tasks.push(Holder {
                    is_done_with: task.state().is_final() && !task.details.has_escaped(),
                    updated: task.updated,
                    attempt: task.details.attempt,
                    trees: task
                        .details
                        .earlier_baselines
                        .into_iter()
                        .map(|(_, tree)| tree)
                        .chain(task.details.baseline)
                        .chain(task.details.hidden_tests)
                        .collect(),
                    id: task.id,
                }),
                // Of a call that was never acknowledged.
                Err(EngineError::NotFound(_)) => remove(&folder.path(), &mut excess),
                Err(error) => return Err(error),
            }
        }
        tasks.sort_by_key(|task| (!task.is_done_with, task.updated));

        let mut users: HashMap<TreeId, usize> = HashMap::new();
        tasks
            .iter()
            .flat_map(|task| task.trees.clone())
            .chain(self.unclaimed.trees())
            .for_each(|tree| *users.entry(tree).or_default() += 1);
        let (baselines, mut discarded): (HashMap<TreeId, _>, _) =
            (self.trees.baselines().into_iter().collect(), Vec::new());
        let mut discard = |tree: &TreeId, excess: &mut u64| {
            *excess =
                excess.saturating_sub(baselines.get(tree).map_or(0, |folder| disk_usage(folder)));
            discarded.extend(self.trees.discard(tree).ok());
        };
        baselines
            .keys()
            .filter(|tree| !users.contains_key(tree))
            .for_each(|tree| discard(tree, &mut excess));

        for task in &tasks {
            let folder = TaskFolder::new(&self.home, &task.id);
            if excess == 0 {
                break;
            } else if task.is_done_with {
                remove(folder.path(), &mut excess);
                for tree in &task.trees {
                    users.entry(tree.clone()).and_modify(|count| *count -= 1);
                    if users[tree] == 0 {
                        discard(tree, &mut excess);
                    }
                }
            } else {
                (1..task.attempt)
                    .flat_map(|old| [folder.snapshot(old), folder.logs(old)])
                    .for_each(|old| remove(&old, &mut excess));
            }
        }
        if excess > 0 {
            self.trees.trim_caches();
        }
        drop(no_calls);
        drop(discarded);
        if let Ok(_no_calls) = self.trees_in_use.try_write() {
            self.trees.trim_pool();
        }
        self.discard_builds(Duration::ZERO, &mut excess);
        tracing::info!(used, "collected old trees and logs");
        Ok(())
    }

    /// A task whose build is gone is still judged alike, only more slowly.
    fn discard_builds(&self, idle: Duration, excess: &mut u64) {
        self.trees.cache().discard_builds(idle, excess, disk_usage);
    }
}

fn remove(folder: &Path, excess: &mut u64) {
    *excess = excess.saturating_sub(disk_usage(folder));
    let _ = fs::remove_dir_all(folder);
}
