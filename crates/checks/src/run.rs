//! What every layer works with during one verification.

use crate::executor::Executor;
use crate::outcome::{Note, Stop};
use crate::{BaselineRun, Code, LayerResult, TaskSpec, TestSummary};
use gate_contract::Layer;
use gate_sandbox::{Cancel, Isolation, Sandbox, SandboxError};
use gate_snapshot::{Change, Entry, RelPath, Snapshot, Tree};
use std::cell::{Cell, RefCell};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

/// What the caller provides for commands to run.
pub struct ExecutorSetup<'a> {
    /// Called only when a command has to run, so a contract that runs none needs no sandbox.
    pub sandbox: &'a dyn Fn() -> Result<Sandbox, SandboxError>,
    pub isolation: Isolation,
    pub cancel: Cancel,
    /// The gate's own folders, which no command may see.
    pub private: Vec<PathBuf>,
    pub observer: &'a dyn Observer,
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub enum Progress {
    /// A layer has begun, or has moved on to another step.
    Step(Layer, String),
    Finished(LayerResult),
}

pub trait Observer {
    fn progress(&self, _progress: Progress) {}

    /// Takes the output of one command. The agent may read it.
    fn log(&self, _name: &str, _text: &str) {}

    /// Waits for the baseline's run of the tests. With `None`, the verification runs it itself.
    fn baseline_run(&self) -> Option<Arc<BaselineRun>> {
        None
    }

    /// Takes a run of the baseline that the verification made, for later attempts to use.
    fn keep_baseline_run(&self, _run: &Arc<BaselineRun>) {}
}

pub(crate) struct Run<'a> {
    pub task_spec: &'a TaskSpec,
    pub snapshot: &'a Snapshot,
    pub executor: Executor<'a>,
    pub observer: &'a dyn Observer,
    /// The current layer's warnings.
    pub warnings: RefCell<Vec<Note>>,
    /// Edited files whose originals are what failed.
    pub failed_originals: RefCell<Vec<RelPath>>,
    pub has_warned_of_planting: Cell<bool>,
    pub previous_tests: Option<&'a TestSummary>,
    pub tests: RefCell<Option<TestSummary>>,
    /// Why the packages could not be installed. It ends the run before its first command.
    pub setup_failure: Cell<Option<Stop>>,
}

impl<'a> Run<'a> {
    pub fn new(
        task_spec: &'a TaskSpec,
        snapshot: &'a Snapshot,
        executor_setup: &'a ExecutorSetup<'a>,
    ) -> Self {
        let executor =
            Executor::new(task_spec, Some(snapshot), snapshot.dependencies(), executor_setup);
        let (warnings, failed_originals, has_warned_of_planting, tests) = Default::default();
        Self {
            task_spec,
            snapshot,
            executor,
            observer: executor_setup.observer,
            warnings,
            failed_originals,
            has_warned_of_planting,
            previous_tests: None,
            tests,
            setup_failure: Cell::new(None),
        }
    }

    pub fn warn(&self, note: Note) {
        self.warnings.borrow_mut().push(note);
    }

    pub fn step(&self, layer: Layer, step: impl Into<String>) {
        self.observer.progress(Progress::Step(layer, step.into()));
    }

    /// The changes to paths that `select` picks, without those that touch only line ends or the file's mode.
    pub fn real_changes(
        &self,
        select: impl Fn(&RelPath) -> bool,
    ) -> io::Result<Vec<(&RelPath, Change)>> {
        let mut changes = Vec::new();
        for (path, &change) in self.snapshot.changes().iter().filter(|(path, _)| select(path)) {
            let versions = (change == Change::Modified)
                .then(|| {
                    Ok::<_, io::Error>(
                        self.task_spec.baseline.read(path)?.zip(self.snapshot.read(path)?),
                    )
                })
                .transpose()?;
            if !versions.flatten().is_some_and(|(old, new)| same_but_for_line_ends(&old, &new)) {
                changes.push((path, change));
            }
        }
        Ok(changes)
    }

    /// The regular files that were added or modified.
    pub fn written_files(&self) -> impl Iterator<Item = &RelPath> {
        self.snapshot
            .changes()
            .keys()
            .filter(|path| matches!(self.snapshot.manifest().get(path), Some(Entry::File { .. })))
    }

    pub fn is_added(&self, path: &RelPath) -> bool {
        self.snapshot.changes().get(path) == Some(&Change::Added)
    }

    pub fn was_there(&self, path: &RelPath) -> bool {
        self.task_spec.baseline.manifest().contains(path)
    }

    /// The note and the hint for a change to a locked file. `why` completes "it is locked because".
    pub fn locked_change(&self, path: &RelPath, change: Change, why: &str) -> (Note, String) {
        let (what, undo) = self.describe_change(path, change);
        (
            Note::new(Code::LockedFileChanged, format!("{path} {what}, but it is locked: {why}"))
                .at(path, None),
            undo,
        )
    }

    /// What happened to `path`, as in "was edited", and how to undo it.
    pub fn describe_change(&self, path: &RelPath, change: Change) -> (String, String) {
        let original = self.task_spec.baseline.manifest().get(path);
        let renamed = || {
            self.written_files()
                .find(|new| self.is_added(new) && self.snapshot.manifest().get(new) == original)
        };
        match change {
            Change::Added => ("was added".to_owned(), format!("Delete {path}.")),
            Change::Modified => (
                "was edited".to_owned(),
                format!("Put {path} back as it was at the start of the task."),
            ),
            Change::Deleted => match renamed() {
                Some(new) => {
                    (format!("was renamed to {new}"), format!("Move {new} back to {path}."))
                }
                None => (
                    "was deleted".to_owned(),
                    format!("Bring {path} back as it was at the start of the task."),
                ),
            },
        }
    }
}

pub(crate) fn same_but_for_line_ends(old: &[u8], new: &[u8]) -> bool {
    fn without_carriage_returns(bytes: &[u8]) -> impl Iterator<Item = &u8> {
        bytes
            .iter()
            .enumerate()
            .filter(|(index, _)| !bytes[*index..].starts_with(b"\r\n"))
            .map(|(_, byte)| byte)
    }
    // In binary data a carriage return is content.
    old == new
        || !old.contains(&0) && without_carriage_returns(old).eq(without_carriage_returns(new))
}
