//! A linter plans its command and parses its findings. Which of those count is decided elsewhere, once for all.

use crate::project::Project;
use gate_exec::Plan;
use gate_sandbox::Finished;
use gate_snapshot::{RelPath, Tree};
use gate_verdict::{Checked, GateError, Lint};

/// A linter under one configuration, with the files that it is for.
pub type LintGroup<'a> = (Box<dyn Linter>, Vec<&'a RelPath>);

/// Sorts out the files that it lints. The flag says that the contract names the linter.
pub type FindLintGroups =
    for<'a> fn(Project<'_>, &[&'a RelPath], bool) -> Checked<Vec<LintGroup<'a>>>;

pub struct LinterKind {
    pub name: gate_contract::Linter,
    /// What the brief calls it where the contract names no linters: its name, and when it runs.
    pub as_a_default: &'static str,
    pub groups: FindLintGroups,
    /// It is quick and runs none of the project's code, so it is started before it is known to be needed.
    pub runs_ahead: bool,
    /// Whether the project has set it up.
    pub is_configured: fn(&dyn Tree) -> bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Suppressions {
    Honoured,
    Ignored,
}

/// The files that steer a linter, which it sees as the baseline has them.
pub enum LinterSettings {
    AnyFileEndingIn(&'static str),
    /// The files and sections that are named after it, and these with all that they import.
    Usual {
        configurations: Vec<RelPath>,
    },
}

pub trait Linter {
    fn name(&self) -> &'static str;

    fn reads(&self, path: &RelPath) -> bool;

    fn settings(&self, baseline: &dyn Tree) -> LinterSettings;

    fn plan(
        &self,
        project: Project<'_>,
        files: &[&RelPath],
        suppressions: Suppressions,
    ) -> Result<Plan, GateError>;

    /// `None` when the run gave no usable report.
    fn parse(&self, project: Project<'_>, finished: &Finished) -> Option<Vec<Lint>>;

    /// Whether this is a plain mistake, and not a matter of style.
    fn is_a_mistake(&self, finding: &Lint, text: &str) -> bool;

    /// The command line, before its files.
    fn by_hand(&self) -> Vec<String>;

    /// Where it runs.
    fn folder(&self) -> RelPath {
        RelPath::default()
    }
}
