//! Sets up and runs sandboxed commands on a tree view of the project.

mod history;
mod mounts;

use crate::built::Built;
use crate::environment::Environment;
use crate::old_build::{OldBuild, Output};
use crate::outcome::{Checked, Rejection};
use crate::tools::Toolbox;
use crate::tree_view::TreeView;
use crate::{Code, ExecutorSetup, GateError, TaskSpec, command};
use gate_contract::{Size, Timeout};
use gate_sandbox::{
    Cancel, Capabilities, End, Finished, Isolation, Job, Layer, Limit, Limits, Network,
    ReportChannel, Running, Sandbox, Scratch, Stack, View,
};
use gate_snapshot::{DependencyFolder, RelPath, Snapshot};
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub(crate) const GATE_FOLDER: &str = gate_sandbox::OWN_FOLDER;
/// How many lines of a command's output a verdict quotes.
pub(crate) const EVIDENCE_LINES: usize = 50;
const COMMAND_NOT_FOUND: End = End::Exited(127);

/// A tree view, ready to be mounted.
#[derive(Clone)]
pub(crate) struct Mounts {
    /// The workspace first, then its dependency folders.
    stacks: Vec<Stack>,
    /// The same without the baseline's build, unless something has been built upon that.
    clean: Option<Vec<Stack>>,
    import_roots: Vec<PathBuf>,
    /// What `sandbox.prepare` wrote to the workspace.
    pub prepared: Vec<RelPath>,
}

pub(crate) struct Executor<'a> {
    pub task_spec: &'a TaskSpec,
    pub dependencies: &'a [DependencyFolder],
    pub snapshot: Option<&'a Snapshot>,
    executor_setup: &'a ExecutorSetup<'a>,
    sandbox: OnceCell<Sandbox>,
    tools: OnceCell<Toolbox>,
    environment: OnceCell<Environment>,
    live_marks: OnceCell<Scratch>,
    prepared: RefCell<Vec<(TreeView, Rc<Mounts>)>>,
    built: RefCell<Option<Built>>,
    old_build: OnceCell<Vec<Output>>,
    rebuilt: RefCell<BTreeSet<RelPath>>,
    shown_of_old_build: Cell<OldBuild>,
    has_run_the_project: Cell<bool>,
    was_cut_off: Cell<bool>,
    logged: RefCell<String>,
}

impl<'a> Executor<'a> {
    pub fn new(
        task_spec: &'a TaskSpec,
        snapshot: Option<&'a Snapshot>,
        dependencies: &'a [DependencyFolder],
        executor_setup: &'a ExecutorSetup<'a>,
    ) -> Self {
        let (sandbox, tools, environment, live_marks, prepared, built, was_cut_off) =
            Default::default();
        Self {
            task_spec,
            dependencies,
            snapshot,
            executor_setup,
            sandbox,
            tools,
            environment,
            live_marks,
            prepared,
            built,
            old_build: OnceCell::new(),
            rebuilt: RefCell::default(),
            shown_of_old_build: Cell::default(),
            has_run_the_project: Cell::new(false),
            was_cut_off,
            logged: RefCell::default(),
        }
    }

    pub fn sandbox(&self) -> Result<&Sandbox, GateError> {
        match self.sandbox.get() {
            Some(sandbox) => Ok(sandbox),
            None => Ok((self.executor_setup.sandbox)()
                .map(|sandbox| self.sandbox.get_or_init(|| sandbox))?),
        }
    }

    pub fn tools(&self) -> &Toolbox {
        self.tools.get_or_init(|| Toolbox::for_task(self.task_spec, self.dependencies))
    }

    /// Examined once, when the first command needs it.
    pub fn environment(&self) -> Result<&Environment, GateError> {
        match self.environment.get() {
            Some(environment) => Ok(environment),
            None => {
                Environment::examine(self.task_spec, self.snapshot, self.dependencies, self.tools())
                    .map(|found| self.environment.get_or_init(|| found))
            }
        }
    }

