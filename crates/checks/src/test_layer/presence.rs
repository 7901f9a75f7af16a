//! Every test that is known from the baseline has a result.

use super::judge::Judge;
use super::suite::Suite;
use crate::rules::parameters::Change;
use crate::rules::{Index, parameters};
use gate_ecosystem::{Scope, defined_names};
use gate_snapshot::{RelPath, Tree};
use gate_verdict::report::{Case, Outcome, Test};
use gate_verdict::{Checked, Code, FailureKind, Note, Rejection, wording};
use std::collections::BTreeSet;

impl Judge<'_> {
    /// `expected` picks the files whose tests the run was to cover.
    pub fn check_presence(&self, suite: &Suite, expected: impl Fn(&RelPath) -> bool) -> Checked {
        let (now, known) = (Index::of(&suite.report), self.known_tests(suite));
        let is_changed = |test: &Test| self.run.snapshot.changes().contains_key(&test.path());
        let arrived: BTreeSet<&str> = now
            .by_test
            .keys()
            .filter(|test| is_changed(test) && !known.contains(test))
            .map(|test| test.short_name())
            .collect();
        let mut missing = Vec::new();
        for test in known.iter().filter(|test| expected(&test.path())) {
            let (cases, old_cases) = (now.cases_of(test), self.before.cases_of(test));
            let warn = |code, message: String| {
                self.run.warn(Note::new(code, message).at(&test.file, None))
            };
            if cases.is_empty() {
                let has_moved = is_changed(test) && arrived.contains(test.short_name());
                if now.covering(test).is_some() || has_moved {
                    continue;
                }
                if is_changed(test)
                    && self.scope.is_source(&test.path())
                    && self.may_go(test, old_cases)
                {
                    // The lock has seen to it that its item went too.
                    warn(Code::TestRemoved, format!("{test} went with the code that it tests"));
                } else {
                    missing.push((test, test.to_string()));
                }
                continue;
            }
            let change = parameters::compare(old_cases, cases, |case| self.is_target(case));
            if change == Change::OnlyLostItsFailures {
                let failed = old_cases.iter().filter(|case| case.failure().is_some());
                missing.extend(failed.map(|case| (test, case.id.clone())));
            }
            match change {
                Change::None => {}
                Change::Fewer | Change::OnlyLostItsFailures => {
                    let count = wording::count(cases.len(), "case");
                    warn(
                        Code::FewerCases,
                        format!("{test} has {count}, and had {}", old_cases.len()),
                    );
                }
                Change::SwappedItsFailures => {
                    let message = format!(
                        "none of the parameters with which {test} failed at the baseline is tried now"
                    );
                    warn(Code::FewerCases, message);
                }
            }
        }
        let Some((first, first_id)) = missing.first() else { return Ok(()) };
        let ids = wording::some_of(missing.iter().map(|(_, id)| id));
        let reason = format!("{} did not run: {ids}", wording::count(missing.len(), "known test"));
        let advice = if is_changed(first) {
            "You may add tests, but none may go or be switched off. Put it back under its old name."
        } else {
            "The test is unchanged, so something else in your work keeps it from being defined, built or collected. Undo that."
        };
        let hint = format!("{first_id} must still run. {advice}");
        let notes = missing.iter().map(|(test, id)| {
            Note::new(Code::TestMissing, format!("{id} did not run")).at(&test.file, None)
        });
        Err(Rejection::new(Code::TestMissing, reason, hint)
            .reproduced_by(self.reproduce(&[first]))
            .with_notes(notes)
            .into())
    }

    /// Whether the task is to make this case, which the baseline has, pass.
    fn is_target(&self, case: &Case) -> bool {
        self.scope.settings.must_pass.is_none()
            || self.targets.iter().any(|target| target.selects(case))
    }

    /// Removing a failing test together with its code doesn't turn it green.
    fn may_go(&self, test: &Test, old_cases: &[&Case]) -> bool {
        let unloaded = Case { test: test.clone(), id: test.to_string(), outcome: Outcome::Passed };
        let text = self.run.snapshot.text_or_empty(&test.path());
        if !test.is_example() && defined_names(&text).any(|name| name == test.short_name()) {
            false
        } else if old_cases.is_empty() {
            !self.is_target(&unloaded)
        } else {
            !old_cases.iter().any(|case| case.failure().is_some() && self.is_target(case))
        }
    }

    /// The tests that the baseline ran or found, and those declared by the files that it did not get to load.
    fn known_tests(&self, suite: &Suite) -> BTreeSet<Test> {
        let report = &self.baseline.report;
        let mut known: BTreeSet<Test> =
            self.before.by_test.keys().copied().chain(&report.unreported).cloned().collect();
        let loaded: BTreeSet<RelPath> =
            known.iter().filter(|test| !test.is_example()).map(Test::path).collect();
        for path in self.scope.files_with_tests().filter(|path| !loaded.contains(path)) {
            if !report.is_whole() || self.before.covering(&Test::whole_file(path)).is_some() {
                let declared = self.scope.declared_tests(&*self.run.task_spec.baseline, path);
                known.extend(declared.into_iter().filter(|test| !suite.report.leaves_out(test)));
            }
        }
        let is_no_test = |test: &Test| {
            self.before
                .cases_of(test)
                .iter()
                .filter_map(|case| case.failure())
                .any(|failure| failure.kind == FailureKind::DoesNotLoad)
        };
        known.retain(|test| !self.run.task_spec.unlocks(&test.path()) && !is_no_test(test));
        known
    }
}
