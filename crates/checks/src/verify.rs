//! Runs the layers in order. A [`Proof`] is made only here, and else only got back from a worker's signature.

use crate::project_runs::ProjectRuns;
use crate::run::{Attempt, Run};
use crate::secrets::{MaskingObserver, Secrets};
use crate::task_rules::TaskRules;
use crate::{artifacts, blame, cached_rejection, custom, integration, static_analysis, suites};
use gate_contract::Layer;
use gate_ecosystem::Languages;
use gate_exec::setup::SetupContext;
use gate_exec::{Environment, ExecutorSetup, Progress, TaskSpec, setup};
use gate_snapshot::{RelPath, Snapshot, Tree};
use gate_verdict::{
    Checked, Code, Finding, GateError, GateStatus, LayerResult, Note, Rejection, Severity, Stop,
    SuiteResult, Verdict, wording,
};
use std::borrow::Cow;
use std::cell::Cell;
use std::time::Instant;

const MOST_RUNS: usize = 3;
/// A verdict is read whole by an agent, and travels in one message.
const MOST_FINDINGS_OF_A_KIND: usize = 100;
const MOST_EVIDENCE_LINES: usize = 30;
const LONGEST_EVIDENCE: usize = 200_000;

/// Shows that every configured layer passed on one frozen tree. It can't be made elsewhere, nor copied.
///
/// ```compile_fail
/// let forged = gate_checks::Proof { task_id: "a".into(), attempt: 1, contract_digest: "".into(), tree_digest: "".into() };
/// ```
#[derive(Debug)]
pub struct Proof {
    task_id: String,
    attempt: u32,
    contract_digest: String,
    tree_digest: String,
}

impl Proof {
    pub(crate) fn into_parts(self) -> (String, u32, String, String) {
        (self.task_id, self.attempt, self.contract_digest, self.tree_digest)
    }

    pub(crate) fn from_parts(
        (task_id, attempt, contract_digest, tree_digest): (String, u32, String, String),
    ) -> Self {
        Self { task_id, attempt, contract_digest, tree_digest }
    }

    /// Uses the proof up, and says whether it is for exactly this attempt.
    pub fn redeem(
        self,
        task_id: &str,
        attempt: u32,
        contract_digest: &str,
        tree_digest: &str,
    ) -> bool {
        (&*self.task_id, self.attempt, &*self.contract_digest, &*self.tree_digest)
            == (task_id, attempt, contract_digest, tree_digest)
    }
}

pub struct Judgement {
    pub verdict: Verdict,
    pub proof: Option<Proof>,
}

/// A run during which the installed packages changed says nothing of either state of them, so it is repeated.
pub fn verify(
    attempt: &Attempt<'_>,
    task_spec: &TaskSpec,
    languages: &'static Languages,
    snapshot: &Snapshot,
    executor_setup: &ExecutorSetup<'_>,
) -> Judgement {
    let secrets = Secrets::of(task_spec, languages, Some(snapshot));
    let observer = MaskingObserver { secrets: &secrets, callers: executor_setup };
    let executor_setup = &observer.executor_setup();
    let judge = |runs: &mut ProjectRuns<'_>| {
        let mut judgement = run_layers(attempt, runs);
        secrets.mask_verdict(&mut judgement.verdict, attempt.previous_tests);
        judgement
    };
    let (task_spec, snapshot, setup_failure) =
        &with_packages(attempt, task_spec, languages, snapshot, executor_setup);
    let judge_unless_disturbed = |runs: &mut ProjectRuns<'_>| {
        if let Some(stop) = setup_failure.take() {
            runs.top().setup_failure.set(Some(stop));
            return Some(judge(runs));
        }
        if let Some(verdict) = cached_rejection::earlier_rejection(attempt, runs) {
            return Some(Judgement { verdict, proof: None });
        }
        let judgement = judge(runs);
        if executor_setup.cancel.is_cancelled() {
            return Some(judgement);
        }
        let mut environments =
            runs.all().iter().filter_map(|run| run.executor.environment_in_use());
        if environments.any(Environment::has_changed) {
            return None;
        }
        cached_rejection::remember(attempt, runs, &judgement.verdict);
        Some(judgement)
    };
    for _ in 0..MOST_RUNS {
        let previous_tests = attempt.previous_tests;
        if let Some(judgement) = ProjectRuns::with(
            task_spec,
            languages,
            snapshot,
            previous_tests,
            executor_setup,
            judge_unless_disturbed,
        ) {
            return judgement;
        }
    }
    let reason = format!("the installed packages changed during each of {MOST_RUNS} runs");
    let gate_error = GateError::new(
        Code::EnvironmentChanging,
        reason,
        "Let the installation finish, and submit again.",
    );
    Judgement {
        verdict: Verdict::error(
            gate_error,
            snapshot.manifest().digest().to_string(),
            task_spec.contract.digest(),
            executor_setup.isolation,
        ),
        proof: None,
    }
}

