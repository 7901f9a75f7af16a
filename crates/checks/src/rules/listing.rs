//! When a mere list of the baseline's tests, each taken to have passed, can stand for its run.

use gate_sandbox::End;
use gate_verdict::report::{Case, Report};
use std::collections::HashSet;

/// Whether the list has every file's tests.
pub(crate) fn is_usable(listed: &Report) -> bool {
    listed.is_whole()
        && !listed.cases.iter().any(|case| case.test.is_whole_file() && case.skip().is_none())
}

/// Whether `report`, of the same tests on the delivery, would be judged alike against the baseline's own results.
pub(crate) fn is_enough_for(listed: &Report, report: &Report, end: End) -> bool {
    fn ids(report: &Report, is_picked: fn(&Case) -> bool) -> HashSet<&str> {
        report.cases.iter().filter(|case| is_picked(case)).map(|case| case.id.as_str()).collect()
    }
    let has_lost_cases = report.cases.len() < listed.cases.len()
        || !ids(listed, |_| true).is_subset(&ids(report, |_| true));
    // Whether it was skipped before may depend on any test that ran ahead of it.
    let is_skipped = |case: &Case| case.skip().is_some();
    let has_other_skips = !ids(report, is_skipped).is_subset(&ids(listed, is_skipped));
    end == End::Exited(0)
        && report.failures().next().is_none()
        && !has_lost_cases
        && !has_other_skips
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::examples::report;

    #[test]
    fn a_list_is_enough_only_for_a_green_run_of_all_that_it_has() {
        let listed = report("+a::x ~a::y");
        for (now, status, expected) in [
            ("+a::x ~a::y", 0, true),
            ("+a::x +a::y +a::z", 0, true),
            ("+a::x ~a::y", 1, false),
            ("-a::x ~a::y", 0, false),
            ("~a::x ~a::y", 0, false),
            ("+a::z ~a::y", 0, false),
        ] {
            assert_eq!(
                is_enough_for(&listed, &report(now), End::Exited(status)),
                expected,
                "{now} with {status}"
            );
        }
        assert_eq!(["+a::x ~b", "+a::x -b"].map(|cases| is_usable(&report(cases))), [true, false]);
    }
}
