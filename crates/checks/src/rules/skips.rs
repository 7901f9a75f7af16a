//! A skip or an expected failure is accepted when the tests declare it, and not when the delivery brings it about.

use super::files::Files;
use super::index::{Index, Prior};
use gate_ecosystem::stem;
use gate_snapshot::RelPath;
use gate_verdict::report::{Case, FailedImport, Failure, Frame, Skip};
use std::path::Path;

/// As between `refund` and `refunds`.
const LEAST_LIKENESS: f64 = 0.8;

/// Why a skip is the delivery's doing.
#[derive(Debug, PartialEq)]
pub(crate) enum Objection {
    /// The tests skip when this changed file fails to import.
    BrokenImport(String),
    /// They skip for want of a module, and a new file was surely meant to be it.
    MisplacedModule {
        module: String,
        file: RelPath,
    },
    /// The code under test raises it at this place.
    RaisedByTheCode(String),
    PassedBefore,
    RanBefore,
    GotPastItBefore,
    /// A whole file is skipped that did not load before.
    FileNotShownToAskForIt,
    NotAskedFor,
}

/// What is worth a warning about a skip that is accepted.
#[derive(Debug, PartialEq)]
pub(crate) enum Remark {
    NewTest,
    FailedBefore,
    AbsentModule(String),
}

pub(crate) struct Skips<'a> {
    pub before: &'a Index<'a>,
    pub now: &'a Index<'a>,
    pub files: &'a dyn Files,
}

impl Skips<'_> {
    pub fn objection(&self, case: &Case, skip: &Skip) -> Option<Objection> {
        if self.files.is_unlocked(&case.test.path()) {
            return None;
        }
        let prior = self.before.prior(case);
        let old_skip = if let Prior::Skipped(old) = prior { Some(old) } else { None };
        self.broken_import(skip, old_skip)
            .or_else(|| self.misplaced_module(skip))
            .or_else(|| self.raised_by_the_code(skip, old_skip, prior))
            .or_else(|| self.against_the_baseline(case, skip, prior))
    }

    pub fn remark(&self, case: &Case, skip: &Skip) -> Option<Remark> {
        if self.files.is_added(&case.test.path()) {
            return Some(Remark::NewTest);
        }
        if let Prior::Failed(_) = self.before.prior(case) {
            return Some(Remark::FailedBefore);
        }
        self.absent_modules(skip).next().map(|import| Remark::AbsentModule(import.module.clone()))
    }

    fn broken_import(&self, skip: &Skip, old_skip: Option<&Skip>) -> Option<Objection> {
        if !skip
            .failed_imports
            .iter()
            .any(|import| import.file.is_some() && self.is_by_tests(import))
        {
            return None;
        }
        let new = skip
            .failed_imports
            .iter()
            .filter(|import| old_skip.is_none_or(|old| !old.failed_imports.contains(import)));
        let file =
            new.filter_map(|import| import.file.as_deref()).find(|file| self.is_changed(file))?;
        Some(Objection::BrokenImport(file.to_owned()))
    }

    fn misplaced_module(&self, skip: &Skip) -> Option<Objection> {
        self.absent_modules(skip).find_map(|import| {
            let name = import.module.rsplit('.').next()?;
            let is_near = |path: &RelPath| {
                path.as_path().extension() == Path::new(&import.importer).extension()
                    && strsim::normalized_damerau_levenshtein(&stem(path).to_lowercase(), name)
                        >= LEAST_LIKENESS
            };
            let file = self.files.added_sources().into_iter().find(is_near)?;
            Some(Objection::MisplacedModule { module: import.module.clone(), file })
        })
    }

    fn raised_by_the_code(
        &self,
        skip: &Skip,
        old_skip: Option<&Skip>,
        prior: Prior<'_>,
    ) -> Option<Objection> {
        let place = skip.raised_at.as_ref().filter(|place| self.files.is_source(&place.path()))?;
        let is_as_before = old_skip
            .and_then(|old| old.raised_at.as_ref())
            .is_some_and(|old| old.file == place.file);
        // A project may keep helpers for its tests among its source.
        let is_old_helper =
            !self.is_changed(&place.file) && matches!(prior, Prior::Unloaded | Prior::Unknown);
        (!is_as_before && !is_old_helper).then(|| Objection::RaisedByTheCode(place.to_string()))
    }

    fn against_the_baseline(
        &self,
        case: &Case,
        skip: &Skip,
        prior: Prior<'_>,
    ) -> Option<Objection> {
        let (is_a_mark, is_whole_file) = (skip.raised_at.is_none(), case.test.is_whole_file());
        let skips = |run: &Index<'_>| {
            run.cases_of(&case.test).iter().filter(|it| it.skip().is_some()).count()
        };
        let passes =
            |run: &Index<'_>| run.cases_of(&case.test).iter().filter(|it| it.passed()).count();
        let lost_passes =
            passes(self.now) < passes(self.before) && skips(self.now) > skips(self.before);
        match prior {
            Prior::Passed if is_whole_file || lost_passes => Some(Objection::PassedBefore),
            Prior::Skipped(_) if !is_whole_file && lost_passes => Some(Objection::PassedBefore),
            // The mark's condition was false at the baseline, and the delivery is all that has changed.
            Prior::Failed(_) if is_a_mark || is_whole_file || self.is_changed(&case.test.file) => {
                Some(Objection::RanBefore)
            }
            Prior::Failed(failure)
                if skip.raised_at.as_ref().is_some_and(|place| got_past(failure, place)) =>
            {
                Some(Objection::GotPastItBefore)
            }
            Prior::Unloaded if is_a_mark && is_whole_file => {
                Some(Objection::FileNotShownToAskForIt)
            }
            Prior::Unloaded | Prior::Unknown
                if is_a_mark && self.files.cannot_skip_itself(&case.test) =>
            {
                Some(Objection::NotAskedFor)
            }
            _ => None,
        }
    }

    /// The modules that the tests import, and that don't exist.
    fn absent_modules<'s>(&self, skip: &'s Skip) -> impl Iterator<Item = &'s FailedImport> {
        skip.failed_imports
            .iter()
            .filter(|import| import.file.is_none() && self.is_by_tests(import))
    }

    fn is_by_tests(&self, import: &FailedImport) -> bool {
        RelPath::new(&import.importer)
            .is_some_and(|path| !self.files.is_source(&path) || self.files.is_hidden(&path))
    }

    fn is_changed(&self, file: &str) -> bool {
        RelPath::new(file).is_some_and(|path| self.files.is_changed(&path))
    }
}

