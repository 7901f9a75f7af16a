//! What a task is judged against.

use crate::host::Host;
use crate::installed::Installed;
use gate_contract::{Contract, Folder, Pattern, Tests, any_match};
use gate_snapshot::{Baseline, Cache, DependencyFolder, RelPath};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const NOWHERE: &str = "/proc/gate/nowhere";

/// Everything that is fixed at dispatch, and that a delivery is held to.
#[derive(Clone)]
pub struct TaskSpec {
    pub contract: Contract,
    /// The folder whose tools and packages commands get, and in which the tests run.
    pub project_folder: RelPath,
    /// The suite that is being run, with its paths given from the top of the workspace.
    pub suite: Option<Tests>,
    /// Where the frozen trees are mounted. Only dependency folders and `.git` are read from there.
    pub workspace: PathBuf,
    /// The workspace is on another machine, so whatever this one has at that path is none of it.
    pub is_remote: bool,
    /// Set by the checks, for a contract with an `[environment]`.
    pub installed: Option<Arc<Installed>>,
    pub baseline: Arc<Baseline>,
    /// The baseline is a commit, and its ignored files are the workspace's own, from after the work.
    pub has_committed_baseline: bool,
    pub dependencies: Vec<DependencyFolder>,
    pub hidden_tests: Option<Arc<Baseline>>,
    /// Locked files that a maintainer allows this change to touch, beside those that the contract does.
    pub approved: Vec<Pattern>,
    pub host: Host,
    /// An existing folder where the checks keep what they learn about this task's tools.
    pub folder: PathBuf,
    pub cache: Arc<Cache>,
}

impl TaskSpec {
    /// Where a workspace that lies at `path` on another machine is mounted: there too, unless the sandbox needs that.
    pub fn mount_point(path: &Path) -> PathBuf {
        let mut needed = gate_sandbox::SYSTEM_FOLDERS.iter().chain(&[
            "/proc",
            "/dev",
            "/sys",
            gate_sandbox::OWN_FOLDER,
        ]);
        if needed.any(|folder| Path::new(folder).starts_with(path) || path.starts_with(folder)) {
            Path::new("/gate-workspace").join(path.file_name().unwrap_or("root".as_ref()))
        } else {
            path.to_owned()
        }
    }

    /// The same task, for the commands of each suite in turn.
    pub fn suites(&self) -> Vec<Self> {
        let for_suite = |tests: &Tests| Self {
            suite: Some(tests.with_full_paths()),
            ..self.in_folder(&tests.folder())
        };
        self.contract.tests.iter().map(for_suite).collect()
    }

    /// The same task, for commands that have the tools of `folder`.
    pub fn in_folder(&self, folder: &Folder) -> Self {
        let project_folder = RelPath::new(folder.as_path()).unwrap_or_default();
        Self { project_folder, suite: None, ..self.clone() }
    }

    /// Where commands see the project's folder.
    pub fn project_path(&self) -> PathBuf {
        self.workspace.join(&self.project_folder).components().collect()
    }

    /// Whether a command builds the project before its code runs.
    pub fn has_a_build(&self) -> bool {
        self.contract.sandbox.prepare.is_some()
            || self.suite.as_ref().is_some_and(|suite| suite.build.is_some())
    }

    /// Where this machine has the dependency folders.
    pub fn packages_root(&self) -> PathBuf {
        match &self.installed {
            Some(installed) => installed.root(),
            None if self.is_remote || self.contract.environment.is_some() => NOWHERE.into(),
            None => self.workspace.clone(),
        }
    }

    /// Where commands see what this machine has at `path`.
    pub fn as_mounted(&self, path: &Path) -> PathBuf {
        path.strip_prefix(self.packages_root())
            .map_or_else(|_| path.to_owned(), |inside| self.workspace.join(inside))
    }

    /// Where git's records of the workspace are looked for.
    pub fn checkout(&self) -> &Path {
        if self.is_remote { Path::new(NOWHERE) } else { &self.workspace }
    }

    /// What the contract needs of the machine that judges, and this one lacks.
    pub fn lack(&self) -> Option<String> {
        let absent = self.contract.sandbox.read.iter().find(|path| !path.exists());
        absent.map(|path| format!("`sandbox.read` names {}, which does not exist", path.display()))
    }

    /// Whether the contract asks for `path` by its exact name.
    pub fn names_as_artifact(&self, path: &RelPath) -> bool {
        self.contract
            .artifact_patterns()
            .any(|pattern| Path::new(pattern.as_str()) == path.as_path())
    }

    /// Whether the contract, or a maintainer, allows this locked file to change.
    pub fn unlocks(&self, path: &RelPath) -> bool {
        let is_unlocked_by = |tests: &Tests| {
            let inside = path.as_path().strip_prefix(tests.folder().as_path());
            inside.is_ok_and(|inside| any_match(&tests.unlock, inside))
        };
        self.contract.tests.iter().any(is_unlocked_by) || any_match(&self.approved, path.as_path())
    }
}

/// Where the contract's hidden tests are, if it has any. The error says why they can't be used.
pub fn hidden_tests_folder(
    contract: &Contract,
    contract_folder: Option<&Path>,
    workspace: &Path,
) -> Result<Option<PathBuf>, String> {
    let Some(written) = contract.hidden_tests() else {
        return Ok(None);
    };
    let path = contract_folder.unwrap_or(Path::new("")).join(written);
    if !path.is_absolute() {
        return Err(
            "`tests.hidden` is relative, so the request must give the contract's path".to_owned()
        );
    }
    let folder = path.canonicalize().ok().filter(|folder| folder.is_dir());
    let folder = folder
        .ok_or_else(|| format!("`tests.hidden` names {}, which is not a folder", path.display()))?;
    if folder.starts_with(workspace) || workspace.starts_with(&folder) {
        let folder = folder.display();
        return Err(format!(
            "`tests.hidden` names {folder}, which the worker can read. Move it out of the workspace"
        ));
    }
    Ok(Some(folder))
}
