//! Where the task is to write tests, each new one must fail on today's code.

use gate_snapshot::RelPath;
use gate_verdict::FailureKind;
use gate_verdict::report::{Case, Failure, Report, Test};
use std::collections::BTreeSet;

/// How the tests in the delivery's test files went.
pub(crate) struct NewTestResults<'a> {
    /// The files that did not load, each with whether that is for want of something yet to be written.
    pub unloaded: Vec<(&'a Case, bool)>,
    pub failing: BTreeSet<Test>,
    /// These prove nothing.
    pub not_failing: BTreeSet<Test>,
}

pub(crate) struct MustFail<'a> {
    /// The test files that the delivery added or edited.
    pub files: &'a [RelPath],
    /// The tests that are not new.
    pub old: &'a BTreeSet<Test>,
    /// The tests that a delivered file declares.
    pub declared: &'a dyn Fn(&RelPath) -> Vec<Test>,
    /// How the compiler says that a name is not there.
    pub name_not_found: &'a [&'a str],
}

impl MustFail<'_> {
    pub fn judge<'r>(&self, report: &'r Report) -> NewTestResults<'r> {
        let (mut unloaded, mut failing, mut others) =
            (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for case in &report.cases {
            let mut its_files =
                self.files.iter().filter(|file| file.is_within(&case.test.path())).peekable();
            if its_files.peek().is_none() {
                continue;
            }
            match case.failure() {
                Some(failure) if case.test.is_whole_file() => {
                    unloaded.push((case, self.lacks_a_name(failure)));
                    failing.extend(its_files.flat_map(self.declared));
                }
                Some(_) => _ = failing.insert(case.test.clone()),
                None => _ = others.insert(case.test.clone()),
            }
        }
        NewTestResults {
            unloaded,
            not_failing: &(&others - &failing) - self.old,
            failing: &failing - self.old,
        }
    }

    /// A test of what does not exist yet can't be imported or compiled. Any other error is the test's own.
    fn lacks_a_name(&self, failure: &Failure) -> bool {
        match failure.kind {
            FailureKind::MissingExport
            | FailureKind::MissingModule
            | FailureKind::MissingAttribute => true,
            FailureKind::DoesNotCompile => {
                self.name_not_found.iter().any(|words| failure.message.contains(words))
            }
            FailureKind::DoesNotLoad | FailureKind::Other(_) => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::examples::{names, report};
    use gate_verdict::report::Outcome;

    fn judged(report: &Report) -> NewTestResults<'_> {
        let test = |name: &str| Test { file: "a".into(), name: name.into() };
        let (files, old) = (&[RelPath::new("a").unwrap()], &[test("old")].into());
        MustFail {
            files,
            old,
            declared: &|_| vec![test("old"), test("new")],
            name_not_found: &["undefined"],
        }
        .judge(report)
    }

    #[test]
    fn a_new_test_fails_if_one_of_its_cases_does() {
        let report = report("+a::old -a::x[1] +a::x[2] +a::y ~a::z +b::y");
        let results = judged(&report);
        assert_eq!(
            (names(&results.failing), names(&results.not_failing)),
            ("a::x".into(), "a::y a::z".into())
        );
    }

    #[test]
    fn a_file_may_fail_to_load_only_for_want_of_a_name() {
        for (kind, message, expected) in [
            (FailureKind::MissingModule, "", true),
            (FailureKind::DoesNotCompile, "undefined: Total", true),
            (FailureKind::DoesNotCompile, "expected a brace", false),
            (FailureKind::other("TypeError"), "undefined", false),
        ] {
            let mut report = report("-a");
            report.cases[0].outcome = Outcome::Failed(Failure::new(kind, message, Vec::new()));
            let results = judged(&report);
            assert_eq!(
                (results.unloaded[0].1, names(&results.failing)),
                (expected, "a::new".into()),
                "{message}"
            );
        }
    }
}
