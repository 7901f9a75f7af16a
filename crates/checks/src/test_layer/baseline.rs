//! The run of the tests before the work, against which every later run is judged.

use super::judging::{Judge, excuses};
use super::missing::{Certainty, Shortfall};
use super::scope::TestScope;
use super::suite::SuiteRun;
use super::{baseline_cache, missing};
use crate::rules::must_pass::Selector;
use crate::rules::summary::count_outcomes;
use crate::rules::trust::stops_unexplained;
use crate::run::Run;
use gate_contract::NewTests;
use gate_ecosystem::{Scope, Selection};
use gate_exec::{Executor, TreeView, describe_end};
use gate_sandbox::End;
use gate_verdict::report::{Case, Report};
use gate_verdict::{BaselineRun, BaselineSummary, Code, Extent, Finding, GateError, Stop, wording};

const LOG: &str = "tests (baseline)";
const MOST_FAILING: usize = 200;
const LONGEST_ERROR: usize = 2000;
const MOST_WARNINGS: usize = 20;

/// Runs the suite on the baseline. A hang, a crash or a failure to load is a result, since mending it may be the task.
pub(crate) fn run_baseline(
    executor: &Executor<'_>,
    scope: TestScope<'_>,
    without_work: &Run<'_>,
) -> Result<BaselineRun, GateError> {
    let mut run = execute(executor, &scope, Extent::Complete)?;
    let scope = scope
        .widened(&run.report, &*executor.task_spec.baseline)
        .inspect(TestScope::remember_reported)
        .unwrap_or(scope);
    run.summary = with_shortfall(&Judge::new(without_work, &scope, &run));
    Ok(run)
}

/// The baseline's summary, with a warning for each thing that its tests lack.
fn with_shortfall(judge: &Judge<'_>) -> BaselineSummary {
    let (baseline, stopped) = (judge.baseline, missing::failed_run(&judge.baseline.last_lines));
    let mut shortfall: Shortfall = excuses::shortfall(judge, &baseline.report);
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
        summary.warnings.push(Finding::warning(Code::EnvironmentMissing, message));
    }
    let not_passing =
        baseline.report.failures().chain(shortfall.cases()).filter(|case| !case.id.is_empty());
    summary.not_passing = not_passing.map(|case| case.test.to_string()).collect();
    summary.first_error = match baseline.report.failures().find_map(Case::failure) {
        Some(failure) => wording::clip(&failure.message, LONGEST_ERROR),
        None => baseline.last_lines.clone(),
    };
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
    let mut run =
        BaselineRun { environment: executor.packages_fingerprint(), ..BaselineRun::default() };
    if scope.settings.new == NewTests::MustPass {
        let paths = &scope.settings.paths;
        let place =
            if paths.is_empty() { "the workspace".to_owned() } else { wording::some_of(paths) };
        let message = format!(
            "there is no test file in {place}, so the worker's own tests will judge its work"
        );
        run.summary.warnings.push(Finding::warning(Code::SelfTested, message));
    }
    Ok(run)
}

fn run_suite(
    executor: &Executor<'_>,
    scope: &TestScope<'_>,
    extent: Extent,
) -> Result<BaselineRun, GateError> {
    let mut run = BaselineRun {
        environment: executor.packages_fingerprint(),
        extent,
        ..BaselineRun::default()
    };
    if let Some((shared, log)) = baseline_cache::find(executor)? {
        executor.log_text(LOG, &log);
        return Ok(shared);
    }
    let (tree_view, tests_from) = (&TreeView::baseline(), &*executor.task_spec.baseline);
    let (selection, only_list) = (&Selection::All, extent == Extent::Listed);
    let suite = match (SuiteRun {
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
            if stops_unexplained(&suite.report) {
                run.last_lines = suite.last_lines();
            }
            Some(suite)
        }
        Err(Stop::Rejected(rejection)) => {
            run.last_lines = rejection.evidence;
            run.summary.warnings.push(Finding::warning(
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
    } else if let Some(suite) = suite
        && !executor.is_building_on_a_run()
    {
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
            ..Finding::warning(
                Code::BaselineBroken,
                format!("{} can't load at the baseline: {cause}", case.test),
            )
        }
    })
    .collect();
    if !report.is_whole() && warnings.is_empty() {
        let place = if report.running.is_empty() {
            format!(": {last_lines}")
        } else {
            format!(" in {}", wording::some_of(&report.running))
        };
        let how = describe_end(end, scope.settings.time_limit());
        warnings.push(Finding::warning(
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
        Some(targets) => !targets.is_empty() && Selector::all(scope.settings).iter().all(is_green),
    };
    if report.is_whole()
        && proves_nothing
        && scope.settings.new == NewTests::MustPass
        && scope.settings.hidden.is_none()
    {
        let message = "the tests already pass at the baseline, so they can show only that the work breaks nothing";
        warnings.push(Finding::warning(Code::AlreadyPassing, message.to_owned()));
    }
    let [passed, failed, skipped] = count_outcomes(&report.cases);
    let failing = report.failures().filter(|case| !case.test.is_whole_file()).take(MOST_FAILING);
    let failing = failing.map(|case| case.id.clone()).collect();
    BaselineSummary { passed, failed, skipped, failing, warnings, ..BaselineSummary::default() }
}
