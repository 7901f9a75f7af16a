//! Runs the layers in order. A [`Proof`] is made only here, and else only got back from a worker's signature.

use crate::run::{Attempt, Run};
use crate::secrets::{MaskingObserver, Secrets};
use crate::task_rules::TaskRules;
use crate::test_layer::TestScope;
use crate::{
    artifacts, cached_rejection, custom, integration, lfs_pointers, old_build, static_analysis,
    test_layer,
};
use gate_contract::Layer;
use gate_ecosystem::Languages;
use gate_exec::setup::SetupContext;
use gate_exec::{Environment, Executor, ExecutorSetup, Progress, TaskSpec, setup};
use gate_snapshot::{RelPath, Snapshot, Tree};
use gate_verdict::{
    BaselineRun, Checked, Code, Finding, GateError, GateStatus, LayerResult, Note, Rejection,
    Severity, Stop, Verdict, wording,
};
use std::borrow::Cow;
use std::cell::Cell;
use std::sync::Arc;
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

/// Runs the tests on the baseline. Only the run's summary is masked, and fit to be shown.
pub fn run_baseline(
    task_spec: &TaskSpec,
    languages: &'static Languages,
    executor_setup: &ExecutorSetup<'_>,
) -> Result<BaselineRun, GateError> {
    let secrets = Secrets::of(task_spec, languages, None);
    let observer = MaskingObserver { secrets: &secrets, callers: executor_setup };
    let mut result = run_baseline_unmasked(task_spec, languages, &observer.executor_setup());
    match &mut result {
        Ok(run) => secrets.mask_baseline(&mut run.summary),
        Err(gate_error) => secrets.mask_gate_error(gate_error),
    }
    result
}

