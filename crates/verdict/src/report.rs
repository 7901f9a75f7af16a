//! What a run of the tests found, in terms that are the same for every runner.

use crate::code::Code;
use crate::ending::Ending;
use crate::failure_kind::FailureKind;
use gate_snapshot::RelPath;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fmt;

/// A test without its parameters or line number. With an empty name it stands for a whole file or folder.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Test {
    pub file: String,
    pub name: String,
}

impl Test {
    pub const EXAMPLE: &str = " (example)";

    pub fn whole_file(file: impl ToString) -> Self {
        Self { file: file.to_string(), name: String::new() }
    }

    pub fn is_whole_file(&self) -> bool {
        self.name.is_empty()
    }

    pub fn path(&self) -> RelPath {
        RelPath::new(&self.file).unwrap_or_default()
    }

    /// Without the modules, classes or groups around it.
    pub fn short_name(&self) -> &str {
        self.name.rsplit("::").next().and_then(|name| name.rsplit(" > ").next()).unwrap_or_default()
    }

    /// Whether it is an example in the documentation, of which runners end the names like this.
    pub fn is_example(&self) -> bool {
        self.name.ends_with(Self::EXAMPLE)
    }

    /// Whether this is `other`, or a file or folder that holds it.
    pub fn covers(&self, other: &Self) -> bool {
        self == other || self.is_whole_file() && other.path().is_within(&self.path())
    }
}

impl fmt::Display for Test {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.file.is_empty() || self.name.is_empty() { "" } else { "::" };
        write!(formatter, "{}{separator}{}", self.file, self.name)
    }
}

/// One result. A test has one for each set of parameters. A file has one when it failed to load or was skipped whole.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Case {
    pub test: Test,
    /// With its parameters. It need be neither unique nor the same from run to run.
    pub id: String,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Passed,
    /// It passed though it is marked as expected to fail, so failing later is no loss.
    Xpassed,
    Failed(Failure),
    /// Also an expected failure, a todo or an ignored test.
    Skipped(Skip),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    /// The way to the error through the workspace's files, outermost first.
    pub frames: Vec<Frame>,
    /// The errors behind this one, and what the test printed. It is searched for a cause, and never shown.
    pub context: String,
    /// The servers that the test tried to reach, where the test runner can watch that.
    pub connections: Vec<Address>,
    /// The error is that this variable is not set.
    pub unset_variable: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Frame {
    pub file: String,
    pub line: Option<u32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Skip {
    pub reason: String,
    /// The innermost of the workspace's lines that raised it. `None` for a mark on the test.
    pub raised_at: Option<Frame>,
    pub failed_imports: Vec<FailedImport>,
    pub connections: Vec<Address>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedImport {
    pub module: String,
    /// The workspace's file that failed to load. `None` when the module does not exist.
    pub file: Option<String>,
    pub importer: String,
}

/// Something in the workspace that reached into the framework. It counts only where the delivery brought it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Interference {
    pub code: Code,
    pub file: String,
    pub line: Option<u32>,
    /// As in "replaces pytest.raises".
    pub what: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub cases: Vec<Case>,
    #[serde(flatten)]
    pub ending: Ending,
    /// Tests that were found and have no result.
    pub unreported: Vec<Test>,
    /// What was running or loading when the report stops.
    pub running: Vec<Test>,
    /// Tests, files and folders that the locked configuration leaves out.
    pub left_out: Vec<Test>,
    /// The files and folders in which the runner looked for tests. `None` is everywhere.
    pub searched: Option<Vec<Test>>,
    /// Canary tests that must fail, and did not.
    #[serde(rename = "planted_passes")]
    pub passed_canaries: Vec<String>,
    pub interference: Vec<Interference>,
    /// The project's own files for which the tests loaded a copy from elsewhere.
    pub bypassed: Vec<String>,
    /// Coverage is measured, and only a run of all the tests can meet its threshold.
    pub measures_coverage: bool,
}

impl Case {
    pub fn whole_file(file: impl ToString, outcome: Outcome) -> Self {
        Self { id: file.to_string(), test: Test::whole_file(file), outcome }
    }

    pub fn passed(&self) -> bool {
        matches!(self.outcome, Outcome::Passed | Outcome::Xpassed)
    }

    pub fn failure(&self) -> Option<&Failure> {
        if let Outcome::Failed(failure) = &self.outcome { Some(failure) } else { None }
    }

    pub fn skip(&self) -> Option<&Skip> {
        if let Outcome::Skipped(skip) = &self.outcome { Some(skip) } else { None }
    }
}

impl Report {
    pub const FORGED: &str = "something other than the runner wrote to its report";

    pub fn too_large() -> Self {
        let flaw =
            format!("its report is larger than {} MiB", gate_sandbox::MAX_REPORT_BYTES >> 20);
        Self { ending: Ending::Flawed(flaw), ..Self::default() }
    }

    pub fn is_whole(&self) -> bool {
        self.ending == Ending::Whole
    }

    pub fn is_refused(&self) -> bool {
        matches!(self.ending, Ending::Refused { .. })
    }

    /// The report of a run that was made in these two parts.
    pub fn merge(self, other: Self) -> Self {
        Self {
            cases: self.cases.into_iter().chain(other.cases).collect(),
            ending: self.ending.merge(other.ending),
            unreported: union(self.unreported, other.unreported),
            running: union(self.running, other.running),
            left_out: union(self.left_out, other.left_out),
            searched: self.searched.zip(other.searched).map(|(own, others)| union(own, others)),
            passed_canaries: union(self.passed_canaries, other.passed_canaries),
            interference: union(self.interference, other.interference),
            bypassed: union(self.bypassed, other.bypassed),
            measures_coverage: self.measures_coverage || other.measures_coverage,
        }
    }

    pub fn failures(&self) -> impl Iterator<Item = &Case> {
        self.cases.iter().filter(|case| case.failure().is_some())
    }

    /// Whether the configuration is why `test` has no result.
    pub fn leaves_out(&self, test: &Test) -> bool {
        self.left_out.iter().any(|left_out| left_out.covers(test))
            || self
                .searched
                .as_ref()
                .is_some_and(|roots| !roots.iter().any(|root| root.covers(test)))
    }
}

/// In the order of their first mention.
fn union<T: Clone + Ord>(first: Vec<T>, second: Vec<T>) -> Vec<T> {
    let mut seen = BTreeSet::new();
    first.into_iter().chain(second).filter(|item| seen.insert(item.clone())).collect()
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>, frames: Vec<Frame>) -> Self {
        Self { kind, message: message.into(), frames, ..Self::default() }
    }
}

