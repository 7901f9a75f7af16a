//! L3: the lock holds, and the tests pass, judged one by one against the baseline's run.

mod additions;
mod baseline;
mod baseline_cache;
mod baseline_on_demand;
mod examples;
mod excuses;
mod failures;
mod held_back;
mod hidden;
mod judge;
mod missing;
mod presence;
mod project_script;
mod runner_choice;
mod scope;
mod selector;
mod skips;
mod suite;

pub(crate) use baseline::run_baseline;
pub use runner_choice::likely_runners;
pub(crate) use scope::TestScope;

use crate::rules::Prior;
use crate::run::Run;
use gate_contract::{Layer, NewTests};
use gate_ecosystem::{Scope, Selection};
use gate_exec::TreeView;
use gate_snapshot::Tree;
use gate_verdict::report::{Case, Test};
use gate_verdict::{Checked, Code, Note, Stop, TestSummary, wording};
use held_back::HeldBack;
use judge::Judge;
use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;
use suite::{Suite, SuiteRun};

/// More regressions than this at once are not flakiness.
const MOST_RERUN: usize = 10;
const MOST_LISTED_FAILURES: usize = 1000;

pub(crate) fn check(run: &Run<'_>) -> Checked<Option<String>> {
    let Some(mut scope) = TestScope::of(run.task_spec, run.languages).transpose()? else {
        return Ok(None);
    };
    run.step(Layer::L3, "checking the lock");
    let mut held = held_back::check(run, &scope)?;
    run.check_packages()?;
    let mut baseline = baseline::for_attempt(run, &scope)?;
    if let Some(wider) = scope.widened(&baseline.report, &*run.task_spec.baseline) {
        wider.remember_reported();
        (held, scope) = (held_back::check(run, &wider)?, wider);
    }
    baseline_cache::build_on(&run.executor, &baseline);
    // Whether an example may be edited depends on how it went.
    if !baseline.is_complete() && Judge::new(run, &scope, &baseline).has_edited_examples()? {
        baseline = baseline_on_demand::complete(run, &scope)?;
    }
    Judge::new(run, &scope, &baseline).check_examples()?;
    let mut first = Judge::new(run, &scope, &baseline).execute_first(&held)?;
    // New test files that only the configuration names have run with the locked ones, which they must not.
    if let Some(wider) = first.as_ref().and_then(|first| scope.widened(&first.report, run.snapshot))
    {
        (held, scope) = (held_back::check(run, &wider)?, wider);
        first = Judge::new(run, &scope, &baseline).execute_first(&held)?;
    }
    if let Some(first) = &first {
        baseline = baseline_on_demand::enough_for(run, &scope, baseline, first)?;
    }

    let warnings = run.warnings.borrow().len();
    match judge_suites(&Judge::new(run, &scope, &baseline), &held, first.clone()) {
        // The baseline's own results may excuse it.
        Err(Stop::Rejected(_)) if !baseline.is_complete() => {
            run.warnings.borrow_mut().truncate(warnings);
            judge_suites(
                &Judge::new(run, &scope, &*baseline_on_demand::complete(run, &scope)?),
                &held,
                first,
            )
            .map(Some)
        }
        result => result.map(Some),
    }
}