/// With what the contract's `[environment]` installs, or why it doesn't. Nothing is installed for work that L1 rejects.
fn with_packages<'a>(
    attempt: &Attempt<'_>,
    task_spec: &'a TaskSpec,
    languages: &'static Languages,
    snapshot: &'a Snapshot,
    executor_setup: &ExecutorSetup<'_>,
) -> (Cow<'a, TaskSpec>, Cow<'a, Snapshot>, Cell<Option<Stop>>) {
    if task_spec.contract.environment.is_none() {
        return (Cow::Borrowed(task_spec), Cow::Borrowed(snapshot), Cell::new(None));
    }
    let has_artifacts = artifacts::check(
        &Run::new(task_spec, languages, snapshot, executor_setup),
        attempt.must_change,
    );
    let install = |context: SetupContext<'_>| setup::for_delivery(task_spec, snapshot, context);
    let (task_spec, failure) = match has_artifacts.and_then(|_| {
        TaskRules::of(task_spec, languages).with_setup_context(executor_setup, install)
    }) {
        Ok(provided) => (Cow::Owned(provided), None),
        Err(stop) => (Cow::Borrowed(task_spec), Some(stop)),
    };
    let snapshot = snapshot.clone().with_dependencies(setup::dependencies(&task_spec));
    (task_spec, Cow::Owned(snapshot), Cell::new(failure))
}

fn run_layers(attempt: &Attempt<'_>, runs: &mut ProjectRuns<'_>) -> Judgement {
    let (task_spec, snapshot) = (runs.top().task_spec, runs.top().snapshot);
    let configured = task_spec.contract.layers();
    let (mut layers, mut warnings, mut stopped) = (Vec::new(), Vec::new(), None);
    for layer in
        Layer::ALL.into_iter().filter(|layer| *layer == Layer::L1 || configured.contains(layer))
    {
        let (started, mut suites) = (Instant::now(), Vec::new());
        let result = run_layer(layer, attempt, runs, &mut suites);
        warnings.extend(findings(layer, Severity::Warning, take_warnings(runs), runs));
        // L1 looks for a change even where the contract leaves the layer out.
        if result.is_ok() && !configured.contains(&layer) {
            continue;
        }
        let (status, summary) = suites::status_of(&result);
        let duration_ms = started.elapsed().as_millis() as u64;
        let finished = LayerResult { layer, status, summary, duration_ms, suites };
        runs.top().observer.progress(Progress::Finished(finished.clone()));
        layers.push(finished);
        if let Err(stop) = result {
            stopped = Some((layer, stop));
            break;
        }
    }

    let (tree_digest, contract_digest) =
        (snapshot.manifest().digest().to_string(), task_spec.contract.digest());
    // Nothing is passed by default: a verdict starts as an error.
    let unjudged = |gate_error: GateError| {
        Verdict::error(
            gate_error,
            tree_digest.clone(),
            contract_digest.clone(),
            runs.top().executor.isolation(),
        )
    };
    let blank = unjudged(GateError::new(Code::InternalError, "", ""));
    let tests = suites::test_summary(runs);
    let (mut verdict, proof) = match stopped {
        Some((layer, Stop::GateError(gate_error))) => {
            (Verdict { failed_layer: Some(layer), ..unjudged(gate_error) }, None)
        }
        Some((layer, Stop::Rejected(rejection))) => {
            (rejected(layer, *rejection, runs, blank), None)
        }
        None => {
            let mut reason = format!("every layer passed: {}", wording::some_of(&configured));
            if tests.is_none() && task_spec.contract.integration.is_none() {
                reason += ", but no test ran";
            }
            let proof = Proof {
                task_id: attempt.task_id.to_owned(),
                attempt: attempt.number,
                contract_digest,
                tree_digest,
            };
            (Verdict { gate_status: GateStatus::Passed, code: None, reason, ..blank }, Some(proof))
        }
    };
    verdict.findings.extend(warnings);
    Judgement { verdict: Verdict { layers, tests, ..verdict }, proof }
}

