use crate::command::Reach;
use crate::lock::CommandClaims;
use crate::test_layer::TestScope;
use crate::{GateError, Host, environment};
use gate_contract::{BriefFacts, Contract, NewTests, Pattern, any_match};
use gate_snapshot::{Baseline, Cache, DependencyFolder, Digest, RelPath, Tree};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const NOWHERE: &str = "/proc/gate/nowhere";

/// Everything that is fixed at dispatch, and that a delivery is held to.
#[derive(Clone)]
pub struct TaskSpec {
    pub contract: Contract,
    /// Where the frozen trees are mounted. Only dependency folders and `.git` are read from there.
    pub workspace: PathBuf,
    /// The workspace is on another machine, so whatever this one has at that path is none of it.
    pub is_remote: bool,
    /// Set by the checks, for a contract with an `[environment]`.
    pub installed: Option<Arc<crate::Installed>>,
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

    /// Where this machine has the dependency folders.
    pub(crate) fn packages_root(&self) -> PathBuf {
        match &self.installed {
            Some(installed) => installed.root(),
            None if self.is_remote || self.contract.environment.is_some() => NOWHERE.into(),
            None => self.workspace.clone(),
        }
    }

    /// Where commands see what this machine has at `path`.
    pub(crate) fn as_mounted(&self, path: &Path) -> PathBuf {
        path.strip_prefix(self.packages_root())
            .map_or_else(|_| path.to_owned(), |inside| self.workspace.join(inside))
    }

    /// Where git's records of the workspace are looked for.
    pub(crate) fn checkout(&self) -> &Path {
        if self.is_remote { Path::new(NOWHERE) } else { &self.workspace }
    }

    /// That of the locked tests, their settings and the judging scripts, made like a tree's.
    pub fn tests_digest(&self) -> Digest {
        let (scope, mut locked) =
            (TestScope::of(self).and_then(Result::ok), self.all_locked_scripts());
        locked.extend(scope.iter().flat_map(TestScope::locked_files).cloned());
        self.baseline.manifest().digest_of(|path| locked.contains(path))
    }

    /// What is wrong with the contract, as far as only the workspace can show it.
    pub fn mistake(&self) -> Option<String> {
        match TestScope::of(self)? {
            Ok(scope) => scope.misspelled_path(),
            Err(gate_error) => {
                Some(format!("{}. {}", gate_error.reason, gate_error.fix.trim_end_matches('.')))
            }
        }
    }

    /// What the contract needs of the machine that judges, and this one lacks.
    pub fn lack(&self) -> Option<String> {
        let absent = self.contract.sandbox.read.iter().find(|path| !path.exists());
        absent.map(|path| format!("`sandbox.read` names {}, which does not exist", path.display()))
    }

    /// The baseline's ignored code and settings, which take part in every run though no commit has them.
    pub fn ignored_code(&self) -> BTreeSet<RelPath> {
        let (manifest, ignored) = (self.baseline.manifest(), self.baseline.ignored().paths());
        let outermost = |path: &RelPath| {
            let folders = path
                .folders()
                .take_while(|folder| !folder.is_root() && !manifest.has_folder(folder));
            folders.last().unwrap_or_else(|| path.clone())
        };
        ignored
            .filter(|path| gate_snapshot::is_code(path) || crate::steers_a_runner(path))
            .map(outermost)
            .collect()
    }

    /// Notes what is installed, so that later changes to it can be judged. Call it before the work begins.
    pub fn record_environment(&self) -> Result<(), GateError> {
        environment::record(self)
    }

    /// Whether `dependencies` hold other packages than were recorded.
    pub fn has_other_packages(&self, dependencies: &[DependencyFolder]) -> Result<bool, GateError> {
        if self.is_remote || self.contract.environment.is_some() {
            return Ok(false);
        }
        Ok(dependencies != self.dependencies || environment::differs_from_record(self)?)
    }