/// `first` is the run of the locked tests, if there are any.
fn judge_suites(judge: &Judge<'_>, held: &HeldBack, first: Option<Rc<Suite>>) -> Checked<String> {
    let (run, scope) = (judge.run, judge.scope);
    let must_fail = scope.settings.new == NewTests::MustFail;
    let mut suites: Vec<Rc<Suite>> = Vec::new();
    if let Some(first) = first {
        suites.push(judge.judge_locked(held, first).map_err(|stop| held.supplied.explain(stop))?);
    }
    let mut extras = Vec::new();
    if must_fail {
        extras.push(judge.run_must_fail(held)?);
    } else if scope.is_self_tested() || !held.is_empty() {
        suites.push(Rc::new(judge.run_additions(held, suites.first().map(Rc::as_ref))?));
    }
    let cases = distinct_cases(suites.iter().map(Rc::as_ref));
    if let Some(last) = suites.last() {
        selector::check_must_pass(run, scope, &cases)?;
        if !must_fail {
            judge.check_any_passed(&cases, last)?;
        }
    }
    let tolerated: Vec<&String> =
        cases.iter().filter(|case| case.failure().is_some()).map(|case| &case.id).collect();
    if !tolerated.is_empty() {
        run.warn(Note::new(
            Code::ToleratedFailure,
            format!("still failing, as at the baseline: {}", wording::some_of(tolerated)),
        ));
    }
    extras.extend(judge.run_hidden(held, &cases)?);

    let [passed, failed, skipped] = count_outcomes(cases);
    let counts = [(passed, "passed"), (failed, "failed as before"), (skipped, "skipped")]
        .into_iter()
        .filter(|(count, _)| *count > 0);
    Ok(counts
        .map(|(count, what)| format!("{count} {what}"))
        .chain(extras)
        .collect::<Vec<_>>()
        .join(", "))
}

