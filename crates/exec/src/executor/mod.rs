//! Sets up and runs sandboxed commands on a tree view of the project.

mod building;
mod history;
mod jobs;
mod kept_builds;
mod limits;
mod mounting;
mod plans;
mod step_output;

pub use plans::TestJob;

use crate::built::Built;
use crate::environment::Environment;
use crate::environment_fingerprint;
use crate::logs::Logs;
use crate::mounts::Mounts;
use crate::observer::{ExecutorSetup, Observer};
use crate::old_build::{OldBuild, OldBuildView};
use crate::task_spec::TaskSpec;
use crate::tool_search::tools_for_task;
use crate::toolbox::Toolbox;
use crate::toolchain::Toolchains;
use crate::tree_view::TreeView;
use gate_contract::Timeout;
use gate_sandbox::{
    Cancel, Capabilities, Finished, Isolation, Job, Running, Sandbox, Scratch, Writes,
};
use gate_snapshot::{DependencyFolder, Digest, RelPath, Snapshot};
use gate_verdict::GateError;
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

type FindOldBuild<'a> = Box<dyn Fn() -> OldBuild + Send + Sync + 'a>;

/// Takes files that have changed, and those that the suite's build has written.
type ChangesBuildInputs<'a> = Box<dyn Fn(&[&RelPath], &[RelPath]) -> bool + Send + Sync + 'a>;

pub struct Executor<'a> {
    pub task_spec: &'a TaskSpec,
    pub snapshot: Option<&'a Snapshot>,
    pub toolchains: Toolchains,
    dependencies: &'a [DependencyFolder],
    executor_setup: &'a ExecutorSetup<'a>,
    logs: Logs<'a>,
    sandbox: OnceLock<Sandbox>,
    tools: OnceLock<Toolbox>,
    environment: OnceLock<Environment>,
    /// Where a command notes that it has reached for the live workspace.
    live_marks: OnceLock<Scratch>,
    find_old_build: FindOldBuild<'a>,
    old_build: OnceLock<OldBuild>,
    preparations: Mutex<Preparations>,
    changes_build_inputs: ChangesBuildInputs<'a>,
    earlier_steps: Mutex<Vec<step_output::EarlierStep>>,
    /// Runs `sandbox.prepare` for this executor and others.
    preparer: Option<&'a Executor<'a>>,
}

/// What the commands that run the project's code start from.
#[derive(Default)]
struct Preparations {
    has_begun: bool,
    by_tree_view: Vec<(TreeView, Arc<Mounts>)>,
    /// What the baseline's run built.
    built: Option<Arc<Built>>,
    old_build_view: OldBuildView,
    /// The old output that a command has made anew.
    rebuilt: BTreeSet<RelPath>,
}

impl<'a> Executor<'a> {
    pub fn new(
        task_spec: &'a TaskSpec,
        toolchains: Toolchains,
        snapshot: Option<&'a Snapshot>,
        dependencies: &'a [DependencyFolder],
        executor_setup: &'a ExecutorSetup<'a>,
    ) -> Self {
        Self {
            task_spec,
            snapshot,
            toolchains,
            dependencies,
            executor_setup,
            logs: Logs::new(executor_setup.observer),
            sandbox: OnceLock::new(),
            tools: OnceLock::new(),
            environment: OnceLock::new(),
            live_marks: OnceLock::new(),
            find_old_build: Box::new(OldBuild::default),
            old_build: OnceLock::new(),
            preparations: Mutex::default(),
            changes_build_inputs: Box::new(|_, _| true),
            earlier_steps: Mutex::default(),
            preparer: None,
        }
    }

    /// Runs the suite's `build` again only when `is_outdated` says so, given the changed files and what it last wrote.
    pub fn rebuilding_when(
        self,
        is_outdated: impl Fn(&[&RelPath], &[RelPath]) -> bool + Send + Sync + 'a,
    ) -> Self {
        Self { changes_build_inputs: Box::new(is_outdated), ..self }
    }

    /// Leaves `sandbox.prepare` to an executor that others share.
    pub fn prepared_by(self, preparer: Option<&'a Executor<'a>>) -> Self {
        Self { preparer, ..self }
    }

    /// Keeps the old build from the commands. `find` is called when the first runs the project's code.
    pub fn withholding(self, find: impl Fn() -> OldBuild + Send + Sync + 'a) -> Self {
        Self { find_old_build: Box::new(find), ..self }
    }

    pub fn sandbox(&self) -> Result<&Sandbox, GateError> {
        if let Some(sandbox) = self.sandbox.get() {
            return Ok(sandbox);
        }
        let sandbox = (self.executor_setup.sandbox)()?;
        Ok(self.sandbox.get_or_init(|| sandbox))
    }

    pub fn tools(&self) -> &Toolbox {
        self.tools
            .get_or_init(|| tools_for_task(self.task_spec, self.toolchains, self.dependencies))
    }

