//! Which failures are old ones that the contract tolerates.

use super::index::{Index, Prior};
use gate_verdict::report::{Case, Report};

/// What the contract says of failures.
pub(crate) struct Tolerance<'a> {
    /// It has `must_pass`, so any other test may go on failing.
    pub allows_old_failures: bool,
    pub must_pass: &'a dyn Fn(&Case) -> bool,
    /// Whether `known_failures` has this id or file.
    pub lists: &'a dyn Fn(&str) -> bool,
}

impl Tolerance<'_> {
    pub fn lists_test_or_file(&self, case: &Case) -> bool {
        self.lists_test(case) || (self.lists)(&case.test.file)
    }

    fn lists_test(&self, case: &Case) -> bool {
        (self.lists)(&case.id) || (self.lists)(&case.test.to_string())
    }

    /// The failures of `report` that are not tolerated.
    pub fn blocking<'r>(&self, before: &Index<'_>, report: &'r Report) -> Vec<&'r Case> {
        let now = Index::of(report);
        let is_tolerated = |case: &Case| {
            let may_fail = self.allows_old_failures || self.lists_test_or_file(case);
            report.is_whole()
                && may_fail
                && !(self.must_pass)(case)
                && self.is_old(case, before, &now)
        };
        report.failures().filter(|case| !is_tolerated(case)).collect()
    }

    fn is_old(&self, case: &Case, before: &Index<'_>, now: &Index<'_>) -> bool {
        let failures = |run: &Index<'_>| {
            run.cases_of(&case.test).iter().filter(|it| it.failure().is_some()).count()
        };
        match before.prior(case) {
            // Ids may be random or repeated, so the test as a whole must be no worse either.
            Prior::Failed(_) => failures(now) <= failures(before),
            // One part of a file may fail to load while its other tests run, and those must still run.
            Prior::Unloaded if case.test.is_whole_file() => {
                let mut inside = before.by_test.keys().filter(|test| case.test.covers(test));
                inside.all(|test| !now.cases_of(test).is_empty())
            }
            // Once its file loads, only the contract can say that a test's failure is an old one.
            Prior::Unloaded => self.lists_test(case),
            Prior::Passed | Prior::Skipped(_) | Prior::Unknown => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::examples::report;

    fn blocking(before: &str, now: &Report, must_pass: Option<&str>, known: &str) -> String {
        let tolerance = Tolerance {
            allows_old_failures: must_pass.is_some(),
            must_pass: &|case| must_pass == Some(&case.id),
            lists: &|id| id == known,
        };
        let cases = tolerance.blocking(&Index::of(&report(before)), now);
        cases.iter().map(|case| case.id.as_str()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn only_what_failed_before_is_tolerated() {
        for (before, now, expected) in [
            ("-a::x +a::y", "-a::x +a::y", ""),
            ("-a::x +a::y", "-a::x -a::y", "a::y"),
            ("~a::x", "-a::x", "a::x"),
            ("+a::y", "+a::y -a::new", "a::new"),
            ("-a::x[1] +a::x[2]", "+a::x[1] -a::x[2]", "a::x[2]"),
            ("-a::x[7] +a::x[8]", "-a::x[3] +a::x[4]", ""),
            ("-a::x[7] +a::x[8]", "-a::x[3] -a::x[4]", "a::x[3] a::x[4]"),
            ("-a", "-a", ""),
            ("-a", "-a::x", "a::x"),
            ("+a::x -a::y", "-a", "a"),
            ("-a +a::x", "-a +a::x", ""),
            ("-a +a::x", "-a", "a"),
        ] {
            assert_eq!(
                blocking(before, &report(now), Some(""), ""),
                expected,
                "{before} and then {now}"
            );
        }
    }

    #[test]
    fn the_contract_decides_which_old_failures_count() {
        let failing = report("-a::x");
        assert_eq!(blocking("-a::x", &failing, None, ""), "a::x");
        assert_eq!(blocking("-a::x", &failing, Some("a::x"), "a::x"), "a::x");
        assert_eq!(blocking("-a::x", &failing, None, "a"), "");
        assert_eq!(blocking("+a::x", &failing, None, "a::x"), "a::x");
        assert_eq!(blocking("-a", &failing, Some(""), "a::x"), "");
        assert_eq!(blocking("-a", &failing, Some(""), "a"), "a::x");
    }

    #[test]
    fn a_run_that_stopped_early_excuses_nothing() {
        let cut_short = Report { ending: gate_verdict::Ending::CutShort, ..report("-a::x") };
        assert_eq!(blocking("-a::x", &cut_short, Some(""), ""), "a::x");
    }
}
