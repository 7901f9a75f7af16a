//! Work that was rejected, and comes again with nothing changed, gets the same rejection without a run.

use crate::project_runs::ProjectRuns;
use crate::run::{Attempt, Run};
use gate_snapshot::{Digest, Tree};
use gate_verdict::{Code, GateStatus, LayerResult, TestSummary, Verdict};
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::{Path, PathBuf};

/// How these end depends on how busy the machine is.
const OF_THE_MOMENT: &[Code] = &[
    Code::TestTimeout,
    Code::IntegrationTimeout,
    Code::ServiceNotReady,
    Code::MemoryLimit,
    Code::ProcessLimit,
    Code::OutputLimit,
    Code::DiskLimit,
];

const PREFIX: &str = "rejected-";

/// A task's latest rejection, as it goes from the worker that gave it to the one that gets the next attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CachedRejection {
    key: Digest,
    text: String,
}

impl CachedRejection {
    /// `folder` is a task spec's.
    pub fn latest(folder: &Path) -> Option<Self> {
        let files = fs::read_dir(folder).ok()?.flatten().filter_map(|file| {
            let name = file.file_name().into_string().ok()?;
            let key =
                hex::FromHex::from_hex(name.strip_prefix(PREFIX)?.strip_suffix(".json")?).ok()?;
            Some((file.metadata().ok()?.modified().ok()?, Digest(key), file.path()))
        });
        let (_, key, file) = files.max()?;
        Some(Self { key, text: fs::read_to_string(file).ok()? })
    }

    /// Without it, the same work only costs another run.
    pub fn keep(&self, folder: &Path) {
        let _ = fs::write(file_for(folder, self.key), &self.text);
    }
}

fn file_for(folder: &Path, key: Digest) -> PathBuf {
    folder.join(format!("{PREFIX}{}.json", key.hex()))
}

#[derive(Serialize, Deserialize)]
struct Rejected {
    attempt: u32,
    /// `None` when no command ran.
    environment_fingerprint: Option<Digest>,
    verdict: Verdict,
}

pub(crate) fn earlier_rejection(attempt: &Attempt<'_>, runs: &ProjectRuns<'_>) -> Option<Verdict> {
    let run = runs.top();
    let reusable = attempt.reuses_from?..attempt.number;
    let earlier: Rejected = serde_json::from_slice(&fs::read(file(run)).ok()?).ok()?;
    if !reusable.contains(&earlier.attempt)
        || earlier.environment_fingerprint.is_some()
            && earlier.environment_fingerprint != environment_fingerprint_of(runs)
    {
        return None;
    }
    let Rejected { attempt: number, verdict, .. } = earlier;
    let remark = format!("Nothing has changed since attempt {number}, so no check was run again.");
    run.observer.log("unchanged", &format!("{remark}\n"));
    let compared = |tests: TestSummary| {
        let before = attempt.previous_tests.map_or(&[][..], |previous| &previous.failing);
        let (still_failing, newly_broken) =
            tests.failing.iter().cloned().partition(|test| before.contains(test));
        TestSummary { still_failing, newly_broken, fixed: Vec::new(), ..tests }
    };
    Some(Verdict {
        same_as_attempt: Some(number),
        advice: format!("{remark} {}", verdict.advice),
        layers: verdict
            .layers
            .into_iter()
            .map(|layer| LayerResult { duration_ms: 0, ..layer })
            .collect(),
        tests: verdict.tests.map(compared),
        ..verdict
    })
}

/// Keeps `verdict` if it is a rejection that another run would only repeat.
pub(crate) fn remember(attempt: &Attempt<'_>, runs: &ProjectRuns<'_>, verdict: &Verdict) {
    let (run, executors) = (runs.top(), || runs.all().iter().map(|run| &run.executor));
    let is_of_the_moment = executors().any(|executor| executor.was_cut_off())
        || verdict.code.is_some_and(|code| OF_THE_MOMENT.contains(&code));
    if attempt.reuses_from.is_none()
        || verdict.gate_status != GateStatus::Failed
        || is_of_the_moment
    {
        return;
    }
    let environment_fingerprint = match executors()
        .find_map(|executor| executor.environment_in_use())
        .map(|_| environment_fingerprint_of(runs))
    {
        Some(None) => return,
        known => known.flatten(),
    };
    let rejected =
        Rejected { attempt: attempt.number, environment_fingerprint, verdict: verdict.clone() };
    // One that is missing or cut short only costs a run.
    let _ = serde_json::to_vec(&rejected).map(|bytes| fs::write(file(run), bytes));
}

fn environment_fingerprint_of(runs: &ProjectRuns<'_>) -> Option<Digest> {
    let mut parts = Vec::new();
    for run in runs.all() {
        let environment = run.executor.environment().ok()?;
        parts.extend([
            environment.environment_fingerprint?.0,
            environment.history.0,
            environment.index.0,
        ]);
    }
    Some(Digest::of(parts.concat()))
}

fn file(run: &Run<'_>) -> PathBuf {
    let snapshot = run.snapshot;
    let task_spec = run.executor.task_fingerprint();
    let work =
        (task_spec, snapshot.manifest().digest(), snapshot.left_out(), snapshot.dependencies());
    file_for(&run.task_spec.folder, Digest::of(format!("{work:?}")))
}