    /// Every rule, for the agent to read before it starts.
    pub fn brief(&self, task_id: &str, submits_on_stop: bool) -> String {
        let scope = TestScope::of(self).and_then(Result::ok);
        let facts = BriefFacts {
            task_id,
            submits_on_stop,
            workspace: &self.workspace.to_string_lossy(),
            test_command: scope.as_ref().map(TestScope::command_by_hand),
            locked_test_files: scope.as_ref().map_or(0, |scope| scope.locked_files().count()),
            locked_scripts: self.all_locked_scripts().iter().map(RelPath::to_string).collect(),
        };
        gate_contract::brief(&self.contract, &facts)
    }

    /// Whether a path in `now` belongs to what judges the work: the tests, their settings, or a command's scripts. Those
    /// that the contract leaves to the agent don't.
    pub fn judges(&self, now: &dyn Tree) -> impl Fn(&RelPath) -> bool + use<'_> {
        let (scope, commands) =
            (TestScope::of(self).and_then(Result::ok), CommandClaims::of_all(self));
        let new_scripts = self.judging_commands().map(|line| Reach::of(line, now, &self.workspace));
        let new_scripts =
            new_scripts.flat_map(|reach| reach.scripts.into_iter().chain(reach.tests));
        let new_scripts: BTreeSet<RelPath> =
            new_scripts.filter(|script| !self.names_as_artifact(script)).collect();
        let asks_for_tests =
            self.contract.tests.as_ref().is_some_and(|tests| tests.new == NewTests::MustFail);
        move |path| {
            let is_work = self.names_as_artifact(path)
                || self.unlocks(path)
                || asks_for_tests && !self.baseline.manifest().contains(path);
            let is_for_tests = scope.as_ref().is_some_and(|scope| !scope.is_source(path));
            new_scripts.contains(path)
                || commands.iter().any(|command| command.locks(path))
                || !is_work
                    && (is_for_tests || commands.iter().any(|command| command.is_steered_by(path)))
        }
    }

    /// Those of `paths` that are tests or their data.
    pub fn tests_among<'a>(
        &'a self,
        paths: impl Iterator<Item = &'a RelPath>,
    ) -> impl Iterator<Item = &'a RelPath> {
        let scope = TestScope::of(self).and_then(Result::ok);
        paths.filter(move |path| scope.as_ref().is_some_and(|scope| scope.is_test_material(path)))
    }

    fn judging_commands(&self) -> impl Iterator<Item = &String> {
        let commands = self.contract.checks.iter().map(|check| &check.command);
        commands.chain(self.contract.integration.iter().map(|integration| &integration.command))
    }

    fn all_locked_scripts(&self) -> BTreeSet<RelPath> {
        CommandClaims::of_all(self).iter().flat_map(CommandClaims::scripts).cloned().collect()
    }

    /// Whether the contract asks for `path` by its exact name.
    pub(crate) fn names_as_artifact(&self, path: &RelPath) -> bool {
        self.contract
            .artifact_patterns()
            .any(|pattern| Path::new(pattern.as_str()) == path.as_path())
    }

    /// Whether the contract, or a maintainer, allows this locked file to change.
    pub(crate) fn unlocks(&self, path: &RelPath) -> bool {
        any_match(
            self.contract.tests.iter().flat_map(|tests| &tests.unlock).chain(&self.approved),
            path.as_path(),
        )
    }

    /// The baseline's scripts and makefiles that `line` runs.
    pub(crate) fn scripts_run_by(&self, line: &str) -> BTreeSet<RelPath> {
        let Reach { mut scripts, make_calls, .. } =
            Reach::of(line, &*self.baseline, &self.workspace);
        let is_makefile =
            |path: &&RelPath| make_calls.iter().any(|call| any_match(&call.files, path.as_path()));
        scripts.extend(self.baseline.manifest().paths().filter(is_makefile).cloned());
        scripts
    }
}

/// Where the contract's hidden tests are, if it has any. The error says why they can't be used.
pub fn hidden_tests_folder(
    contract: &Contract,
    contract_folder: Option<&Path>,
    workspace: &Path,
) -> Result<Option<PathBuf>, String> {
    let Some(written) = contract.tests.as_ref().and_then(|tests| tests.hidden.as_ref()) else {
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