impl Frame {
    pub fn path(&self) -> RelPath {
        RelPath::new(&self.file).unwrap_or_default()
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(formatter, "{}:{line}", self.file),
            None => formatter.write_str(&self.file),
        }
    }
}

/// A server that a test tried to reach.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Address {
    pub host: String,
    pub port: Option<u16>,
}

impl Address {
    pub fn is_local(&self) -> bool {
        matches!(&*self.host, "localhost" | "::1" | "::" | "0.0.0.0" | "")
            || self.host.starts_with("127.")
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(if self.is_local() { "localhost" } else { &self.host })?;
        self.port.map_or(Ok(()), |port| write!(formatter, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn part(file: &str, ending: Ending) -> Report {
        let searched = Some(vec![Test::whole_file(file)]);
        Report {
            cases: vec![Case::whole_file(file, Outcome::Passed)],
            ending,
            searched,
            ..Report::default()
        }
    }

    #[test]
    fn a_merged_report_has_what_either_part_has() {
        let tricked = Report {
            passed_canaries: vec!["a false assert".into()],
            ..part("b", Ending::CutShort)
        };
        let merged = part("a", Ending::Whole).merge(tricked.clone()).merge(tricked);
        assert_eq!(merged.cases.iter().map(|case| &*case.id).collect::<Vec<_>>(), ["a", "b", "b"]);
        assert_eq!(merged.passed_canaries, ["a false assert"]);
        assert!(!merged.is_whole());
        assert_eq!(
            ["a", "b", "c"].map(|file| merged.leaves_out(&Test::whole_file(file))),
            [false, false, true]
        );
    }

    #[test]
    fn a_part_that_searched_everywhere_leaves_nothing_out() {
        let everywhere = Report { searched: None, ..part("b", Ending::Whole) };
        let merged = part("a", Ending::Whole).merge(everywhere);
        assert!(merged.is_whole() && !merged.leaves_out(&Test::whole_file("c")));
    }
}
