//! Converts the engine's and the checks' types into those of the API.

use gate_api::v1;
use gate_checks::{
    BaselineSummary, Finding, GateStatus, LayerResult, Progress, Severity, TestSummary, Variables,
    Verdict,
};
use gate_contract::Layer;
use gate_engine::{
    AttemptRecord, Audit, Decision, Diff, Engine, EngineError, Event, FailingChecker, Labels,
    Selection, State, Task, TaskId, UploadedTests,
};
use std::collections::BTreeMap;
use std::time::SystemTime;
use tonic::Status;

const STATES: [(State, v1::TaskState); 8] = [
    (State::Pending, v1::TaskState::Pending),
    (State::Running, v1::TaskState::Running),
    (State::Submitted, v1::TaskState::Submitted),
    (State::Verifying, v1::TaskState::Verifying),
    (State::Verified, v1::TaskState::Verified),
    (State::Rejected, v1::TaskState::Rejected),
    (State::Escalated, v1::TaskState::Escalated),
    (State::Cancelled, v1::TaskState::Cancelled),
];

fn state(state: State) -> i32 {
    STATES.iter().find(|(ours, _)| *ours == state).map_or(0, |(_, theirs)| (*theirs).into())
}

pub(crate) fn parse_state(state: v1::TaskState) -> Option<State> {
    STATES.iter().find(|(_, theirs)| *theirs == state).map(|(ours, _)| *ours)
}

pub(crate) fn layer(layer: Layer) -> i32 {
    i32::from(match layer {
        Layer::L1 => v1::Layer::L1,
        Layer::L2 => v1::Layer::L2,
        Layer::L3 => v1::Layer::L3,
        Layer::L4 => v1::Layer::L4,
    })
}

fn gate_status(status: GateStatus) -> i32 {
    i32::from(match status {
        GateStatus::Passed => v1::GateStatus::Passed,
        GateStatus::Failed => v1::GateStatus::Failed,
        GateStatus::Error => v1::GateStatus::Error,
    })
}

fn finding(finding: Finding) -> v1::Finding {
    let Finding { layer: at, code, severity, path, line, message, source, test: _ } = finding;
    let severity =
        if severity == Severity::Error { v1::Severity::Error } else { v1::Severity::Warning };
    v1::Finding {
        layer: layer(at),
        code: code.to_string(),
        severity: severity.into(),
        path,
        line,
        message,
        source,
    }
}

fn layer_result(result: LayerResult) -> v1::LayerResult {
    v1::LayerResult {
        layer: layer(result.layer),
        status: gate_status(result.status),
        duration_ms: result.duration_ms,
        summary: result.summary,
        suites: result.suites.into_iter().map(suite_result).collect(),
    }
}

fn suite_result(result: gate_checks::SuiteResult) -> v1::SuiteResult {
    v1::SuiteResult {
        name: result.name,
        status: gate_status(result.status),
        duration_ms: result.duration_ms,
        summary: result.summary,
        failing_as_required: result.failing_as_required,
    }
}

fn test_summary(summary: TestSummary) -> v1::TestSummary {
    let TestSummary {
        passed,
        failed,
        skipped,
        failing,
        fixed,
        still_failing,
        newly_broken,
        failing_as_required,
    } = summary;
    v1::TestSummary {
        passed,
        failed,
        skipped,
        failing,
        fixed,
        still_failing,
        newly_broken,
        failing_as_required,
    }
}

pub fn baseline_run(summary: BaselineSummary) -> v1::BaselineRun {
    let BaselineSummary { passed, failed, skipped, failing, warnings, suites, .. } = summary;
    let suites = suites.into_iter().map(|suite| v1::SuiteCounts {
        name: suite.name,
        passed: suite.passed,
        failed: suite.failed,
        skipped: suite.skipped,
    });
    v1::BaselineRun {
        passed,
        failed,
        skipped,
        failing,
        suites: suites.collect(),
        warnings: warnings.into_iter().map(finding).collect(),
    }
}

