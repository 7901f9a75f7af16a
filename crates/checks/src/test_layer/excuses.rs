//! Which failures are the work's, which are old, and which are the environment's.

use super::judge::Judge;
use super::missing;
use super::missing::{Certainty, Missing, Shortfall};
use crate::rules::tolerance::Tolerance;
use crate::secrets::Secrets;
use gate_ecosystem::Scope;
use gate_verdict::Checked;
use gate_verdict::report::{Case, Report};

impl Judge<'_> {
    /// The failures that the contract does not tolerate.
    pub fn blocking<'s>(&self, report: &'s Report) -> Vec<&'s Case> {
        self.with_tolerance(|tolerance| tolerance.blocking(&self.before, report))
    }

    fn with_tolerance<T>(&self, judge: impl FnOnce(&Tolerance<'_>) -> T) -> T {
        judge(&Tolerance {
            allows_old_failures: self.scope.settings.must_pass.is_some(),
            must_pass: &|case| self.is_named(case),
            lists: &|id| self.lists(id),
        })
    }

    fn lists(&self, id: &str) -> bool {
        // An id that the gate wrote there has its secrets masked.
        let masked = || {
            self.secrets
                .get_or_init(|| Secrets::of(self.run.task_spec, self.run.languages, None))
                .mask(id)
        };
        self.known_failures.contains(id)
            || self.known_failures.iter().any(|known| known.contains("***") && *known == masked())
    }

    /// Whether `must_pass` names this case or, for a file that did not load, one of the tests in it.
    fn is_named(&self, case: &Case) -> bool {
        let files = self
            .scope
            .files_with_tests()
            .filter(|file| case.test.is_whole_file() && file.is_within(&case.test.path()));
        let declared =
            files.flat_map(|file| self.scope.declared_tests(&*self.run.task_spec.baseline, file));
        let mut cases = declared
            .map(|test| Case { id: test.to_string(), test, outcome: case.outcome.clone() })
            .chain([case.clone()]);
        !self.targets.is_empty()
            && cases.any(|case| self.targets.iter().any(|target| target.selects(&case)))
    }

    /// The cases of `report` that fail or are skipped for want of something, as they do without the work.
    pub fn shortfall<'s>(&self, report: &'s Report) -> Shortfall<'s> {
        let has_loaded = report.cases.iter().any(|case| !case.test.is_whole_file());
        let mut shortfall = Shortfall::default();
        for case in report.cases.iter().filter(|case| !case.passed()) {
            let is_listed = self.with_tolerance(|tolerance| tolerance.lists_test_or_file(case));
            let is_accepted = is_listed && report.is_whole() && has_loaded;
            if let Some(found) = self.lacked_by(case, has_loaded).filter(|_| !is_accepted) {
                shortfall.add(found, case);
            }
        }
        shortfall
    }

    fn lacked_by(&self, case: &Case, has_loaded: bool) -> Option<(Missing, Certainty)> {
        let old = self.before.counterpart(case).filter(|old| !old.passed())?;
        if case.skip().is_some() {
            return self.diagnosis.of(case).filter(|_| old.skip().is_some());
        }
        let (before, now) =
            (old.failure().and_then(|_| self.diagnosis.of(old)), self.diagnosis.of(case));
        let is_the_task = self.scope.settings.must_pass.is_none() || self.is_named(case);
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
            !is_same_failure && old.failure().is_some() && !self.run.is_added(&case.test.path());
        let is_unchanged_need = before.is_some_and(|(earlier, _)| earlier == missing);
        (is_unchanged_need
            || is_newly_loaded && matches!(missing, Missing::Server(_) | Missing::Variable(_)))
        .then_some((missing, certainty))
    }

    /// For a run that stopped without a report of why, or that never began since `sandbox.prepare` failed.
    pub fn check_start(&self, last_lines: &str) -> Checked {
        let (before, now) =
            (missing::failed_run(&self.baseline.last_lines), missing::failed_run(last_lines));
        let lack = |case: &Case| {
            self.diagnosis.of(case).filter(|(_, certainty)| *certainty >= Certainty::Certain)
        };
        let mut shortfall = Shortfall::default();
        if let Some(found) = lack(&now).filter(|found| {
            !self.baseline.report.is_whole() && Some(found) == lack(&before).as_ref()
        }) {
            shortfall.add(found, &now);
        }
        shortfall.error(self.run.task_spec).map_or(Ok(()), |error| Err(error.into()))
    }
}
