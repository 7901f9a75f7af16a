//! What tasks share and can be made again: a folder, and in memory the indexes that were used last.

use crate::make_durable;
use std::any::Any;
use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};
use tempfile::TempDir;

/// How many files the indexes in memory may list in all. One takes about 150 bytes.
const MOST_REMEMBERED_FILES: usize = 300_000;
/// What an index costs beyond its files, so that their number is bounded too.
const INDEX_WEIGHT: usize = 1000;

pub struct Cache {
    folder: PathBuf,
    drafts: PathBuf,
    is_durable: bool,
    /// The latest used first.
    remembered: Mutex<VecDeque<Remembered>>,
}

struct Remembered {
    name: String,
    index: Arc<dyn Any + Send + Sync>,
    weight: usize,
}

impl Cache {
    pub(crate) fn new(folder: PathBuf, drafts: PathBuf, is_durable: bool) -> Self {
        Self { folder, drafts, is_durable, remembered: Mutex::default() }
    }

    /// No project's code ever writes to it.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Has a folder for each kept run of a baseline. Whoever uses one holds a shared lock on it.
    pub fn builds(&self) -> PathBuf {
        self.folder.join("builds")
    }

    pub fn draft(&self) -> io::Result<TempDir> {
        TempDir::new_in(&self.drafts)
    }

    /// If this cache is to survive a loss of power.
    pub fn make_durable(&self, folder: &Path) -> io::Result<()> {
        if self.is_durable { make_durable(folder) } else { Ok(()) }
    }

    /// Makes `draft` the build called `name`, unless there is one.
    pub fn keep_build(&self, draft: TempDir, name: &str) -> io::Result<()> {
        self.make_durable(draft.path())?;
        let place = self.builds().join(name);
        fs::create_dir_all(self.builds())?;
        fs::rename(draft.path(), &place).or_else(|error| place.exists().then_some(()).ok_or(error))
    }

    /// Removes builds that have not been used for `idle`, the oldest first, until they have made up for `excess`.
    pub fn discard_builds(&self, idle: Duration, excess: &mut u64, size_of: impl Fn(&Path) -> u64) {
        for (used, folder) in self.builds_by_age() {
            if *excess > 0 && used.elapsed().unwrap_or_default() >= idle {
                *excess = excess.saturating_sub(
                    self.discard_build(&folder).map_or(0, |bin| size_of(bin.path())),
                );
            }
        }
    }

    /// Each build's folder and when it was last used, the oldest first.
    fn builds_by_age(&self) -> Vec<(SystemTime, PathBuf)> {
        let folders = fs::read_dir(self.builds()).into_iter().flatten().flatten();
        let mut builds: Vec<_> = folders
            .filter_map(|folder| Some((folder.metadata().ok()?.modified().ok()?, folder.path())))
            .collect();
        builds.sort();
        builds
    }

    /// Takes a build away at once, and returns what is left to delete. `None` when it is in use.
    fn discard_build(&self, folder: &Path) -> Option<TempDir> {
        let (lock, bin) = (File::open(folder).ok()?, self.draft().ok()?);
        lock.try_lock().ok()?;
        fs::rename(folder, bin.path().join("discarded")).ok().map(|()| bin)
    }

    pub(crate) fn recall<T: Send + Sync + 'static>(&self, name: &str) -> Option<Arc<T>> {
        let mut all = self.remembered.lock().unwrap_or_else(PoisonError::into_inner);
        let place = all.iter().position(|known| known.name == name)?;
        let found = all.remove(place)?;
        let index = Arc::clone(&found.index);
        all.push_front(found);
        index.downcast().ok()
    }

    pub(crate) fn remember<T: Send + Sync + 'static>(
        &self,
        name: &str,
        index: T,
        files: usize,
    ) -> Arc<T> {
        let index = Arc::new(index);
        self.forget(name);
        let mut all = self.remembered.lock().unwrap_or_else(PoisonError::into_inner);
        all.push_front(Remembered {
            name: name.to_owned(),
            index: index.clone(),
            weight: files + INDEX_WEIGHT,
        });
        let mut total = 0;
        all.retain(|known| {
            total += known.weight;
            total <= MOST_REMEMBERED_FILES
        });
        index
    }

    pub(crate) fn forget(&self, name: &str) {
        self.remembered
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .retain(|known| known.name != name);
    }
}
