//! The exit status says what the report says.

use gate_sandbox::End;
use gate_verdict::report::Report;

#[derive(Debug, PartialEq)]
pub(crate) enum Disagreement {
    SucceedsDespiteFailures,
    FailsOutsideTheTests,
}

/// `tolerated` is how the baseline's run ended, if no test failed there and the contract tolerates old failures.
pub(crate) fn disagreement(
    report: &Report,
    end: End,
    tolerated: Option<End>,
) -> Option<Disagreement> {
    let succeeds = end == End::Exited(0);
    if report.failures().next().is_some() {
        return succeeds.then_some(Disagreement::SucceedsDespiteFailures);
    }
    // Test runners fail when they find no test, which another rule deals with.
    let is_empty = report.cases.iter().all(|case| case.test.is_whole_file());
    if succeeds || is_empty || tolerated == Some(end) {
        return None;
    }
    Some(Disagreement::FailsOutsideTheTests)
}

#[cfg(test)]
mod tests {
    use super::Disagreement::*;
    use super::*;
    use crate::rules::examples::report;

    #[test]
    fn the_status_must_follow_from_the_report() {
        for (cases, status, tolerated, expected) in [
            ("+a::x", 0, None, None),
            ("-a::x", 1, None, None),
            ("-a::x", 0, Some(0), Some(SucceedsDespiteFailures)),
            ("+a::x", 1, None, Some(FailsOutsideTheTests)),
            ("+a::x", 1, Some(1), None),
            ("+a::x", 2, Some(1), Some(FailsOutsideTheTests)),
            ("~a", 5, None, None),
        ] {
            let found =
                disagreement(&report(cases), End::Exited(status), tolerated.map(End::Exited));
            assert_eq!(found, expected, "{cases} with {status}");
        }
    }
}
