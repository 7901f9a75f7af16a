//! The run of the tests before the work, against which every later run is judged.

use super::judge::Judge;
use super::missing::{self, Certainty, Shortfall};
use super::scope::TestScope;
use super::selector::Selector;
use super::suite::{Request, Selection};
use super::{baseline_cache, baseline_on_demand};
use crate::executor::{Executor, describe_end};
use crate::outcome::Stop;
use crate::run::Run;
use crate::tree_view::TreeView;
use crate::{Code, ExecutorSetup, Finding, GateError, Severity, TaskSpec, wording};
use gate_contract::{Layer, NewTests};
use gate_sandbox::End;
use gate_snapshot::{RelPath, Snapshot};
use gate_verdict::report::{Case, Report, Test};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

const LOG: &str = "tests (baseline)";
const MOST_FAILING: usize = 200;
const MOST_WARNINGS: usize = 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BaselineRun {
    /// Tells whether the installed packages have changed since.
    environment: String,
    pub(super) report: Report,
    /// `None` when no test run was started.
    pub(super) end: Option<End>,
    pub(super) written: Vec<RelPath>,
    pub summary: BaselineSummary,
    /// The end of its output, if that is all there is to tell why it stopped.
    #[serde(default)]
    pub(super) last_lines: String,
    /// The name of what it built, among the cache's builds.
    pub(super) built: Option<String>,
    #[serde(skip)]
    extent: Extent,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Extent {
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
    /// For `gate init`: every test or file that fails, or is skipped for want of something.
    #[serde(skip)]
    pub not_passing: BTreeSet<String>,
    /// For `gate init`: the variables and options that are taken from the project's test script.
    #[serde(skip)]
    pub from_test_script: Vec<String>,
}

impl BaselineSummary {
    /// For a baseline that the gate could not run. Each attempt then tries again.
    pub fn unavailable(gate_error: &GateError) -> Self {
        let last_line = gate_error.evidence.lines().rfind(|line| !line.trim().is_empty());
        let last_words = last_line
            .map(|line| format!(" ({})", wording::clip(line.trim(), 200)))
            .unwrap_or_default();
        Self {
            warnings: vec![warning(
                gate_error.code,
                format!(
                    "the tests can't run: {}{last_words}. {}",
                    gate_error.reason, gate_error.fix
                ),
            )],
            ..Self::default()
        }
    }
}

impl BaselineRun {
    pub(super) fn is_complete(&self) -> bool {
        self.extent == Extent::Complete
    }

    /// The agent chose the new packages, so they can't excuse a test that passed, or skip one that ran, with the old.
    fn keep_results_of(&mut self, earlier: &Self) {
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

/// Runs the suite on the baseline. A hang, a crash or a failure to load is a result, since mending it may be the task.
pub fn run_baseline(
    task_spec: &TaskSpec,
    executor_setup: &ExecutorSetup<'_>,
) -> Result<BaselineRun, GateError> {
    let task_spec = &crate::environment::setup::for_baseline(task_spec, executor_setup)?;
    let Some(scope) = TestScope::of(task_spec).transpose()? else {
        return Ok(BaselineRun::default());
    };
    let unchanged =
        Snapshot::unchanged(Arc::clone(&task_spec.baseline), task_spec.dependencies.clone());
    let without_work = Run::new(task_spec, &unchanged, executor_setup);
    let _ = crate::static_analysis::look_ahead(&without_work);
    let mut run = execute(
        &Executor::new(task_spec, None, &task_spec.dependencies, executor_setup),
        &scope,
        Extent::Complete,
    )?;
    let scope = scope
        .widened(&run.report, &*task_spec.baseline)
        .inspect(TestScope::remember_reported)
        .unwrap_or(scope);
    run.summary = with_shortfall(&Judge::new(&without_work, &scope, &run));
    Ok(run)
}

/// The baseline's summary, with a warning for each thing that its tests lack.
fn with_shortfall(judge: &Judge<'_>) -> BaselineSummary {
    let (baseline, stopped) = (judge.baseline, missing::failed_run(&judge.baseline.last_lines));
    let mut shortfall: Shortfall = judge.shortfall(&baseline.report);
    if let Some(found) =
        judge.diagnosis.of(&stopped).filter(|(_, certainty)| *certainty >= Certainty::Certain)
    {
        shortfall.add(found, &stopped);
    }
    let mut summary = baseline.summary.clone();
    let is_explained =
        |path: &String| shortfall.cases().any(|case| case.test.is_whole_file() && case.id == *path);
    summary.warnings.retain(|warning| !warning.path.as_ref().is_some_and(is_explained));
    for (missing, description) in shortfall.descriptions().take(MOST_WARNINGS) {
        let first = &shortfall.cases[missing][0].id;
        let example = if first.is_empty() {
            String::new()
        } else {
            format!(", such as {}", wording::clip(first, 200))
        };
        let message = format!("{description}{example}. {}", missing.remedy(judge.run.task_spec));
        summary.warnings.push(warning(Code::EnvironmentMissing, message));
    }
    let not_passing =
        baseline.report.failures().chain(shortfall.cases()).filter(|case| !case.id.is_empty());
    summary.not_passing = not_passing.map(|case| case.test.to_string()).collect();
    summary.from_test_script = judge
        .scope
        .script
        .variables
        .keys()
        .cloned()
        .chain(judge.scope.script.options.clone())
        .collect();
    summary
}

/// The run to judge this attempt against. It is not complete where the attempt has to make it.
pub(super) fn for_attempt(
    run: &Run<'_>,
    scope: &TestScope<'_>,
) -> Result<Arc<BaselineRun>, GateError> {
    run.step(Layer::L3, "waiting for the baseline's run");
    let Some(earlier) = run.observer.baseline_run() else {
        return baseline_on_demand::list(run, scope);
    };
    // What failed or was skipped for want of a package says nothing about the code once that is installed.
    let is_green = earlier.report.whole && earlier.report.cases.iter().all(Case::passed);
    if is_green || earlier.environment == run.executor.tools().fingerprint(run.task_spec) {
        return Ok(earlier);
    }
    run.step(Layer::L3, "running the tests on the baseline");
    let mut fresh = execute(&run.executor, scope, Extent::Complete)?;
    fresh.keep_results_of(&earlier);
    let fresh = Arc::new(fresh);
    run.observer.keep_baseline_run(&fresh);
    Ok(fresh)
}

pub(super) fn execute(
    executor: &Executor<'_>,
    scope: &TestScope<'_>,
    extent: Extent,
) -> Result<BaselineRun, GateError> {
    if !scope.is_self_tested() {
        return run_suite(executor, scope, extent);
    }
    if scope.may_have_other_tests() {
        // Where the test runner can't even start, there is no test to be had.
        let run = run_suite(executor, scope, extent).ok();
        if let Some(run) =
            run.filter(|run| scope.widened(&run.report, &*executor.task_spec.baseline).is_some())
        {
            return Ok(run);
        }
    }
    let mut run = BaselineRun {
        environment: executor.tools().fingerprint(executor.task_spec),
        ..BaselineRun::default()
    };
    if scope.settings.new == NewTests::MustPass {
        let paths = &scope.settings.paths;
        let place =
            if paths.is_empty() { "the workspace".to_owned() } else { wording::some_of(paths) };
        let message = format!(
            "there is no test file in {place}, so the worker's own tests will judge its work"
        );
        run.summary.warnings.push(warning(Code::SelfTested, message));
    }
    Ok(run)
}

fn run_suite(
    executor: &Executor<'_>,
    scope: &TestScope<'_>,
    extent: Extent,
) -> Result<BaselineRun, GateError> {
    let mut run = BaselineRun {
        environment: executor.tools().fingerprint(executor.task_spec),
        extent,
        ..BaselineRun::default()
    };
    if let Some((shared, log)) = baseline_cache::find(executor)? {
        executor.log_text(LOG, &log);
        return Ok(shared);
    }
    let (tree_view, tests_from) = (&TreeView::baseline(), &*executor.task_spec.baseline);
    let (selection, only_list) = (&Selection::All, extent == Extent::Listed);
    let suite = match (Request {
        executor,
        scope,
        tree_view,
        tests_from,
        selection,
        partial: only_list,
        only_list,
        log: Some(LOG),
    })
    .run()
    {
        Ok(suite) => {
            run.summary =
                summarise(scope, &suite.report, suite.end(), &suite.finished.output.last_lines(5));
            (run.end, run.report, run.written) =
                (Some(suite.end()), suite.report.clone(), suite.written.clone());
            if !suite.report.whole && !suite.report.failures().any(|case| case.test.is_whole_file())
            {
                run.last_lines = suite.last_lines();
            }
            Some(suite)
        }
        Err(Stop::Rejected(rejection)) => {
            run.last_lines = rejection.evidence;
            run.summary.warnings.push(warning(
                Code::BaselineBroken,
                format!("on the baseline, {}", rejection.reason),
            ));
            None
        }
        Err(Stop::GateError(gate_error)) => return Err(gate_error),
    };
    // The agent is already at work, and may have been at the packages meanwhile.
    let environment = executor.environment()?;
    if environment.is_tampered_with() || environment.has_changed() {
        run.environment.clear();
    } else if let Some(suite) = suite.filter(|_| !executor.is_building_on_a_run()) {
        baseline_cache::keep(executor, &mut run, &suite);
    }
    Ok(run)
}

fn summarise(
    scope: &TestScope<'_>,
    report: &Report,
    end: End,
    last_lines: &str,
) -> BaselineSummary {
    let mut warnings: Vec<Finding> = (report
        .failures()
        .filter(|case| case.test.is_whole_file())
        .take(MOST_WARNINGS))
    .map(|case| {
        let cause =
            case.failure().map(|failure| wording::first_line(&failure.message)).unwrap_or_default();
        Finding {
            path: Some(case.test.file.clone()),
            ..warning(
                Code::BaselineBroken,
                format!("{} can't load at the baseline: {cause}", case.test),
            )
        }
    })
    .collect();
    if !report.whole && warnings.is_empty() {
        let place = if report.running.is_empty() {
            format!(": {last_lines}")
        } else {
            format!(" in {}", wording::some_of(&report.running))
        };
        let how = describe_end(end, scope.settings.time_limit());
        warnings.push(warning(
            Code::BaselineBroken,
            format!("the baseline's tests {how} before they were all run{place}"),
        ));
    }
    let is_green = |selector: &Selector<'_>| {
        let mut selected = report.cases.iter().filter(|case| selector.selects(case)).peekable();
        selected.peek().is_some() && selected.all(Case::passed)
    };
    let proves_nothing = match &scope.settings.must_pass {
        None => report.failures().next().is_none() && report.cases.iter().any(Case::passed),
        Some(targets) => !targets.is_empty() && Selector::all(scope).iter().all(is_green),
    };
    if report.whole
        && proves_nothing
        && scope.settings.new == NewTests::MustPass
        && scope.settings.hidden.is_none()
    {
        let message = "the tests already pass at the baseline, so they can show only that the work breaks nothing";
        warnings.push(warning(Code::AlreadyPassing, message.to_owned()));
    }
    let [passed, failed, skipped] = super::count_outcomes(&report.cases);
    let failing = report.failures().filter(|case| !case.test.is_whole_file()).take(MOST_FAILING);
    let failing = failing.map(|case| case.id.clone()).collect();
    BaselineSummary { passed, failed, skipped, failing, warnings, ..BaselineSummary::default() }
}

fn warning(code: Code, message: String) -> Finding {
    Finding {
        layer: Layer::L3,
        code,
        severity: Severity::Warning,
        path: None,
        line: None,
        message,
        source: None,
    }
}
