//! A test that passed at the baseline and fails now gets a second chance, in case it is flaky.

use super::index::{Index, Prior};
use gate_verdict::report::{Case, Report, Test};
use std::collections::BTreeSet;

/// More regressions than this at once are not flakiness.
const MOST_RERUN: usize = 10;

/// The tests to run again. Empty where one of the `blocking` failures would settle the verdict anyway.
pub(crate) fn suspects(before: &Index<'_>, blocking: &[&Case]) -> BTreeSet<Test> {
    let is_regression =
        |case: &&Case| !case.test.is_whole_file() && matches!(before.prior(case), Prior::Passed);
    let suspects: BTreeSet<Test> = blocking.iter().map(|case| case.test.clone()).collect();
    if suspects.len() <= MOST_RERUN && blocking.iter().all(is_regression) {
        suspects
    } else {
        BTreeSet::new()
    }
}

pub(crate) fn all_passed(suspects: &BTreeSet<Test>, rerun: &Report) -> bool {
    let has_passed =
        |test: &Test| rerun.cases.iter().any(|case| case.test == *test && case.passed());
    rerun.is_whole() && suspects.iter().all(has_passed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::examples::{names, report};

    fn suspects_after(before: &str, now: &str) -> BTreeSet<Test> {
        suspects(&Index::of(&report(before)), &Vec::from_iter(report(now).failures()))
    }

    #[test]
    fn only_a_few_regressions_are_run_again() {
        assert_eq!(names(&suspects_after("+a::x +a::y", "-a::x +a::y")), "a::x");
        assert_eq!(names(&suspects_after("+a::x -a::y", "-a::x -a::y")), "");
        assert_eq!(names(&suspects_after("+a::x", "-a")), "");
        let many = |mark: char| {
            (0..=MOST_RERUN).map(|index| format!("{mark}a::x{index} ")).collect::<String>()
        };
        assert_eq!(names(&suspects_after(&many('+'), &many('-'))), "");
    }

    #[test]
    fn a_suspect_that_is_skipped_or_absent_has_not_passed() {
        let suspects = suspects_after("+a::x", "-a::x");
        assert_eq!(
            ["+a::x", "~a::x", "+a::y"].map(|rerun| all_passed(&suspects, &report(rerun))),
            [true, false, false]
        );
    }
}
