//! What a task spec means for the files of a workspace, as far as that can be told without a run.

use crate::lock::CommandClaims;
use crate::reach::Reach;
use crate::test_layer::TestScope;
use gate_contract::{BriefFacts, Check, Folder, NewTests, SuiteFacts};
use gate_ecosystem::{Languages, Scope};
use gate_exec::setup::SetupContext;
use gate_exec::{ExecutorSetup, TaskSpec, record_packages};
use gate_snapshot::{DependencyFolder, Digest, RelPath, Tree};
use gate_verdict::GateError;
use std::cell::LazyCell;
use std::collections::BTreeSet;

pub struct TaskRules<'a> {
    task_spec: &'a TaskSpec,
    /// The task spec of each suite.
    suites: Vec<TaskSpec>,
    languages: &'static Languages,
}

impl<'a> TaskRules<'a> {
    pub fn of(task_spec: &'a TaskSpec, languages: &'static Languages) -> Self {
        Self { task_spec, suites: task_spec.suites(), languages }
    }

    /// That of the locked tests, their settings and the judging scripts, made like a tree's.
    pub fn tests_digest(&self) -> Digest {
        let mut locked = self.locked_scripts();
        locked.extend(self.scopes().iter().flat_map(TestScope::locked_files).cloned());
        self.task_spec.baseline.manifest().digest_of(|path| locked.contains(path))
    }

    /// What is wrong with the contract, as far as only the workspace can show it.
    pub fn mistake(&self) -> Option<String> {
        let mut folders = self.task_spec.contract.checks.iter().filter_map(|it| it.dir.as_ref());
        let is_absent = |folder: &&Folder| {
            let path = RelPath::new(folder.as_path()).unwrap_or_default();
            !path.is_root() && !self.task_spec.baseline.manifest().has_folder(&path)
        };
        let mut of_suites = self.task_spec.contract.tests.iter().filter_map(|it| it.dir.as_ref());
        if let Some(folder) = of_suites.find(is_absent).or_else(|| folders.find(is_absent)) {
            return Some(format!(
                "`dir` names {folder}, which is no folder with files in the workspace"
            ));
        }
        self.suites.iter().find_map(|suite| match TestScope::of(suite, self.languages)? {
            Ok(scope) => scope.misspelled_path(),
            Err(gate_error) => {
                Some(format!("{}. {}", gate_error.reason, gate_error.fix.trim_end_matches('.')))
            }
        })
    }

    /// The baseline's ignored code and settings, which take part in every run though no commit has them.
    pub fn ignored_code(&self) -> BTreeSet<RelPath> {
        let baseline = &self.task_spec.baseline;
        let outermost = |path: &RelPath| {
            let folders = path
                .folders()
                .take_while(|folder| !folder.is_root() && !baseline.manifest().has_folder(folder));
            folders.last().unwrap_or_else(|| path.clone())
        };
        let takes_part = |path: &&RelPath| {
            self.languages.is_code(path) || self.languages.steers_a_test_runner(path)
        };
        baseline.ignored().paths().filter(takes_part).map(outermost).collect()
    }

    /// Notes what is installed, so that later changes to it can be judged. Call it before the work begins.
    pub fn record_environment(&self) -> Result<(), GateError> {
        record_packages(self.task_spec, self.languages.toolchains())
    }

    /// Whether `dependencies` hold other packages than were recorded.
    pub fn has_other_packages(&self, dependencies: &[DependencyFolder]) -> Result<bool, GateError> {
        gate_exec::has_other_packages(self.task_spec, self.languages.toolchains(), dependencies)
    }

