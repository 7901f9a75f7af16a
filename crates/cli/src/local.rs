//! Verification inside this process, for `gate check` and `gate selftest`.

use crate::arguments::MachineArguments;
use crate::exit::{Failure, Outcome};
use crate::signals::stop_signal;
use gate_api::Home;
use gate_checks::{
    Attempt, ExecutorSetup, Host, Observer, TaskRules, TaskSpec, Variables, Verdict,
};
use gate_contract::Contract;
use gate_engine::{TaskSpecParts, Workspace};
use gate_sandbox::{Cancel, Confinement, LazySandbox, Sandbox, SandboxError, Scratch};
use gate_snapshot::{Snapshot, TreeStore};
use std::path::Path;

/// A temporary folder for trees and sandboxes. It is removed on drop, which Ctrl-C also leads to.
pub struct Local {
    sandbox: LazySandbox,
    trees: TreeStore,
    pub cancel: Cancel,
    pub use_copies: bool,
    pub confinement: Confinement,
}

impl Local {
    pub fn new(machine: &MachineArguments) -> Outcome<Self> {
        let (cancel, runtime) = (
            Cancel::default(),
            tokio::runtime::Builder::new_current_thread().enable_all().build()?,
        );
        let (interrupted, on_signal) = (runtime.block_on(async { stop_signal() })?, cancel.clone());
        std::thread::spawn(move || {
            runtime.block_on(interrupted);
            on_signal.cancel();
        });
        let parent = std::env::temp_dir();
        let scratch = Scratch::new_in(&parent).map_err(|error| {
            Failure::could_not_judge(format!("can't write to {}: {error}", parent.display()))
        })?;
        let mut trees =
            TreeStore::open(&scratch.path().join("trees"), gate_languages::all().known_files())?;
        trees.limits = machine.tree_limits();
        let confinement = machine.confinement();
        Ok(Self {
            sandbox: LazySandbox::new(scratch, confinement.clone()),
            trees,
            confinement,
            cancel,
            use_copies: false,
        })
    }

    pub fn new_folder(&self) -> Outcome<Scratch> {
        Ok(Scratch::new_in(self.sandbox.scratch_folder())?)
    }

    pub fn sandbox(&self) -> Result<Sandbox, SandboxError> {
        let sandbox = self.sandbox.get()?;
        Ok(if self.use_copies { sandbox.with_copies() } else { sandbox })
    }

    /// Fixes the task spec: the baseline is the commit `base`, or else the workspace as it is now.
    pub fn task_spec(
        &self,
        contract: Contract,
        contract_folder: &Path,
        workspace: &Path,
        base: Option<&str>,
        folder: &Scratch,
    ) -> Outcome<TaskSpec> {
        let hidden = gate_checks::hidden_tests_folder(&contract, Some(contract_folder), workspace)
            .map_err(Failure::usage)?;
        let (baseline, dependencies) = match base {
            // No commit vouches for an ignored file, so none may steer the tests.
            Some(base) => self.trees.freeze_revision(workspace, base, |path| {
                !gate_languages::all().steers_a_test_runner(path)
            })?,
            None => self.trees.freeze(workspace)?,
        };
        let hidden_tests = match hidden {
            Some(folder) => Some(self.trees.freeze(&folder)?.0),
            None => None,
        };
        let reserved = gate_languages::all().reserved_variables();
        let variables = Variables::of_this_process().narrowed_to(&contract, reserved);
        let parts = TaskSpecParts {
            host: Host::current(reserved).passing(variables),
            contract,
            workspace: Workspace::Local {
                path: workspace.to_owned(),
                dependencies,
                has_committed_baseline: base.is_some(),
            },
            baseline,
            hidden_tests,
            folder: folder.path().to_owned(),
            cache: self.trees.cache(),
        };
        let task_spec = parts.assemble();
        if let Some(mistake) =
            task_spec.lack().or_else(|| TaskRules::of(&task_spec, gate_languages::all()).mistake())
        {
            return Err(Failure::usage(mistake));
        }
        // With a commit for a baseline, nothing is known of what was installed before the work.
        if base.is_none() {
            TaskRules::of(&task_spec, gate_languages::all())
                .record_environment()
                .map_err(Failure::could_not_judge)?;
        }
        Ok(task_spec)
    }

    pub fn trees(&self) -> &TreeStore {
        &self.trees
    }

    pub fn snapshot(&self, task_spec: &TaskSpec, name: &str) -> Outcome<Snapshot> {
        Ok(self.trees.snapshot(
            &task_spec.workspace,
            task_spec.baseline.clone(),
            &task_spec.folder.join(name),
        )?)
    }

    /// Judges work that belongs to no task.
    pub fn verify(
        &self,
        task_spec: &TaskSpec,
        snapshot: &Snapshot,
        observer: &dyn Observer,
    ) -> Verdict {
        self.with_executor_setup(observer, |setup| {
            gate_checks::verify(&Attempt::ONCE, task_spec, gate_languages::all(), snapshot, setup)
                .verdict
        })
    }

    pub fn with_executor_setup<T>(
        &self,
        observer: &dyn Observer,
        run: impl FnOnce(&ExecutorSetup<'_>) -> T,
    ) -> T {
        let daemons_home = Home::from_environment().map(|home| home.path().to_owned());
        let private =
            daemons_home.into_iter().chain([self.sandbox.scratch_folder().join("trees")]).collect();
        run(&ExecutorSetup {
            sandbox: &|| self.sandbox(),
            isolation: self.confinement.isolation,
            cancel: self.cancel.clone(),
            private,
            observer,
        })
    }
}
