//! A test runner knows its own files, command line and report. What passes is decided elsewhere, once for all.

mod cargo;
mod channel;
mod go;
mod javascript;
mod junit;
mod pytest;

use super::examples::Example;
use super::scope::TestScope;
use super::suite::Request;
use crate::lock::sections::Restore;
use crate::lock::{Claim, Strictness};
use crate::outcome::{Checked, Note};
use crate::run::Run;
use gate_contract::Runner;
use gate_sandbox::Finished;
use gate_snapshot::{RelPath, Tree};
use gate_verdict::report::{Report, Test};
use std::collections::BTreeMap;

pub(crate) const RUNNERS: &[(Runner, &dyn TestRunner)] = &[
    (Runner::Pytest, &pytest::Pytest),
    (Runner::Node, &javascript::Node),
    (Runner::Jest, &javascript::Jest),
    (Runner::Vitest, &javascript::Vitest),
    (Runner::Cargo, &cargo::Cargo),
    (Runner::Go, &go::Go),
    (Runner::Junit, &junit::Junit),
];

pub(crate) trait TestRunner: Sync {
    /// Whether a project with these files uses this runner.
    fn is_used_by(&self, tree: &dyn Tree) -> bool;

    /// Whether the file's name says that it holds tests.
    fn is_test_file(&self, path: &RelPath) -> bool;

    /// Whether the file's text says so.
    fn looks_like_tests(&self, _tree: &dyn Tree, path: &RelPath) -> bool {
        self.is_test_file(path)
    }

    /// Whether its configuration can make tests of files with any name, so that only a run shows which they are.
    fn has_configurable_names(&self) -> bool {
        false
    }

    /// Whether reporting `test` shows its file to be a test file, and not source that has a test or is checked by one.
    fn shows_a_test_file(&self, _tree: &dyn Tree, _test: &Test) -> bool {
        false
    }

    /// Whether a file belongs to the tests, where the language settles that whatever the contract's `paths` say.
    fn claims(&self, _path: &RelPath) -> Option<bool> {
        None
    }

    /// The files that the project's configuration makes a part of its tests, such as a set-up script.
    fn configured_files(&self, _tree: &dyn Tree) -> Vec<RelPath> {
        Vec::new()
    }

    /// How a file with this name steers the runner, if it can.
    fn steering(&self, _path: &RelPath) -> Option<Steering> {
        None
    }

    /// The tests that a file's text surely declares, for when it could not be loaded.
    fn declared_tests(&self, _tree: &dyn Tree, _path: &RelPath) -> Vec<Declared> {
        Vec::new()
    }

    /// Whether a source file holds tests beside its code.
    fn has_inline_tests(&self, _tree: &dyn Tree, _path: &RelPath) -> bool {
        false
    }

    /// What the delivery did to such tests.
    fn review_inline_tests(&self, _run: &Run<'_>, _scope: &TestScope<'_>) -> Checked<InlineReview> {
        Ok(InlineReview::default())
    }

    /// The examples in a source file's documentation that this runner can run as tests.
    fn examples(&self, _path: &RelPath, _text: &str) -> Vec<Example> {
        Vec::new()
    }

    /// Whether a file's examples run unless the project says otherwise.
    fn always_runs_examples(&self, _path: &RelPath) -> bool {
        false
    }

    /// Whether [`Request::only_list`] is honoured.
    fn can_list(&self, _scope: &TestScope<'_>) -> bool {
        false
    }

    fn run(&self, request: &Request<'_>) -> Checked<(Finished, Report)>;

    /// The shell command that runs `tests`, or the whole suite when that is empty.
    fn command_by_hand(&self, scope: &TestScope<'_>, tests: &[&Test]) -> String;
}

#[derive(Clone, Copy)]
pub(crate) struct Steering {
    /// As in "it configures pytest".
    pub role: &'static str,
    /// It affects only the tests below its own folder.
    pub local: bool,
    /// For a file that has other jobs too.
    pub sections: Option<Restore>,
    /// It has no effect where this holds for the baseline.
    pub unless: Option<fn(&dyn Tree, &RelPath) -> bool>,
}

impl Steering {
    pub fn claim<'a>(self, strictness: Strictness) -> Claim<'a> {
        match self.sections {
            Some(restore) => Claim::sections(strictness, self.role, restore),
            None => Claim::whole(strictness, self.role),
        }
    }

    fn below(role: &'static str) -> Self {
        Self { role, local: true, sections: None, unless: None }
    }

    fn everywhere(role: &'static str) -> Self {
        Self { local: false, ..Self::below(role) }
    }

    fn only_in(self, sections: Restore) -> Option<Self> {
        Some(Self { sections: Some(sections), ..self })
    }
}

pub(crate) struct Declared {
    pub name: String,
    /// Something in its file could skip it.
    pub may_skip: bool,
}

#[derive(Default)]
pub(crate) struct InlineReview {
    /// Edits, each with its hint. `on_edit` decides what becomes of them.
    pub edits: Vec<(Note, String)>,
    /// What no contract allows, each with its hint.
    pub violations: Vec<(Note, String)>,
    /// The edited files, with their original tests put back.
    pub restored: BTreeMap<RelPath, Vec<u8>>,
}

/// The text of `path`. A file that can't be read has nothing to tell.
fn text_of(tree: &dyn Tree, path: impl AsRef<std::path::Path>) -> String {
    RelPath::new(path).and_then(|path| tree.text(&path).ok()?).unwrap_or_default()
}

/// Makes the name of a planted test one that the delivery can't know.
fn fresh_suffix() -> Result<String, crate::GateError> {
    Ok(hex::encode(getrandom::u64().map_err(crate::GateError::internal)?.to_le_bytes()))
}
