//! Finds what stands for a case in another run.

use gate_verdict::report::{Case, Failure, Outcome, Report, Skip, Test};
use std::collections::BTreeMap;
use std::mem::discriminant;

/// How a case went at the baseline.
#[derive(Clone, Copy)]
pub(crate) enum Prior<'a> {
    Passed,
    Failed(&'a Failure),
    /// Its file failed to load.
    Unloaded,
    Skipped(&'a Skip),
    Unknown,
}

/// Finds a run's cases by their test.
pub(crate) struct Index<'a> {
    pub by_test: BTreeMap<&'a Test, Vec<&'a Case>>,
    by_id: BTreeMap<&'a str, Vec<&'a Case>>,
    whole_files: Vec<&'a Case>,
}

impl<'a> Index<'a> {
    pub fn of(report: &'a Report) -> Self {
        let mut index =
            Self { by_test: BTreeMap::new(), by_id: BTreeMap::new(), whole_files: Vec::new() };
        for case in &report.cases {
            if case.test.is_whole_file() {
                index.whole_files.push(case);
            } else {
                index.by_test.entry(&case.test).or_default().push(case);
                index.by_id.entry(&case.id).or_default().push(case);
            }
        }
        index
    }

    pub fn cases_of(&self, test: &Test) -> &[&'a Case] {
        self.by_test.get(test).map_or(&[], Vec::as_slice)
    }

    /// The failure or the skip of a whole file or folder that stands for `test`.
    pub fn covering(&self, test: &Test) -> Option<&'a Case> {
        self.whole_files.iter().copied().find(|case| case.test.covers(test))
    }

    /// The case of this run that stands for `case`, of a later one. An id may be random, and then the test's others tell.
    pub fn counterpart(&self, case: &Case) -> Option<&'a Case> {
        let is_alike = |old: &&'a Case| discriminant(&old.outcome) == discriminant(&case.outcome);
        if case.test.is_whole_file() {
            let same =
                self.whole_files.iter().copied().filter(is_alike).find(|old| old.test == case.test);
            let inside = self
                .by_test
                .iter()
                .filter(|(test, _)| case.test.covers(test))
                .flat_map(|(_, cases)| cases);
            // Otherwise a whole file is held to the best of its tests.
            let best =
                || inside.copied().min_by_key(|old| (!old.passed(), old.failure().is_none()));
            return same
                .filter(|old| old.failure().is_some())
                .or_else(best)
                .or_else(|| self.covering(&case.test));
        }
        let namesakes = self
            .by_id
            .get(case.id.as_str())
            .map_or_else(|| self.cases_of(&case.test), Vec::as_slice);
        namesakes
            .iter()
            .copied()
            .find(is_alike)
            .or(namesakes.first().copied())
            .or_else(|| self.covering(&case.test))
    }

    /// How `case`, of a later run, went in this one.
    pub fn prior(&self, case: &Case) -> Prior<'a> {
        let Some(old) = self.counterpart(case) else { return Prior::Unknown };
        match &old.outcome {
            Outcome::Passed => Prior::Passed,
            Outcome::Xpassed => Prior::Unknown,
            Outcome::Failed(_) if old.test.is_whole_file() => Prior::Unloaded,
            Outcome::Failed(failure) => Prior::Failed(failure),
            Outcome::Skipped(skip) => Prior::Skipped(skip),
        }
    }
}
