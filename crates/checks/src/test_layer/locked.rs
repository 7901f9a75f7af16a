//! The baseline's tests on the delivered code.

use super::judging::{Judge, excuses, results, trust, writes};
use super::running::Runs;
use super::suite::Suite;
use crate::rules::flakiness;
use gate_ecosystem::{Scope, Selection};
use gate_snapshot::RelPath;
use gate_verdict::{Checked, Code, Note, Stop, wording};
use std::rc::Rc;

/// `None` when the baseline has no tests.
pub(super) fn run_first(runs: Runs<'_>, judge: &Judge<'_>) -> Checked<Option<Rc<Suite>>> {
    if runs.scope.is_self_tested() {
        return Ok(None);
    }
    let first = runs.locked("tests", &Selection::All);
    if let Err(Stop::Rejected(rejection)) = &first {
        excuses::check_start(judge, &rejection.evidence)?;
    }
    Ok(Some(Rc::new(first?)))
}

/// Returns the run that counts, which is another if `first` was flaky.
pub(super) fn check(runs: Runs<'_>, judge: &Judge<'_>, first: Rc<Suite>) -> Checked<Rc<Suite>> {
    writes::check(judge, &first)?;
    trust::check(judge, &first)?;
    let suite = run_again_if_flaky(runs, judge, &first)?.map_or(first, Rc::new);
    judge.record(&Vec::from_iter(&suite.report.cases));

    let failed = judge.blocking(&suite.report);
    let has_failed = |path: &&RelPath| failed.iter().any(|case| case.test.path() == **path);
    let edited: Vec<RelPath> = runs.held.edited_tests.iter().filter(has_failed).cloned().collect();
    let mut result = results::check(judge, &suite, |_| true);
    if !edited.is_empty() {
        let remark = format!(
            " It ran as it was before your edit of {}. A test that is meant to change needs a person's approval: dispute the task, or pass --unlock to `gate check`.",
            wording::some_of(&edited)
        );
        result = result.map_err(|stop| stop.with_more_advice(&remark));
    }
    runs.run.failed_originals.replace(edited);
    result.map(|()| suite)
}

/// A second run of the suite, if all that failed in `first` passes alone.
fn run_again_if_flaky(runs: Runs<'_>, judge: &Judge<'_>, first: &Suite) -> Checked<Option<Suite>> {
    let suspects = flakiness::suspects(&judge.before, &judge.blocking(&first.report));
    if suspects.is_empty() {
        return Ok(None);
    }
    let alone =
        runs.locked("failed tests alone", &Selection::Tests(suspects.iter().cloned().collect()))?;
    writes::check(judge, &alone)?;
    if !flakiness::all_passed(&suspects, &alone.report) || !judge.blocking(&alone.report).is_empty()
    {
        return Ok(None);
    }
    let again = runs.locked("tests again", &Selection::All)?;
    writes::check(judge, &again)?;
    trust::check(judge, &again)?;
    if judge.blocking(&again.report).is_empty() {
        for test in suspects {
            let message = format!(
                "{test} is flaky: it failed, then passed alone and in a second run of the suite"
            );
            let note = Note::new(Code::FlakyTest, message).at(&test.file, None);
            runs.run.warn(Note { test: Some(test.to_string()), ..note });
        }
    }
    Ok(Some(again))
}
