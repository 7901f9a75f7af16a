//! Every test that is known from the baseline has a result.

use super::files::Files;
use super::index::Index;
use super::parameters;
use gate_snapshot::RelPath;
use gate_verdict::FailureKind;
use gate_verdict::report::{Case, Outcome, Report, Test};
use std::collections::BTreeSet;

/// What a run has less of than it must.
#[derive(Debug, PartialEq)]
pub(crate) enum Loss {
    /// The test, or its case with this id, did not run.
    Missing(String),
    /// It went with the code that it tests.
    Removed,
    FewerCases {
        now: usize,
        before: usize,
    },
    /// None of the parameters with which it failed is tried now.
    SwappedItsFailures,
}

/// The tests that a run must report: those that the baseline ran or found, and those declared by the files that it did
/// not get to load. `report` is the run's own, which knows what the configuration leaves out.
pub(crate) fn required_tests(
    baseline: &Report,
    before: &Index<'_>,
    report: &Report,
    files: &dyn Files,
) -> BTreeSet<Test> {
    let mut known: BTreeSet<Test> =
        before.by_test.keys().copied().chain(&baseline.unreported).cloned().collect();
    let loaded: BTreeSet<RelPath> =
        known.iter().filter(|test| !test.is_example()).map(Test::path).collect();
    for path in files.files_with_tests().iter().filter(|path| !loaded.contains(path)) {
        if !baseline.is_whole() || before.covering(&Test::whole_file(path)).is_some() {
            known.extend(
                files.declared_tests(path).into_iter().filter(|test| !report.leaves_out(test)),
            );
        }
    }
    let is_no_test = |test: &Test| {
        before
            .cases_of(test)
            .iter()
            .filter_map(|case| case.failure())
            .any(|failure| failure.kind == FailureKind::DoesNotLoad)
    };
    known.retain(|test| !files.is_unlocked(&test.path()) && !is_no_test(test));
    known
}

pub(crate) struct Presence<'a> {
    pub before: &'a Index<'a>,
    pub now: &'a Index<'a>,
    pub files: &'a dyn Files,
    /// Whether the task is to make this case of the baseline pass.
    pub is_target: &'a dyn Fn(&Case) -> bool,
}

impl Presence<'_> {
    pub fn losses<'t>(&self, required: &'t BTreeSet<Test>) -> Vec<(&'t Test, Loss)> {
        let is_changed = |test: &Test| self.files.is_changed(&test.path());
        let new_tests =
            self.now.by_test.keys().filter(|test| is_changed(test) && !required.contains(test));
        let arrived: BTreeSet<&str> = new_tests.map(|test| test.short_name()).collect();
        let mut losses = Vec::new();
        for test in required {
            if !self.now.cases_of(test).is_empty() {
                losses.extend(self.lost_cases(test).into_iter().map(|loss| (test, loss)));
                continue;
            }
            let has_moved = is_changed(test) && arrived.contains(test.short_name());
            if has_moved || self.now.covering(test).is_some() {
                continue;
            }
            // The lock has seen to it that its item went too.
            let is_removed =
                is_changed(test) && self.files.is_source(&test.path()) && self.may_go(test);
            losses.push((
                test,
                if is_removed { Loss::Removed } else { Loss::Missing(test.to_string()) },
            ));
        }
        losses
    }

    fn lost_cases(&self, test: &Test) -> Vec<Loss> {
        let (cases, old_cases) = (self.now.cases_of(test), self.before.cases_of(test));
        let fewer = Loss::FewerCases { now: cases.len(), before: old_cases.len() };
        match parameters::compare(old_cases, cases, self.is_target) {
            parameters::Change::None => Vec::new(),
            parameters::Change::Fewer => vec![fewer],
            parameters::Change::SwappedItsFailures => vec![Loss::SwappedItsFailures],
            parameters::Change::OnlyLostItsFailures => {
                let failed = old_cases.iter().filter(|case| case.failure().is_some());
                failed.map(|case| Loss::Missing(case.id.clone())).chain([fewer]).collect()
            }
        }
    }

    /// Removing a failing test together with its code doesn't turn it green.
    fn may_go(&self, test: &Test) -> bool {
        if !test.is_example() && self.files.still_defines(test) {
            return false;
        }
        match self.before.cases_of(test) {
            [] => !(self.is_target)(&Case {
                test: test.clone(),
                id: test.to_string(),
                outcome: Outcome::Passed,
            }),
            old_cases => {
                !old_cases.iter().any(|case| case.failure().is_some() && (self.is_target)(case))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::examples::{Project, names, report};
    use gate_verdict::Ending;

    fn losses(before: &str, now: &str, files: &Project) -> Vec<Loss> {
        let (baseline, report) = (report(before), report(now));
        let (before, now) = (&Index::of(&baseline), &Index::of(&report));
        let required = required_tests(&baseline, before, &report, files);
        Presence { before, now, files, is_target: &|_| true }
            .losses(&required)
            .into_iter()
            .map(|(_, loss)| loss)
            .collect()
    }

    #[test]
    fn declared_tests_are_required_only_where_the_baseline_could_not_show_them() {
        let files = Project { declared: "a::x a::y b::z", unlocked: "free", ..Project::default() };
        let required = |baseline: Report, now: Report| {
            names(&required_tests(&baseline, &Index::of(&baseline), &now, &files))
        };
        assert_eq!(required(report("+a::x +free::x"), report("")), "a::x");
        assert_eq!(required(report("-a"), report("")), "a::x a::y");
        assert_eq!(
            required(Report { ending: Ending::CutShort, ..report("+a::x") }, report("")),
            "a::x b::z"
        );
        assert_eq!(
            required(report("-a"), Report { left_out: vec![Test::whole_file("a")], ..report("") }),
            ""
        );
    }

    #[test]
    fn a_test_may_move_or_go_with_its_code() {
        let files =
            Project { edited: "src/a src/b", still_defined: "src/a::kept", ..Project::default() };
        let missing = |id: &str| vec![Loss::Missing(id.into())];
        for (before, now, expected) in [
            ("+a::x", "+a::x", vec![]),
            ("+a::x +a::y", "+a::y", missing("a::x")),
            ("+a::x", "-a", vec![]),
            ("+a::x", "+src/b::x", missing("a::x")),
            ("-src/a::x", "+src/b::x", vec![]),
            ("+src/a::x", "", vec![Loss::Removed]),
            ("-src/a::x", "", missing("src/a::x")),
            ("+src/a::kept", "", missing("src/a::kept")),
            (
                "+a::x[1] -a::x[2]",
                "+a::x[1]",
                vec![Loss::Missing("a::x[2]".into()), Loss::FewerCases { now: 1, before: 2 }],
            ),
        ] {
            assert_eq!(losses(before, now, &files), expected, "{before} and then {now}");
        }
    }
}
