//! Verification inside this process, for `gate check` and `gate selftest`.

use crate::arguments::MachineArguments;
use crate::exit::{Failure, Outcome};
use gate_checks::{ExecutorSetup, Host, Observer, TaskSpec, Variables};
use gate_contract::Contract;
use gate_sandbox::{Cancel, Confinement, Sandbox, SandboxError, Scratch};
use gate_server::Home;
use gate_snapshot::{Snapshot, TreeStore};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// A temporary folder for trees and sandboxes. It is removed on drop, which Ctrl-C also leads to.
pub struct Local {
    scratch: Scratch,
    trees: TreeStore,
    sandbox: OnceLock<Sandbox>,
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
        let (interrupted, on_signal) =
            (runtime.block_on(async { crate::stop_signal() })?, cancel.clone());
        std::thread::spawn(move || {
            runtime.block_on(interrupted);
            on_signal.cancel();
        });
        let parent = std::env::temp_dir();
        let scratch = Scratch::new_in(&parent).map_err(|error| {
            Failure::could_not_judge(format!("can't write to {}: {error}", parent.display()))
        })?;
        let mut trees = TreeStore::open(&scratch.path().join("trees"))?;
        trees.limits = machine.tree_limits();
        Ok(Self {
            trees,
            confinement: machine.confinement(),
            scratch,
            sandbox: OnceLock::new(),
            cancel,
            use_copies: false,
        })
    }

    pub fn new_folder(&self) -> Outcome<Scratch> {
        Ok(Scratch::new_in(self.scratch.path())?)
    }

    pub fn sandbox(&self) -> Result<Sandbox, SandboxError> {
        let sandbox = match self.sandbox.get() {
            Some(sandbox) => sandbox,
            None => Sandbox::probe(self.scratch.path(), &self.confinement)
                .map(|sandbox| self.sandbox.get_or_init(|| sandbox))?,
        };
        Ok(if self.use_copies { sandbox.clone().with_copies() } else { sandbox.clone() })
    }

    /// Fixes the standard: the baseline is the commit `base`, or else the workspace as it is now.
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
            Some(base) => self
                .trees
                .freeze_revision(workspace, base, |path| !gate_checks::steers_a_runner(path))?,
            None => self.trees.freeze(workspace)?,
        };
        let host = Host::current().passing(Variables::of_this_process().narrowed_to(&contract));
        let task_spec = TaskSpec {
            dependencies: if contract.environment.is_some() { Vec::new() } else { dependencies },
            contract,
            workspace: workspace.to_owned(),
            is_remote: false,
            installed: None,
            has_committed_baseline: base.is_some(),
            baseline,
            hidden_tests: hidden
                .map(|folder| self.trees.freeze(&folder))
                .transpose()?
                .map(|(tree, _)| tree),
            approved: Vec::new(),
            host,
            folder: folder.path().to_owned(),
            cache: self.trees.cache(),
        };
        task_spec
            .lack()
            .or_else(|| task_spec.mistake())
            .map_or(Ok(()), |mistake| Err(Failure::usage(mistake)))?;
        // With a commit for a baseline, nothing is known of what was installed before the work.
        if base.is_none() {
            task_spec.record_environment().map_err(Failure::could_not_judge)?;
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

    pub fn with_executor_setup<T>(
        &self,
        observer: &dyn Observer,
        run: impl FnOnce(&ExecutorSetup<'_>) -> T,
    ) -> T {
        let runners_home = Home::from_environment().map(|home| home.path().to_owned());
        let private = runners_home.into_iter().chain([self.scratch.path().join("trees")]).collect();
        run(&ExecutorSetup {
            sandbox: &|| self.sandbox(),
            isolation: self.confinement.isolation,
            cancel: self.cancel.clone(),
            private,
            observer,
        })
    }
}

pub fn real_folder(folder: &Path) -> Outcome<PathBuf> {
    let real = folder.canonicalize().ok().filter(|real| real.is_dir());
    real.ok_or_else(|| Failure::usage(format!("there is no folder {}", folder.display())))
}

/// The text of a contract file.
pub fn read_contract(file: &Path) -> Outcome<String> {
    use std::io::Read;
    let mut bytes = Vec::new();
    let read = fs::File::open(file).and_then(|opened| {
        opened.take(gate_contract::MAX_CONTRACT_BYTES as u64 + 1).read_to_end(&mut bytes)
    });
    if bytes.len() > gate_contract::MAX_CONTRACT_BYTES {
        return Err(Failure::usage(format!(
            "the contract {} is larger than the limit of 1 MiB. Use globs in place of long lists",
            file.display()
        )));
    }
    read.map_err(|error| {
        Failure::usage(format!(
            "can't read the contract {}: {error}. `gate init` writes one, or name it with --contract",
            file.display()
        ))
    })?;
    decode_contract(&file.to_string_lossy(), bytes)
}

pub fn decode_contract(name: &str, bytes: Vec<u8>) -> Outcome<String> {
    String::from_utf8(bytes).map_err(|error| {
        let line = error.as_bytes()[..error.utf8_error().valid_up_to()]
            .split(|&byte| byte == b'\n')
            .count();
        Failure::usage(format!("{name}:{line}: the contract is not UTF-8. Save it as UTF-8"))
    })
}
