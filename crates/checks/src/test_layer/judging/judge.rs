//! What a run of the tests is held to: the baseline's run, and the contract.

use super::task_files::TaskFiles;
use crate::rules::Index;
use crate::rules::must_pass::Selector;
use crate::rules::summary::summarise;
use crate::rules::tolerance::Tolerance;
use crate::run::Run;
use crate::secrets::Secrets;
use crate::test_layer::missing::Diagnosis;
use crate::test_layer::scope::TestScope;
use gate_ecosystem::Scope;
use gate_verdict::report::{Case, Report, Test};
use gate_verdict::{BaselineRun, wording};
use std::cell::OnceCell;
use std::collections::HashSet;

pub(crate) struct Judge<'a> {
    pub run: &'a Run<'a>,
    pub scope: &'a TestScope<'a>,
    pub baseline: &'a BaselineRun,
    pub before: Index<'a>,
    pub files: TaskFiles<'a>,
    pub targets: Vec<Selector<'a>>,
    known_failures: HashSet<&'a str>,
    secrets: OnceCell<Secrets>,
    pub(crate) diagnosis: Diagnosis<'a>,
}

impl<'a> Judge<'a> {
    pub fn new(run: &'a Run<'a>, scope: &'a TestScope<'a>, baseline: &'a BaselineRun) -> Self {
        Self {
            run,
            scope,
            baseline,
            before: Index::of(&baseline.report),
            targets: Selector::all(scope.settings),
            files: TaskFiles { run, scope },
            known_failures: scope.settings.known_failures.iter().map(String::as_str).collect(),
            secrets: OnceCell::new(),
            diagnosis: Diagnosis::new(&run.executor, scope),
        }
    }

    /// The failures that the contract does not tolerate.
    pub fn blocking<'s>(&self, report: &'s Report) -> Vec<&'s Case> {
        // An exit status can't tell an old failure from a new one.
        if !self.scope.runner.reports_each_test() {
            return report.failures().collect();
        }
        self.with_tolerance(|tolerance| tolerance.blocking(&self.before, report))
    }

    pub fn with_tolerance<T>(&self, judge: impl FnOnce(&Tolerance<'_>) -> T) -> T {
        judge(&Tolerance {
            allows_old_failures: self.scope.settings.must_pass.is_some(),
            must_pass: &|case| self.is_named(case),
            lists: &|id| self.lists(id),
        })
    }

    fn lists(&self, id: &str) -> bool {
        // An id that the gate wrote there has its secrets masked.
        let masked = || {
            self.secrets
                .get_or_init(|| Secrets::of(self.run.task_spec, self.run.languages, None))
                .mask(id)
        };
        self.known_failures.contains(id)
            || self.known_failures.iter().any(|known| known.contains("***") && *known == masked())
    }

    /// Whether `must_pass` names this case or, for a file that did not load, one of the tests in it.
    pub fn is_named(&self, case: &Case) -> bool {
        let files = self
            .scope
            .files_with_tests()
            .filter(|file| case.test.is_whole_file() && file.is_within(&case.test.path()));
        let declared =
            files.flat_map(|file| self.scope.declared_tests(&*self.run.task_spec.baseline, file));
        let mut cases = declared
            .map(|test| Case { id: test.to_string(), test, outcome: case.outcome.clone() })
            .chain([case.clone()]);
        !self.targets.is_empty()
            && cases.any(|case| self.targets.iter().any(|target| target.selects(&case)))
    }

    /// Puts the counts into the verdict.
    pub fn record(&self, cases: &[&Case]) {
        self.run.tests.replace(Some(summarise(cases, self.run.previous_tests)));
    }

    /// The command that runs the first few of `tests` or, with none, all.
    pub fn reproduce(&self, tests: &[&Test]) -> String {
        self.scope.command_by_hand(&tests[..tests.len().min(wording::MOST_NAMED)])
    }
}