    /// Examined once, when the first command needs it.
    pub fn environment(&self) -> Result<&Environment, GateError> {
        if let Some(environment) = self.environment.get() {
            return Ok(environment);
        }
        let found = Environment::examine(
            self.task_spec,
            self.toolchains,
            self.snapshot,
            self.dependencies,
            self.tools(),
        )?;
        Ok(self.environment.get_or_init(|| found))
    }

    /// The first tool of this name that is not withheld.
    pub fn require(&self, name: &str) -> Result<PathBuf, GateError> {
        let installations = &self.environment()?.installations;
        let is_withheld = |tool: &PathBuf| {
            installations.iter().any(|folder| {
                folder
                    .withheld
                    .iter()
                    .any(|path| folder.at.join(path) == self.task_spec.as_mounted(tool))
            })
        };
        self.tools()
            .find_all(name)
            .find(|tool| !is_withheld(tool))
            .ok_or_else(|| self.tools().missing(name))
    }

    pub fn cancel(&self) -> &Cancel {
        &self.executor_setup.cancel
    }

    pub fn capabilities(&self) -> Capabilities {
        self.isolation().capabilities()
    }

    pub fn isolation(&self) -> Isolation {
        self.executor_setup.isolation
    }

    /// The workspace-relative form of a path that a tool printed.
    pub fn relative(&self, printed: &str) -> Option<RelPath> {
        let path = Path::new(printed);
        match path.strip_prefix(&self.task_spec.workspace) {
            Ok(inside) => RelPath::new(inside),
            Err(_) => self.task_spec.project_folder.resolve(path),
        }
    }

    /// `None` when no command has run.
    pub fn environment_in_use(&self) -> Option<&Environment> {
        self.environment.get()
    }

    pub fn observer(&self) -> &dyn Observer {
        self.executor_setup.observer
    }

    /// The task spec, and the build of the gate that applies it.
    pub fn task_fingerprint(&self) -> Digest {
        environment_fingerprint::of_task_spec(self.task_spec, self.toolchains, self.isolation())
    }

    /// Changes when a package is installed, removed or upgraded, or the interpreter is another.
    pub fn packages_fingerprint(&self) -> String {
        environment_fingerprint::of_package_names(self.task_spec, self.toolchains, self.tools())
    }

    /// Names what is learnt of the baseline, for other tasks to use. `None` when that depends on this task's own past, or
    /// on what the gate can't keep track of.
    pub fn shared_key(&self) -> Result<Option<String>, GateError> {
        let environment = self.environment()?;
        match environment.environment_fingerprint {
            Some(fingerprint) if environment.is_used_as_it_is() => Ok(Some(
                Digest::of(
                    [self.task_fingerprint().0, fingerprint.0, environment.history.0].concat(),
                )
                .hex(),
            )),
            _ => Ok(None),
        }
    }

    /// Runs `job`. With a name, its output goes into the attempt's logs.
    pub fn run(
        &self,
        name: Option<&str>,
        job: &Job<'_>,
        limit: Timeout,
    ) -> Result<Finished, GateError> {
        Ok(self.logs.record(name, self.sandbox()?.run(job, limit.duration(), self.cancel())?))
    }

    pub fn finish(
        &self,
        name: Option<&str>,
        running: Running,
        limit: Timeout,
    ) -> Result<Finished, GateError> {
        Ok(self.logs.record(name, running.wait(limit.duration(), self.cancel())?))
    }

    pub fn log(&self, name: &str, finished: &Finished) {
        self.log_text(name, &finished.output.text());
    }

    pub fn log_text(&self, name: &str, text: &str) {
        self.logs.add(name, text);
    }

    /// The text of every log so far.
    pub fn logged(&self) -> String {
        self.logs.text()
    }

    /// Whether a command ran out of time, or went over a limit.
    pub fn was_cut_off(&self) -> bool {
        self.logs.was_cut_off()
    }

    /// What a command did to the workspace, whose stack was told to keep its writes.
    pub fn workspace_writes<'f>(&self, finished: &'f Finished) -> Result<&'f Writes, GateError> {
        let writes =
            finished.writes.iter().find(|writes| writes.stack().at == self.task_spec.workspace);
        writes.ok_or_else(|| GateError::internal("the command's writes were not kept"))
    }

    pub fn written_paths(&self, finished: &Finished) -> Result<Vec<RelPath>, GateError> {
        Ok(self.workspace_writes(finished)?.paths()?.iter().filter_map(RelPath::new).collect())
    }

    /// The gate error for a run in which a command was about to load code from the live workspace.
    pub fn use_of_the_live_workspace(&self) -> Option<GateError> {
        let marks = self.live_marks.get()?.path();
        self.tools().found.iter().find_map(|found| found.use_of_the_live_workspace(marks))
    }
}

/// Commands may be run side by side.
const _: () = {
    const fn crosses_threads<T: Send + Sync>() {}
    crosses_threads::<Executor<'static>>();
};
