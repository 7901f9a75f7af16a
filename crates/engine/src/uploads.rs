//! Trees that clients on other machines send, in place of a workspace that the runner can read.

use crate::folders::TaskFolder;
use crate::{Engine, EngineError, Task, TaskId};
use gate_snapshot::{Arrival, Baseline, Delta, Digest, Snapshot, Tree, TreeId};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError};

/// The other end of an upload.
pub trait Sender {
    /// Tells it of the tree to compare with, and returns how its own differs.
    fn changes(&mut self, base: Option<&Baseline>) -> Result<Delta, EngineError>;
    /// Has it send what `arrival` lacks.
    fn content(&mut self, arrival: &mut Arrival<'_>) -> Result<(), EngineError>;
}

impl Engine {
    /// `name` says which earlier upload this is likely to resemble.
    pub fn receive_baseline(
        &self,
        name: &str,
        sender: &mut dyn Sender,
    ) -> Result<TreeId, EngineError> {
        let _trees = self.trees_in_use.read().unwrap_or_else(PoisonError::into_inner);
        self.refuse_when_full()?;
        let note = self.trees.cache().folder().join(format!("latest-{}", Digest::of(name).hex()));
        let parent =
            fs::read_to_string(&note).ok().and_then(|id| self.trees.load(&id.parse().ok()?).ok());
        let delta = sender.changes(parent.as_deref())?;
        let mut arrival = self.trees.expect_baseline(parent, delta)?;
        sender.content(&mut arrival)?;
        let id = arrival.into_baseline()?.id().clone();
        self.unclaimed.add(id.clone());
        // Without it, the next upload only has a longer list.
        let _ = fs::write(note, id.to_string());
        Ok(id)
    }

    /// Keeps the task's work for the next call that names the digest which this returns.
    pub fn receive_work(
        &self,
        id: &TaskId,
        sender: &mut dyn Sender,
    ) -> Result<Digest, EngineError> {
        let _trees = self.trees_in_use.read().unwrap_or_else(PoisonError::into_inner);
        self.refuse_when_full()?;
        let task = self.store.task(id)?;
        if !task.details.is_uploaded {
            return Err(EngineError::Unready(format!(
                "the workspace of `{id}` is on the runner's machine, so it takes no upload"
            )));
        }
        let (baseline, place) = (self.baseline_of(&task.details)?, self.upload_folder(id));
        let earlier = self
            .trees
            .load_snapshot(Arc::clone(&baseline), &place)
            .ok()
            .or_else(|| self.kept_snapshot(&task, task.details.attempt).ok());
        let delta = sender.changes(Some(&baseline))?;
        let mut arrival = self.trees.expect_snapshot(baseline, delta, earlier.as_ref())?;
        sender.content(&mut arrival)?;
        let draft = self.trees.cache().draft()?;
        let digest = arrival.into_snapshot(&draft.path().join("upload"))?.manifest().digest();
        let _turn = self.take_turn(id);
        let _ = fs::remove_dir_all(&place);
        fs::rename(draft.path().join("upload"), place)?;
        Ok(digest)
    }

    pub fn tree_limits(&self) -> gate_snapshot::TreeLimits {
        self.settings.tree_limits
    }

    fn upload_folder(&self, id: &TaskId) -> PathBuf {
        TaskFolder::new(&self.home, id).path().join("upload")
    }

    /// The task's work as it is now: the upload that `uploaded` names, or else its workspace, frozen into `place`.
    pub(crate) fn work_of(
        &self,
        task: &Task,
        uploaded: &str,
        place: &Path,
    ) -> Result<Snapshot, EngineError> {
        let (id, baseline) = (&task.id, self.baseline_of(&task.details)?);
        // A call that was never acknowledged may have left one.
        let _ = fs::remove_dir_all(place);
        if !task.details.is_uploaded {
            return Ok(self.trees.snapshot(&task.details.workspace, baseline, place)?);
        }
        let upload = self.trees.load_snapshot(baseline, &self.upload_folder(id)).ok();
        upload
            .filter(|upload| upload.manifest().digest().to_string() == uploaded)
            .ok_or_else(|| EngineError::NeedsUpload(id.clone()))
    }

    /// Like [`Self::work_of`], and it is on disk at `place` afterwards.
    pub(crate) fn freeze_work(
        &self,
        task: &Task,
        uploaded: &str,
        place: &Path,
    ) -> Result<Digest, EngineError> {
        let digest = self.work_of(task, uploaded, place)?.manifest().digest();
        if task.details.is_uploaded {
            fs::rename(self.upload_folder(&task.id), place)?;
            fs::File::open(TaskFolder::new(&self.home, &task.id).path())?.sync_all()?;
        }
        Ok(digest)
    }

    pub(crate) fn uploaded_tree(&self, id: &TreeId) -> Result<Arc<Baseline>, EngineError> {
        self.trees.load(id).map_err(|_| {
            EngineError::Invalid(format!("the runner has no tree {id}. Upload it again"))
        })
    }
}