    /// `None` when no command has run.
    pub fn environment_in_use(&self) -> Option<&Environment> {
        self.environment.get()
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

    /// Has every later command start from what the baseline's run built, unless they do so already.
    pub fn build_on(&self, built: Option<Built>) {
        if !self.is_building_on_a_run() && built.is_some() {
            self.built.replace(built);
            self.prepared.take();
        }
    }

    pub fn is_building_on_a_run(&self) -> bool {
        self.built.borrow().is_some()
    }

    /// What the baseline's run left in the tool's cache at `at`.
    pub fn built_cache(&self, at: &Path) -> Option<Layer> {
        self.built.borrow().as_ref()?.cache(at)
    }

    /// Whether a command ran out of time, or went over a limit.
    pub fn was_cut_off(&self) -> bool {
        self.was_cut_off.get()
    }

    /// A job that runs `argv` in the workspace, with the contract's settings.
    pub fn job<'n>(
        &self,
        mounts: &Mounts,
        argv: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Job<'n> {
        let (settings, tools) = (&self.task_spec.contract.sandbox, self.tools());
        let mut environment = tools.environment();
        environment.extend(
            std::env::join_paths(&mounts.import_roots)
                .ok()
                .filter(|path| !path.is_empty())
                .map(|path| ("PYTHONPATH".into(), path)),
        );
        environment.extend(self.contract_variables());
        let (workspace, root) = (&self.task_spec.workspace, self.task_spec.packages_root());
        let outside = tools
            .shown()
            .iter()
            .chain(&settings.read)
            .filter(|path| !self.task_spec.as_mounted(path).starts_with(workspace));
        // No history comes with an upload, but the set-up command may have made one.
        let history = Some(root.join(".git")).filter(|git| {
            self.task_spec.is_remote && git.symlink_metadata().is_ok_and(|found| found.is_dir())
        });
        let view = View {
            stacks: mounts.stacks.clone(),
            shown: outside
                .filter(|path| mounts.stacks.iter().all(|stack| !path.starts_with(&stack.at)))
                .cloned()
                .collect(),
            hidden: self.executor_setup.private.clone(),
            empty_folders: vec![tools.home().to_owned()],
            readable: history.map(|git| (git, workspace.join(".git"))).into_iter().collect(),
            alias: self.task_spec.installed.as_ref().map(|_| (root, workspace.clone())),
            ..View::default()
        };
        let mut job = Job {
            argv: argv.into_iter().map(Into::into).collect(),
            directory: self.task_spec.workspace.clone(),
            environment,
            view,
            network: if settings.network { Network::Host } else { Network::Private },
            limits: self.limits(),
            report: ReportChannel::None,
        };
        self.show_history(&mut job);
        self.redirect_python(&mut job);
        job
    }

    /// Those of `sandbox.env` and `sandbox.pass_env`.
    pub fn contract_variables(&self) -> impl Iterator<Item = (OsString, OsString)> {
        let variables = self
            .task_spec
            .contract
            .sandbox
            .env
            .iter()
            .chain(self.task_spec.host.passed_variables());
        variables.map(|(name, value)| (name.into(), value.into()))
    }

