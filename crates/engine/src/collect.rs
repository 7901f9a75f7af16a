//! Keeps trees and logs under the size limit, by removing the oldest that no run can need. Verdicts are never removed.

use crate::files::Files;
use crate::store::Store;
use crate::unclaimed::Unclaimed;
use crate::{EngineError, RunKind, Sweep, Task, TaskId};
use gate_snapshot::TreeId;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use tempfile::TempDir;

/// Measuring the files may take no more than this share of the time.
const WALK_SHARE: u32 = 20;
/// A build that has not been used for this long goes before any task's logs do.
const BUILD_IDLE: Duration = Duration::from_secs(3600);

pub(crate) struct Collector {
    pub store: Arc<Store>,
    pub files: Arc<Files>,
    pub unclaimed: Arc<Unclaimed>,
    /// In bytes.
    pub keep: u64,
}

/// What the collector needs of a task. There may be very many.
struct Holder {
    id: TaskId,
    /// It is final, and no audit has found that it escaped, which would make its files a self-test.
    is_done_with: bool,
    updated: SystemTime,
    attempt: u32,
    trees: Vec<TreeId>,
}

impl Holder {
    fn of(task: Task) -> Self {
        let is_done_with = task.state().is_final() && !task.details.has_escaped();
        let Task { id, updated, details, .. } = task;
        let earlier = details.earlier_baselines.into_iter().map(|(_, tree)| tree);
        let trees = earlier.chain(details.baseline).chain(details.hidden_tests).collect();
        Self { id, is_done_with, updated, attempt: details.attempt, trees }
    }
}

impl Collector {
    /// Collects now, and then whenever something has happened, until the collector is dropped.
    pub fn keep_collecting(self: &Arc<Self>) {
        let collector = Arc::downgrade(self);
        std::thread::spawn(move || {
            let mut collected_at = None;
            while let Some(collector) = collector.upgrade() {
                let sequence = Some(collector.store.last_sequence());
                let started = Instant::now();
                if collected_at != sequence {
                    collected_at = sequence;
                    if let Err(error) = collector.collect() {
                        tracing::error!(%error, "old files were not collected");
                    }
                }
                drop(collector);
                std::thread::sleep(Sweep::INTERVAL.max(started.elapsed() * WALK_SHARE));
            }
        });
    }

    fn collect(&self) -> Result<(), EngineError> {
        let trees = &self.files.trees;
        let folders = ["tasks", "trees"].map(|name| self.files.home().join(name));
        let Some(mut sweep) = Sweep::begin(trees, &folders, self.keep) else { return Ok(()) };
        sweep.discard_builds(BUILD_IDLE);
        // A writer that waits would hold up every call behind a long one, such as an export.
        let no_calls = loop {
            match self.files.try_hold_alone() {
                Some(guard) => break guard,
                None => std::thread::sleep(Duration::from_millis(20)),
            }
        };
        let tasks = self.tasks_in_order(&mut sweep)?;
        let discarded = self.remove_oldest(&tasks, &mut sweep);
        if !sweep.has_freed_enough() {
            trees.trim_caches();
        }
        drop(no_calls);
        drop(discarded);
        if let Some(_no_calls) = self.files.try_hold_alone() {
            trees.trim_pool();
        }
        sweep.discard_builds(Duration::ZERO);
        tracing::info!(used = sweep.used(), "collected old trees and logs");
        Ok(())
    }

    /// The tasks that have files, in the order in which they lose them. Removes each folder that has no task.
    fn tasks_in_order(&self, sweep: &mut Sweep<'_>) -> Result<Vec<Holder>, EngineError> {
        let mut tasks = Vec::new();
        for folder in self.files.task_folders() {
            let id: TaskId = folder.file_name().to_string_lossy().parse()?;
            match self.store.task(&id) {
                Ok(task) => tasks.push(Holder::of(task)),
                // Of a call that was never acknowledged.
                Err(EngineError::NotFound(_)) => sweep.remove_folder(&folder.path()),
                Err(error) => return Err(error),
            }
        }
        tasks.sort_by_key(|task| (!task.is_done_with, task.updated));
        Ok(tasks)
    }

    /// Returns the discarded baselines, so that their files can be deleted while no call waits.
    fn remove_oldest(&self, tasks: &[Holder], sweep: &mut Sweep<'_>) -> Vec<TempDir> {
        let mut users: HashMap<TreeId, usize> = HashMap::new();
        for tree in tasks.iter().flat_map(|task| task.trees.clone()).chain(self.unclaimed.trees()) {
            *users.entry(tree).or_default() += 1;
        }
        let baselines: HashMap<TreeId, PathBuf> =
            self.files.trees.baselines().into_iter().collect();
        let mut discarded = Vec::new();
        for (tree, folder) in &baselines {
            if !users.contains_key(tree) {
                discarded.extend(sweep.discard_baseline(tree, folder));
            }
        }
        for task in tasks {
            if sweep.has_freed_enough() {
                break;
            }
            let folder = self.files.folder(&task.id);
            if !task.is_done_with {
                for earlier_attempt in 1..task.attempt {
                    sweep.remove_folder(&folder.snapshot(earlier_attempt));
                    sweep.remove_folder(&folder.logs(RunKind::Attempt(earlier_attempt)));
                }
                continue;
            }
            sweep.remove_folder(folder.path());
            for tree in &task.trees {
                users.entry(tree.clone()).and_modify(|count| *count -= 1);
                if users[tree] == 0
                    && let Some(baseline) = baselines.get(tree)
                {
                    discarded.extend(sweep.discard_baseline(tree, baseline));
                }
            }
        }
        discarded
    }
}