    /// Every rule, for the agent to read before it starts.
    pub fn brief(&self, task_id: &str, submits_on_stop: bool) -> String {
        let facts_of = |suite| match TestScope::of(suite, self.languages) {
            Some(Ok(scope)) => SuiteFacts {
                command: Some(scope.command_by_hand(&[])),
                locked_files: scope.locked_files().count(),
            },
            _ => SuiteFacts::default(),
        };
        let facts = BriefFacts {
            task_id,
            submits_on_stop,
            workspace: &self.task_spec.workspace.to_string_lossy(),
            suites: self.suites.iter().map(facts_of).collect(),
            default_linters: self
                .languages
                .all(|it| it.linters)
                .map(|kind| kind.as_a_default)
                .collect(),
            locked_scripts: self.locked_scripts().iter().map(RelPath::to_string).collect(),
        };
        gate_contract::brief(&self.task_spec.contract, &facts)
    }

    /// Whether a path in `now` belongs to what judges the work: the tests, their settings, or a command's scripts. Those
    /// that the contract leaves to the agent don't.
    pub fn judges<'r>(&'r self, now: &dyn Tree) -> impl Fn(&RelPath) -> bool + use<'r> {
        let (task_spec, contract) = (self.task_spec, &self.task_spec.contract);
        let (scopes, commands) = (self.scopes(), CommandClaims::of_all(task_spec, self.languages));
        let lines = contract
            .checks
            .iter()
            .map(Check::command_from_the_top)
            .chain(contract.integration.iter().map(|it| it.command.clone()));
        let reaches = lines.map(|line| Reach::of(self.languages, &line, now, &task_spec.workspace));
        let new_scripts = reaches.flat_map(|reach| reach.scripts.into_iter().chain(reach.tests));
        let new_scripts: BTreeSet<RelPath> =
            new_scripts.filter(|script| !task_spec.names_as_artifact(script)).collect();
        let asks_for_tests = contract.tests.iter().any(|tests| tests.new == NewTests::MustFail);
        move |path| {
            let is_work = task_spec.names_as_artifact(path)
                || task_spec.unlocks(path)
                || asks_for_tests && !task_spec.baseline.manifest().contains(path);
            let is_for_tests = scopes.iter().any(|scope| !scope.is_source(path));
            new_scripts.contains(path)
                || commands.iter().any(|command| command.locks(path))
                || !is_work
                    && (is_for_tests || commands.iter().any(|command| command.is_steered_by(path)))
        }
    }

    /// Those of `paths` that are tests or their data.
    pub fn tests_among(&self, paths: impl Iterator<Item = &'a RelPath>) -> Vec<&'a RelPath> {
        let scopes = self.scopes();
        paths.filter(|path| scopes.iter().any(|scope| scope.is_test_material(path))).collect()
    }

    /// Gives `install` what it has to know to run the contract's `environment.setup`.
    pub(crate) fn with_setup_context<T>(
        &self,
        executor_setup: &ExecutorSetup<'_>,
        install: impl FnOnce(SetupContext<'_>) -> T,
    ) -> T {
        let baseline = &*self.task_spec.baseline;
        let mut scripts = BTreeSet::new();
        if let Some(environment) = &self.task_spec.contract.environment {
            let reach =
                Reach::of(self.languages, &environment.setup, baseline, &self.task_spec.workspace);
            scripts.extend(
                baseline.manifest().paths().filter(|path| reach.has_read_tasks_in(path)).cloned(),
            );
            scripts.extend(reach.scripts);
        }
        let judges = LazyCell::new(|| self.judges(baseline));
        install(SetupContext {
            toolchains: self.languages.toolchains(),
            executor_setup,
            scripts: &scripts,
            judges: &|path| judges(path),
        })
    }

    fn scopes(&self) -> Vec<TestScope<'_>> {
        self.suites.iter().filter_map(|suite| TestScope::of(suite, self.languages)?.ok()).collect()
    }

    fn locked_scripts(&self) -> BTreeSet<RelPath> {
        CommandClaims::of_all(self.task_spec, self.languages)
            .iter()
            .flat_map(CommandClaims::scripts)
            .cloned()
            .collect()
    }
}