/// Returns what the layer looked at, in a few words.
fn run_layer(
    layer: Layer,
    attempt: &Attempt<'_>,
    runs: &mut ProjectRuns<'_>,
    suites: &mut Vec<SuiteResult>,
) -> Checked<String> {
    let (top, contract) = (runs.top(), &runs.top().task_spec.contract);
    let artifacts =
        if layer == Layer::L1 { artifacts::check(top, attempt.must_change)? } else { None };
    if layer > Layer::L1 || contract.checks_at(layer).next().is_some() {
        top.setup_failure.take().map_or(Ok(()), Err)?;
    }
    let own = match layer {
        Layer::L1 => artifacts,
        Layer::L2 => Some(blame::judge(top, layer, || static_analysis::check(runs))?),
        Layer::L3 => suites::check(runs, suites)?,
        Layer::L4 => {
            Some(blame::judge(top, layer, || Ok(integration::check(top)?.unwrap_or_default()))?)
        }
    };
    let mut parts = Vec::from_iter(own.filter(|summary| !summary.is_empty()));
    for check in contract.checks_at(layer) {
        let folder = check.dir.as_ref().and_then(|folder| RelPath::new(folder.as_path()));
        let run = runs.nearest(&folder.unwrap_or_default());
        parts.push(blame::judge(run, layer, || custom::check(run, check))?);
    }
    // Tools have run, and no layer is left that would look at where they came from.
    if contract.layers().last() == Some(&layer) {
        for run in runs.all().iter().filter(|run| run.executor.environment_in_use().is_some()) {
            run.check_packages()?;
        }
    }
    Ok(parts.join(", "))
}

/// Those of the current layer. Suites may notice the same thing.
fn take_warnings(runs: &ProjectRuns<'_>) -> Vec<Note> {
    let mut warnings: Vec<Note> = Vec::new();
    for run in runs.all() {
        let mut own = run.warnings.take();
        own.truncate(MOST_FINDINGS_OF_A_KIND);
        own.retain(|note| !warnings.contains(note));
        warnings.extend(own);
    }
    warnings
}

fn rejected(layer: Layer, rejection: Rejection, runs: &ProjectRuns<'_>, blank: Verdict) -> Verdict {
    let Rejection { code, reason, mut advice, reproduce, mut evidence, mut notes, culprit } =
        rejection;
    if notes.is_empty() {
        notes.push(Note::new(code, &reason));
    }
    if evidence.is_empty() {
        evidence = notes
            .iter()
            .take(MOST_EVIDENCE_LINES)
            .map(Note::to_string)
            .collect::<Vec<_>>()
            .join("\n");
    }
    if layer >= Layer::L3 {
        advice.extend(artifacts::left_out_remark(runs.top().snapshot, &evidence));
    }
    Verdict {
        gate_status: GateStatus::Failed,
        failed_layer: Some(layer),
        code: Some(code),
        reason: wording::clip(&reason, 2000),
        evidence: wording::clip(&evidence, LONGEST_EVIDENCE),
        artifact_path: culprit.or_else(|| notes[0].path.clone()),
        advice: wording::clip(&advice, 8000),
        reproduce: reproduce.map(|command| wording::clip(&command, 8000)),
        findings: findings(layer, Severity::Error, notes, runs),
        ..blank
    }
}

fn findings(
    layer: Layer,
    severity: Severity,
    notes: Vec<Note>,
    runs: &ProjectRuns<'_>,
) -> Vec<Finding> {
    let run = runs.top();
    let source = |note: &Note| {
        let index = note.line?.checked_sub(1)? as usize;
        let path = RelPath::new(note.path.as_ref()?)?;
        let is_original =
            runs.all().iter().any(|run| run.failed_originals.borrow().contains(&path));
        let text =
            if is_original { run.task_spec.baseline.text(&path) } else { run.snapshot.text(&path) }
                .ok()??;
        text.lines().nth(index).map(|line| wording::clip(line.trim_end(), 200))
    };
    let finding = |note: Note| Finding {
        layer,
        severity,
        source: source(&note),
        code: note.code,
        message: wording::clip(&note.message, 1000),
        path: note.path,
        line: note.line,
        test: note.test,
    };
    notes.into_iter().take(MOST_FINDINGS_OF_A_KIND).map(finding).collect()
}
