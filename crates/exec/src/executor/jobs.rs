//! Puts together what a command sees: the mounts, the tools, the variables and the limits.

use super::Executor;
use crate::environment::Environment;
use crate::mounts::Mounts;
use crate::plan::GATE_FOLDER;
use crate::toolbox::ProjectAs;
use crate::variables::USER_NAMES;
use gate_contract::{Layer, Timeout};
use gate_sandbox::{
    ACCOUNTS_FILE, Account, Finished, Job, Network, ReportChannel, SandboxError, Stack, View,
};
use gate_verdict::GateError;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

impl Executor<'_> {
    /// A job that runs `argv` in the workspace, with the contract's settings.
    pub(super) fn job<'n>(
        &self,
        mounts: &Mounts,
        argv: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Job<'n> {
        let mut job = self.job_on(mounts.stacks.all().cloned().collect(), argv);
        job.environment.extend(mounts.variables.iter().cloned());
        job.environment.extend(self.contract_variables());
        if self.task_spec.contract.sandbox.network {
            job.network = Network::Host;
        }
        if let Some(marks) = self.live_marks.get() {
            let at = Path::new(GATE_FOLDER).join("marks");
            job.view.writable.push((marks.path().to_owned(), at.clone()));
            for found in &self.tools().found {
                found.redirect_to_the_copy(&mut job, self.task_spec, &at);
            }
        }
        job
    }

    /// A job that has the tools, and nothing of the project or the contract.
    pub(crate) fn job_without_project<'n>(
        &self,
        argv: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Job<'n> {
        self.job_on(Vec::new(), argv)
    }

    fn job_on<'n>(
        &self,
        stacks: Vec<Stack>,
        argv: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Job<'n> {
        let (task_spec, tools) = (self.task_spec, self.tools());
        let (workspace, root) = (&task_spec.workspace, task_spec.packages_root());
        let is_outside = |path: &&PathBuf| {
            !task_spec.as_mounted(path).starts_with(workspace)
                && stacks.iter().all(|stack| !path.starts_with(&stack.at))
        };
        let mut view = View {
            shown: tools
                .shown()
                .iter()
                .chain(&task_spec.contract.sandbox.read)
                .filter(is_outside)
                .cloned()
                .collect(),
            overlaid: self
                .toolchains
                .iter()
                .flat_map(|it| (it.written_downloads)(&tools.host))
                .collect(),
            stacks,
            hidden: self.executor_setup.private.clone(),
            empty_folders: vec![tools.home().to_owned()],
            ..View::default()
        };
        // No history comes with an upload, but the set-up command may have made one.
        let history = root.join(".git");
        if task_spec.is_remote && history.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            view.readable.push((history, workspace.join(".git")));
        }
        if task_spec.installed.is_some() {
            view.alias = Some((root, workspace.clone()));
        }
        let mut job = Job {
            argv: argv.into_iter().map(Into::into).collect(),
            directory: workspace.clone(),
            environment: tools.environment(),
            view,
            network: Network::Private,
            limits: self.limits(),
            report: ReportChannel::None,
            as_nobody: false,
        };
        self.show_account(&mut job);
        self.show_history(&mut job);
        job
    }

    fn show_account(&self, job: &mut Job<'_>) {
        let Account { name, completed_list } = Account::current(self.tools().home());
        job.environment.extend(USER_NAMES.map(|variable| (variable.into(), name.clone().into())));
        if self.capabilities().replaces_host_files
            && let Some(list) = completed_list
            && let Ok(file) = Path::new(ACCOUNTS_FILE).canonicalize()
        {
            job.view.files.push((file, list.into()));
        }
    }

    /// Like [`Self::run`], calling `tick` every so often.
    pub(crate) fn run_while(
        &self,
        name: Option<&str>,
        job: &Job<'_>,
        limit: Timeout,
        tick: impl FnMut(),
    ) -> Result<Finished, GateError> {
        if self.cancel().is_cancelled() {
            return Err(SandboxError::Cancelled.into());
        }
        let running = self.sandbox()?.start(job)?;
        Ok(self.logs.record(name, running.wait_while(limit.duration(), self.cancel(), tick)?))
    }

    /// Those of `sandbox.env` and `sandbox.pass_env`.
    pub(crate) fn contract_variables(&self) -> impl Iterator<Item = (OsString, OsString)> {
        let variables = self
            .task_spec
            .contract
            .sandbox
            .env
            .iter()
            .chain(self.task_spec.host.passed_variables());
        variables.map(|(name, value)| (name.into(), value.into()))
    }

    /// One of the contract's commands. It may search the whole workspace, where an old build would mislead it.
    pub fn shell<'n>(&self, mounts: &Mounts, command: &str) -> Job<'n> {
        let mut job = self.job(mounts, ["/bin/sh", "-c", command]);
        let is_a_builder = |program: &String| {
            self.toolchains.kept_builds().any(|kept| kept.programs.contains(&program.as_str()))
        };
        if let Some(clean) = &mounts.clean
            && !self.toolchains.programs_in(command).iter().any(is_a_builder)
        {
            job.view.stacks = clean.all().cloned().collect();
        }
        job
    }

    /// For the product as its users get it. A copy that the gate has installed is not stale, and may lack what the sources have.
    pub fn shell_as_installed<'n>(&self, mounts: &Mounts, command: &str) -> Job<'n> {
        if !self.has_current_packages() {
            return self.shell(mounts, command);
        }
        self.shell(
            &Mounts { variables: self.variables_to_load(ProjectAs::Installed), ..mounts.clone() },
            command,
        )
    }

    /// A service's command, or the integration's. A suite's service loads the sources, as its tests do.
    pub fn job_beside_services<'n>(&self, layer: Layer, mounts: &Mounts, command: &str) -> Job<'n> {
        let mut job = match layer {
            Layer::L4 => self.shell_as_installed(mounts, command),
            _ => self.shell(mounts, command),
        };
        for (name, value) in self.toolchains.all(|it| it.service_variables) {
            job.environment.entry(name.into()).or_insert(value.into());
        }
        job
    }

    /// Whether [`Self::shell_as_installed`] has a command load another copy than the sources.
    pub fn has_installed_the_project(&self) -> bool {
        self.has_current_packages()
            && self.variables_to_load(ProjectAs::Installed)
                != self.variables_to_load(ProjectAs::Sources)
    }

    /// Whether the gate has installed them from this very work.
    fn has_current_packages(&self) -> bool {
        // Without namespaces, an editable install points at the files that the set-up was shown.
        self.task_spec.installed.is_some()
            && self.capabilities().mounts_tree_in_place
            && self.environment_in_use().is_some_and(Environment::is_used_as_it_is)
    }

    pub(super) fn variables_to_load(&self, project_as: ProjectAs) -> Vec<(OsString, OsString)> {
        self.tools()
            .found
            .iter()
            .flat_map(|found| found.variables_to_load(self.task_spec, project_as))
            .collect()
    }
}
