//! Answers the rules' questions about files from the frozen trees.

use crate::rules::Files;
use crate::run::Run;
use crate::test_layer::scope::TestScope;
use gate_ecosystem::{Scope, defined_names};
use gate_snapshot::{Change, RelPath, Tree};
use gate_verdict::report::Test;

pub(crate) struct TaskFiles<'a> {
    pub run: &'a Run<'a>,
    pub scope: &'a TestScope<'a>,
}

impl Files for TaskFiles<'_> {
    fn change(&self, path: &RelPath) -> Option<Change> {
        self.run.snapshot.changes().get(path).copied()
    }

    fn is_source(&self, path: &RelPath) -> bool {
        self.scope.is_source(path)
    }

    fn is_unlocked(&self, path: &RelPath) -> bool {
        self.run.task_spec.unlocks(path)
    }

    fn is_artifact(&self, path: &RelPath) -> bool {
        self.run.task_spec.names_as_artifact(path)
    }

    fn is_hidden(&self, path: &RelPath) -> bool {
        self.run
            .task_spec
            .hidden_tests
            .as_ref()
            .is_some_and(|hidden| hidden.manifest().contains(path))
    }

    fn added_sources(&self) -> Vec<RelPath> {
        self.run
            .written_files()
            .filter(|path| self.is_added(path) && self.is_source(path))
            .cloned()
            .collect()
    }

    fn files_with_tests(&self) -> Vec<RelPath> {
        self.scope.files_with_tests().cloned().collect()
    }

    fn declared_tests(&self, path: &RelPath) -> Vec<Test> {
        self.scope.declared_tests(&*self.run.task_spec.baseline, path)
    }

    fn still_defines(&self, test: &Test) -> bool {
        defined_names(&self.run.snapshot.text_or_empty(&test.path()))
            .any(|name| name == test.short_name())
    }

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
}