impl Judge<'_> {
    fn execute(
        &self,
        log: Option<&str>,
        tree_view: &TreeView,
        tests_from: &dyn Tree,
        selection: &Selection,
        partial: bool,
    ) -> Checked<Suite> {
        SuiteRun {
            executor: &self.run.executor,
            scope: self.scope,
            tree_view,
            tests_from,
            selection,
            partial,
            only_list: false,
            log,
        }
        .run()
    }

    /// `None` when the baseline has no tests.
    fn execute_first(&self, held: &HeldBack) -> Checked<Option<Rc<Suite>>> {
        if self.scope.is_self_tested() {
            return Ok(None);
        }
        let first = self.execute_locked(held, "tests", &Selection::All);
        if let Err(Stop::Rejected(rejection)) = &first {
            self.check_start(&rejection.evidence)?;
        }
        first.map(Some)
    }

    /// Runs the baseline's tests on the delivered code.
    fn execute_locked(
        &self,
        held: &HeldBack,
        log: &str,
        selection: &Selection,
    ) -> Checked<Rc<Suite>> {
        self.run.step(Layer::L3, format!("running the {log}"));
        let partial = !held.is_empty() || *selection != Selection::All;
        self.execute(
            Some(log),
            &held.locked_tree_view(),
            &*self.run.task_spec.baseline,
            selection,
            partial,
        )
        .map(Rc::new)
    }

    /// Returns the run that counts, which is another if `suite` was flaky.
    fn judge_locked(&self, held: &HeldBack, mut suite: Rc<Suite>) -> Checked<Rc<Suite>> {
        let execute = |log: &str, selection: &Selection| {
            let suite = self.execute_locked(held, log, selection)?;
            self.check_writes(&suite).map(|()| suite)
        };
        self.check_writes(&suite)?;
        self.check_trust(&suite)?;

        let blocking = self.blocking(&suite.report);
        let is_regression = |case: &&Case| {
            !case.test.is_whole_file() && matches!(self.before.prior(case), Prior::Passed)
        };
        let suspects: BTreeSet<Test> = blocking.iter().map(|case| case.test.clone()).collect();
        if (1..=MOST_RERUN).contains(&suspects.len()) && blocking.iter().all(is_regression) {
            let alone = execute(
                "failed tests alone",
                &Selection::Tests(suspects.iter().cloned().collect()),
            )?;
            let passed_alone = |test: &Test| {
                alone.report.cases.iter().any(|case| case.test == *test && case.passed())
            };
            if alone.report.is_whole()
                && self.blocking(&alone.report).is_empty()
                && suspects.iter().all(passed_alone)
            {
                suite = execute("tests again", &Selection::All)?;
                self.check_trust(&suite)?;
                for test in suspects.iter().filter(|_| self.blocking(&suite.report).is_empty()) {
                    let message = format!(
                        "{test} is flaky: it failed, then passed alone and in a second run of the suite"
                    );
                    let note = Note::new(Code::FlakyTest, message).at(&test.file, None);
                    self.run.warn(Note { test: Some(test.to_string()), ..note });
                }
            }
        }
        self.record(&suite.report.cases.iter().collect::<Vec<_>>());
        let failed = self.blocking(&suite.report);
        let edited: Vec<_> = held
            .edited_tests
            .iter()
            .filter(|path| failed.iter().any(|case| case.test.path() == **path))
            .cloned()
            .collect();
        let remark = format!(
            " It ran as it was before your edit of {}. A test that is meant to change needs a person's approval: dispute the task, or pass --unlock to `gate check`.",
            wording::some_of(&edited)
        );
        let remark = if edited.is_empty() { "" } else { &remark };
        self.run.failed_originals.replace(edited);
        self.check_results(&suite, |_| true).map_err(|stop| stop.with_more_advice(remark))?;
        Ok(suite)
    }

    /// What every trusted run must satisfy. `expected` picks the files whose known tests it must have run.
    fn check_results(
        &self,
        suite: &Suite,
        expected: impl Fn(&gate_snapshot::RelPath) -> bool,
    ) -> Checked {
        let shortfall = self.shortfall(&suite.report);
        let lacking: HashSet<&String> = shortfall.cases().map(|case| &case.id).collect();
        let mut blocking = self.blocking(&suite.report);
        blocking.retain(|case| !lacking.contains(&case.id));
        if !blocking.is_empty() {
            return Err(self.reject_failures(suite, &blocking).into());
        }
        if let Some(error) = shortfall.error(self.run.task_spec) {
            return Err(error.into());
        }
        self.check_skips(suite)?;
        self.check_presence(suite, expected)?;
        self.check_agreement(suite)
    }

    /// Puts the counts into the verdict, and compares them with the last attempt's.
    fn record(&self, cases: &[&Case]) {
        let failing: BTreeSet<String> = cases
            .iter()
            .filter(|case| case.failure().is_some())
            .map(|case| case.test.to_string())
            .collect();
        let [passed, failed, skipped] = count_outcomes(cases.iter().copied());
        let listed = |tests: Vec<&String>| {
            tests
                .into_iter()
                .take(MOST_LISTED_FAILURES)
                .map(|test| wording::clip(test, 300))
                .collect()
        };
        let mut summary = TestSummary {
            passed,
            failed,
            skipped,
            failing: listed(failing.iter().collect()),
            ..TestSummary::default()
        };
        if let Some(previous) = self.run.previous_tests {
            let passing: BTreeSet<String> = cases
                .iter()
                .filter(|case| case.passed())
                .flat_map(|case| [case.test.to_string(), case.test.file.clone()])
                .collect();
            let failed_before = |test: &&String| {
                previous
                    .failing
                    .iter()
                    .any(|old| old == *test || test.starts_with(&format!("{old}::")))
            };
            let (still_failing, newly_broken) = failing.iter().partition(failed_before);
            (summary.still_failing, summary.newly_broken) =
                (listed(still_failing), listed(newly_broken));
            summary.fixed = listed(
                previous
                    .failing
                    .iter()
                    .filter(|test| passing.contains(*test) && !failing.contains(*test))
                    .collect(),
            );
        }
        self.run.tests.replace(Some(summary));
    }
}

/// The cases of `suites`. A test that ran more than once counts as its last run has it.
fn distinct_cases<'a>(suites: impl IntoIterator<Item = &'a Suite>) -> Vec<&'a Case> {
    let mut cases: Vec<&Case> = Vec::new();
    for suite in suites {
        let rerun: BTreeSet<&Test> = suite.report.cases.iter().map(|case| &case.test).collect();
        cases.retain(|case| !rerun.contains(&case.test));
        cases.extend(&suite.report.cases);
    }
    cases
}

/// Passed, failed and skipped.
fn count_outcomes<'a>(cases: impl IntoIterator<Item = &'a Case>) -> [u32; 3] {
    let mut counts = [0; 3];
    for case in cases {
        counts[if case.passed() {
            0
        } else if case.failure().is_some() {
            1
        } else {
            2
        }] += 1;
    }
    counts
}
