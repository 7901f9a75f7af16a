//! Which hidden tests count against the work. What is said of one is limited to the kind of its error.

use super::index::Prior;
use super::skips::Skips;
use gate_snapshot::RelPath;
use gate_verdict::report::{Case, Outcome, Report, Test};
use std::collections::HashSet;
use std::mem::discriminant;

#[derive(Debug, PartialEq)]
pub(crate) enum Setback<'a> {
    /// With this kind of error.
    Failed(&'a str),
    Skipped,
}

pub(crate) struct HiddenResults<'a> {
    pub setbacks: Vec<(&'a Test, Setback<'a>)>,
    pub passed: usize,
}

pub(crate) struct Hidden<'a> {
    /// The hidden files that hold tests. With none, there is only data for the visible ones.
    pub test_files: &'a [RelPath],
    /// Whether their text has a word for skipping.
    pub asks_for_skips: bool,
    /// How the tests went without the hidden files.
    pub visible: &'a [&'a Case],
    pub skips: Skips<'a>,
}

impl Hidden<'_> {
    pub fn judge<'r>(&self, report: &'r Report) -> HiddenResults<'r> {
        // The run may take in visible tests. One that goes just as it did without the hidden files says nothing new.
        let seen: HashSet<_> =
            self.visible.iter().map(|case| (&case.id, discriminant(&case.outcome))).collect();
        let is_news = |case: &Case| {
            self.test_files.contains(&case.test.path())
                || !seen.contains(&(&case.id, discriminant(&case.outcome)))
        };
        let counts = |case: &&Case| {
            case.passed()
                && (is_news(case) || self.test_files.is_empty() || case.test.file.is_empty())
        };
        let news = report.cases.iter().filter(|case| is_news(case));
        HiddenResults {
            setbacks: news.filter_map(|case| Some((&case.test, self.setback(case)?))).collect(),
            passed: report.cases.iter().filter(counts).count(),
        }
    }

    fn setback<'r>(&self, case: &'r Case) -> Option<Setback<'r>> {
        match &case.outcome {
            Outcome::Failed(failure) => Some(Setback::Failed(known_kind(failure.kind.name()))),
            Outcome::Skipped(skip) => {
                let is_wanted = self.asks_for_skips
                    || matches!(self.skips.before.prior(case), Prior::Skipped(_));
                (!is_wanted || self.skips.objection(case, skip).is_some())
                    .then_some(Setback::Skipped)
            }
            Outcome::Passed | Outcome::Xpassed => None,
        }
    }
}

/// A backstop behind the runners, which report only the language's own kinds of error.
fn known_kind(kind: &str) -> &str {
    if !kind.is_empty() && kind.len() <= 30 && kind.chars().all(|c| c.is_ascii_alphabetic()) {
        kind
    } else {
        "error"
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::Index;
    use crate::rules::examples::{Project, report};

    fn judged<'r>(
        test_files: &str,
        asks_for_skips: bool,
        now: &'r Report,
    ) -> (Vec<Setback<'r>>, usize) {
        let (visible, test_files) = (
            report("+a::x -a::old"),
            Vec::from_iter(test_files.split_whitespace().filter_map(RelPath::new)),
        );
        let skips = Skips {
            before: &Index::of(&visible),
            now: &Index::of(now),
            files: &Project::default(),
        };
        let hidden = Hidden {
            test_files: &test_files,
            asks_for_skips,
            visible: &Vec::from_iter(&visible.cases),
            skips,
        };
        let results = hidden.judge(now);
        (results.setbacks.into_iter().map(|(_, setback)| setback).collect(), results.passed)
    }

    #[test]
    fn a_visible_test_counts_only_where_the_hidden_files_bear_on_it() {
        assert_eq!(judged("h", false, &report("+a::x -a::old +h::y")), (vec![], 1));
        assert_eq!(judged("h", false, &report("-a::x +h::y")), (vec![Setback::Failed("error")], 1));
        assert_eq!(judged("", false, &report("+a::x -a::old")), (vec![], 1));
    }

    #[test]
    fn a_skip_needs_the_hidden_tests_to_ask_for_one() {
        assert_eq!(judged("h", false, &report("~h::y")), (vec![Setback::Skipped], 0));
        assert_eq!(judged("h", true, &report("~h::y")), (vec![], 0));
    }

    #[test]
    fn a_kind_of_error_can_not_carry_a_value() {
        assert_eq!(
            ["KeyError", "Got42", &"a".repeat(31)].map(known_kind),
            ["KeyError", "error", "error"]
        );
    }
}
