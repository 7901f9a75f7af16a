//! A test runner knows its own files, plans its command and parses its report. It runs nothing, and judges nothing.

use crate::claim::{Claim, Restore, Strictness};
use crate::invocation::Invocation;
use crate::request::{Request, Scope};
use gate_contract::Runner;
use gate_exec::Plan;
use gate_sandbox::Finished;
use gate_snapshot::{RelPath, Snapshot, Tree};
use gate_verdict::report::{Case, Report, Test};
use gate_verdict::{Checked, LockedEdit, Violations};
use std::collections::BTreeMap;

pub trait TestRunner: Sync {
    /// What the contract calls it.
    fn name(&self) -> Runner;

    /// Whether the project in `folder` uses this runner.
    fn is_used_by(&self, tree: &dyn Tree, folder: &RelPath) -> bool;

    /// Whether it has a result for each test. If not, its report has one case, which stands for the whole command.
    fn reports_each_test(&self) -> bool {
        true
    }

    /// Whether a contract without `runner` gets it only where no other is used, since they would share their files.
    fn is_a_second_choice(&self) -> bool {
        false
    }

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

    /// The scripts and settings that the arguments of `call` name, other than by a usual option and their full path.
    fn files_named_by(&self, _call: &Invocation, _tree: &dyn Tree) -> Vec<RelPath> {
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
    fn review_inline_tests(&self, _scope: &dyn Scope, _delivery: &Snapshot) -> InlineReview {
        InlineReview::default()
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
    fn can_list(&self, _scope: &dyn Scope) -> bool {
        false
    }

    /// Whether `call`, of a project's test script, starts it.
    fn is_started_by(&self, call: &Invocation) -> bool {
        call.tool() == self.name().to_string()
    }

    /// Whether the text of a project's test script tells it from other test runners with the same files.
    fn is_named_in(&self, script: &str) -> bool {
        script.contains(&self.name().to_string())
    }

    /// The options of such a call that decide which tests there are and what they load, parted by white space. One that
    /// ends in `=` takes a value.
    fn options_to_keep(&self) -> &'static str {
        ""
    }

    /// The `args` that stand for such a call as a whole. `None` keeps only [`Self::options_to_keep`].
    fn arguments_of(&self, _call: &Invocation) -> Option<Vec<String>> {
        None
    }

    /// The variables that the project sets for it elsewhere, for when no test script sets any.
    fn variables_from_settings(
        &self,
        _baseline: &dyn Tree,
        _folder: &RelPath,
    ) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    /// Whether `path` is a test file as soon as the test script names it, for want of any configuration.
    fn takes_from_the_script(&self, _path: &RelPath) -> bool {
        false
    }

    /// For a test runner that can stand in for any other: how to use it, completing "Upgrade it, or".
    fn as_a_substitute(&self) -> Option<&'static str> {
        None
    }

    /// What to do when its report shows that the tests load another copy of the project.
    fn how_to_install_in_place(&self) -> &'static str {
        "Install this checkout in place of that copy."
    }

    fn plan(&self, request: &Request<'_>) -> Checked<Plan>;

    /// Reads what came of the [`Self::plan`] for the same request. The command must have failed if, and only if, the
    /// report has a failure. A failure of a whole file or folder stands for every test in it.
    fn parse(&self, request: &Request<'_>, finished: &Finished) -> Checked<Parsed>;

    /// The shell command, for the suite's folder, that runs `tests`, or the whole suite when that is empty.
    fn command_by_hand(&self, scope: &dyn Scope, tests: &[&Test]) -> String;
}

pub struct Parsed {
    pub report: Report,
    /// For people, where the plan logs through its report.
    pub log: String,
    pub rest: Rest,
}

/// What a run has not come to, and another may.
pub enum Rest {
    Nothing,
    /// A crash has kept these from running. Each has the failure that stands if no run gets to it.
    Tests(Vec<Case>),
    /// These test files don't build, which has kept all others from running.
    AllBut(Vec<RelPath>),
}

impl Rest {
    /// A run goes on only this often. What its last part reports then stands.
    pub const MOST_PARTS: usize = 8;
}

impl From<Report> for Parsed {
    fn from(report: Report) -> Self {
        Self { report, log: String::new(), rest: Rest::Nothing }
    }
}

/// An example in documentation that runs as a test.
pub struct Example {
    /// The name of the item that it documents. Empty for a module's.
    pub owner: String,
    pub line: u32,
    /// Without white space, which formatters change.
    pub lines: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct Steering {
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

    pub fn below(role: &'static str) -> Self {
        Self { role, local: true, sections: None, unless: None }
    }

    pub fn everywhere(role: &'static str) -> Self {
        Self { local: false, ..Self::below(role) }
    }

    pub fn only_in(self, sections: Restore) -> Option<Self> {
        Some(Self { sections: Some(sections), ..self })
    }
}

pub struct Declared {
    pub name: String,
    /// Something in its file could skip it.
    pub may_skip: bool,
}

#[derive(Default)]
pub struct InlineReview {
    /// `on_edit` decides what becomes of these.
    pub edits: Vec<LockedEdit>,
    /// What no contract allows, each with its hint.
    pub violations: Violations,
    /// The edited files, with their original tests put back.
    pub restored: BTreeMap<RelPath, Vec<u8>>,
}