/// A verdict that belongs to no task.
pub fn verdict(verdict: Verdict) -> v1::Verdict {
    v1::Verdict {
        task_id: String::new(),
        attempt: 1,
        state: v1::TaskState::Unspecified.into(),
        retries_left: None,
        passed_layers: verdict.passed_layers().map(layer).collect(),
        retry_hint: verdict.retry_hint(),
        gate_status: gate_status(verdict.gate_status),
        failed_layer: verdict.failed_layer.map_or(0, layer),
        code: verdict.code.map(|code| code.to_string()),
        reason: verdict.reason,
        evidence: verdict.evidence,
        artifact_path: verdict.artifact_path,

        advice: verdict.advice,
        reproduce: verdict.reproduce.unwrap_or_default(),
        findings: verdict.findings.into_iter().map(finding).collect(),
        layers: verdict.layers.into_iter().map(layer_result).collect(),
        tests: verdict.tests.map(test_summary),
        tree_digest: verdict.tree_digest,
        contract_digest: verdict.contract_digest,
        isolation: verdict.isolation,
        same_as_attempt: verdict.same_as_attempt,
        worker: verdict.worker,
    }
}

fn attempt(id: &TaskId, record: AttemptRecord) -> v1::Verdict {
    let AttemptRecord { number, state: after, retries_left, verdict: judged, .. } = record;
    v1::Verdict {
        task_id: id.to_string(),
        attempt: number,
        state: state(after),
        retries_left,
        ..verdict(judged)
    }
}

fn decision(decision: Decision) -> v1::Decision {
    let Decision { verb, by, note, after_attempt, time } = decision;
    v1::Decision { verb, by, note, after_attempt, time: Some(time.into()) }
}

fn audit(Audit { escaped, by, note, time }: Audit) -> v1::Audit {
    let result = if escaped { v1::AuditResult::Escaped } else { v1::AuditResult::Sound };
    v1::Audit { result: result.into(), by, note, time: Some(time.into()) }
}

pub(crate) fn diff(diff: Diff) -> v1::GetDiffResponse {
    let files = diff.files.into_iter().map(|file| v1::FileDiff {
        path: file.path,
        change: format!("{:?}", file.change).to_lowercase(),
        patch: file.patch,
        remark: file.remarks.join(", "),
    });
    v1::GetDiffResponse { attempt: diff.attempt, files: files.collect() }
}

pub(crate) fn upload(upload: v1::Upload) -> Result<gate_engine::Upload, EngineError> {
    let v1::Upload { tree, has_dependencies, allows_no_change, .. } = upload;
    Ok(gate_engine::Upload { tree: tree.parse()?, has_dependencies, allows_no_change })
}

/// `None` when the request names no tree.
pub(crate) fn uploaded_tests(
    tree: &str,
    warning: &str,
) -> Result<Option<UploadedTests>, EngineError> {
    if tree.is_empty() {
        return Ok(None);
    }
    Ok(Some(UploadedTests {
        tree: tree.parse()?,
        warning: if warning.is_empty() { None } else { Some(warning.to_owned()) },
    }))
}

pub(crate) fn variables(environment: BTreeMap<String, String>, withheld: Vec<String>) -> Variables {
    Variables { passed: environment, withheld: withheld.into_iter().collect() }
}

pub(crate) fn selection(given: Option<v1::Selection>) -> Result<Selection, EngineError> {
    let v1::Selection { since, until, labels } = given.unwrap_or_default();
    let [since, until] = [since, until].map(|time| {
        time.map(SystemTime::try_from)
            .transpose()
            .map_err(|error| EngineError::Invalid(error.to_string()))
    });
    let (since, until) = (since?, until?);
    if since.zip(until).is_some_and(|(since, until)| until < since) {
        return Err(EngineError::Invalid(
            "the period ends before it begins: `since` is the earlier time".to_owned(),
        ));
    }
    Ok(Selection { since, until, labels: Labels::new(labels)? })
}

pub(crate) fn failing_checker(checker: FailingChecker) -> v1::FailingChecker {
    let FailingChecker { layer: at, errors_in_a_row, reason, fix } = checker;
    v1::FailingChecker { layer: at.map_or(0, layer), errors_in_a_row, reason, fix }
}