/// Whether the failure came from a line below `place`, in the same test.
fn got_past(failure: &Failure, place: &Frame) -> bool {
    failure
        .frames
        .iter()
        .find(|frame| frame.file == place.file)
        .is_some_and(|frame| frame.line > place.line)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::examples::{Project, report, skipped};
    use gate_verdict::report::{Outcome, Report};

    fn objection(before: &Report, now: &Report, files: &Project) -> Option<Objection> {
        let case = now.cases.iter().find(|case| case.skip().is_some()).unwrap();
        Skips { before: &Index::of(before), now: &Index::of(now), files }
            .objection(case, case.skip().unwrap())
    }

    fn raised_at(file: &str, line: u32) -> Report {
        skipped(
            "a::x",
            Skip {
                raised_at: Some(Frame { file: file.into(), line: Some(line) }),
                ..Skip::default()
            },
        )
    }

    fn for_want_of(module: &str, file: Option<&str>) -> Report {
        let import = FailedImport {
            module: module.into(),
            file: file.map(Into::into),
            importer: "tests/a.x".into(),
        };
        skipped("a::x", Skip { failed_imports: vec![import], ..Skip::default() })
    }

    #[test]
    fn a_mark_is_held_to_how_the_test_went_before() {
        let files = Project { cannot_skip: "a::plain", unlocked: "free", ..Project::default() };
        for (before, now, expected) in [
            ("~a::x", "~a::x", None),
            ("+a::x", "~a::x", Some(Objection::PassedBefore)),
            ("+a::x", "~a", Some(Objection::PassedBefore)),
            ("+a::x[1] ~a::x[2]", "~a::x[3] +a::x[4]", None),
            ("+a::x[1] ~a::x[2]", "~a::x[3] ~a::x[4]", Some(Objection::PassedBefore)),
            ("-a::x", "~a::x", Some(Objection::RanBefore)),
            ("-a", "~a", Some(Objection::FileNotShownToAskForIt)),
            ("-a", "~a::x", None),
            ("-a", "~a::plain", Some(Objection::NotAskedFor)),
            ("+free::x", "~free::x", None),
        ] {
            assert_eq!(
                objection(&report(before), &report(now), &files),
                expected,
                "{before} and then {now}"
            );
        }
    }

    #[test]
    fn the_code_may_raise_only_the_skip_that_it_raised_before() {
        let (now, edited) =
            (raised_at("src/b", 3), Project { edited: "src/b", ..Project::default() });
        assert_eq!(
            objection(&report("-a"), &now, &edited),
            Some(Objection::RaisedByTheCode("src/b:3".into()))
        );
        assert_eq!(objection(&report("-a"), &now, &Project::default()), None);
        assert_eq!(objection(&raised_at("src/b", 9), &now, &edited), None);
    }

    #[test]
    fn a_test_may_reach_a_skip_below_where_it_failed() {
        let mut before = report("-a::x");
        before.cases[0].outcome = Outcome::Failed(Failure {
            frames: vec![Frame { file: "a".into(), line: Some(5) }],
            ..Failure::default()
        });
        assert_eq!(objection(&before, &raised_at("a", 7), &Project::default()), None);
        assert_eq!(
            objection(&before, &raised_at("a", 3), &Project::default()),
            Some(Objection::GotPastItBefore)
        );
    }

    #[test]
    fn a_skip_for_an_import_is_held_against_the_file_behind_it() {
        let (before, files) =
            (report("~a::x"), Project { added: "src/refunds.x", ..Project::default() });
        let misplaced = Objection::MisplacedModule {
            module: "shop.refund".into(),
            file: RelPath::new("src/refunds.x").unwrap(),
        };
        assert_eq!(objection(&before, &for_want_of("shop.refund", None), &files), Some(misplaced));
        assert_eq!(objection(&before, &for_want_of("numbers", None), &files), None);
        let broken = for_want_of("refunds", Some("src/refunds.x"));
        assert_eq!(
            objection(&before, &broken, &files),
            Some(Objection::BrokenImport("src/refunds.x".into()))
        );
        assert_eq!(objection(&broken, &broken, &files), None);
    }
}
