//! What a verification says, as data.

use crate::{Code, GateError};
use gate_contract::Layer;
use gate_sandbox::Isolation;
use serde::{Deserialize, Serialize};

/// Format 1 has no `test` in its findings, and this after the test's name in the message.
const FLAKY_IN_FORMAT_1: &str =
    " is flaky: it failed, then passed alone and in a second run of the suite";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GateStatus {
    Passed,
    /// The delivery is at fault.
    Failed,
    /// The gate could not judge.
    Error,
}

impl std::fmt::Display for GateStatus {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub layer: Layer,
    pub code: Code,
    pub severity: Severity,
    pub path: Option<String>,
    pub line: Option<u32>,
    pub message: String,
    /// The text of that line.
    pub source: Option<String>,
    /// The test that a `flaky-test` warning is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LayerResult {
    pub layer: Layer,
    pub status: GateStatus,
    pub duration_ms: u64,
    pub summary: String,
    /// At L3, where the contract has several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suites: Vec<SuiteResult>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SuiteResult {
    pub name: String,
    pub status: GateStatus,
    pub duration_ms: u64,
    pub summary: String,
    /// Its part of the verdict's [`TestSummary::failing_as_required`].
    pub failing_as_required: Vec<String>,
}

/// How the tests went, and how that compares with the last attempt that ran them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TestSummary {
    pub passed: u32,
    pub failed: u32,
    pub skipped: u32,
    pub failing: Vec<String>,
    pub fixed: Vec<String>,
    pub still_failing: Vec<String>,
    pub newly_broken: Vec<String>,
    /// The new tests, where the task is to write failing ones.
    #[serde(default)]
    pub failing_as_required: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub gate_status: GateStatus,
    pub failed_layer: Option<Layer>,
    pub code: Option<Code>,
    pub reason: String,
    pub evidence: String,
    pub artifact_path: Option<String>,
    /// What to do next.
    #[serde(rename = "retry_hint")]
    pub advice: String,
    /// The shell command that shows the failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reproduce: Option<String>,
    pub findings: Vec<Finding>,
    /// The layers that ran.
    pub layers: Vec<LayerResult>,
    pub tests: Option<TestSummary>,
    pub tree_digest: String,
    pub contract_digest: String,
    pub isolation: String,
    /// The attempt whose rejection this repeats, since nothing has changed.
    pub same_as_attempt: Option<u32>,
    /// The name of the worker that judged it, if one did.
    #[serde(default)]
    pub worker: Option<String>,
}

impl TestSummary {
    /// Adds those of another suite.
    pub fn add(&mut self, other: Self) {
        self.passed += other.passed;
        self.failed += other.failed;
        self.skipped += other.skipped;
        self.failing.extend(other.failing);
        self.fixed.extend(other.fixed);
        self.still_failing.extend(other.still_failing);
        self.newly_broken.extend(other.newly_broken);
        self.failing_as_required.extend(other.failing_as_required);
    }
}

impl Verdict {
    /// The verdict on a delivery that the gate could not begin to judge.
    pub fn error(
        gate_error: GateError,
        tree_digest: String,
        contract_digest: String,
        isolation: Isolation,
    ) -> Self {
        Self {
            gate_status: GateStatus::Error,
            failed_layer: None,
            code: Some(gate_error.code),
            reason: gate_error.reason,
            evidence: gate_error.evidence,
            artifact_path: None,
            advice: gate_error.fix,
            reproduce: None,
            findings: Vec::new(),
            layers: Vec::new(),
            tests: None,
            tree_digest,
            contract_digest,
            isolation: isolation.to_string(),
            same_as_attempt: None,
            worker: None,
        }
    }

    /// The advice and the command as one text.
    pub fn retry_hint(&self) -> String {
        match &self.reproduce {
            Some(command) => format!("{} Reproduce: {command}", self.advice),
            None => self.advice.clone(),
        }
    }

    pub fn warnings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.severity == Severity::Warning)
    }

    /// The tests that failed, and then passed with no change.
    pub fn flaky_tests(&self) -> impl Iterator<Item = &str> {
        let warnings = self.warnings().filter(|finding| finding.code == Code::FlakyTest);
        warnings.map(|finding| match &finding.test {
            Some(test) => test.as_str(),
            None => finding.message.trim_end_matches(FLAKY_IN_FORMAT_1),
        })
    }

    /// Whether this run came further than the check that ended the `earlier` one.
    pub fn got_past(&self, earlier: &Self) -> bool {
        let reach = |verdict: &Self| (verdict.failed_layer, verdict.code.map(Code::stage));
        self.gate_status == GateStatus::Passed || reach(self) > reach(earlier)
    }

    pub fn passed_layers(&self) -> impl Iterator<Item = Layer> {
        self.layers
            .iter()
            .filter(|result| result.status == GateStatus::Passed)
            .map(|result| result.layer)
    }
}

impl Finding {
    /// A warning about the tests, at dispatch.
    pub fn warning(code: Code, message: String) -> Self {
        let (layer, severity) = (Layer::L3, Severity::Warning);
        Self { layer, code, severity, path: None, line: None, message, source: None, test: None }
    }

    /// The warning at dispatch that the hidden tests can be read.
    pub fn hidden_tests_readable(message: String) -> Self {
        Self::warning(Code::HiddenTestsReadable, message)
    }
}
