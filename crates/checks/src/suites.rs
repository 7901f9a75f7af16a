//! L3 for all the suites together: each is judged by itself, and all must pass.

use crate::project_runs::ProjectRuns;
use crate::run::Run;
use crate::{blame, lfs_pointers, test_layer};
use gate_contract::{Layer, NewTests};
use gate_verdict::{Checked, Code, GateStatus, Rejection, Stop, SuiteResult, TestSummary, wording};
use std::time::Instant;

/// Gives the layer's summary. Where there are several suites, `results` gets one for each.
pub(crate) fn check(
    runs: &mut ProjectRuns<'_>,
    results: &mut Vec<SuiteResult>,
) -> Checked<Option<String>> {
    let mut outcomes = runs.for_each_suite(check_suite);
    if outcomes.len() < 2 {
        return outcomes.pop().map(|(_, outcome)| outcome).transpose();
    }
    let mut stops = Vec::new();
    for (result, outcome) in outcomes {
        stops.extend(outcome.err().map(|stop| (result.name.clone(), stop)));
        results.push(result);
    }
    if let Some(stop) = first_of(stops) {
        return Err(stop);
    }

    let all = test_summary(runs).unwrap_or_default();
    let asks_for_tests =
        runs.top().task_spec.contract.tests.iter().any(|it| it.new == NewTests::MustFail);
    if asks_for_tests && all.failing_as_required.is_empty() {
        let hint = "This task is to write tests that today's code fails. Add them in a file that one of the suites collects.";
        return Err(Rejection::new(Code::NoTests, "the delivery has no new test", hint).into());
    }
    Ok(Some(format!("{} passed in {}", all.passed, wording::count(results.len(), "suite"))))
}

/// The sum over the suites that have run.
pub(crate) fn test_summary(runs: &ProjectRuns<'_>) -> Option<TestSummary> {
    let summaries = runs.all().iter().filter_map(|run| run.tests.borrow().clone());
    summaries.reduce(|mut sum, next| {
        sum.add(next);
        sum
    })
}

/// How a layer or a suite went, and in a few words why.
pub(crate) fn status_of(outcome: &Checked<String>) -> (GateStatus, String) {
    match outcome {
        Ok(summary) => (GateStatus::Passed, summary.clone()),
        Err(Stop::Rejected(rejection)) => (GateStatus::Failed, rejection.code.to_string()),
        Err(Stop::GateError(gate_error)) => (GateStatus::Error, gate_error.code.to_string()),
    }
}

fn check_suite(run: &Run<'_>) -> (SuiteResult, Checked<String>) {
    let started = Instant::now();
    let outcome = blame::judge(run, Layer::L3, || {
        let summary = test_layer::check(run)?.unwrap_or_default();
        lfs_pointers::check(run)?;
        Ok(summary)
    });
    let name = run.task_spec.suite.as_ref().and_then(|it| it.name.clone()).unwrap_or_default();
    let (status, summary) = status_of(&outcome);
    let duration_ms = started.elapsed().as_millis() as u64;
    let failing_as_required =
        run.tests.borrow().iter().flat_map(|it| it.failing_as_required.clone()).collect();
    (SuiteResult { name, status, duration_ms, summary, failing_as_required }, outcome)
}

/// A rejection comes before a gate error, since the work is wrong whatever the other suite would have said.
fn first_of(mut stops: Vec<(String, Stop)>) -> Option<Stop> {
    stops.sort_by_key(|(_, stop)| matches!(stop, Stop::GateError(_)));
    let mut stops = stops.into_iter();
    let (name, first) = stops.next()?;
    let mut rejection = match first {
        Stop::Rejected(rejection) => rejection,
        Stop::GateError(mut gate_error) => {
            gate_error.reason = format!("in the suite `{name}`, {}", gate_error.reason);
            return Some(gate_error.into());
        }
    };
    let own_reason = rejection.reason.clone();
    rejection.reason = format!("in the suite `{name}`, {own_reason}");
    for (name, stop) in stops.take(wording::MOST_NAMED) {
        // Suites that share a locked file or a build have the same complaint.
        if let Stop::Rejected(other) = stop
            && other.reason != own_reason
        {
            let reason = wording::clip(other.reason.trim_end_matches('.'), 300);
            rejection.advice += &format!(" The suite `{name}` fails too: {reason}.");
            if !rejection.notes.is_empty() {
                rejection.notes.extend(other.notes);
            }
        }
    }
    Some(Stop::Rejected(rejection))
}
