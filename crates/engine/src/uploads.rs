//! Trees that clients on other machines send, in place of a workspace that the daemon can read.

use crate::calls::Calls;
use crate::files::Files;
use crate::store::Store;
use crate::unclaimed::Unclaimed;
use crate::{EngineError, TaskId};
use gate_snapshot::{Arrival, Baseline, Delta, Digest, Tree, TreeId};
use std::fs;
use std::sync::Arc;

/// The other end of an upload.
pub trait Sender {
    /// Tells it of the tree to compare with, and returns how its own differs.
    fn changes(&mut self, base: Option<&Baseline>) -> Result<Delta, EngineError>;
    /// Has it send what `arrival` lacks.
    fn content(&mut self, arrival: &mut Arrival<'_>) -> Result<(), EngineError>;
}

pub(crate) struct Uploads {
    pub store: Arc<Store>,
    pub files: Arc<Files>,
    pub calls: Arc<Calls>,
    pub unclaimed: Arc<Unclaimed>,
}

impl Uploads {
    pub fn receive_baseline(
        &self,
        name: &str,
        sender: &mut dyn Sender,
    ) -> Result<TreeId, EngineError> {
        let _no_collection = self.files.hold();
        let trees = &self.files.trees;
        self.files.refuse_when_full()?;
        let note = trees.cache().folder().join(format!("latest-{}", Digest::of(name).hex()));
        let parent =
            fs::read_to_string(&note).ok().and_then(|id| trees.load(&id.parse().ok()?).ok());
        let delta = sender.changes(parent.as_deref())?;
        let mut arrival = trees.expect_baseline(parent, delta)?;
        sender.content(&mut arrival)?;
        let id = arrival.into_baseline()?.id().clone();
        self.unclaimed.add(id.clone());
        // Without it, the next upload only has a longer list.
        let _ = fs::write(note, id.to_string());
        Ok(id)
    }

    pub fn receive_work(
        &self,
        id: &TaskId,
        sender: &mut dyn Sender,
    ) -> Result<Digest, EngineError> {
        let _no_collection = self.files.hold();
        let trees = &self.files.trees;
        self.files.refuse_when_full()?;
        let task = self.store.task(id)?;
        if !task.details.is_uploaded {
            return Err(EngineError::Unready(format!(
                "the workspace of `{id}` is on the runner's machine, so it takes no upload"
            )));
        }
        let (baseline, place) =
            (self.files.baseline_of(&task.details)?, self.files.folder(id).upload());
        let earlier = trees
            .load_snapshot(Arc::clone(&baseline), &place)
            .ok()
            .or_else(|| self.files.kept_snapshot(&task, task.details.attempt).ok());
        let delta = sender.changes(Some(&baseline))?;
        let mut arrival = trees.expect_snapshot(baseline, delta, earlier.as_ref())?;
        sender.content(&mut arrival)?;
        let draft = trees.cache().draft()?;
        let digest = arrival.into_snapshot(&draft.path().join("upload"))?.manifest().digest();
        let _turn = self.calls.take_turn(id);
        let _ = fs::remove_dir_all(&place);
        fs::rename(draft.path().join("upload"), place)?;
        Ok(digest)
    }
}
