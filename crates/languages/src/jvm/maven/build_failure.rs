//! Says which tests a failed build has kept from loading, and why.

use super::build::Build;
use super::layout;
use super::log::Log;
use super::test_files::TestFiles;
use gate_ecosystem::{Request, Rest};
use gate_snapshot::RelPath;
use gate_verdict::report::{Case, Failure, Frame, Outcome};
use gate_verdict::{FailureKind, wording};
use std::collections::{BTreeMap, BTreeSet};

const LONGEST_MESSAGE: usize = 4000;

pub(super) struct BuildFailure<'a> {
    pub request: &'a Request<'a>,
    pub build: &'a Build,
    pub files: &'a TestFiles<'a>,
    pub log: &'a Log,
}

impl BuildFailure<'_> {
    /// Adds to `cases`, or replaces them where the rest is for another run.
    pub fn account_for(&self, cases: &mut Vec<Case>) -> Rest {
        let broken = self.broken_files();
        let failed = |(path, failure): (&RelPath, &Failure)| {
            Case::whole_file(path, Outcome::Failed(failure.clone()))
        };
        let is_a_test = |path: &RelPath| self.files.outlines.contains_key(path);
        let has_others = self.tests_to_run().any(|path| !broken.contains_key(path));
        if !broken.is_empty() && broken.keys().all(is_a_test) {
            if !has_others {
                cases.extend(broken.iter().map(failed));
                return Rest::Nothing;
            }
            // The last part must account for every test.
            if self.request.unbuilt.len() < Rest::MOST_PARTS {
                *cases = broken.iter().map(failed).collect();
                return Rest::AllBut(broken.into_keys().collect());
            }
        }
        let (places, general) = (self.places_without_results(cases), self.general_failure());
        let module_of = |path: &RelPath| self.build.module_of(path);
        for place in &places {
            let own = broken.iter().find(|(path, _)| module_of(path) == module_of(place));
            let cause = own.or(broken.first_key_value()).map_or(&general, |(_, failure)| failure);
            cases.push(failed((place, cause)));
        }
        // The code has to build even where it has no tests, or only some that failed before.
        cases.extend(broken.iter().filter(|(path, _)| !places.contains(path)).map(failed));
        if broken.is_empty() && !self.log.blames_only_tests() {
            cases.push(Case::whole_file("pom.xml", Outcome::Failed(general)));
        }
        Rest::Nothing
    }

    fn tests_to_run(&self) -> impl Iterator<Item = &RelPath> {
        self.files.outlines.keys().copied().filter(|path| {
            let is_held_back = self.request.tree_view.reverted.contains(path)
                && !self.request.tests_from.manifest().contains(path);
            let holds_tests = layout::is_test_file(path)
                || self.request.scope.holds_tests(self.request.tests_from, path);
            holds_tests
                && self.files.is_wanted(path)
                && !is_held_back
                && !self.request.unbuilt.contains(path)
        })
    }

    /// The tests' folder of each module in which none has run.
    fn places_without_results(&self, cases: &[Case]) -> BTreeSet<RelPath> {
        let tested: BTreeSet<RelPath> =
            cases.iter().map(|case| self.build.module_of(&case.test.path())).collect();
        let mut places = BTreeSet::new();
        for path in self.tests_to_run() {
            let module = self.build.module_of(path);
            let folder = module.child("src").child("test");
            // What lies in another `src` belongs to a project that this build leaves alone.
            if !tested.contains(&module) && path.is_within(&folder) {
                places.insert(folder);
            } else if !tested.contains(&module) && !layout::is_in_a_source_set(path) {
                places.insert(path.clone());
            }
        }
        places
    }

    fn broken_files(&self) -> BTreeMap<RelPath, Failure> {
        let mut broken: BTreeMap<RelPath, Failure> = BTreeMap::new();
        for error in self.log.compile_errors() {
            let Some(path) = self.request.project.relative(&error.file) else { continue };
            let place = Frame { file: path.to_string(), line: error.line };
            match broken.get_mut(&path) {
                Some(failure) if failure.message.len() > LONGEST_MESSAGE => {}
                Some(failure) => failure.message += &format!("\n{place}: {}", error.message),
                None => {
                    let message = wording::clip(&error.message, LONGEST_MESSAGE);
                    broken.insert(
                        path,
                        Failure::new(FailureKind::DoesNotCompile, message, vec![place]),
                    );
                }
            }
        }
        broken
    }

    fn general_failure(&self) -> Failure {
        let message = wording::clip(&self.log.errors.join("\n"), LONGEST_MESSAGE);
        // The cause comes at the end of a long line, of which a hint shows only the start.
        let absent = message.split_once("in offline mode and the artifact ");
        let Some(artifact) = absent.and_then(|(_, rest)| rest.split(' ').next()) else {
            return Failure::new(FailureKind::other("BuildFailure"), message, Vec::new());
        };
        let message = format!("{artifact} is not in Maven's local repository\n{message}");
        Failure::new(FailureKind::MissingModule, message, Vec::new())
    }
}
