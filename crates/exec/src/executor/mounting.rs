//! Lays out a tree view of the project, with its packages, for commands to run on.

use super::Executor;
use super::building::Step;
use crate::mounts::{Mounts, Stacks};
use crate::old_build::{OldBuildView, OldOutput};
use crate::packages::{CopyTarget, Installation, ProjectCopies};
use crate::toolbox::ProjectAs;
use crate::tree_view::{TreeView, fresh_copy};
use gate_sandbox::{Layer, Stack};
use gate_snapshot::RelPath;
use gate_verdict::{Checked, GateError};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

/// The memory limit divided by this is the most build output that is kept in memory.
const BUILD_SHARE_OF_MEMORY: u64 = 32;

impl Executor<'_> {
    /// `tree_view` as it is, for tools that only read it.
    pub(super) fn mounts(&self, tree_view: &TreeView) -> Result<Mounts, GateError> {
        let (task_spec, sandbox) = (self.task_spec, self.sandbox()?);
        let layers = tree_view.layers(task_spec, self.snapshot, sandbox)?;
        if !self.capabilities().mounts_tree_in_place && self.live_marks.get().is_none() {
            let _ = self.live_marks.set(sandbox.scratch()?);
        }
        let installations = &self.environment()?.installations;
        let mut stacks = Stacks {
            workspace: Stack {
                at: task_spec.workspace.clone(),
                layers,
                keep_writes: false,
                is_large: false,
            },
            packages: installations.iter().map(|it| self.stack_of(it, tree_view)).collect(),
            in_memory: Vec::new(),
        };
        self.refresh_copies(vec![&mut stacks], tree_view, |copies, target| copies.sources(target))?;
        let clean = Some(stacks.clone());
        if let Some(built) = self.built() {
            let differences = tree_view.differences(task_spec, self.snapshot);
            stacks
                .workspace
                .layers
                .splice(1..1, built.workspace(self.toolchains, &*task_spec.baseline, &differences));
            for (stack, installation) in stacks.packages.iter_mut().zip(installations) {
                stack.layers.extend(built.packages(installation.content));
            }
            if sandbox.has_overlays() {
                let room = self.limits().memory / BUILD_SHARE_OF_MEMORY;
                stacks.in_memory = built.in_memory(self.toolchains, task_spec, &differences, room);
            }
        }
        Ok(Mounts {
            stacks,
            clean,
            variables: self.variables_to_load(ProjectAs::Sources),
            prepared: Vec::new(),
        })
    }

    fn stack_of(&self, installation: &Installation, tree_view: &TreeView) -> Stack {
        let plugins =
            if tree_view.with_new_plugins { Vec::new() } else { installation.new_plugins.clone() };
        Stack {
            at: installation.at.clone(),
            layers: vec![
                Layer::Files(installation.location.clone()),
                Layer::Without(installation.withheld.clone()),
                Layer::Without(plugins),
            ],
            keep_writes: false,
            // Through a link to the real folder, the project's own packages would be the live ones.
            is_large: self.capabilities().mounts_large_stacks
                || !installation.packages.is_found_by_real_path,
        }
    }

    /// Adds the same layers to the packages of each of `views`.
    pub(super) fn refresh_copies(
        &self,
        mut views: Vec<&mut Stacks>,
        tree_view: &TreeView,
        layers: impl Fn(&dyn ProjectCopies, &CopyTarget<'_>) -> io::Result<Vec<Layer>>,
    ) -> Result<(), GateError> {
        let (task_spec, snapshot, sandbox) = (self.task_spec, self.snapshot, self.sandbox()?);
        for (index, installation) in self.environment()?.installations.iter().enumerate() {
            let Some(copies) = &installation.copies else { continue };
            let layers = layers(
                &**copies,
                &CopyTarget { installation, tree_view, task_spec, snapshot, sandbox },
            )?;
            for stack in views.iter_mut().map(|stacks| &mut stacks.packages[index]) {
                // Without overlays, a large folder shows only its lowest layer.
                stack.is_large &= layers.is_empty();
                stack.layers.extend_from_slice(&layers);
            }
        }
        Ok(())
    }

    /// `tree_view` without the build output that it has outdated.
    pub(super) fn unbuilt(&self, tree_view: &TreeView) -> Result<Mounts, GateError> {
        let mut mounts = self.mounts(tree_view)?;
        self.preparations.lock().has_begun = true;
        let outdated = self.outdated_paths(tree_view);
        if !outdated.is_empty() {
            for stacks in mounts.with_and_without_the_build() {
                // Right above the baseline, so that nothing that is delivered or generated goes with it.
                stacks.workspace.layers.insert(1, Layer::Without(outdated.clone()));
            }
        }
        self.refresh_copies(mounts.with_and_without_the_build(), tree_view, |copies, target| {
            copies.without_old_output(target)
        })?;
        Ok(mounts)
    }

    /// `tree_view` after `sandbox.prepare` and the suite's `build`, for commands that run the project's code.
    pub fn prepared(&self, tree_view: &TreeView) -> Checked<Arc<Mounts>> {
        if let Some((_, mounts)) =
            self.preparations.lock().by_tree_view.iter().find(|(known, _)| known == tree_view)
        {
            return Ok(Arc::clone(mounts));
        }
        let mut mounts = self.unbuilt(tree_view)?;
        for step in Step::all(self.task_spec) {
            let earlier = std::mem::take(&mut mounts.prepared);
            mounts = self.after_step(step, mounts, tree_view)?;
            self.note_written(tree_view, &mounts.prepared);
            mounts.prepared.extend(earlier);
        }
        // Laid over last, since the output of `prepare` is shown to the agent.
        if tree_view.with_hidden_tests
            && let Some(hidden) = &self.task_spec.hidden_tests
        {
            mounts.stacks.workspace.layers.push(fresh_copy(hidden, self.sandbox()?)?);
        }
        let mounts = Arc::new(mounts);
        self.preparations.lock().by_tree_view.push((tree_view.clone(), Arc::clone(&mounts)));
        Ok(mounts)
    }

    pub fn has_run_the_project(&self) -> bool {
        self.preparations.lock().has_begun
    }

    /// The ignored build output whose sources the work has changed.
    pub fn old_build(&self) -> &[OldOutput] {
        &self.old_build.get_or_init(&self.find_old_build).outputs
    }

    pub(super) fn outdated_paths(&self, tree_view: &TreeView) -> Vec<PathBuf> {
        let view = self.preparations.lock().old_build_view;
        self.old_build.get_or_init(&self.find_old_build).withheld(view, tree_view, self.task_spec)
    }

    /// Has the commands of `run` see more or less of the old build. No other command may run meanwhile.
    pub fn with_old_build<T>(&self, view: OldBuildView, run: impl FnOnce() -> T) -> T {
        let switch = |view, prepared| {
            let mut preparations = self.preparations.lock();
            preparations.old_build_view = view;
            std::mem::replace(&mut preparations.by_tree_view, prepared)
        };
        let usual = switch(view, Vec::new());
        let result = run();
        switch(OldBuildView::AsUsual, usual);
        result
    }

    /// Notes what a command has written to the workspace, as far as that takes the place of old build output.
    pub fn note_written(&self, tree_view: &TreeView, written: &[RelPath]) {
        let (outputs, mut preparations) = (self.old_build(), self.preparations.lock());
        if !tree_view.baseline_only && preparations.old_build_view == OldBuildView::AsUsual {
            let rebuilt = outputs
                .iter()
                .filter(|output| written.iter().any(|path| path.is_within(&output.path)));
            preparations.rebuilt.extend(rebuilt.map(|output| output.path.clone()));
        }
    }

    pub fn has_rebuilt(&self, output: &RelPath) -> bool {
        self.preparations.lock().rebuilt.contains(output)
    }
}
