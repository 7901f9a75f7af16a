//! One round of collection, in the daemon or on a worker: it removes files, and counts how many bytes must still go.
//! What may go, and in which order, is up to the caller.

use gate_sandbox::disk_usage;
use gate_snapshot::{TreeId, TreeStore};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tempfile::TempDir;

pub struct Sweep<'a> {
    trees: &'a TreeStore,
    used: u64,
    excess: u64,
}

impl<'a> Sweep<'a> {
    /// The least time between two rounds.
    pub const INTERVAL: Duration = Duration::from_secs(60);

    /// `None` when `folders` hold no more than `keep` bytes.
    pub fn begin(trees: &'a TreeStore, folders: &[PathBuf], keep: u64) -> Option<Self> {
        let used: u64 = folders.iter().map(|folder| disk_usage(folder)).sum();
        if used <= keep {
            return None;
        }
        Some(Self { trees, used, excess: used - keep })
    }

    /// The bytes at the beginning.
    pub fn used(&self) -> u64 {
        self.used
    }

    pub fn has_freed_enough(&self) -> bool {
        self.excess == 0
    }

    pub fn remove_folder(&mut self, folder: &Path) {
        self.count_as_freed(folder);
        let _ = fs::remove_dir_all(folder);
    }

    /// Takes the baseline that lies in `folder` out of the store at once. Dropping the result deletes its files, which
    /// is slow.
    pub fn discard_baseline(&mut self, id: &TreeId, folder: &Path) -> Option<TempDir> {
        self.count_as_freed(folder);
        self.trees.discard(id).ok()
    }

    /// Those that have not been used for `idle`. A task whose build is gone is still judged alike, only more slowly.
    pub fn discard_builds(&mut self, idle: Duration) {
        self.trees.cache().discard_builds(idle, &mut self.excess, disk_usage);
    }

    fn count_as_freed(&mut self, folder: &Path) {
        self.excess = self.excess.saturating_sub(disk_usage(folder));
    }
}
