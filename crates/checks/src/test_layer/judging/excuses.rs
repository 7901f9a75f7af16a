//! Which failures are the environment's, and not the work's.

use super::judge::Judge;
use crate::test_layer::missing;
use crate::test_layer::missing::{Certainty, Missing, Shortfall};
use gate_verdict::Checked;
use gate_verdict::report::{Case, Report};

/// The cases of `report` that fail or are skipped for want of something, as they do without the work.
pub(crate) fn shortfall<'s>(judge: &Judge<'_>, report: &'s Report) -> Shortfall<'s> {
    let has_loaded = report.cases.iter().any(|case| !case.test.is_whole_file());
    let mut shortfall = Shortfall::default();
    for case in report.cases.iter().filter(|case| !case.passed()) {
        let is_listed = judge.with_tolerance(|tolerance| tolerance.lists_test_or_file(case));
        let is_accepted = is_listed && report.is_whole() && has_loaded;
        if !is_accepted && let Some(found) = lacked_by(judge, case, has_loaded) {
            shortfall.add(found, case);
        }
    }
    shortfall
}

fn lacked_by(judge: &Judge<'_>, case: &Case, has_loaded: bool) -> Option<(Missing, Certainty)> {
    let old = judge.before.counterpart(case).filter(|old| !old.passed())?;
    if case.skip().is_some() {
        return if old.skip().is_some() { judge.diagnosis.of(case) } else { None };
    }
    let (before, now) =
        (old.failure().and_then(|_| judge.diagnosis.of(old)), judge.diagnosis.of(case));
    let is_the_task = judge.scope.settings.must_pass.is_none()
        || judge.is_named(case)
        || !judge.scope.runner.reports_each_test();
    let is_same_failure =
        old.failure().is_some() && old.test.is_whole_file() == case.test.is_whole_file();
    // A failure that would be excused must surely be the code's own. One that is held against the work need not.
    if !is_the_task && is_same_failure {
        return before.or(now);
    }
    let least = if has_loaded { Certainty::Certain } else { Certainty::Possible };
    let (missing, certainty) = now.filter(|(_, certainty)| *certainty >= least)?;
    // A test whose file did not load has had no chance to show what it needs.
    let is_newly_loaded =
        !is_same_failure && old.failure().is_some() && !judge.run.is_added(&case.test.path());
    let is_unchanged_need = before.is_some_and(|(earlier, _)| earlier == missing);
    (is_unchanged_need
        || is_newly_loaded && matches!(missing, Missing::Server(_) | Missing::Variable(_)))
    .then_some((missing, certainty))
}

/// For a run that stopped without a report of why, or that never began since `sandbox.prepare` failed.
pub(crate) fn check_start(judge: &Judge<'_>, last_lines: &str) -> Checked {
    let (before, now) =
        (missing::failed_run(&judge.baseline.last_lines), missing::failed_run(last_lines));
    let lack = |case: &Case| {
        judge.diagnosis.of(case).filter(|(_, certainty)| *certainty >= Certainty::Certain)
    };
    let mut shortfall = Shortfall::default();
    if let Some(found) = lack(&now)
        .filter(|found| !judge.baseline.report.is_whole() && Some(found) == lack(&before).as_ref())
    {
        shortfall.add(found, &now);
    }
    shortfall.error(judge.run.task_spec).map_or(Ok(()), |error| Err(error.into()))
}
