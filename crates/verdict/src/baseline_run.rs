//! The run of the tests before the work, against which every later run is judged.

use crate::gate_error::GateError;
use crate::report::{Case, Report, Test};
use crate::verdict::Finding;
use crate::wording;
use gate_sandbox::End;
use gate_snapshot::RelPath;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BaselineRun {
    /// Tells whether the installed packages have changed since.
    pub environment: String,
    pub report: Report,
    /// `None` when no test run was started.
    pub end: Option<End>,
    pub written: Vec<RelPath>,
    pub summary: BaselineSummary,
    /// The end of its output, if that is all there is to tell why it stopped.
    #[serde(default)]
    pub last_lines: String,
    /// The name of what it built, among the cache's builds.
    pub built: Option<String>,
    #[serde(skip)]
    pub extent: Extent,
    /// Where the contract has several suites: the run of each, by its name. Of the rest, only `summary` is then used.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub suites: BTreeMap<String, BaselineRun>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Extent {
    #[default]
    Complete,
    /// The tests were only found, and each that no mark skips counts as passed.
    Listed,
}

/// What the dispatcher is told of the baseline's run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BaselineSummary {
    pub passed: u32,
    pub failed: u32,
    pub skipped: u32,
    #[serde(default)]
    pub failing: Vec<String>,
    pub warnings: Vec<Finding>,
    /// Where the contract has several. The counts above are their sums.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suites: Vec<SuiteCounts>,
    /// For `gate init`: the start of the first failure, or the end of a run that stopped.
    #[serde(skip)]
    pub first_error: String,
    /// For `gate init`: every test or file that fails, or is skipped for want of something.
    #[serde(skip)]
    pub not_passing: BTreeSet<String>,
    /// For `gate init`: the variables and options that are taken from the project's test script.
    #[serde(skip)]
    pub from_test_script: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SuiteCounts {
    pub name: String,
    pub passed: u32,
    pub failed: u32,
    pub skipped: u32,
}

impl BaselineSummary {
    pub fn add_suite(&mut self, name: &str, suite: &Self) {
        let Self { passed, failed, skipped, .. } = *suite;
        self.suites.push(SuiteCounts { name: name.to_owned(), passed, failed, skipped });
        self.passed += passed;
        self.failed += failed;
        self.skipped += skipped;
        self.failing.extend_from_slice(&suite.failing);
        self.not_passing.extend(suite.not_passing.iter().cloned());
        self.warnings.extend(suite.warnings.iter().map(|warning| Finding {
            message: format!("in the suite `{name}`, {}", warning.message),
            ..warning.clone()
        }));
    }

    /// For a baseline that the gate could not run. Each attempt then tries again.
    pub fn unavailable(gate_error: &GateError) -> Self {
        let last_line = gate_error.evidence.lines().rfind(|line| !line.trim().is_empty());
        let last_words = last_line
            .map(|line| format!(" ({})", wording::clip(line.trim(), 200)))
            .unwrap_or_default();
        Self {
            warnings: vec![Finding::warning(
                gate_error.code,
                format!(
                    "the tests can't run: {}{last_words}. {}",
                    gate_error.reason, gate_error.fix
                ),
            )],
            first_error: gate_error.evidence.clone(),
            ..Self::default()
        }
    }
}

impl BaselineRun {
    pub fn is_complete(&self) -> bool {
        self.extent == Extent::Complete
    }

    /// The agent chose the new packages, so they can't excuse a test that passed, or skip one that ran, with the old.
    pub fn keep_results_of(&mut self, earlier: &Self) {
        let ran: Vec<&Case> = earlier
            .report
            .cases
            .iter()
            .filter(|case| case.skip().is_none() && !case.test.is_whole_file())
            .collect();
        let by_id: BTreeMap<&String, &Case> = ran.iter().map(|case| (&case.id, *case)).collect();
        for case in &mut self.report.cases {
            if let Some(old) =
                by_id.get(&case.id).filter(|old| old.passed() || case.skip().is_some())
            {
                case.outcome = old.outcome.clone();
            }
        }
        let known: BTreeSet<Test> =
            self.report.cases.iter().map(|case| case.test.clone()).collect();
        self.report
            .cases
            .extend(ran.into_iter().filter(|case| !known.contains(&case.test)).cloned());
    }
}
