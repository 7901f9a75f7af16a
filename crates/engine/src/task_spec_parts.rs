//! The one place where a task spec is put together: for the daemon, for a worker and for `gate check`.

use gate_checks::{Host, TaskSpec};
use gate_contract::Contract;
use gate_snapshot::{Baseline, Cache, DependencyFolder};
use std::path::PathBuf;
use std::sync::Arc;

pub enum Workspace {
    /// On the machine that judges.
    Local {
        path: PathBuf,
        dependencies: Vec<DependencyFolder>,
        /// The baseline is a commit, and not the workspace as it was at dispatch.
        has_committed_baseline: bool,
    },
    /// On another machine. `TaskSpec::mount_point` says where commands see it.
    Remote { mount_point: PathBuf },
}

pub struct TaskSpecParts {
    pub contract: Contract,
    pub workspace: Workspace,
    pub baseline: Arc<Baseline>,
    pub hidden_tests: Option<Arc<Baseline>>,
    pub host: Host,
    /// An existing folder that is this task's own.
    pub folder: PathBuf,
    pub cache: Arc<Cache>,
}

impl TaskSpecParts {
    pub fn assemble(self) -> TaskSpec {
        let Self { contract, workspace, baseline, hidden_tests, host, folder, cache } = self;
        let is_remote = matches!(workspace, Workspace::Remote { .. });
        let (workspace, mut dependencies, has_committed_baseline) = match workspace {
            Workspace::Local { path, dependencies, has_committed_baseline } => {
                (path, dependencies, has_committed_baseline)
            }
            Workspace::Remote { mount_point } => (mount_point, Vec::new(), false),
        };
        // What `[environment]` installs takes the place of the workspace's packages.
        if contract.environment.is_some() {
            dependencies.clear();
        }
        TaskSpec {
            contract,
            project_folder: Default::default(),
            suite: None,
            workspace,
            is_remote,
            installed: None,
            baseline,
            has_committed_baseline,
            dependencies,
            hidden_tests,
            approved: Vec::new(),
            host,
            folder,
            cache,
        }
    }
}
