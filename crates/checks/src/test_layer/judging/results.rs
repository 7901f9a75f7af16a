//! What every trusted run must satisfy, and all of an attempt's runs together.

use super::judge::Judge;
use super::{command, excuses, failures, presence, skips};
use crate::rules::exit_status;
use crate::rules::exit_status::Disagreement;
use crate::rules::must_pass::Fulfilment;
use crate::test_layer::suite::Suite;
use gate_exec::{GATE_FOLDER, describe_end};
use gate_sandbox::End;
use gate_snapshot::RelPath;
use gate_verdict::report::Case;
use gate_verdict::{Checked, Code, GateError, Note, Rejection, reject_each, wording};
use std::collections::HashSet;

/// `covers` picks the files whose known tests the run must have.
pub(crate) fn check(
    judge: &Judge<'_>,
    suite: &Suite,
    covers: impl Fn(&RelPath) -> bool,
) -> Checked {
    let shortfall = excuses::shortfall(judge, &suite.report);
    let lacking: HashSet<&String> = shortfall.cases().map(|case| &case.id).collect();
    let mut blocking = judge.blocking(&suite.report);
    blocking.retain(|case| !lacking.contains(&case.id));
    if let Some(case) = blocking.first()
        && !judge.scope.runner.reports_each_test()
    {
        return Err(command::reject(judge, suite, case).into());
    }
    if !blocking.is_empty() {
        return Err(failures::reject(judge, suite, &blocking).into());
    }
    if let Some(error) = shortfall.error(judge.run.task_spec) {
        return Err(error.into());
    }
    skips::check(judge, suite)?;
    presence::check(judge, suite, covers)?;
    check_agreement(judge, suite)
}

/// The exit status says what the report says.
fn check_agreement(judge: &Judge<'_>, suite: &Suite) -> Checked {
    let is_tolerable = judge.scope.settings.must_pass.is_some()
        && judge.baseline.report.failures().next().is_none();
    let tolerated = if is_tolerable { judge.baseline.end } else { None };
    let (reported, advice) = match exit_status::disagreement(&suite.report, suite.end(), tolerated)
    {
        None => return Ok(()),
        Some(Disagreement::SucceedsDespiteFailures) => {
            ("failures", "Remove whatever changes the runner's exit status.")
        }
        Some(Disagreement::FailsOutsideTheTests) => (
            "no failure",
            "Something failed outside the tests, such as an unhandled error or a coverage threshold. The evidence ends with it.",
        ),
    };
    let how = describe_end(suite.end(), judge.scope.settings.time_limit());
    let reason = format!("the test run {how}, but its report has {reported}");
    Err(Rejection::new(Code::ReportMismatch, reason, advice)
        .reproduced_by(judge.reproduce(&[]))
        .with_evidence(suite.last_lines())
        .into())
}

pub(crate) fn check_any_passed(judge: &Judge<'_>, cases: &[&Case], suite: &Suite) -> Checked {
    if cases.iter().any(|case| case.passed()) {
        return Ok(());
    }
    let has_never_run = judge.baseline.report.cases.is_empty()
        && judge.baseline.end.is_some_and(|end| end != End::Exited(0));
    if cases.is_empty() && has_never_run && suite.last_lines().contains(GATE_FOLDER) {
        let reason = "the test runner fails in the gate's own plugin, for the baseline too";
        let substitutes =
            judge.run.languages.test_runners().filter_map(|runner| runner.as_a_substitute());
        let ways: Vec<&str> = ["Upgrade it"].into_iter().chain(substitutes).collect();
        let fix = format!("Its version may be too old. {}.", ways.join(", or "));
        return Err(GateError::new(Code::ToolFailed, reason, fix)
            .with_evidence(suite.last_lines())
            .into());
    }
    let reason = if cases.is_empty() { "no test ran" } else { "no test passed" };
    let place = if judge.scope.settings.paths.is_empty() {
        String::new()
    } else {
        format!(" in {}", wording::some_of(&judge.scope.settings.paths))
    };
    let hint = format!("At least one test{place} must run and pass.");
    Err(Rejection::new(Code::NoTests, reason, hint)
        .reproduced_by(judge.reproduce(&[]))
        .with_evidence(suite.last_lines())
        .into())
}

pub(crate) fn check_must_pass(judge: &Judge<'_>, cases: &[&Case]) -> Checked {
    let mut violations = Vec::new();
    for target in &judge.targets {
        let entry = target.text;
        match target.judge(cases) {
            Fulfilment::Passed { skipped } if skipped.is_empty() => {}
            Fulfilment::Passed { skipped } => {
                let ids = wording::some_of(skipped.iter().map(|case| &case.id));
                judge.run.warn(Note::new(
                    Code::TestSkipped,
                    format!("in {entry}, which must pass, these are skipped: {ids}"),
                ));
            }
            Fulfilment::OnlySkipped(case) => {
                let reason =
                    case.skip().map(|skip| wording::first_line(&skip.reason)).unwrap_or_default();
                let note = Note::new(
                    Code::TestSkipped,
                    format!("{entry} must pass, but it is skipped: {reason}"),
                );
                violations.push((
                    note.at(&case.test.file, None),
                    format!("Remove the cause of the skip, so that {entry} runs."),
                ));
            }
            Fulfilment::Unmatched { .. } if !judge.scope.runner.reports_each_test() => {
                return Err(command::cannot_name(entry).into());
            }
            Fulfilment::Unmatched { nearest } => {
                let nearest =
                    nearest.map_or(String::new(), |case| format!(" The nearest is {}.", case.test));
                violations.push((
                    Note::new(Code::MustPassUnmatched, format!("{entry} must pass, but no such test ran")),
                    format!("If the task is to write {entry}, add it under that name.{nearest} If the contract is wrong, dispute the task."),
                ));
            }
        }
    }
    reject_each(violations)
}
