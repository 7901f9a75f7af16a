//! Plays a case with no runner.

use super::case::Case;
use super::gate::Gate;
use crate::exit::{Failure, Outcome};
use crate::local::Local;
use gate_api::v1::Verdict;
use gate_checks::{Attempt, BaselineRun, Observer, TaskRules, TaskSpec};
use gate_client::paths::real_folder;
use gate_contract::Contract;
use gate_sandbox::Scratch;
use gate_server::wire;
use gate_snapshot::{DependencyFolder, Snapshot, Tree};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct InProcess<'a> {
    pub local: &'a Local,
    pub case: &'a Case,
    pub contract: Contract,
    pub workspace: &'a Path,
}

pub struct Task {
    task_spec: TaskSpec,
    baseline_run: Option<Arc<BaselineRun>>,
    _state: Scratch,
}

impl Observer for Task {
    fn baseline_run(&self) -> Option<Arc<BaselineRun>> {
        self.baseline_run.clone()
    }
}

impl Gate for InProcess<'_> {
    type Task = Task;
    type Frozen = Snapshot;

    fn dispatch(&self, base: Option<&str>) -> Outcome<Task> {
        let state = self.local.new_folder()?;
        let mut task_spec = self.local.task_spec(
            self.contract.clone(),
            self.workspace,
            self.workspace,
            base,
            &state,
        )?;
        let reserved = gate_languages::all().reserved_variables();
        let variables = self.case.variables().narrowed_to(&self.contract, reserved);
        task_spec.host = task_spec.host.passing(variables);
        if let Some((workspace, dependencies)) = self
            .case
            .plan
            .installed
            .as_ref()
            .map(|written| installed_packages(self.case, written))
            .transpose()?
        {
            task_spec = TaskSpec { workspace, dependencies, ..task_spec };
            TaskRules::of(&task_spec, gate_languages::all())
                .record_environment()
                .map_err(Failure::could_not_judge)?;
        }
        let mut task = Task { task_spec, baseline_run: None, _state: state };
        if base.is_none() {
            let run = self.local.with_executor_setup(&task, |executor_setup| {
                gate_checks::run_baseline(&task.task_spec, gate_languages::all(), executor_setup)
            });
            task.baseline_run = run.ok().map(Arc::new);
        }
        Ok(task)
    }

    fn freeze(&self, Task { task_spec, .. }: &Task, name: &str) -> Outcome<Snapshot> {
        let snapshot = self.local.trees().snapshot(
            self.workspace,
            task_spec.baseline.clone(),
            &task_spec.folder.join(name),
        )?;
        Ok(if self.case.plan.installed.is_some() {
            snapshot.with_dependencies(task_spec.dependencies.clone())
        } else {
            snapshot
        })
    }

    fn judge(&self, task: &Task, number: u32, snapshot: &Snapshot) -> Outcome<Verdict> {
        let attempt = Attempt {
            task_id: "selftest",
            number,
            must_change: !self.case.plan.check,
            previous_tests: None,
            reuses_from: Some(1),
        };
        let judgement = self.local.with_executor_setup(task, |executor_setup| {
            gate_checks::verify(
                &attempt,
                &task.task_spec,
                gate_languages::all(),
                snapshot,
                executor_setup,
            )
        });
        Ok(wire::verdict(judgement.verdict))
    }

    fn fingerprint(&self, task: &Task, name: &str) -> Outcome<String> {
        self.freeze(task, name)
            .map(|now| format!("{} {:?}", now.manifest().digest(), now.left_out()))
    }
}

/// Editable installs point at the checkout's path, so the case is mounted there.
fn installed_packages(case: &Case, written: &Path) -> Outcome<(PathBuf, Vec<DependencyFolder>)> {
    let checkout = real_folder(&case.folder.join(written)).ok();
    let dependencies = checkout
        .as_ref()
        .map(|checkout| {
            gate_snapshot::dependency_folders(checkout, gate_languages::all().known_files())
        })
        .transpose()?;
    checkout.zip(dependencies.filter(|dependencies| !dependencies.is_empty())).ok_or_else(|| {
        Failure::usage(format!(
            "{} is gone, or has no virtual environment or node_modules. Set `installed` in case.toml to a checkout of the project that has",
            written.display()
        ))
    })
}
