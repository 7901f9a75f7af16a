//! Runs the tests that the delivery added or edited. They prove nothing about the locked ones, and never run with them.

use super::distinct_cases;
use super::held_back::HeldBack;
use super::judge::Judge;
use super::suite::Suite;
use gate_contract::Layer;
use gate_ecosystem::{Languages, Scope, Selection};
use gate_exec::TreeView;
use gate_verdict::report::{Failure, Test};
use gate_verdict::{Checked, Code, FailureKind, Note, Rejection, reject_each, wording};
use std::collections::BTreeSet;

impl Judge<'_> {
    /// Runs the tests as they were delivered. `locked` is the run of the baseline's tests, if it has any.
    pub fn run_additions(&self, held: &HeldBack, locked: Option<&Suite>) -> Checked<Suite> {
        self.run.step(Layer::L3, "running the delivery's own tests");
        if locked.is_none() {
            self.run.warn(Note::new(
                Code::SelfTested,
                "the baseline has no tests, so the delivery is judged by its own",
            ));
        }
        let needs_all =
            held.affects_any_test() || locked.is_none_or(|locked| locked.report.measures_coverage);
        let selection =
            if needs_all { Selection::All } else { Selection::Files(held.test_files()) };
        let (partial, tree_view) = (
            selection != Selection::All,
            TreeView { with_new_plugins: true, ..TreeView::delivery() },
        );
        let suite = self.execute(
            Some("delivered tests"),
            &tree_view,
            self.run.snapshot,
            &selection,
            partial,
        )?;
        self.check_trust(&suite)?;
        self.record(&distinct_cases(locked.into_iter().chain([&suite])));
        self.check_results(&suite, |path| !partial || held.edited_tests.contains(path))?;
        Ok(suite)
    }

    /// Runs the new tests on the baseline's code, where each must fail. Returns a few words on how many did.
    pub fn run_must_fail(&self, held: &HeldBack) -> Checked<String> {
        self.run.step(Layer::L3, "running the new tests on the baseline's code");
        let files = held.test_files();
        let none = || {
            let hint = "This task is to write tests that today's code fails. Add them in a file that the runner collects.";
            Rejection::new(Code::NoTests, "the delivery has no new test", hint)
        };
        if files.is_empty() {
            return Err(none().into());
        }
        let tree_view = TreeView::without(
            self.run.snapshot.changes().keys().filter(|path| self.scope.is_source(path)),
        );
        let suite = self.execute(
            Some("new tests"),
            &tree_view,
            self.run.snapshot,
            &Selection::Files(files.clone()),
            true,
        )?;
        self.check_trust(&suite)?;
        self.check_presence(&suite, |path| held.edited_tests.contains(path))?;

        let mut old: BTreeSet<Test> =
            self.before.by_test.keys().map(|test| (*test).clone()).collect();
        for path in &held.edited_tests {
            old.extend(self.scope.declared_tests(&*self.run.task_spec.baseline, path));
        }
        let (mut failing, mut others) = (BTreeSet::new(), BTreeSet::new());
        for case in suite
            .report
            .cases
            .iter()
            .filter(|case| files.iter().any(|file| file.is_within(&case.test.path())))
        {
            match case.failure() {
                // A test of what does not exist yet can't be imported or compiled. Any other error is the test's own.
                Some(failure) if case.test.is_whole_file() => {
                    if !lacks_a_name(self.run.languages, failure) {
                        return Err(self.reject_failures(&suite, &[case]).into());
                    }
                    let cause = wording::first_line(&failure.message);
                    self.run.warn(Note::new(
                        Code::TestLoadError,
                        format!(
                            "the tests in {} count as failing because they can't load: {cause}",
                            case.id
                        ),
                    ));
                    for path in files.iter().filter(|file| file.is_within(&case.test.path())) {
                        failing.extend(self.scope.declared_tests(self.run.snapshot, path));
                    }
                }
                Some(_) => failing.extend([case.test.clone()]),
                None => others.extend([case.test.clone()]),
            }
        }
        if !suite.report.is_whole() {
            return Err(self.stopped_early(&suite).into());
        }
        let violation = |test: &Test| {
            let note =
                Note::new(Code::NewTestPasses, format!("{test} does not fail on today's code"))
                    .at(&test.file, None);
            (note, format!("Make {test} demand the new behaviour, or remove it."))
        };
        reject_each(
            others.difference(&failing).filter(|test| !old.contains(test)).map(violation).collect(),
        )?;
        self.run.tests.borrow_mut().get_or_insert_default().failing_as_required =
            failing.difference(&old).map(Test::to_string).collect();
        match failing.difference(&old).count() {
            0 => Err(none().with_evidence(suite.last_lines()).into()),
            count => Ok(format!("{} failing as required", wording::count(count, "new test"))),
        }
    }
}

/// Whether a file can't load because it uses something that does not exist yet.
fn lacks_a_name(languages: &Languages, failure: &Failure) -> bool {
    let is_about_a_name = || {
        languages
            .all(|it| it.failure_signs.name_not_found)
            .any(|words| failure.message.contains(words))
    };
    [FailureKind::MissingExport, FailureKind::MissingModule, FailureKind::MissingAttribute]
        .contains(&failure.kind)
        || failure.kind == FailureKind::DoesNotCompile && is_about_a_name()
}
