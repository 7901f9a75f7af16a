//! A skip or an expected failure is accepted when the tests declare it, and not when the delivery brings it about.

use super::judge::Judge;
use super::suite::Suite;
use crate::rules::{Index, Prior};
use gate_ecosystem::Scope;
use gate_snapshot::{RelPath, Tree};
use gate_verdict::report::{Case, FailedImport, Failure, Frame, Skip, Test};
use gate_verdict::{Checked, Code, Note, Rejection, wording};
use std::path::Path;

/// As between `refund` and `refunds`.
const LEAST_LIKENESS: f64 = 0.8;

impl Judge<'_> {
    pub fn check_skips(&self, suite: &Suite) -> Checked {
        let now = Index::of(&suite.report);
        let mut refused = Vec::new();
        for (case, skip) in suite.report.cases.iter().filter_map(|case| Some((case, case.skip()?)))
        {
            let reason =
                Some(wording::first_line(&skip.reason)).filter(|reason| !reason.is_empty());
            let skipped = format!(
                "{} is skipped{}",
                case.id,
                reason.map(|reason| format!(" ({reason})")).unwrap_or_default()
            );
            let note = |why: &str, place: &Frame| {
                Note::new(Code::TestSkipped, format!("{skipped}: {why}"))
                    .at(&place.file, place.line)
            };
            let own_place = skip
                .raised_at
                .clone()
                .unwrap_or_else(|| Frame { file: case.test.file.clone(), line: None });
            match self.objection(case, skip, &now) {
                Some((why, place, hint)) => {
                    refused.push((case, note(&why, &place.unwrap_or(own_place)), hint))
                }
                None if self.run.is_added(&case.test.path()) => {
                    self.run.warn(note("a new test that doesn't run proves nothing", &own_place))
                }
                None if matches!(self.before.prior(case), Prior::Failed(_)) => {
                    self.run.warn(note("it failed at the baseline", &own_place))
                }
                None => {
                    let absent = skip
                        .failed_imports
                        .iter()
                        .find(|import| import.file.is_none() && self.is_by_tests(import));
                    absent.into_iter().for_each(|import| {
                        self.run
                            .warn(note(&format!("{} does not exist", import.module), &own_place))
                    });
                }
            }
        }
        let Some((first, _, hint)) = refused.first() else { return Ok(()) };
        let ids = wording::some_of(refused.iter().map(|(case, ..)| &case.id));
        let reason = format!(
            "{} skipped because of the delivery: {ids}",
            wording::count(refused.len(), "test")
        );
        let hint = format!("{hint} A skipped test is not a passed one.");
        Err(Rejection::new(Code::TestSkipped, reason, hint)
            .reproduced_by(self.reproduce(&[&first.test]))
            .with_notes(refused.into_iter().map(|(_, note, _)| note))
            .into())
    }

    /// Why this skip is the delivery's doing, where that is, and the hint.
    pub fn objection(
        &self,
        case: &Case,
        skip: &Skip,
        now: &Index<'_>,
    ) -> Option<(String, Option<Frame>, String)> {
        let path = case.test.path();
        if self.run.task_spec.unlocks(&path) {
            return None;
        }
        let prior = self.before.prior(case);
        let old_skip = if let Prior::Skipped(old) = prior { Some(old) } else { None };
        let is_changed = |file: &str| {
            RelPath::new(file).is_some_and(|path| self.run.snapshot.changes().contains_key(&path))
        };

        let is_new = |import: &&FailedImport| {
            old_skip.is_none_or(|old| !old.failed_imports.contains(import))
        };
        let broken = skip
            .failed_imports
            .iter()
            .filter(is_new)
            .filter_map(|import| import.file.as_deref())
            .find(|file| is_changed(file));
        if let Some(file) = broken.filter(|_| {
            skip.failed_imports
                .iter()
                .any(|import| import.file.is_some() && self.is_by_tests(import))
        }) {
            let hint = format!(
                "Importing {file} raises an error, which the tests take as a reason to skip. Fix the import."
            );
            return Some((
                format!("{file} fails to import"),
                Some(Frame { file: file.to_owned(), line: None }),
                hint,
            ));
        }
        if let Some((module, file)) = self.misplaced_module(skip) {
            let hint = format!(
                "The tests import {module}, which does not exist. Give {file} that name and place."
            );
            return Some((
                format!("{module} does not exist, though the work adds {file}"),
                None,
                hint,
            ));
        }
        if let Some(place) =
            skip.raised_at.as_ref().filter(|place| self.scope.is_source(&place.path()))
        {
            let as_before = old_skip
                .and_then(|old| old.raised_at.as_ref())
                .is_some_and(|old| old.file == place.file);
            // A project may keep helpers for its tests among its source.
            let is_old_helper =
                !is_changed(&place.file) && matches!(prior, Prior::Unloaded | Prior::Unknown);
            if !as_before && !is_old_helper {
                return Some((
                    "the code under test raises the skip".to_owned(),
                    None,
                    format!("Remove the skip at {place}, and make the test pass."),
                ));
            }
        }
        let skips = |cases: &[&Case]| cases.iter().filter(|case| case.skip().is_some()).count();
        let passes = |cases: &[&Case]| cases.iter().filter(|case| case.passed()).count();
        let (cases, old_cases) = (now.cases_of(&case.test), self.before.cases_of(&case.test));
        let lost_passes = case.test.is_whole_file()
            || passes(cases) < passes(old_cases) && skips(cases) > skips(old_cases);
        let why = match prior {
            Prior::Passed | Prior::Skipped(_)
                if lost_passes && (old_skip.is_none() || !case.test.is_whole_file()) =>
            {
                "it passed at the baseline"
            }
            // The mark's condition was false at the baseline, and the delivery is all that has changed.
            Prior::Failed(_)
                if skip.raised_at.is_none()
                    || is_changed(&case.test.file)
                    || case.test.is_whole_file() =>
            {
                "it ran at the baseline"
            }
            Prior::Failed(failure)
                if skip.raised_at.as_ref().is_some_and(|place| got_past(failure, place)) =>
            {
                "it got past that skip at the baseline"
            }
            Prior::Unloaded if case.test.is_whole_file() && skip.raised_at.is_none() => {
                "nothing shows that the tests ask for that"
            }
            Prior::Unloaded | Prior::Unknown
                if skip.raised_at.is_none() && self.cannot_skip_itself(&case.test) =>
            {
                "nothing in the tests asks for that"
            }
            _ => return None,
        };
        let hint = if is_changed(&case.test.file) {
            format!("Remove the skip that you added to {}.", case.test.file)
        } else {
            format!(
                "Your change makes {} skip {}. Undo that.",
                case.test.file,
                if case.test.is_whole_file() { "its tests" } else { &case.test.name }
            )
        };
        Some((why.to_owned(), None, hint))
    }

    /// A module for want of which the tests skip, and the new file that was surely meant to be it.
    fn misplaced_module<'s>(&self, skip: &'s Skip) -> Option<(&'s str, &RelPath)> {
        let mut absent = skip
            .failed_imports
            .iter()
            .filter(|import| import.file.is_none() && self.is_by_tests(import));
        absent.find_map(|import| {
            let name = import.module.rsplit('.').next()?;
            let is_near = |path: &&RelPath| {
                let stem =
                    path.as_path().file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
                path.as_path().extension() == Path::new(&import.importer).extension()
                    && strsim::normalized_damerau_levenshtein(&stem, name) >= LEAST_LIKENESS
            };
            let mut added = self
                .run
                .written_files()
                .filter(|path| self.run.is_added(path) && self.scope.is_source(path));
            Some((import.module.as_str(), added.find(is_near)?))
        })
    }

    /// Whether the text of the test, and of the helpers around it, has nothing that could skip it.
    fn cannot_skip_itself(&self, test: &Test) -> bool {
        let (path, baseline) = (test.path(), &*self.run.task_spec.baseline);
        let hidden = self
            .run
            .task_spec
            .hidden_tests
            .as_deref()
            .filter(|hidden| hidden.manifest().contains(&path));
        let declared = self.scope.runner.declared_tests(hidden.unwrap_or(baseline), &path);
        let mut helpers = self.scope.locked_files().filter(|file| {
            file.extension() == path.extension() && !self.scope.holds_tests(baseline, file)
        });
        let can_skip =
            |text: String| ["skip", "Skip", "xfail", "todo"].iter().any(|word| text.contains(word));
        declared.iter().any(|declared| declared.name == test.name && !declared.may_skip)
            && !helpers.any(|file| {
                self.scope.is_test_material(file)
                    && baseline.text(file).ok().flatten().is_some_and(can_skip)
            })
    }

    fn is_by_tests(&self, import: &FailedImport) -> bool {
        let is_hidden = |path: &RelPath| {
            self.run
                .task_spec
                .hidden_tests
                .as_ref()
                .is_some_and(|hidden| hidden.manifest().contains(path))
        };
        RelPath::new(&import.importer)
            .is_some_and(|path| !self.scope.is_source(&path) || is_hidden(&path))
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
