//! What every layer works with during one verification.

use crate::outdated_output;
use gate_contract::Layer;
use gate_ecosystem::Languages;
use gate_ecosystem::Project;
use gate_exec::{Executor, ExecutorSetup, Observer, Progress, TaskSpec};
use gate_snapshot::{Change, Entry, RelPath, Snapshot, Tree};
use gate_verdict::{Checked, Note, Stop, TestSummary, reject_each};
use std::cell::{Cell, RefCell};
use std::io;

/// The submission that is being judged.
pub struct Attempt<'a> {
    pub task_id: &'a str,
    pub number: u32,
    /// Reject a delivery that equals its baseline.
    pub must_change: bool,
    pub previous_tests: Option<&'a TestSummary>,
    /// The first attempt whose rejection may be given again for the same work.
    pub reuses_from: Option<u32>,
}

impl Attempt<'static> {
    /// Work that belongs to no task.
    pub const ONCE: Self = Self {
        task_id: "",
        number: 1,
        must_change: false,
        previous_tests: None,
        reuses_from: None,
    };
}

pub(crate) struct Run<'a> {
    pub task_spec: &'a TaskSpec,
    pub languages: &'static Languages,
    pub snapshot: &'a Snapshot,
    pub executor: Executor<'a>,
    pub observer: &'a dyn Observer,
    /// The current layer's warnings.
    pub warnings: RefCell<Vec<Note>>,
    /// Edited files whose originals are what failed.
    pub failed_originals: RefCell<Vec<RelPath>>,
    pub has_warned_of_strays: Cell<bool>,
    pub previous_tests: Option<&'a TestSummary>,
    pub tests: RefCell<Option<TestSummary>>,
    /// Why the packages could not be installed. It ends the run before its first command.
    pub setup_failure: Cell<Option<Stop>>,
}

impl<'a> Run<'a> {
    pub fn new(
        task_spec: &'a TaskSpec,
        languages: &'static Languages,
        snapshot: &'a Snapshot,
        executor_setup: &'a ExecutorSetup<'a>,
    ) -> Self {
        let executor = Executor::new(
            task_spec,
            languages.toolchains(),
            Some(snapshot),
            snapshot.dependencies(),
            executor_setup,
        );
        Self {
            task_spec,
            languages,
            snapshot,
            executor: executor
                .withholding(move || outdated_output::find(task_spec, languages, snapshot)),
            observer: executor_setup.observer,
            warnings: RefCell::default(),
            failed_originals: RefCell::default(),
            has_warned_of_strays: Cell::new(false),
            previous_tests: None,
            tests: RefCell::default(),
            setup_failure: Cell::new(None),
        }
    }

    /// What the languages may see of this run.
    pub fn project(&self) -> Project<'_> {
        Project::of(&self.executor)
    }

    /// Rejects edited packages, and warns of what is withheld. Call it before code that uses them is believed.
    pub fn check_packages(&self) -> Checked {
        let environment = self.executor.environment()?;
        if let Some(note) = environment.not_loaded()
            && !self.has_warned_of_strays.replace(true)
        {
            self.warn(note);
        }
        reject_each(environment.violations())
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
            if change != Change::Modified || !self.differs_only_in_line_ends(path)? {
                changes.push((path, change));
            }
        }
        Ok(changes)
    }

    fn differs_only_in_line_ends(&self, path: &RelPath) -> io::Result<bool> {
        let versions = self.task_spec.baseline.read(path)?.zip(self.snapshot.read(path)?);
        Ok(versions.is_some_and(|(old, new)| same_but_for_line_ends(&old, &new)))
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

fn same_but_for_line_ends(old: &[u8], new: &[u8]) -> bool {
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
