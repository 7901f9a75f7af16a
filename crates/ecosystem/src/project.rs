//! What a language may look at when it plans a command or reads its output. Nothing here runs one.

use gate_exec::{Executor, Installation, TaskSpec, Toolbox};
use gate_sandbox::{Capabilities, Finished};
use gate_snapshot::{RelPath, Snapshot};
use gate_verdict::GateError;
use std::path::PathBuf;

#[derive(Clone, Copy)]
pub struct Project<'a> {
    pub task_spec: &'a TaskSpec,
    /// `None` for the baseline's run.
    pub snapshot: Option<&'a Snapshot>,
    executor: &'a Executor<'a>,
}

impl<'a> Project<'a> {
    pub fn of(executor: &'a Executor<'a>) -> Self {
        Self { task_spec: executor.task_spec, snapshot: executor.snapshot, executor }
    }

    pub fn tools(&self) -> &'a Toolbox {
        self.executor.tools()
    }

    /// The first tool of this name that is not withheld.
    pub fn require(&self, name: &str) -> Result<PathBuf, GateError> {
        self.executor.require(name)
    }

    pub fn installations(&self) -> Result<&'a [Installation], GateError> {
        Ok(&self.executor.environment()?.installations)
    }

    pub fn capabilities(&self) -> Capabilities {
        self.executor.capabilities()
    }

    /// Without overlays, installed packages are read-only.
    pub fn has_overlays(&self) -> Result<bool, GateError> {
        Ok(self.executor.sandbox()?.has_overlays())
    }

    /// The workspace-relative form of a path that a tool printed.
    pub fn relative(&self, printed: &str) -> Option<RelPath> {
        self.executor.relative(printed)
    }

    /// Where commands see `files`.
    pub fn absolute(&self, files: &[&RelPath]) -> Vec<PathBuf> {
        files.iter().map(|path| self.task_spec.workspace.join(path)).collect()
    }

    /// The paths that a run of the tests wrote or removed in the workspace, each with the place of its content.
    pub fn written_by(&self, finished: &Finished) -> Result<Vec<(RelPath, PathBuf)>, GateError> {
        let writes = self.executor.workspace_writes(finished)?;
        let paths = self.executor.written_paths(finished)?;
        Ok(paths.into_iter().map(|path| (path.clone(), writes.location(path.as_path()))).collect())
    }
}
