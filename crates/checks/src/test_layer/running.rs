//! The runs of the tests that an attempt can have. Nothing here judges one.

use super::held_back::HeldBack;
use super::scope::TestScope;
use super::suite::{Suite, SuiteRun};
use crate::run::Run;
use gate_contract::Layer;
use gate_ecosystem::{Scope, Selection};
use gate_exec::TreeView;
use gate_snapshot::{Baseline, Tree};
use gate_verdict::Checked;

#[derive(Clone, Copy)]
pub(super) struct Runs<'a> {
    pub run: &'a Run<'a>,
    pub scope: &'a TestScope<'a>,
    pub held: &'a HeldBack,
}

impl Runs<'_> {
    /// The baseline's tests on the delivered code.
    pub fn locked(&self, log: &str, selection: &Selection) -> Checked<Suite> {
        self.run.step(Layer::L3, format!("running the {log}"));
        let (tree_view, partial) =
            (self.held.locked_tree_view(), !self.held.is_empty() || *selection != Selection::All);
        SuiteRun {
            partial,
            log: Some(log),
            ..self.on(&tree_view, &*self.run.task_spec.baseline, selection)
        }
        .run()
    }

    /// The tests as they were delivered.
    pub fn delivered(&self, selection: &Selection) -> Checked<Suite> {
        let (tree_view, partial) = (
            TreeView { with_new_plugins: true, ..TreeView::delivery() },
            *selection != Selection::All,
        );
        SuiteRun {
            partial,
            log: Some("delivered tests"),
            ..self.on(&tree_view, self.run.snapshot, selection)
        }
        .run()
    }

    /// The new and edited tests on the baseline's code.
    pub fn new_on_old_code(&self) -> Checked<Suite> {
        let tree_view = TreeView::without(
            self.run.snapshot.changes().keys().filter(|path| self.scope.is_source(path)),
        );
        let selection = Selection::Files(self.held.test_files());
        SuiteRun { log: Some("new tests"), ..self.on(&tree_view, self.run.snapshot, &selection) }
            .run()
    }

    /// It leaves no log.
    pub fn hidden(&self, hidden: &Baseline, selection: &Selection) -> Checked<Suite> {
        self.on(
            &TreeView { with_hidden_tests: true, ..self.held.locked_tree_view() },
            hidden,
            selection,
        )
        .run()
    }

    fn on<'s>(
        &'s self,
        tree_view: &'s TreeView,
        tests_from: &'s dyn Tree,
        selection: &'s Selection,
    ) -> SuiteRun<'s> {
        SuiteRun {
            executor: &self.run.executor,
            scope: self.scope,
            tree_view,
            tests_from,
            selection,
            partial: true,
            only_list: false,
            log: None,
        }
    }
}
