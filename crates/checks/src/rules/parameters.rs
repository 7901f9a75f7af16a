//! Dropping the parameters with which a test fails is no way to turn it green.

use gate_verdict::report::Case;

/// What has become of the sets of parameters of one test that ran in both runs.
#[derive(Debug, PartialEq)]
pub(crate) enum Change {
    None,
    Fewer,
    /// There are fewer, those that failed are gone, and no more pass than before.
    OnlyLostItsFailures,
    /// None of those that failed is tried now. This can't be told from random parameters.
    SwappedItsFailures,
}

/// `is_target` picks the baseline's cases that the task is to make pass.
pub(crate) fn compare(
    before: &[&Case],
    now: &[&Case],
    is_target: impl Fn(&Case) -> bool,
) -> Change {
    let passes = |cases: &[&Case]| cases.iter().filter(|case| case.passed()).count();
    let failed: Vec<&&Case> =
        before.iter().filter(|case| case.failure().is_some() && is_target(case)).collect();
    let are_gone =
        !failed.is_empty() && failed.iter().all(|old| now.iter().all(|case| case.id != old.id));
    match (now.len() < before.len(), are_gone) {
        (true, true) if passes(now) <= passes(before) => Change::OnlyLostItsFailures,
        (true, _) => Change::Fewer,
        (false, true) => Change::SwappedItsFailures,
        (false, false) => Change::None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::examples::report;

    #[test]
    fn losing_only_the_failing_parameters_is_told_from_other_changes() {
        for (before, now, is_target, expected) in [
            ("+a::x[1] -a::x[2]", "+a::x[1] +a::x[2]", true, Change::None),
            ("+a::x[1] -a::x[2]", "+a::x[1]", true, Change::OnlyLostItsFailures),
            ("+a::x[1] -a::x[2]", "+a::x[1]", false, Change::Fewer),
            ("+a::x[1] +a::x[2]", "+a::x[1]", true, Change::Fewer),
            ("-a::x[1] -a::x[2]", "+a::x[3]", true, Change::Fewer),
            ("+a::x[1] -a::x[2]", "+a::x[1] +a::x[3]", true, Change::SwappedItsFailures),
        ] {
            let (old, new) = (report(before), report(now));
            let found =
                compare(&Vec::from_iter(&old.cases), &Vec::from_iter(&new.cases), |_| is_target);
            assert_eq!(found, expected, "{before} and then {now}");
        }
    }
}
