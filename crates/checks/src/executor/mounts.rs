//! Lays out a tree view of the project, with its packages, for commands to run on.

use super::{EVIDENCE_LINES, Executor, Mounts, describe_end, written_paths};
use crate::environment::Environment;
use crate::environment::copies::{self, Refresh};
use crate::old_build::{self, OldBuild, Output};
use crate::outcome::{Checked, Rejection};
use crate::tools::Python;
use crate::tree_view::TreeView;
use crate::{Code, GateError};
use gate_contract::Timeout;
use gate_sandbox::{End, Job, Layer, Stack};
use gate_snapshot::{RelPath, Tree};
use std::path::PathBuf;
use std::rc::Rc;

/// The memory limit divided by this is the most build output that is kept in memory.
const BUILD_SHARE_OF_MEMORY: u64 = 32;

impl Executor<'_> {
    /// `tree_view` as it is, for tools that only read it.
    pub fn mounts(&self, tree_view: &TreeView) -> Result<Mounts, GateError> {
        let layers = tree_view.layers(self.task_spec, self.snapshot, self.sandbox()?)?;
        if !self.capabilities().mounts_tree_in_place && self.live_marks.get().is_none() {
            let _ = self.live_marks.set(self.sandbox()?.scratch()?);
        }
        let installations = &self.environment()?.installations;
        let mut stacks = vec![Stack {
            at: self.task_spec.workspace.clone(),
            layers,
            keep_writes: false,
            is_large: false,
        }];
        stacks.extend(installations.iter().map(|installation| Stack {
            at: installation.at.clone(),
            layers: vec![
                Layer::Files(installation.location.clone()),
                Layer::Without(installation.withheld.clone()),
                Layer::Without(if tree_view.with_new_plugins {
                    Vec::new()
                } else {
                    installation.new_plugins.clone()
                }),
            ],
            keep_writes: false,
            // Node follows a link to its real path, where workspace packages would be the live ones.
            is_large: self.capabilities().mounts_large_stacks
                || !installation.at.ends_with("node_modules"),
        }));
        self.refresh_copies(&mut [&mut stacks], tree_view, |refresh| refresh.sources())?;
        let clean = Some(stacks.clone());
        if let Some(built) = &*self.built.borrow() {
            let differences = tree_view.differences(self.task_spec, self.snapshot);
            stacks[0].layers.splice(1..1, built.workspace(&*self.task_spec.baseline, &differences));
            for (stack, installation) in stacks[1..].iter_mut().zip(installations) {
                stack.layers.extend(built.packages(installation.content));
            }
            if self.sandbox()?.has_overlays() {
                stacks.extend(built.in_memory(
                    self.task_spec,
                    &differences,
                    self.limits().memory / BUILD_SHARE_OF_MEMORY,
                ));
            }
        }
        Ok(Mounts {
            stacks,
            clean,
            import_roots: self.import_roots(Python::has_installed),
            prepared: Vec::new(),
        })
    }

    /// Adds the same layers to the dependency folders of each of `views`.
    fn refresh_copies(
        &self,
        views: &mut [&mut Vec<Stack>],
        tree_view: &TreeView,
        layers: impl Fn(&Refresh<'_>) -> std::io::Result<Vec<Layer>>,
    ) -> Result<(), GateError> {
        let (task_spec, snapshot, sandbox) = (self.task_spec, self.snapshot, self.sandbox()?);
        let installations = self.environment()?.installations.iter().enumerate();
        for (index, installation) in installations.filter(|(_, it)| it.has_own_copies()) {
            let layers =
                layers(&Refresh { installation, tree_view, task_spec, snapshot, sandbox })?;
            for stack in views.iter_mut().map(|stacks| &mut stacks[1 + index]) {
                // Without overlays, a large folder shows only its lowest layer.
                stack.is_large &= layers.is_empty();
                stack.layers.extend_from_slice(&layers);
            }
        }
        Ok(())
    }

    /// `tree_view` after the contract's `prepare` command, for commands that run the project's code.
    pub fn prepared(&self, tree_view: &TreeView) -> Checked<Rc<Mounts>> {
        if let Some((_, mounts)) =
            self.prepared.borrow().iter().find(|(known, _)| known == tree_view)
        {
            return Ok(Rc::clone(mounts));
        }
        let mut mounts = self.mounts(tree_view)?;
        let mut views: Vec<_> = [&mut mounts.stacks].into_iter().chain(&mut mounts.clean).collect();
        self.has_run_the_project.set(true);
        let outdated = self.outdated_paths(tree_view);
        for stacks in views.iter_mut().filter(|_| !outdated.is_empty()) {
            // Right above the baseline, so that nothing that is delivered or generated goes with it.
            stacks[0].layers.insert(1, Layer::Without(outdated.clone()));
        }
        self.refresh_copies(&mut views, tree_view, |refresh| refresh.without_old_output())?;
        if let Some(command) = &self.task_spec.contract.sandbox.prepare {
            mounts = self.prepare(command, &mounts, tree_view)?;
            self.note_written(tree_view, &mounts.prepared);
        }
        // Laid over last, since the output of `prepare` is shown to the agent.
        if let Some(hidden) =
            self.task_spec.hidden_tests.as_ref().filter(|_| tree_view.with_hidden_tests)
        {
            mounts.stacks[0].layers.push(crate::tree_view::fresh_copy(hidden, self.sandbox()?)?);
        }
        let mounts = Rc::new(mounts);
        self.prepared.borrow_mut().push((tree_view.clone(), Rc::clone(&mounts)));
        Ok(mounts)
    }

    /// The ignored build output whose sources the work has changed.
    pub fn old_build(&self) -> &[Output] {
        self.old_build.get_or_init(|| {
            self.snapshot.map(|work| old_build::find(self.task_spec, work)).unwrap_or_default()
        })
    }

    fn outdated_paths(&self, tree_view: &TreeView) -> Vec<PathBuf> {
        let is_withheld = |output: &&Output| match self.shown_of_old_build.get() {
            OldBuild::AsUsual => output.is_withheld_from(tree_view, self.task_spec),
            OldBuild::Shown => false,
            OldBuild::Withheld => true,
        };
        let mut paths: Vec<&RelPath> =
            self.old_build().iter().filter(is_withheld).map(|output| &output.path).collect();
        if !paths.is_empty() {
            // With its record of the last build, TypeScript would not write the output again.
            paths.extend(
                self.task_spec
                    .baseline
                    .ignored()
                    .paths()
                    .filter(|path| path.extension() == "tsbuildinfo"),
            );
        }
        paths.iter().map(|path| path.as_path().to_owned()).collect()
    }

    /// Has the commands of `run` see more or less of the build output that the work has outdated.
    pub fn with_old_build<T>(&self, shown: OldBuild, run: impl FnOnce() -> T) -> T {
        let usual = self.prepared.take();
        self.shown_of_old_build.set(shown);
        let result = run();
        self.shown_of_old_build.take();
        self.prepared.replace(usual);
        result
    }

    pub fn has_run_the_project(&self) -> bool {
        self.has_run_the_project.get()
    }

    /// Notes what a command has written to the workspace, as far as that takes the place of old build output.
    pub fn note_written(&self, tree_view: &TreeView, written: &[RelPath]) {
        let outputs = self.old_build().iter().filter(|_| {
            !tree_view.baseline_only && self.shown_of_old_build.get() == OldBuild::AsUsual
        });
        let rebuilt =
            outputs.filter(|output| written.iter().any(|path| path.is_within(&output.path)));
        self.rebuilt.borrow_mut().extend(rebuilt.map(|output| output.path.clone()));
    }

    pub fn has_rebuilt(&self, output: &RelPath) -> bool {
        self.rebuilt.borrow().contains(output)
    }

    fn prepare(&self, command: &str, mounts: &Mounts, tree_view: &TreeView) -> Checked<Mounts> {
        let mut job = self.job(mounts, ["/bin/sh", "-c", command]);
        job.view.stacks.iter_mut().for_each(|stack| stack.keep_writes = true);
        let name = if tree_view.baseline_only { "prepare (baseline)" } else { "prepare" };
        let finished = self.run(Some(name), &job, Timeout::DEFAULT)?;
        self.check_command(command, &finished)?;
        let after = |stack: &Stack| {
            let written = finished
                .writes
                .iter()
                .map(|writes| writes.stack())
                .find(|written| written.at == stack.at);
            Stack { keep_writes: false, ..written.unwrap_or(stack).clone() }
        };
        let (stacks, installations) = (
            mounts.stacks.iter().map(after).collect::<Vec<_>>(),
            &self.environment()?.installations,
        );
        let with_output = |mut mounts: Mounts| {
            let prepared = written_paths(&finished)?;
            self.refresh_copies(&mut [&mut mounts.stacks], tree_view, |refresh| {
                refresh.new_output(&stacks[0], &prepared, &self.outdated_paths(tree_view))
            })?;
            Ok::<_, GateError>(Mounts { clean: None, prepared, ..mounts })
        };
        if finished.end == End::Exited(0) {
            return Ok(with_output(Mounts { stacks: stacks.clone(), ..mounts.clone() })?);
        }
        // It may have built a package, and then failed for want of that in the package's copy.
        let unbuilt = copies::count_unbuilt(installations);
        if unbuilt > 0 && finished.end != End::TimedOut {
            let next = with_output(mounts.clone())?;
            if copies::count_unbuilt(installations) < unbuilt {
                return self.prepare(command, &next, tree_view);
            }
        }
        let reason =
            format!("the prepare command {}", describe_end(finished.end, Timeout::DEFAULT));
        let hint = format!(
            "It runs before the project's code does. Make `{command}` succeed on a clean copy of your work."
        );
        let evidence = finished.output.last_lines(EVIDENCE_LINES);
        Err(Rejection::new(Code::PrepareFailed, reason, hint).with_evidence(evidence).into())
    }

    /// For the product as its users get it. A copy that the gate has installed is not stale, and may lack what the sources have.
    pub fn shell_as_installed<'n>(&self, mounts: &Mounts, command: &str) -> Job<'n> {
        let import_roots =
            self.import_roots_as_installed().unwrap_or_else(|| mounts.import_roots.clone());
        self.shell(&Mounts { import_roots, ..mounts.clone() }, command)
    }

    /// Whether [`Self::shell_as_installed`] has a command import another copy than the sources.
    pub fn has_installed_the_project(&self) -> bool {
        self.import_roots_as_installed()
            .is_some_and(|roots| roots != self.import_roots(Python::has_installed))
    }

    fn import_roots_as_installed(&self) -> Option<Vec<PathBuf>> {
        // Without namespaces, an editable install points at the files that the set-up was shown.
        let is_current = self.task_spec.installed.is_some()
            && self.capabilities().mounts_tree_in_place
            && self.environment_in_use().is_some_and(Environment::is_used_as_it_is);
        is_current.then(|| self.import_roots(Python::has_a_release))
    }

    /// The folders of the project that must come before an installed copy of it, if that `is_stale`.
    fn import_roots(&self, is_stale: impl Fn(&Python, &str) -> bool) -> Vec<PathBuf> {
        let Ok(python) = self.tools().python() else { return Vec::new() };
        let manifest = self.task_spec.baseline.manifest();
        let is_installed = |root: &RelPath| {
            let modules =
                manifest.below(root).filter(|path| path.extension() == "py").filter_map(|path| {
                    let module =
                        if path.name() == "__init__.py" { path.parent()? } else { path.clone() };
                    (module.parent()? == *root)
                        .then(|| module.name().trim_end_matches(".py").to_owned())
                });
            modules
                .filter(|name| {
                    !matches!(name.as_str(), "test" | "tests" | "setup" | "docs" | "examples")
                })
                .any(|name| is_stale(python, &name))
        };
        let roots =
            [RelPath::default().child("src"), RelPath::default()].into_iter().filter(is_installed);
        roots.map(|root| self.task_spec.workspace.join(root)).collect()
    }
}
