//! Runs `sandbox.prepare` and a suite's `build`, each only as often as its inputs call for.

use super::Executor;
use super::step_output::{EarlierStep, StepOutput};
use crate::ends::{EVIDENCE_LINES, describe_end};
use crate::mounts::{Mounts, Stacks};
use crate::old_build::OldBuildView;
use crate::packages::ProjectCopies;
use crate::task_spec::TaskSpec;
use crate::tree_view::TreeView;
use gate_contract::Timeout;
use gate_sandbox::End;
use gate_verdict::{Checked, Code, GateError, Rejection};
use std::sync::Arc;

#[derive(Clone, Copy)]
pub(super) enum Step<'a> {
    Prepare(&'a str),
    Build(&'a str),
}

impl<'a> Step<'a> {
    pub fn all(task_spec: &'a TaskSpec) -> impl Iterator<Item = Self> {
        let prepare = task_spec.contract.sandbox.prepare.as_deref().map(Self::Prepare);
        let build = task_spec.suite.as_ref().and_then(|it| it.build.as_deref()).map(Self::Build);
        prepare.into_iter().chain(build)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Prepare(_) => "prepare",
            Self::Build(_) => "build",
        }
    }
}

impl Executor<'_> {
    /// `mounts`, as `step` leaves them.
    pub(super) fn after_step(
        &self,
        step: Step<'_>,
        mounts: Mounts,
        tree_view: &TreeView,
    ) -> Checked<Mounts> {
        if !self.can_move_output(&mounts)? {
            return self.run_step(step, &mounts, tree_view);
        }
        let output = match (step, self.preparer) {
            (Step::Prepare(_), None) => return self.run_step(step, &mounts, tree_view),
            (Step::Prepare(_), Some(preparer)) => preparer.shared_output(step, tree_view)?,
            (Step::Build(_), _) => self.output_of_build(step, &mounts, tree_view)?,
        };
        Ok(output.laid_over(mounts))
    }

    /// Whether what a step writes is one layer on each stack, which fits other tree views too.
    fn can_move_output(&self, mounts: &Mounts) -> Result<bool, GateError> {
        let is_usual = self.preparations.lock().old_build_view == OldBuildView::AsUsual;
        Ok(is_usual
            && self.sandbox()?.has_overlays()
            && mounts.stacks.in_memory.is_empty()
            && self.environment()?.copies().next().is_none())
    }

    /// Runs `sandbox.prepare` once for all the suites that have the same files.
    fn shared_output(&self, step: Step<'_>, tree_view: &TreeView) -> Checked<Arc<StepOutput>> {
        // Held throughout, so that the other suites wait for this run.
        let mut earlier = self.earlier_steps.lock();
        let is_same =
            |it: &&EarlierStep| it.tree_view.differences_from(tree_view, self.snapshot).is_empty();
        if let Some(same) = earlier.iter().find(is_same) {
            return Ok(Arc::clone(&same.output));
        }
        let mounts = self.unbuilt(tree_view)?;
        let output =
            Arc::new(StepOutput::between(&mounts, self.run_step(step, &mounts, tree_view)?));
        let (tree_view, withheld) = (tree_view.clone(), Vec::new());
        earlier.push(EarlierStep { tree_view, withheld, output: Arc::clone(&output) });
        Ok(output)
    }

    fn output_of_build(
        &self,
        step: Step<'_>,
        mounts: &Mounts,
        tree_view: &TreeView,
    ) -> Checked<Arc<StepOutput>> {
        let (mut earlier, withheld) = (self.earlier_steps.lock(), self.outdated_paths(tree_view));
        let kept_as = self.shared_key()?.map(|key| format!("build-{key}"));
        if earlier.is_empty()
            && let Some(output) =
                kept_as.as_ref().and_then(|name| StepOutput::find(&self.task_spec.cache, name))
        {
            let (tree_view, withheld) = (TreeView::baseline(), Vec::new());
            earlier.push(EarlierStep { tree_view, withheld, output: Arc::new(output) });
        }
        let is_current =
            |it: &&EarlierStep| it.withheld == withheld && !self.outdates(tree_view, it);
        if let Some(current) = earlier.iter().find(is_current) {
            return Ok(Arc::clone(&current.output));
        }

        let output = Arc::new(StepOutput::between(mounts, self.run_step(step, mounts, tree_view)?));
        // Other tasks get only what no delivery's code had a part in. A failure to keep it only costs time.
        if let Some(name) = kept_as
            && tree_view.baseline_only
            && withheld.is_empty()
            && !self.is_building_on_a_run()
            && !self.environment()?.has_changed()
        {
            let _ = output.keep(&self.task_spec.cache, &name);
        }
        earlier.push(EarlierStep {
            tree_view: tree_view.clone(),
            withheld,
            output: Arc::clone(&output),
        });
        Ok(output)
    }

    fn outdates(&self, tree_view: &TreeView, build: &EarlierStep) -> bool {
        let changed = tree_view.differences_from(&build.tree_view, self.snapshot);
        if changed.is_empty() {
            return false;
        }
        // What `sandbox.prepare` has made of the changes may be an input too.
        self.task_spec.contract.sandbox.prepare.is_some()
            || self.old_build().iter().any(|output| changed.contains(&&output.source))
            || (self.changes_build_inputs)(&changed, &build.output.written)
    }

    fn run_step(&self, step: Step<'_>, mounts: &Mounts, tree_view: &TreeView) -> Checked<Mounts> {
        let (Step::Prepare(command) | Step::Build(command)) = step;
        let mut job = self.job(mounts, ["/bin/sh", "-c", command]);
        if let Step::Build(_) = step {
            job.directory = self.task_spec.project_path();
            self.add_suite_variables(&mut job);
        }
        job.view.stacks.iter_mut().for_each(|stack| stack.keep_writes = true);
        let name =
            format!("{}{}", step.name(), if tree_view.baseline_only { " (baseline)" } else { "" });
        let finished = self.run(Some(&name), &job, Timeout::DEFAULT)?;
        self.check_command(command, &finished)?;
        let after = mounts.stacks.clone().after(&finished);
        let with_output = |mut stacks: Stacks| {
            let (prepared, outdated) =
                (self.written_paths(&finished)?, self.outdated_paths(tree_view));
            self.refresh_copies(vec![&mut stacks], tree_view, |copies, target| {
                copies.new_output(target, &after.workspace, &prepared, &outdated)
            })?;
            Ok::<_, GateError>(Mounts {
                stacks,
                clean: None,
                variables: mounts.variables.clone(),
                prepared,
            })
        };
        if finished.end == End::Exited(0) {
            return Ok(with_output(after.clone())?);
        }
        // It may have built a package, and then failed for want of that in the package's copy.
        let environment = self.environment()?;
        let count_unbuilt =
            || environment.copies().map(ProjectCopies::count_unbuilt).sum::<usize>();
        let unbuilt = count_unbuilt();
        if unbuilt > 0 && finished.end != End::TimedOut {
            let next = with_output(mounts.stacks.clone())?;
            if count_unbuilt() < unbuilt {
                return self.run_step(step, &next, tree_view);
            }
        }
        let reason =
            format!("the {} command {}", step.name(), describe_end(finished.end, Timeout::DEFAULT));
        let command = match (step, &self.task_spec.suite) {
            (Step::Build(_), Some(suite)) => suite.folder().command_from_the_top(command),
            _ => command.to_owned(),
        };
        let hint = format!(
            "It runs before the project's code does. Make `{command}` succeed on a clean copy of your work."
        );
        let evidence = finished.output.last_lines(EVIDENCE_LINES);
        Err(Rejection::new(Code::PrepareFailed, reason, hint).with_evidence(evidence).into())
    }
}
