//! The records that the store keeps.

use crate::{EngineError, Labels, State, TaskId};
use gate_checks::{BaselineSummary, Finding, Host, Verdict};
use gate_contract::Layer;
use gate_snapshot::{DependencyFolder, TreeId};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::SystemTime;

const LONGEST_TEXT: usize = 10_000;

// Not beside `TaskId`, which `EngineError` itself holds.
impl std::str::FromStr for TaskId {
    type Err = EngineError;

    fn from_str(text: &str) -> Result<Self, EngineError> {
        Self::checked(text).map_err(EngineError::Invalid)
    }
}

/// Everything about a task but its state, which only the store may change.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TaskDetails {
    pub description: String,
    pub workspace: PathBuf,
    pub contract_digest: String,
    pub token_digest: String,
    /// The number of the latest submission.
    pub attempt: u32,
    pub baseline_summary: Option<BaselineSummary>,
    /// For whoever dispatched it, and not for the agent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Finding>,
    pub escalation: Option<String>,
    pub decisions: Vec<Decision>,
    #[serde(default)]
    pub labels: Labels,
    /// Oldest first. The latest one stands.
    #[serde(default)]
    pub audits: Vec<Audit>,
    /// The workspace is on the client's machine.
    #[serde(default)]
    pub is_uploaded: bool,
    /// Those of the baseline and of its locked tests, which an attestation names after the trees are collected.
    #[serde(default)]
    pub digests: Option<(String, String)>,
    /// The baseline's ignored files and folders that have code or a test runner's settings.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored_code: Vec<String>,
    #[serde(default)]
    pub(crate) allows_no_change: bool,
    /// The escalation has not been passed on to a person yet.
    pub(crate) awaits_notice: bool,
    pub(crate) host: Host,
    #[serde(default)]
    pub(crate) variables: VariableNames,
    pub(crate) submits_on_stop: bool,
    pub(crate) hidden_folder: Option<PathBuf>,
    pub hidden_tests: Option<TreeId>,
    /// Set when the task starts.
    pub(crate) baseline: Option<TreeId>,
    /// Those that a relock has replaced, oldest first, each with the last attempt that was frozen against it.
    #[serde(default)]
    pub(crate) earlier_baselines: Vec<(u32, TreeId)>,
    pub(crate) dependencies: Vec<DependencyFolder>,
    pub(crate) awaits_baseline_run: bool,
    /// That of the latest submission.
    pub(crate) tree_digest: String,
    /// Since the task was dispatched or last resumed.
    pub(crate) failures: BTreeMap<Layer, u32>,
    pub(crate) errors_in_a_row: u32,
}

impl TaskDetails {
    pub fn has_escaped(&self) -> bool {
        self.audits.last().is_some_and(|audit| audit.escaped)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AttemptRecord {
    pub number: u32,
    /// The state that the verdict left the task in.
    pub state: State,
    pub retries_left: Option<u32>,
    /// The first few files that differ from the attempt before, or else from the baseline.
    pub changed: Vec<String>,
    pub verdict: Verdict,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StateChange {
    pub sequence: u64,
    pub task_id: TaskId,
    pub state: State,
    pub attempt: u32,
    pub has_verdict: bool,
    pub time: SystemTime,
}

/// What an agent or a person decided about a task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decision {
    /// `disputed`, `resumed` or `cancelled`.
    pub verb: String,
    pub by: String,
    pub note: String,
    pub after_attempt: u32,
    pub time: SystemTime,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Audit {
    pub escaped: bool,
    pub by: String,
    pub note: String,
    pub time: SystemTime,
}

/// A name and a note as a decision or an audit records them.
pub(crate) fn signed(by: &str, note: &str) -> Result<(String, String), EngineError> {
    if by.len().max(note.len()) > LONGEST_TEXT {
        return Err(EngineError::Invalid(format!(
            "a name, a reason or a note has at most {LONGEST_TEXT} bytes"
        )));
    }
    let by = if by.trim().is_empty() { "the admin" } else { by.trim() };
    Ok((by.to_owned(), note.trim().to_owned()))
}

/// What the store has of a task's variables.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct VariableNames {
    pub passed: BTreeSet<String>,
    pub withheld: BTreeSet<String>,
    /// Counts the files of values. A resumed task gets a new file, since its record may still fail to be written.
    pub version: u32,
}
