//! Counts how the tests went, and compares that with the last attempt.

use gate_verdict::report::{Case, Outcome, Report, Test};
use gate_verdict::{TestSummary, wording};
use std::collections::BTreeSet;

const MOST_LISTED_FAILURES: usize = 1000;

/// The cases of several runs. A test that ran more than once counts as its last run has it.
pub(crate) fn distinct_cases<'a>(reports: impl IntoIterator<Item = &'a Report>) -> Vec<&'a Case> {
    let mut cases: Vec<&Case> = Vec::new();
    for report in reports {
        let rerun: BTreeSet<&Test> = report.cases.iter().map(|case| &case.test).collect();
        cases.retain(|case| !rerun.contains(&case.test));
        cases.extend(&report.cases);
    }
    cases
}

/// Passed, failed and skipped.
pub(crate) fn count_outcomes<'a>(cases: impl IntoIterator<Item = &'a Case>) -> [u32; 3] {
    let (mut passed, mut failed, mut skipped) = (0, 0, 0);
    for case in cases {
        match case.outcome {
            Outcome::Passed | Outcome::Xpassed => passed += 1,
            Outcome::Failed(_) => failed += 1,
            Outcome::Skipped(_) => skipped += 1,
        }
    }
    [passed, failed, skipped]
}

pub(crate) fn summarise(cases: &[&Case], previous: Option<&TestSummary>) -> TestSummary {
    let failing: BTreeSet<String> = cases
        .iter()
        .filter(|case| case.failure().is_some())
        .map(|case| case.test.to_string())
        .collect();
    let [passed, failed, skipped] = count_outcomes(cases.iter().copied());
    let summary = TestSummary {
        passed,
        failed,
        skipped,
        failing: listed(&failing),
        ..TestSummary::default()
    };
    let Some(previous) = previous else { return summary };
    let passed_cases = cases.iter().filter(|case| case.passed());
    let passing: BTreeSet<String> =
        passed_cases.flat_map(|case| [case.test.to_string(), case.test.file.clone()]).collect();
    let failed_before = |test: &&String| {
        previous.failing.iter().any(|old| old == *test || test.starts_with(&format!("{old}::")))
    };
    let (still_failing, newly_broken): (Vec<_>, Vec<_>) = failing.iter().partition(failed_before);
    let fixed =
        previous.failing.iter().filter(|test| passing.contains(*test) && !failing.contains(*test));
    TestSummary {
        fixed: listed(fixed),
        still_failing: listed(still_failing),
        newly_broken: listed(newly_broken),
        ..summary
    }
}

fn listed<'a>(tests: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    tests.into_iter().take(MOST_LISTED_FAILURES).map(|test| wording::clip(test, 300)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::examples::report;

    #[test]
    fn the_last_run_of_a_test_counts() {
        let runs = [report("-a::x[1] -a::x[2] ~a::y"), report("+a::x[1] +b::z")];
        assert_eq!(count_outcomes(distinct_cases(&runs)), [2, 0, 1]);
    }

    #[test]
    fn failures_are_compared_with_the_last_attempts() {
        let (before, now) = (report("-a::x -a::y +a::z -b"), report("+a::x -a::y -a::z -b::w"));
        let previous = summarise(&distinct_cases([&before]), None);
        let summary = summarise(&distinct_cases([&now]), Some(&previous));
        assert_eq!(summary.fixed, ["a::x"]);
        assert_eq!(summary.still_failing, ["a::y", "b::w"]);
        assert_eq!(summary.newly_broken, ["a::z"]);
    }
}