fn run_baseline_unmasked(
    task_spec: &TaskSpec,
    languages: &'static Languages,
    executor_setup: &ExecutorSetup<'_>,
) -> Result<BaselineRun, GateError> {
    let task_spec = &TaskRules::of(task_spec, languages)
        .with_setup_context(executor_setup, |context| setup::for_baseline(task_spec, context))?;
    let suites = task_spec.suites();
    let task_spec = suites.first().unwrap_or(task_spec);
    let Some(scope) = TestScope::of(task_spec, languages).transpose()? else {
        return Ok(BaselineRun::default());
    };
    let unchanged =
        Snapshot::unchanged(Arc::clone(&task_spec.baseline), task_spec.dependencies.clone());
    let without_work = Run::new(task_spec, languages, &unchanged, executor_setup);
    let _ = static_analysis::look_ahead(&without_work);
    let executor = Executor::new(
        task_spec,
        languages.toolchains(),
        None,
        &task_spec.dependencies,
        executor_setup,
    );
    test_layer::run_baseline(&executor, scope, &without_work)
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
    let judge = |run: &Run<'_>| {
        let mut judgement = run_layers(attempt, run);
        secrets.mask_verdict(&mut judgement.verdict, attempt.previous_tests);
        judgement
    };
    let (task_spec, snapshot, setup_failure) =
        &with_packages(attempt, task_spec, languages, snapshot, executor_setup);
    let suites = task_spec.suites();
    let task_spec = suites.first().unwrap_or(task_spec);
    for _ in 0..MOST_RUNS {
        let run = Run {
            previous_tests: attempt.previous_tests,
            ..Run::new(task_spec, languages, snapshot, executor_setup)
        };
        if let Some(stop) = setup_failure.take() {
            return judge(&Run { setup_failure: Cell::new(Some(stop)), ..run });
        }
        if let Some(verdict) = cached_rejection::earlier_rejection(attempt, &run) {
            return Judgement { verdict, proof: None };
        }
        let judgement = judge(&run);
        if executor_setup.cancel.is_cancelled() {
            return judgement;
        }
        if !run.executor.environment_in_use().is_some_and(Environment::has_changed) {
            cached_rejection::remember(attempt, &run, &judgement.verdict);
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

fn run_layers(attempt: &Attempt<'_>, run: &Run<'_>) -> Judgement {
    let (task_spec, snapshot) = (run.task_spec, run.snapshot);
    let configured = task_spec.contract.layers();
    let (mut layers, mut warnings, mut stopped) = (Vec::new(), Vec::new(), None);
    for layer in
        Layer::ALL.into_iter().filter(|layer| *layer == Layer::L1 || configured.contains(layer))
    {
        let started = Instant::now();
        let result = match (
            old_build::judge(run, || run_layer(layer, attempt, run)),
            run.executor.environment_in_use(),
        ) {
            (Err(Stop::Rejected(rejection)), Some(it)) if layer >= Layer::L3 => {
                Err(it.explain(rejection))
            }
            (result, _) => result,
        };
        let result = run
            .executor
            .use_of_the_live_workspace()
            .map_or(result, |gate_error| Err(gate_error.into()));
        warnings.extend(findings(layer, Severity::Warning, run.warnings.take(), run));
        let (status, summary) = match &result {
            // L1 looks for a change even where the contract leaves the layer out.
            Ok(_) if !configured.contains(&layer) => continue,
            Ok(summary) => (GateStatus::Passed, summary.clone()),
            Err(Stop::Rejected(rejection)) => (GateStatus::Failed, rejection.code.to_string()),
            Err(Stop::GateError(gate_error)) => (GateStatus::Error, gate_error.code.to_string()),
        };
        let finished = LayerResult {
            layer,
            status,
            summary,
            duration_ms: started.elapsed().as_millis() as u64,
        };
        run.observer.progress(Progress::Finished(finished.clone()));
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
            run.executor.isolation(),
        )
    };
    let blank = unjudged(GateError::new(Code::InternalError, "", ""));
    let (mut verdict, proof) = match stopped {
        Some((layer, Stop::GateError(gate_error))) => {
            (Verdict { failed_layer: Some(layer), ..unjudged(gate_error) }, None)
        }
        Some((layer, Stop::Rejected(rejection))) => (rejected(layer, *rejection, run, blank), None),
        None => {
            let reason = format!("every layer passed: {}", wording::some_of(&configured));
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
    Judgement { verdict: Verdict { layers, tests: run.tests.take(), ..verdict }, proof }
}

/// Returns what the layer looked at, in a few words.
fn run_layer(layer: Layer, attempt: &Attempt<'_>, run: &Run<'_>) -> Checked<String> {
    let artifacts =
        if layer == Layer::L1 { artifacts::check(run, attempt.must_change)? } else { None };
    if layer > Layer::L1 || run.task_spec.contract.checks_at(layer).next().is_some() {
        run.setup_failure.take().map_or(Ok(()), Err)?;
    }
    let own = match layer {
        Layer::L1 => artifacts,
        Layer::L2 => static_analysis::check(run)?,
        Layer::L3 => test_layer::check(run)?,
        Layer::L4 => integration::check(run)?,
    };
    if layer == Layer::L3 {
        lfs_pointers::check(run)?;
    }
    let parts = own.into_iter().chain(custom::check(run, layer)?);
    // Tools have run, and no layer is left that would look at where they came from.
    if run.task_spec.contract.layers().last() == Some(&layer)
        && run.executor.environment_in_use().is_some()
    {
        run.check_packages()?;
    }
    Ok(parts.collect::<Vec<_>>().join(", "))
}

fn rejected(layer: Layer, rejection: Rejection, run: &Run<'_>, blank: Verdict) -> Verdict {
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
        advice.extend(artifacts::left_out_remark(run.snapshot, &evidence));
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
        findings: findings(layer, Severity::Error, notes, run),
        ..blank
    }
}

fn findings(layer: Layer, severity: Severity, notes: Vec<Note>, run: &Run<'_>) -> Vec<Finding> {
    let source = |note: &Note| {
        let index = note.line?.checked_sub(1)? as usize;
        let path = RelPath::new(note.path.as_ref()?)?;
        let is_original = run.failed_originals.borrow().contains(&path);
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
