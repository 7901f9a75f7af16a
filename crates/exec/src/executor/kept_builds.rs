//! Keeps what the baseline's run has built, and has later commands start from it.

use super::Executor;
use crate::built::{Built, Keeper};
use crate::plan::GATE_FOLDER;
use crate::tree_view::TreeView;
use gate_sandbox::{Finished, Writes};
use gate_verdict::GateError;
use std::path::Path;
use std::sync::Arc;

impl Executor<'_> {
    /// Links what `finished`, a run on the baseline, has built into `folder`. `is_whole` says that everything was built.
    pub fn keep_build(
        &self,
        finished: &Finished,
        is_whole: bool,
        folder: &Path,
    ) -> Result<(), GateError> {
        if !self.can_reuse_builds() {
            return Ok(());
        }
        let (keeper, installations) = (Keeper(folder), &self.environment()?.installations);
        for stack in finished.writes.iter().map(Writes::stack) {
            if stack.at == self.task_spec.workspace {
                let mounts = self
                    .prepared(&TreeView::baseline())
                    .map_err(|_| GateError::internal("nothing was prepared"))?;
                let changed = [self.written_paths(finished)?, mounts.prepared.clone()].concat();
                keeper.workspace(self.task_spec, self.toolchains, stack, &changed, is_whole)?;
            } else if let Some(installation) = installations.iter().find(|it| it.at == stack.at) {
                keeper.packages(stack, installation)?;
            } else if stack.at.starts_with(GATE_FOLDER) {
                keeper.cache(stack)?;
            }
        }
        Ok(())
    }

    /// Has every later command start from the kept build of this name, unless they start from one already.
    pub fn build_on(&self, name: &str) {
        if !self.can_reuse_builds() || self.is_building_on_a_run() {
            return;
        }
        if let Some(built) = Built::open(&self.task_spec.cache.builds().join(name)) {
            let mut preparations = self.preparations.lock();
            preparations.built = Some(Arc::new(built));
            preparations.by_tree_view.clear();
        }
    }

    pub fn is_building_on_a_run(&self) -> bool {
        self.built().is_some()
    }

    pub(super) fn built(&self) -> Option<Arc<Built>> {
        self.preparations.lock().built.clone()
    }

    /// Without namespaces each run has another path, which compilers write into their output.
    fn can_reuse_builds(&self) -> bool {
        self.capabilities().mounts_tree_in_place
    }
}
