//! What a language proposes for a project's first contract. `gate init` tries each proposal, and keeps what works.

use crate::invocation::Invocation;
use gate_contract::{Pattern, Tests};
use gate_snapshot::{Baseline, RelPath, Tree};
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

/// Start from [`Suggestions::NONE`].
pub struct Suggestions {
    pub kinds: &'static [ProjectKind],
    /// The commands by which a folder says that it is tested, the likeliest first. They may start any kind of test.
    pub scripts: fn(&ProjectFolder<'_>) -> Vec<TestScript>,
    /// What follows when its linter is not installed: a sentence without its full stop.
    pub without_linter: &'static str,
}

impl Suggestions {
    pub const NONE: Self =
        Self { kinds: &[], scripts: |_| Vec::new(), without_linter: "its files are not linted" };
}

/// A kind of project that has a suite of its own. Start from [`ProjectKind::NONE`].
pub struct ProjectKind {
    /// Names its suite where the folder's name does not tell it from another.
    pub name: &'static str,
    /// A folder with one of these files, or folders of packages, is such a project.
    pub marks: &'static [&'static str],
    /// The projects in its subfolders are tested with it.
    pub spans_subfolders: bool,
    pub has_tests: fn(&dyn Tree, &RelPath) -> bool,
    /// The endings of its product's code, and how to break the functions in such a file.
    pub sources: &'static [(&'static [&'static str], FindFunctions)],
    /// The ways to run what a call of a script runs, the best first. Empty unless it starts tests of this kind.
    pub suites_for: fn(&ProjectFolder<'_>, &Invocation) -> Vec<Tests>,
    /// The same where no script says how.
    pub usual_suites: fn(&ProjectFolder<'_>) -> Vec<Tests>,
    /// Builds that the tests may need. The text is what went wrong without one.
    pub builds: fn(&ProjectFolder<'_>, &str) -> Vec<SuggestedBuild>,
    /// Commands that may make an empty database ready for the tests.
    pub migrations: fn(&ProjectFolder<'_>) -> Vec<String>,
    pub checks: fn(&ProjectFolder<'_>) -> Vec<SuggestedCheck>,
}

impl ProjectKind {
    pub const NONE: Self = Self {
        name: "",
        marks: &[],
        spans_subfolders: false,
        has_tests: |_, _| false,
        sources: &[],
        suites_for: |_, _| Vec::new(),
        usual_suites: |_| Vec::new(),
        builds: |_, _| Vec::new(),
        migrations: |_| Vec::new(),
        checks: |_| Vec::new(),
    };
}

/// One folder of the project that `gate init` looks at.
#[derive(Clone, Copy)]
pub struct ProjectFolder<'a> {
    pub baseline: &'a Baseline,
    pub folder: &'a RelPath,
    /// The live workspace, which alone has the installed packages.
    pub workspace: &'a Path,
    /// All the calls that a shell line in this folder leads to, through scripts and task runners.
    pub calls_of: &'a dyn Fn(&RelPath, &str) -> Vec<Invocation>,
}

impl ProjectFolder<'_> {
    pub fn has(&self, path: &str) -> bool {
        self.folder.resolve(path).is_some_and(|path| {
            self.baseline.manifest().contains(&path) || self.baseline.manifest().has_folder(&path)
        })
    }

    /// Empty for a file that it does not have.
    pub fn text(&self, path: &str) -> String {
        let text = self.folder.resolve(path).map(|path| self.baseline.text_or_empty(&path));
        text.unwrap_or_default().trim_start_matches('\u{feff}').replace("\r\n", "\n")
    }

    /// Whether the live folder, or one above it in the workspace, has `path`.
    pub fn has_installed(&self, path: &str) -> bool {
        let mut folders = [self.folder.clone()].into_iter().chain(self.folder.folders());
        folders.any(|folder| self.workspace.join(folder).join(path).exists())
    }

    pub fn files(&self) -> impl Iterator<Item = &RelPath> {
        self.baseline.manifest().below(self.folder)
    }

    /// `path`, which is in this folder, as it is typed there.
    pub fn as_typed(&self, path: &RelPath) -> String {
        path.as_path().strip_prefix(self.folder).unwrap_or(path.as_path()).display().to_string()
    }
}

/// A command by which a project runs its tests.
pub struct TestScript {
    /// Where it stands, as in "tox.ini".
    pub origin: String,
    /// For the folder that was asked about.
    pub line: String,
    pub variables: BTreeMap<String, String>,
    /// The steps that the line takes before its tests, where they build something.
    pub build: Option<String>,
    /// Developers type the line as it is. Otherwise it is taken out of a tool's settings.
    pub is_a_command: bool,
    /// It is beside the main one, and counts only if it runs tests which that leaves out.
    pub is_further: bool,
    /// It is one job of several, which may each run a part of the tests.
    pub is_from_ci: bool,
}

impl TestScript {
    pub fn new(origin: impl Into<String>, line: impl Into<String>) -> Self {
        let (origin, line) = (origin.into(), line.into());
        Self {
            origin,
            line,
            variables: BTreeMap::new(),
            build: None,
            is_a_command: false,
            is_further: false,
            is_from_ci: false,
        }
    }

    /// One that is known by its command.
    pub fn called(line: impl Into<String>) -> Self {
        let line = line.into();
        Self { is_a_command: true, ..Self::new(format!("`{line}`"), line) }
    }
}

pub struct SuggestedBuild {
    pub command: String,
    pub inputs: Vec<Pattern>,
    /// It runs at the top of the workspace, and builds the packages that the suite's own depends on.
    pub is_for_the_workspace: bool,
}

impl SuggestedBuild {
    pub fn new(command: impl Into<String>) -> Self {
        Self { command: command.into(), inputs: Vec::new(), is_for_the_workspace: false }
    }
}

/// It joins the contract's `[[checks]]`, if it passes today.
pub struct SuggestedCheck {
    /// What it checks, as a plural: "types".
    pub name: &'static str,
    pub command: String,
}

pub type FindFunctions = fn(&RelPath, &str) -> Vec<BreakableFunction>;

/// A function, with the edit that makes each call of it fail.
pub struct BreakableFunction {
    /// Empty where it has none.
    pub name: String,
    pub replaced: Range<usize>,
    pub replacement: String,
}