    /// A job for a tool that only reads the project. It starts sooner where it can do without the other tools.
    pub fn job_for_reader<'n>(
        &self,
        tree_view: &TreeView,
        tool: &Path,
    ) -> Result<Job<'n>, GateError> {
        let mut job = self.job(&self.mounts(tree_view)?, [tool]);
        if let Some(needed) = self.tools().needs_only_python(tool) {
            job.view.shown.retain(|path| {
                needed.contains(path) || self.task_spec.contract.sandbox.read.contains(path)
            });
            job.view.files.retain(|(at, _)| at.starts_with(GATE_FOLDER));
            job.view.excerpts.clear();
        }
        Ok(job)
    }

    /// A job that has the tools, and nothing of the project or the contract.
    pub fn job_without_project<'n>(
        &self,
        argv: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Job<'n> {
        let mut job = self.job(
            &Mounts {
                stacks: Vec::new(),
                clean: None,
                import_roots: Vec::new(),
                prepared: Vec::new(),
            },
            argv,
        );
        (job.environment, job.network) = (self.tools().environment(), Network::Private);
        self.keep_git_from_hidden_settings(&mut job);
        job
    }

    /// One of the contract's commands. It may search the whole workspace, where an old build would mislead it.
    pub fn shell<'n>(&self, mounts: &Mounts, command: &str) -> Job<'n> {
        let mut job = self.job(mounts, ["/bin/sh", "-c", command]);
        let builds = command::programs(command).iter().any(|program| program == "cargo");
        if let Some(clean) = mounts.clean.as_ref().filter(|_| !builds) {
            job.view.stacks = clean.clone();
        }
        job
    }

    /// Runs `job`. With a name, its output goes into the attempt's logs.
    pub fn run(
        &self,
        name: Option<&str>,
        job: &Job<'_>,
        limit: Timeout,
    ) -> Result<Finished, GateError> {
        Ok(self.record(name, self.sandbox()?.run(job, limit.duration(), self.cancel())?))
    }

    pub fn finish(
        &self,
        name: Option<&str>,
        running: Running,
        limit: Timeout,
    ) -> Result<Finished, GateError> {
        Ok(self.record(name, running.wait(limit.duration(), self.cancel())?))
    }

    fn record(&self, name: Option<&str>, finished: Finished) -> Finished {
        self.was_cut_off.set(self.was_cut_off() || !matches!(finished.end, End::Exited(_)));
        name.into_iter().for_each(|name| self.log(name, &finished));
        finished
    }

    pub fn log(&self, name: &str, finished: &Finished) {
        self.log_text(name, &finished.output.text());
    }

    pub fn log_text(&self, name: &str, text: &str) {
        self.logged.borrow_mut().push_str(text);
        self.executor_setup.observer.log(name, text);
    }

    /// The text of every log so far.
    pub fn logged(&self) -> String {
        self.logged.borrow().clone()
    }

    /// Stops the run if one of the contract's commands lacked its program or ran out of memory.
    pub fn check_command(&self, command: &str, finished: &Finished) -> Checked {
        if finished.end == COMMAND_NOT_FOUND {
            let output = finished.output.text();
            let not_found = |program: &String| {
                output.contains(&format!("{program}: not found"))
                    || output.contains(&format!("{program}: command not found"))
            };
            if let Some(program) = command::programs(command)
                .into_iter()
                .filter(not_found)
                .find(|program| self.tools().find(program).is_none())
            {
                return Err(self.tools().missing(&program).into());
            }
        }
        self.check_limits(&format!("`{command}`"), finished)
    }

    pub fn check_limits(&self, subject: &str, finished: &Finished) -> Checked {
        let (End::Over(limit), limits) = (finished.end, self.limits()) else { return Ok(()) };
        let (code, what, hint) = match limit {
            Limit::Memory => (
                Code::MemoryLimit,
                format!("used more than the memory limit of {}", Size(limits.memory)),
                "Look for a loop or a recursion that never stops allocating, or data that is loaded all at once.",
            ),
            Limit::Processes => (
                Code::ProcessLimit,
                format!("went over the limit of {} processes and threads", limits.processes),
                "Look for processes or threads that are started in a loop and never waited for.",
            ),
            Limit::Output => (
                Code::OutputLimit,
                format!("printed more than the output limit of {}", Size(limits.output)),
                "Look for printing or logging in a loop.",
            ),
            Limit::Disk => (
                Code::DiskLimit,
                format!(
                    "wrote more than the disk limit of {}, or than the disk holds",
                    Size(limits.disk)
                ),
                "Look for a file that grows without end, or temporary files that are never removed.",
            ),
        };
        Err(Rejection::new(code, format!("{subject} {what}"), hint)
            .with_evidence(finished.output.last_lines(EVIDENCE_LINES))
            .into())
    }

    fn limits(&self) -> Limits {
        let (settings, usual) = (&self.task_spec.contract.sandbox, Limits::default());
        Limits {
            memory: settings.memory.map_or(usual.memory, |size| size.0),
            processes: settings.processes.map_or(usual.processes, |count| count.get().into()),
            output: settings.output.map_or(usual.output, |size| size.0),
            disk: settings.disk.map_or(usual.disk, |size| size.0),
        }
    }

    pub fn capabilities(&self) -> Capabilities {
        self.isolation().capabilities()
    }

    pub fn isolation(&self) -> Isolation {
        self.executor_setup.isolation
    }

    /// Under process isolation the tree is a copy at another path, which an editable install knows nothing of.
    fn redirect_python(&self, job: &mut Job<'_>) {
        let (workspace, Some(marks)) = (&self.task_spec.workspace, self.live_marks.get()) else {
            return;
        };
        let script =
            add_file(job, "python/sitecustomize.py", include_str!("../tools/sitecustomize.py"));
        let rest = job
            .environment
            .get(&OsString::from("PYTHONPATH"))
            .map(|path| std::env::split_paths(path).collect::<Vec<_>>());
        let path = std::env::join_paths(
            [script.with_file_name("")].into_iter().chain(rest.unwrap_or_default()),
        )
        .unwrap_or_default();
        job.view.writable.push((marks.path().to_owned(), Path::new(GATE_FOLDER).join("marks")));
        let variables = [
            ("PYTHONPATH", path),
            ("GATE_WORKSPACE", workspace.into()),
            (
                "GATE_LIVE_WORKSPACE",
                hex::encode(self.task_spec.packages_root().as_os_str().as_encoded_bytes()).into(),
            ),
            ("GATE_LIVE_MARK", format!("{GATE_FOLDER}/marks/module").into()),
            // The installed packages are live, and nothing but Landlock keeps them from being written to.
            ("PYTHONDONTWRITEBYTECODE", "1".into()),
        ];
        job.environment.extend(variables.map(|(name, value)| (name.into(), value)));
    }

    /// The gate error for a run in which Python was about to load a module from the live workspace.
    pub fn live_import(&self) -> Option<GateError> {
        let mark = self.live_marks.get()?.path().join("module");
        mark.symlink_metadata().ok()?;
        let fix = "Under process isolation only the usual editable installs are pointed at the copy. Install the project with `pip install -e .`, or use namespace isolation.";
        Some(GateError::new(
            Code::LiveWorkspace,
            "Python was about to import a module from the live workspace, and not from the frozen copy",
            fix,
        ))
    }

    /// The workspace-relative form of a path that a tool printed.
    pub fn relative(&self, printed: &str) -> Option<RelPath> {
        let path = Path::new(printed);
        RelPath::new(path.strip_prefix(&self.task_spec.workspace).unwrap_or(path))
    }
}

/// Gives `job` a read-only file, and returns its path in the sandbox.
pub(crate) fn add_file(job: &mut Job<'_>, name: &str, content: impl Into<Vec<u8>>) -> PathBuf {
    let path = Path::new(GATE_FOLDER).join(name);
    job.view.files.push((path.clone(), content.into()));
    path
}

/// What a command wrote to the workspace, whose stack was told to keep its writes.
pub(crate) fn written_paths(finished: &Finished) -> Result<Vec<RelPath>, GateError> {
    let writes = finished
        .writes
        .first()
        .ok_or_else(|| GateError::internal("the command's writes were not kept"))?;
    Ok(writes.paths()?.iter().filter_map(RelPath::new).collect())
}

/// As in "the command exited with 1".
pub(crate) fn describe_end(end: End, limit: Timeout) -> String {
    match end {
        End::Exited(status @ 129..160) => format!("was killed by signal {}", status - 128),
        End::Exited(status) => format!("exited with {status}"),
        End::TimedOut => format!("did not finish within {limit}"),
        End::Over(limit) => format!("went over its {limit:?} limit").to_lowercase(),
        End::Stopped => "was stopped".to_owned(),
    }
}
