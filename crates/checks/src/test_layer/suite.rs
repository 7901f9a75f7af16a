//! One run of the test runner, on one tree view of the project.

use super::scope::TestScope;
use crate::GateError;
use crate::executor::{EVIDENCE_LINES, Executor, GATE_FOLDER, Mounts, written_paths};
use crate::outcome::Checked;
use crate::tree_view::TreeView;
use gate_sandbox::{End, Finished, Job, Layer, Stack};
use gate_snapshot::{Change, DependencyKind, RelPath, Snapshot, Tree};
use gate_verdict::report::{Frame, Report, Test};
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::sync::Arc;

/// What to run. A runner that can't be that exact may run more.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Selection {
    All,
    Files(Vec<RelPath>),
    Tests(Vec<Test>),
}

impl Selection {
    /// These tests or, when there are none, all.
    pub fn of(tests: &[&Test]) -> Self {
        if tests.is_empty() {
            Self::All
        } else {
            Self::Tests(tests.iter().copied().cloned().collect())
        }
    }

    /// `None` for all of them.
    pub fn files(&self) -> Option<Vec<RelPath>> {
        let mut files = match self {
            Self::All => return None,
            Self::Files(files) => files.clone(),
            Self::Tests(tests) => tests.iter().map(Test::path).collect(),
        };
        files.dedup();
        Some(files)
    }
}

/// What a runner is asked to do.
pub(crate) struct Request<'a> {
    pub executor: &'a Executor<'a>,
    pub scope: &'a TestScope<'a>,
    pub tree_view: &'a TreeView,
    /// The tree whose test files the tree view has.
    pub tests_from: &'a dyn Tree,
    pub selection: &'a Selection,
    /// Not every test that the project has is run, so a coverage threshold would mean nothing.
    pub partial: bool,
    /// Only find the tests, and report each that is not known to be skipped as passed.
    pub only_list: bool,
    /// Where the output goes. Hidden tests have no log.
    pub log: Option<&'a str>,
}

pub(super) struct Suite {
    pub finished: Finished,
    pub report: Report,
    /// Locked files that the run wrote to, and files that it made that steer the runner.
    pub written: Vec<RelPath>,
}

impl Suite {
    pub fn end(&self) -> End {
        self.finished.end
    }

    pub fn last_lines(&self) -> String {
        self.finished.output.last_lines(EVIDENCE_LINES)
    }
}

