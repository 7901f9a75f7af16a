//! What a test runner is asked to do, and what it may know of the project's tests.

use crate::invocation::Invocation;
use crate::project::Project;
use gate_contract::Tests;
use gate_exec::{TaskSpec, TreeView};
use gate_snapshot::{Change, RelPath, Snapshot, Tree};
use gate_verdict::report::{Frame, Test};
use std::path::PathBuf;

/// Which of a project's files are its tests, as the contract and the test runner have it.
pub trait Scope {
    fn task_spec(&self) -> &TaskSpec;

    /// Its paths are given from the top of the workspace, as every [`RelPath`] is.
    fn settings(&self) -> &Tests;

    /// The suite's folder. Its commands run there, and its arguments name paths from there.
    fn folder(&self) -> &RelPath {
        &self.task_spec().project_folder
    }

    /// `path` as it is typed in the suite's folder. That folder itself is empty.
    fn as_typed(&self, path: &RelPath) -> String {
        let mut folder = self.folder().clone();
        let mut typed = PathBuf::new();
        while !path.is_within(&folder) {
            folder = folder.parent().unwrap_or_default();
            typed.push("..");
        }
        typed.extend(path.as_path().strip_prefix(&folder).into_iter().flatten());
        typed.to_string_lossy().into_owned()
    }

    /// The test runner's call, with the contract's arguments or else those of the project's script.
    fn call(&self) -> &Invocation;

    fn arguments(&self) -> &[String] {
        &self.call().arguments
    }

    /// Whether `path`, as `tree` has it, is a test file.
    fn holds_tests(&self, tree: &dyn Tree, path: &RelPath) -> bool;

    /// Whether `path` is code under test, as opposed to the tests and what belongs to them.
    fn is_source(&self, path: &RelPath) -> bool;

    /// Whether the whole of `path` is held to what the baseline has.
    fn is_locked(&self, path: &RelPath) -> bool;

    /// With no test to lock, the delivery's own tests and configuration are all there is.
    fn is_self_tested(&self) -> bool;

    /// The baseline's files that hold tests, inline ones included.
    fn files_with_tests(&self) -> Box<dyn Iterator<Item = &RelPath> + '_>;

    /// The files and folders of `paths` in which a test runner should look for tests, given all the files in `tree`.
    fn roots(&self, tree: &dyn Tree) -> Vec<RelPath>;
}

/// What to run. A runner that can't be that exact may run more.
#[derive(Clone, Debug, PartialEq)]
pub enum Selection {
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

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub project: Project<'a>,
    pub scope: &'a dyn Scope,
    pub tree_view: &'a TreeView,
    /// The tree whose test files the tree view has.
    pub tests_from: &'a dyn Tree,
    pub selection: &'a Selection,
    /// Not every test that the project has is run, so a coverage threshold would mean nothing.
    pub partial: bool,
    /// Only find the tests, and report each that is not known to be skipped as passed.
    pub only_list: bool,
    /// Hexadecimal digits that the delivery can't know, for the names of canary tests.
    pub secret: &'a str,
    /// Test files that an earlier part of this run could not build. They are to count as empty.
    pub unbuilt: &'a [RelPath],
}

impl Request<'_> {
    /// The tree whose source files the tree view has.
    pub fn tree(&self) -> &dyn Tree {
        match self.tree_view.delivered(self.project.snapshot) {
            Some(snapshot) => snapshot,
            None => &*self.project.task_spec.baseline,
        }
    }

    /// The code under test that the tree view has added or modified.
    pub fn changed_source(&self) -> impl Iterator<Item = &RelPath> {
        let changes =
            self.tree_view.delivered(self.project.snapshot).into_iter().flat_map(Snapshot::changes);
        let written =
            changes.filter(|(_, change)| **change != Change::Deleted).map(|(path, _)| path);
        written.filter(|path| !self.tree_view.reverted.contains(path) && self.scope.is_source(path))
    }

    pub fn has_file(&self, path: &RelPath) -> bool {
        self.tree().manifest().contains(path) || self.tests_from.manifest().contains(path)
    }

    /// The first `FILE:LINE` in a line of a stack trace that is one of the project's files.
    pub fn frame_in(&self, line: &str) -> Option<Frame> {
        let workspace = format!("{}/", self.project.task_spec.workspace.display());
        let line = if line.contains("file://") {
            percent_encoding::percent_decode_str(line).decode_utf8_lossy()
        } else {
            line.into()
        };
        let (_, relative) = line.split_once(&workspace).unzip();
        let top = RelPath::default();
        let words = line.split([' ', '(', '\t']).map(|word| (self.scope.folder(), word));
        let mut candidates = relative.into_iter().map(|rest| (&top, rest)).chain(words);
        candidates.find_map(|(folder, candidate)| {
            let (file, rest) = candidate.split_once(':')?;
            let path = folder.resolve(file).filter(|path| self.has_file(path))?;
            Some(Frame {
                file: path.to_string(),
                line: Some(rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?),
            })
        })
    }
}
