//! The state folder, but for the store: the frozen trees, and each task's folder.

use crate::folders::TaskFolder;
use crate::{EngineError, Task, TaskDetails, TaskId};
use gate_snapshot::{Baseline, Digest, Snapshot, Tree, TreeId, TreeLimits, TreeStore};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard, TryLockError};

pub(crate) struct Files {
    home: PathBuf,
    pub trees: TreeStore,
    in_use: RwLock<()>,
}

impl Files {
    pub fn open(home: &Path, limits: TreeLimits) -> Result<Self, EngineError> {
        let mut trees =
            TreeStore::open_durable(&home.join("trees"), gate_languages::all().known_files())?;
        trees.limits = limits;
        Ok(Self { home: home.to_owned(), trees, in_use: RwLock::default() })
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    /// For temporary files, which each start clears.
    pub fn scratch(&self) -> PathBuf {
        self.home.join("scratch")
    }

    pub fn folder(&self, id: &TaskId) -> TaskFolder {
        TaskFolder::new(&self.home, id)
    }

    /// Every task's folder that is still kept.
    pub fn task_folders(&self) -> impl Iterator<Item = fs::DirEntry> + use<> {
        fs::read_dir(self.home.join("tasks")).into_iter().flatten().flatten()
    }

    /// Every call holds this, so that no tree is collected between its freezing and the record that names it.
    pub fn hold(&self) -> RwLockReadGuard<'_, ()> {
        self.in_use.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps every call out. `None` while a call has a [`Self::hold`].
    pub fn try_hold_alone(&self) -> Option<RwLockWriteGuard<'_, ()>> {
        match self.in_use.try_write() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    pub fn refuse_when_full(&self) -> Result<(), EngineError> {
        if gate_sandbox::free_disk(&self.home) < gate_sandbox::RESERVED_DISK {
            return Err(EngineError::disk_full());
        }
        Ok(())
    }

    pub fn baseline_of(&self, details: &TaskDetails) -> Result<Arc<Baseline>, EngineError> {
        let Some(baseline) = &details.baseline else {
            return Err(EngineError::Internal("the task has no baseline".to_owned()));
        };
        Ok(self.trees.load(baseline)?)
    }

    pub fn uploaded_tree(&self, id: &TreeId) -> Result<Arc<Baseline>, EngineError> {
        self.trees.load(id).map_err(|_| {
            EngineError::Invalid(format!("the runner has no tree {id}. Upload it again"))
        })
    }

    /// What was submitted as `attempt`.
    pub fn kept_snapshot(&self, task: &Task, attempt: u32) -> Result<Snapshot, EngineError> {
        let (id, latest) = (&task.id, task.details.attempt);
        if latest == 0 {
            return Err(EngineError::Unready(format!(
                "nothing has been submitted to the task `{id}`"
            )));
        }
        if !(1..=latest).contains(&attempt) {
            return Err(EngineError::Unready(format!(
                "the task `{id}` has no attempt {attempt}; its latest is {latest}"
            )));
        }
        let folder = self.folder(id).snapshot(attempt);
        if !folder.exists() {
            return Err(EngineError::Unready(format!(
                "the files of attempt {attempt} of `{id}` are no longer kept. The runner's --keep says how much is"
            )));
        }
        let earlier = task.details.earlier_baselines.iter().find(|(last, _)| attempt <= *last);
        let baseline = match earlier {
            Some((_, tree)) => self.trees.load(tree)?,
            None => self.baseline_of(&task.details)?,
        };
        Ok(self.trees.load_snapshot(baseline, &folder)?)
    }

    /// The task's work as it is now: the upload that `uploaded` names, or else its workspace, frozen into `place`.
    pub fn work_of(
        &self,
        task: &Task,
        uploaded: &str,
        place: &Path,
    ) -> Result<Snapshot, EngineError> {
        let baseline = self.baseline_of(&task.details)?;
        // A call that was never acknowledged may have left one.
        let _ = fs::remove_dir_all(place);
        if !task.details.is_uploaded {
            return Ok(self.trees.snapshot(&task.details.workspace, baseline, place)?);
        }
        match self.trees.load_snapshot(baseline, &self.folder(&task.id).upload()) {
            Ok(upload) if upload.manifest().digest().to_string() == uploaded => Ok(upload),
            _ => Err(EngineError::NeedsUpload(task.id.clone())),
        }
    }

    /// Keeps [`Self::work_of`] on disk, as the task's next attempt.
    pub fn freeze_next_attempt(&self, task: &Task, uploaded: &str) -> Result<Digest, EngineError> {
        let folder = self.folder(&task.id);
        let place = folder.snapshot(task.details.attempt + 1);
        let digest = self.work_of(task, uploaded, &place)?.manifest().digest();
        if task.details.is_uploaded {
            fs::rename(folder.upload(), place)?;
            fs::File::open(folder.path())?.sync_all()?;
        }
        Ok(digest)
    }
}
