//! The tests that the delivery added or edited. They prove nothing about the locked ones, and never run with them.

use super::judging::{Judge, failures, presence, results, trust};
use super::running::Runs;
use super::suite::Suite;
use crate::rules::Files;
use crate::rules::must_fail::{MustFail, NewTestResults};
use crate::rules::summary::distinct_cases;
use gate_contract::Layer;
use gate_ecosystem::Selection;
use gate_verdict::report::Test;
use gate_verdict::{Checked, Code, Note, Rejection, reject_each, wording};

/// Runs the tests as they were delivered. `locked` is the run of the baseline's tests, if it has any.
pub(super) fn check_passing(
    runs: Runs<'_>,
    judge: &Judge<'_>,
    locked: Option<&Suite>,
) -> Checked<Suite> {
    let Runs { run, held, .. } = runs;
    run.step(Layer::L3, "running the delivery's own tests");
    if locked.is_none() {
        run.warn(Note::new(
            Code::SelfTested,
            "the baseline has no tests, so the delivery is judged by its own",
        ));
    }
    let needs_all =
        held.affects_any_test() || locked.is_none_or(|locked| locked.report.measures_coverage);
    let suite = runs.delivered(&if needs_all {
        Selection::All
    } else {
        Selection::Files(held.test_files())
    })?;
    trust::check(judge, &suite)?;
    judge.record(&distinct_cases(locked.into_iter().chain([&suite]).map(|suite| &suite.report)));
    results::check(judge, &suite, |path| needs_all || held.edited_tests.contains(path))?;
    Ok(suite)
}

/// Runs the new tests on the baseline's code, where each must fail. Returns a few words on how many did.
pub(super) fn check_failing(runs: Runs<'_>, judge: &Judge<'_>) -> Checked<String> {
    let Runs { run, scope, held } = runs;
    run.step(Layer::L3, "running the new tests on the baseline's code");
    if held.test_files().is_empty() {
        return Err(no_new_test().into());
    }
    let suite = runs.new_on_old_code()?;
    trust::check(judge, &suite)?;
    presence::check(judge, &suite, |path| held.edited_tests.contains(path))?;
    if !scope.runner.reports_each_test() {
        return check_command_fails(judge, &suite);
    }

    let ran_before = judge.before.by_test.keys().copied().cloned();
    let language = run.languages.of_runner(scope.runner.name());
    let rule = MustFail {
        files: &held.test_files(),
        old: &ran_before
            .chain(held.edited_tests.iter().flat_map(|path| judge.files.declared_tests(path)))
            .collect(),
        declared: &|path| scope.declared_tests(run.snapshot, path),
        name_not_found: language.map_or(&[], |it| it.failure_signs.name_not_found),
    };
    let NewTestResults { unloaded, failing, not_failing } = rule.judge(&suite.report);
    for (case, lacks_a_name) in unloaded {
        if !lacks_a_name {
            return Err(failures::reject(judge, &suite, &[case]).into());
        }
        let cause =
            case.failure().map(|failure| wording::first_line(&failure.message)).unwrap_or_default();
        run.warn(Note::new(
            Code::TestLoadError,
            format!("the tests in {} count as failing because they can't load: {cause}", case.id),
        ));
    }
    if !suite.report.is_whole() {
        return Err(trust::stopped_early(judge, &suite).into());
    }
    let violation = |test: &Test| {
        let note = Note::new(Code::NewTestPasses, format!("{test} does not fail on today's code"))
            .at(&test.file, None);
        (note, format!("Make {test} demand the new behaviour, or remove it."))
    };
    reject_each(not_failing.iter().map(violation).collect())?;
    run.tests.borrow_mut().get_or_insert_default().failing_as_required =
        failing.iter().map(Test::to_string).collect();
    if failing.is_empty() {
        return Err(no_new_test().with_evidence(suite.last_lines()).into());
    }
    Ok(format!("{} failing as required", wording::count(failing.len(), "new test")))
}

/// With no result for each test, all that shows is whether the new tests make the command fail.
fn check_command_fails(judge: &Judge<'_>, suite: &Suite) -> Checked<String> {
    let Some(case) = suite.report.failures().next() else {
        let reason = "the tests' command passes with the new tests on today's code";
        let hint = "Make them demand the new behaviour, and see that the command runs them.";
        return Err(Rejection::new(Code::NewTestPasses, reason, hint).into());
    };
    judge.run.tests.borrow_mut().get_or_insert_default().failing_as_required =
        vec![case.id.clone()];
    Ok("the new tests make it fail as required".to_owned())
}

fn no_new_test() -> Rejection {
    let hint = "This task is to write tests that today's code fails. Add them in a file that the runner collects.";
    Rejection::new(Code::NoTests, "the delivery has no new test", hint)
}
