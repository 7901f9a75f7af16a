//! L3: the lock holds, and the tests pass, judged one by one against the baseline's run.
//!
//! `running` runs the tests, and `judging` applies the rules to what came of that. `locked`, `additions` and `hidden` each
//! take one kind of test through both.

mod additions;
mod baseline;
mod baseline_cache;
mod baseline_on_demand;
mod held_back;
mod hidden;
mod judging;
mod locked;
mod missing;
mod project_script;
mod runner_choice;
mod running;
mod scope;
mod suite;

pub(crate) use baseline::run_baseline;
pub use runner_choice::likely_runners;
pub(crate) use scope::TestScope;

use crate::rules::summary::{count_outcomes, distinct_cases};
use crate::run::Run;
use gate_contract::{Layer, NewTests};
use gate_ecosystem::Scope;
use gate_verdict::{BaselineRun, Checked, Code, Note, Stop, wording};
use held_back::HeldBack;
use judging::{Judge, examples, results};
use running::Runs;
use std::rc::Rc;
use suite::Suite;

pub(crate) fn check(run: &Run<'_>) -> Checked<Option<String>> {
    let Some(mut scope) = TestScope::of(run.task_spec, run.languages).transpose()? else {
        return Ok(None);
    };
    run.step(Layer::L3, "checking the lock");
    let mut held = held_back::check(run, &scope)?;
    run.check_packages()?;
    let mut baseline = baseline_on_demand::for_attempt(run, &scope)?;
    if let Some(wider) = scope.widened(&baseline.report, &*run.task_spec.baseline) {
        wider.remember_reported();
        (held, scope) = (held_back::check(run, &wider)?, wider);
    }
    baseline_cache::build_on(&run.executor, &baseline);
    // Whether an example may be edited depends on how it went.
    if !baseline.is_complete() && examples::are_edited(&Judge::new(run, &scope, &baseline))? {
        baseline = baseline_on_demand::complete(run, &scope)?;
    }
    examples::check(&Judge::new(run, &scope, &baseline))?;

    let run_first = |scope: &TestScope<'_>, held: &HeldBack| {
        locked::run_first(Runs { run, scope, held }, &Judge::new(run, scope, &baseline))
    };
    let mut first = run_first(&scope, &held)?;
    // New test files that only the configuration names have run with the locked ones, which they must not.
    if let Some(wider) = first.as_ref().and_then(|first| scope.widened(&first.report, run.snapshot))
    {
        (held, scope) = (held_back::check(run, &wider)?, wider);
        first = run_first(&scope, &held)?;
    }
    if let Some(first) = &first {
        baseline = baseline_on_demand::enough_for(run, &scope, baseline, first)?;
    }

    let (runs, warnings) = (Runs { run, scope: &scope, held: &held }, run.warnings.borrow().len());
    match check_against(runs, &baseline, first.clone()) {
        // The baseline's own results may excuse it.
        Err(Stop::Rejected(_)) if !baseline.is_complete() => {
            run.warnings.borrow_mut().truncate(warnings);
            check_against(runs, &*baseline_on_demand::complete(run, &scope)?, first).map(Some)
        }
        result => result.map(Some),
    }
}

/// `first` is the run of the locked tests, if there are any.
fn check_against(
    runs: Runs<'_>,
    baseline: &BaselineRun,
    first: Option<Rc<Suite>>,
) -> Checked<String> {
    let Runs { run, scope, held } = runs;
    let (judge, must_fail) =
        (&Judge::new(run, scope, baseline), scope.settings.new == NewTests::MustFail);
    let (mut suites, mut extras) = (Vec::new(), Vec::new());
    if let Some(first) = first {
        suites.push(locked::check(runs, judge, first).map_err(|stop| held.supplied.explain(stop))?);
    }
    if must_fail {
        // Of several suites, one with new tests is enough.
        if run.task_spec.contract.tests.len() == 1 || !held.test_files().is_empty() {
            extras.push(additions::check_failing(runs, judge)?);
        }
    } else if scope.is_self_tested() || !held.is_empty() {
        suites.push(Rc::new(additions::check_passing(
            runs,
            judge,
            suites.first().map(Rc::as_ref),
        )?));
    }
    let cases = distinct_cases(suites.iter().map(|suite| &suite.report));
    if let Some(last) = suites.last() {
        results::check_must_pass(judge, &cases)?;
        if !must_fail {
            results::check_any_passed(judge, &cases, last)?;
        }
    }
    let tolerated: Vec<&String> =
        cases.iter().filter(|case| case.failure().is_some()).map(|case| &case.id).collect();
    if !tolerated.is_empty() {
        let message = format!("still failing, as at the baseline: {}", wording::some_of(tolerated));
        run.warn(Note::new(Code::ToleratedFailure, message));
    }
    extras.extend(hidden::check(runs, judge, &cases)?);
    if !scope.runner.reports_each_test() {
        let weaker = "the command passed (a weaker check: only its exit status is known, and no test's result)";
        return Ok([weaker.to_owned()].into_iter().chain(extras).collect::<Vec<_>>().join(", "));
    }
    let [passed, failed, skipped] = count_outcomes(cases);
    let counts = [(passed, "passed"), (failed, "failed as before"), (skipped, "skipped")];
    let parts = counts
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{count} {what}"));
    Ok(parts.chain(extras).collect::<Vec<_>>().join(", "))
}