pub(crate) fn task(task: Task, attempts: Vec<AttemptRecord>, brief: Option<String>) -> v1::Task {
    v1::Task {
        task_id: task.id.to_string(),
        state: state(task.state()),
        attempts: attempts.into_iter().map(|record| attempt(&task.id, record)).collect(),
        brief: brief.unwrap_or_default(),
        description: task.details.description,
        workspace: task.details.workspace.to_string_lossy().into_owned(),
        contract_digest: task.details.contract_digest,
        attempt: task.details.attempt,
        baseline: task.details.baseline_summary.map(baseline_run),
        warnings: task.details.warnings.into_iter().map(finding).collect(),
        escalation: task.details.escalation,
        decisions: task.details.decisions.into_iter().map(decision).collect(),
        is_uploaded: task.details.is_uploaded,
        labels: task.details.labels.into_map(),
        audits: task.details.audits.into_iter().map(audit).collect(),
        sequence: task.sequence,
        create_time: Some(task.created.into()),
        update_time: Some(task.updated.into()),
    }
}

/// With its verdicts and its brief.
pub(crate) fn whole_task(engine: &Engine, record: Task) -> Result<v1::Task, EngineError> {
    let (attempts, brief) = (engine.attempts(&record)?, engine.brief(&record.id)?);
    Ok(task(record, attempts, brief))
}

/// The progress of a run that belongs to no task.
pub fn progress(progress: Progress) -> v1::WatchTasksResponse {
    let event = v1::WatchTasksResponse {
        state: state(State::Verifying),
        time: Some(SystemTime::now().into()),
        ..Default::default()
    };
    match progress {
        Progress::Step(at, description) => v1::WatchTasksResponse {
            step: Some(v1::Step { layer: layer(at), description }),
            ..event
        },
        Progress::Finished(result) => {
            v1::WatchTasksResponse { layer: Some(layer_result(result)), ..event }
        }
    }
}

pub(crate) fn event(event: Event) -> v1::WatchTasksResponse {
    match event {
        Event::Progress { task_id, run, progress: made } => {
            let attempt = run.number();
            v1::WatchTasksResponse { task_id: task_id.to_string(), attempt, ..progress(made) }
        }
        Event::Changed(change, record) => v1::WatchTasksResponse {
            sequence: change.sequence,
            task_id: change.task_id.to_string(),
            state: state(change.state),
            attempt: change.attempt,
            time: Some(change.time.into()),
            verdict: record
                .map(|record| attempt(&change.task_id, std::sync::Arc::unwrap_or_clone(record))),
            step: None,
            layer: None,
        },
    }
}

fn packages_left_behind() -> String {
    let (mut folders, mut commands) = (Vec::new(), Vec::new());
    for packages in gate_languages::all().toolchains().packages() {
        folders.push(packages.called);
        commands.push(format!("\"{}\"", packages.usual_setup));
    }
    format!(
        "the workspace has {}, and those don't travel to the machine that judges. \
         Add [environment] to the contract, with a `setup` command such as {}. \
         `setup = \"true\"` uses that machine's own tools",
        folders.join(" or "),
        commands.join(" or ")
    )
}

pub(crate) fn status(error: EngineError) -> Status {
    let message = error.to_string();
    match error {
        EngineError::Invalid(_) => Status::invalid_argument(message),
        EngineError::PackagesLeftBehind => Status::invalid_argument(packages_left_behind()),
        EngineError::OverLimit(_) => Status::resource_exhausted(message),
        EngineError::NotFound(_) => Status::not_found(message),
        EngineError::AlreadyExists(..) => Status::already_exists(message),
        EngineError::IllegalMove { .. } | EngineError::Unready(_) => {
            Status::failed_precondition(message)
        }
        EngineError::Interrupted(_) => Status::aborted(message),
        EngineError::NeedsUpload(_) => {
            let mut status = Status::failed_precondition(message);
            status.metadata_mut().insert(
                gate_api::NEEDS_UPLOAD,
                tonic::metadata::MetadataValue::from_static("true"),
            );
            status
        }
        EngineError::Internal(_) => {
            tracing::error!(error = ?message, "a call failed");
            Status::internal(message)
        }
    }
}
