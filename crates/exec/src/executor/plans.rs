//! Makes jobs of what the languages have planned.

use super::Executor;
use crate::mounts::Mounts;
use crate::plan::{GATE_FOLDER, Plan, ToolCache, WarmUp};
use crate::tree_view::TreeView;
use gate_contract::{Timeout, expand_variables};
use gate_sandbox::{End, Finished, Job, Layer, Stack};
use gate_verdict::{Checked, GateError};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What a run of the tests has beside its plan.
pub struct TestJob<'a> {
    pub tree_view: &'a TreeView,
    /// Those that the project's own test script sets.
    pub variables: &'a BTreeMap<String, String>,
    /// An earlier run on the same tree view, whose build this one goes on from.
    pub after: Option<&'a Finished>,
}

impl Executor<'_> {
    /// For a tool that only reads the project, so that `sandbox.prepare` need not come first.
    pub fn job_for_tool<'n>(
        &self,
        plan: &Plan,
        tree_view: &TreeView,
    ) -> Result<Job<'n>, GateError> {
        let mut job = self.planned_job(plan, self.mounts(tree_view)?);
        let program = Path::new(&plan.argv[0]);
        // With less to mount, it starts sooner.
        if plan.starts_no_other_tool
            && let Some(needed) =
                self.tools().found.iter().find_map(|found| found.needed_by(program))
        {
            job.view.shown.retain(|path| {
                needed.contains(path) || self.task_spec.contract.sandbox.read.contains(path)
            });
            job.view.files.retain(|(at, _)| at.starts_with(GATE_FOLDER));
            job.view.excerpts.clear();
        }
        self.follow(plan, tree_view, &mut job)?;
        Ok(job)
    }

    /// A job whose writes to the workspace are kept. `connect` gives it the suite's services.
    pub(crate) fn job_for_tests<'n>(
        &self,
        plan: &Plan,
        tests: &TestJob<'_>,
        connect: impl FnOnce(&mut Job<'n>),
    ) -> Checked<Job<'n>> {
        let mut mounts = Mounts::clone(&*self.prepared(tests.tree_view)?);
        if let Some(earlier) = tests.after {
            mounts.stacks.workspace = self.workspace_writes(earlier)?.stack().clone();
        }
        mounts.stacks.workspace.keep_writes = true;
        for (stack, installation) in
            mounts.stacks.packages.iter_mut().zip(&self.environment()?.installations)
        {
            stack.keep_writes =
                tests.tree_view.baseline_only && installation.packages.reusable.is_some();
        }
        let mut job = self.planned_job(plan, mounts);
        job.directory = self.task_spec.project_path();
        for (name, value) in tests.variables {
            let known = job.environment.entry(name.into()).or_default();
            if known.is_empty() && !self.task_spec.contract.sandbox.env.contains_key(name) {
                known.push(value);
            } else if self.toolchains.all(|it| it.path_variables).any(|listing| listing == name) {
                known.push(format!(":{value}"));
            }
        }
        connect(&mut job);
        self.add_suite_variables(&mut job);
        self.follow(plan, tests.tree_view, &mut job)?;
        Ok(job)
    }

    /// Those of the suite's `env`. They outrank the project's script and `sandbox.env`. A job without the services gets
    /// none that names one.
    pub(super) fn add_suite_variables(&self, job: &mut Job<'_>) {
        let given = job.environment.clone();
        let value_of = |name: &str| Some(given.get(OsStr::new(name))?.to_str()?.to_owned());
        for (name, value) in self.task_spec.suite.iter().flat_map(|suite| &suite.env) {
            if let Ok(value) = expand_variables(value, value_of) {
                job.environment.insert(name.into(), value.into());
            }
        }
    }

    fn planned_job<'n>(&self, plan: &Plan, mut mounts: Mounts) -> Job<'n> {
        if !plan.absent.is_empty() {
            let absent = plan.absent.iter().map(|path| path.as_path().to_owned());
            mounts.stacks.workspace.layers.push(Layer::Without(absent.collect()));
        }
        self.job(&mounts, &plan.argv)
    }

    fn follow(
        &self,
        plan: &Plan,
        tree_view: &TreeView,
        job: &mut Job<'_>,
    ) -> Result<(), GateError> {
        plan.fill_in(job);
        for cache in &plan.caches {
            job.view.stacks.push(self.cache_stack(cache, tree_view)?);
        }
        Ok(())
    }

    fn cache_stack(&self, cache: &ToolCache, tree_view: &TreeView) -> Result<Stack, GateError> {
        let at = ToolCache::path(cache.name);
        let mut layers = vec![match &cache.warm_up {
            Some(warm_up) => Layer::Files(self.warmed_up(warm_up, &at)?),
            None => {
                let empty = Arc::new(self.sandbox()?.scratch()?);
                Layer::Owned(Arc::clone(&empty), empty.path().to_owned())
            }
        }];
        if tree_view.differences(self.task_spec, self.snapshot).all.into_iter().all(cache.notices) {
            layers.extend(self.built().and_then(|built| built.cache(&at)));
        }
        Ok(Stack { at, layers, keep_writes: tree_view.baseline_only, is_large: false })
    }

    /// The folder that the warm-up has filled, as it saw it `at`. One that has failed only costs time.
    fn warmed_up(&self, warm_up: &WarmUp, at: &Path) -> Result<PathBuf, GateError> {
        let job = || {
            let mut job = self.job_without_project(&warm_up.plan.argv);
            warm_up.plan.fill_in(&mut job);
            job
        };
        Ok(self.fill_once(&warm_up.key, at, job)?.0)
    }

    /// The cache's folder called `key`. Until that has succeeded once, `job` fills it, and sees it `at`. With the folder
    /// comes that command, if it has failed.
    pub(crate) fn fill_once<'n>(
        &self,
        key: &str,
        at: &Path,
        job: impl FnOnce() -> Job<'n>,
    ) -> Result<(PathBuf, Option<Finished>), GateError> {
        let folder = self.task_spec.cache.folder().join(key);
        fs::create_dir_all(&folder)?;
        let (files, is_warm) = (folder.join("files"), folder.join("warm"));
        let lock = File::create(folder.join("lock"))?;
        lock.lock()?;
        if !is_warm.exists() {
            fs::create_dir_all(&files)?;
            let mut job = job();
            job.view.writable.push((files.clone(), at.to_owned()));
            let finished = self.run(None, &job, Timeout::DEFAULT)?;
            if finished.end != End::Exited(0) {
                return Ok((files, Some(finished)));
            }
            self.task_spec.cache.make_durable(&files)?;
            File::create(is_warm)?;
        }
        Ok((files, None))
    }
}