impl Request<'_> {
    /// The tree whose source files the tree view has.
    pub fn tree(&self) -> &dyn Tree {
        match self.executor.snapshot.filter(|_| !self.tree_view.baseline_only) {
            Some(snapshot) => snapshot,
            None => &*self.executor.task_spec.baseline,
        }
    }

    /// The code under test that the tree view has added or modified.
    pub fn changed_source(&self) -> impl Iterator<Item = &RelPath> {
        let changes = self
            .executor
            .snapshot
            .filter(|_| !self.tree_view.baseline_only)
            .into_iter()
            .flat_map(Snapshot::changes);
        let written =
            changes.filter(|(_, change)| **change != Change::Deleted).map(|(path, _)| path);
        written.filter(|path| !self.tree_view.reverted.contains(path) && self.scope.is_source(path))
    }

    /// A job whose writes to the workspace are kept.
    pub fn job<'n>(&self, argv: impl IntoIterator<Item = impl Into<OsString>>) -> Checked<Job<'n>> {
        let mut job = self.executor.job(&*self.executor.prepared(self.tree_view)?, argv);
        for (name, value) in &self.scope.script.variables {
            let known = job.environment.entry(name.into()).or_default();
            if known.is_empty() && !self.executor.task_spec.contract.sandbox.env.contains_key(name)
            {
                known.push(value);
            } else if name == "PYTHONPATH" {
                known.push(format!(":{value}"));
            }
        }
        let installations = &self.executor.environment()?.installations;
        let is_venv = |at: &Path| {
            installations
                .iter()
                .any(|found| found.at == at && found.kind == DependencyKind::VirtualEnv)
        };
        // A virtual environment's bytecode is worth keeping from the baseline's run.
        for (index, stack) in job.view.stacks.iter_mut().enumerate() {
            stack.keep_writes = index == 0 || self.tree_view.baseline_only && is_venv(&stack.at);
        }
        Ok(job)
    }

    /// An empty folder of the gate's own, for a tool to keep its cache in.
    pub fn new_cache(&self, name: &str) -> Result<Stack, GateError> {
        let empty = Arc::new(self.executor.sandbox()?.scratch()?);
        let layers = vec![Layer::Owned(Arc::clone(&empty), empty.path().to_owned())];
        Ok(Stack {
            at: Path::new(GATE_FOLDER).join(name),
            layers,
            keep_writes: false,
            is_large: false,
        })
    }

    /// Adds to a tool's cache what the baseline's run left in it, unless the tool could miss one of the changes.
    pub fn warm(&self, mut cache: Stack, is_noticed: impl Fn(&RelPath) -> bool) -> Stack {
        if self
            .tree_view
            .differences(self.executor.task_spec, self.executor.snapshot)
            .all
            .into_iter()
            .all(is_noticed)
        {
            cache.layers.extend(self.executor.built_cache(&cache.at));
        }
        Stack { keep_writes: self.tree_view.baseline_only, ..cache }
    }

    pub fn execute(&self, job: &Job<'_>) -> Result<Finished, GateError> {
        self.executor.run(self.log, job, self.scope.settings.time_limit())
    }

    /// For a runner whose report is also its log, which [`Self::with_log`] then keeps.
    pub fn execute_quietly(&self, job: &Job<'_>) -> Result<Finished, GateError> {
        self.executor.run(None, job, self.scope.settings.time_limit())
    }

    pub fn with_log(&self, mut finished: Finished, log: &str) -> Finished {
        finished.output.push(log.as_bytes());
        self.log.into_iter().for_each(|name| self.executor.log(name, &finished));
        finished
    }

    pub fn has_file(&self, path: &RelPath) -> bool {
        self.tree().manifest().contains(path) || self.tests_from.manifest().contains(path)
    }

    /// The first `FILE:LINE` in a line of a stack trace that is one of the project's files.
    pub fn frame_in(&self, line: &str) -> Option<Frame> {
        let workspace = format!("{}/", self.executor.task_spec.workspace.display());
        let line = if line.contains("file://") {
            percent_encoding::percent_decode_str(line).decode_utf8_lossy()
        } else {
            line.into()
        };
        let (_, relative) = line.split_once(&workspace).unzip();
        let mut candidates = relative.into_iter().chain(line.split([' ', '(', '\t']));
        candidates.find_map(|candidate| {
            let (file, rest) = candidate.split_once(':')?;
            let path = RelPath::new(file).filter(|path| self.has_file(path))?;
            Some(Frame {
                file: path.to_string(),
                line: Some(rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?),
            })
        })
    }

    pub(super) fn run(&self) -> Checked<Suite> {
        let (finished, report) = self.scope.runner.run(self)?;
        let written = self.guarded_writes(&*self.executor.prepared(self.tree_view)?, &finished)?;
        Ok(Suite { finished, report, written })
    }

    fn guarded_writes(
        &self,
        mounts: &Mounts,
        finished: &Finished,
    ) -> Result<Vec<RelPath>, GateError> {
        let (scope, task_spec) = (self.scope, self.executor.task_spec);
        let written = written_paths(finished)?;
        self.executor.note_written(self.tree_view, &written);
        let by_tests = written.into_iter().filter(|path| !self.was_only_opened(finished, path));
        let mut guarded = Vec::new();
        for path in by_tests.chain(mounts.prepared.iter().cloned()) {
            // A folder stands for the files that went with it.
            let is_locked = task_spec
                .baseline
                .manifest()
                .below(&path)
                .chain([&path])
                .any(|file| scope.is_locked(file));
            let is_hidden = task_spec.hidden_tests.as_ref().is_some_and(|hidden| {
                self.tree_view.with_hidden_tests && hidden.manifest().contains(&path)
            });
            let steers = || {
                scope
                    .steering(&path)
                    .is_some_and(|steering| steering.local && steering.sections.is_none())
            };
            if is_hidden || is_locked || steers() && !task_spec.unlocks(&path) {
                guarded.push(path);
            }
        }
        guarded.sort();
        Ok(guarded)
    }

    /// The overlay also lists a data file that was opened for writing and left alone, as SQLite does.
    fn was_only_opened(&self, finished: &Finished, path: &RelPath) -> bool {
        let state = |file: std::path::PathBuf| {
            let metadata = file.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
            Some((metadata.len(), metadata.modified().ok()?, file))
        };
        let is_data = self.scope.is_locked(path)
            && !self.scope.holds_tests(self.tests_from, path)
            && self.scope.runner.steering(path).is_none();
        let states = is_data.then(|| {
            state(finished.writes[0].location(path.as_path()))
                .zip(state(self.executor.task_spec.baseline.location(path)))
        });
        states.flatten().is_some_and(|(now, then)| {
            (now.0, now.1) == (then.0, then.1) && fs::read(now.2).ok() == fs::read(then.2).ok()
        })
    }
}
