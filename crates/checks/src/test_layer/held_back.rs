//! What the tests claim under the lock policy, and what their run is therefore kept from.

use super::scope::TestScope;
use crate::lock;
use crate::lock::Supplied;
use crate::run::Run;
use gate_contract::OnEdit;
use gate_ecosystem::{Claim, InlineReview, Scope, Strictness};
use gate_exec::TreeView;
use gate_snapshot::{Change, RelPath};
use gate_verdict::{Checked, Code, LockedEdit, Note, Violations, reject_each};

const ADVICE: &str = " Change the code, not the tests or how they run. New tests are welcome. If a locked test is wrong, dispute the task.";

/// The changes that the run of the locked tests must not see.
#[derive(Default)]
pub(super) struct HeldBack {
    pub new_tests: Vec<RelPath>,
    /// Locked test files that were edited, where the contract allows that.
    pub edited_tests: Vec<RelPath>,
    pub supplied: Supplied,
}

impl HeldBack {
    pub fn is_empty(&self) -> bool {
        self.test_files().is_empty() && !self.affects_any_test()
    }

    pub fn test_files(&self) -> Vec<RelPath> {
        [&self.new_tests[..], &self.edited_tests].concat()
    }

    /// Helpers, data, settings and deletions may.
    pub fn affects_any_test(&self) -> bool {
        let tree_view = &self.supplied.tree_view;
        tree_view.reverted.len() > self.test_files().len() || !tree_view.replaced.is_empty()
    }

    /// The delivered code, with the tests as they were at the baseline.
    pub fn locked_tree_view(&self) -> TreeView {
        self.supplied.tree_view.clone()
    }
}

pub(super) fn check(run: &Run<'_>, scope: &TestScope<'_>) -> Checked<HeldBack> {
    // It is asked again when a run has shown more test files.
    run.warnings
        .borrow_mut()
        .retain(|note| !matches!(note.code, Code::TestEdited | Code::CheckEdited));
    let InlineReview { mut edits, violations, restored } =
        scope.runner.review_inline_tests(scope, run.snapshot);
    for (path, change) in
        run.real_changes(|path| run.task_spec.unlocks(path) && !scope.is_source(path))?
    {
        let message = format!("{path} {}, and is unlocked", run.describe_change(path, change).0);
        run.warn(Note::new(Code::TestEdited, message).at(path, None));
    }
    let mut held = HeldBack {
        supplied: lock::apply(run, |path| claims(run, scope, path))?,
        ..HeldBack::default()
    };
    held.supplied.tree_view.replaced.extend(restored);
    for edit in held
        .supplied
        .edits
        .iter()
        .filter(|edit| !edit.is_partial && scope.holds_tests(run.snapshot, &edit.path))
    {
        match edit.change {
            Change::Added => held.new_tests.push(edit.path.clone()),
            Change::Modified => held.edited_tests.push(edit.path.clone()),
            Change::Deleted => {}
        }
    }
    held.supplied.report(run, Code::CheckEdited);
    edits.extend(held.supplied.with(Strictness::Locked).map(|edit| edit.against_the_lock(run)));
    settle(run, scope, violations, edits).map(|()| held)
}

/// Rejects `violations`. `edits` are rejected with them, or only listed, as `on_edit` says.
pub(super) fn settle(
    run: &Run<'_>,
    scope: &TestScope<'_>,
    mut violations: Violations,
    edits: Vec<LockedEdit>,
) -> Checked {
    match scope.settings.on_edit {
        OnEdit::Reject => violations.extend(edits.into_iter().map(LockedEdit::into_violation)),
        OnEdit::Restore => edits
            .into_iter()
            .for_each(|edit| run.warn(Note { code: Code::TestEdited, ..edit.note })),
    }
    reject_each(violations).map_err(|stop| stop.with_more_advice(ADVICE))
}

fn claims<'a>(run: &Run<'_>, scope: &'a TestScope<'_>, path: &RelPath) -> Vec<Claim<'a>> {
    let mut claims =
        Vec::from_iter(scope.steering(path).map(|steering| steering.claim(Strictness::Locked)));
    let is_material = scope.is_test_material(path);
    let for_the_command = scope.command.on_settings(path);
    // A build file among the tests has to list each new one.
    if is_material && scope.is_locked(path) && for_the_command.is_empty() {
        return vec![Claim::whole(Strictness::Locked, "belongs to the tests")];
    }
    claims.extend(for_the_command);
    if !claims.is_empty() {
        return claims;
    }
    let is_free = match scope.runner.steering(path) {
        // The locked tests never read it, and the code may need it.
        Some(steering) => {
            !is_material && (steering.sections.is_some() || steering.unless.is_some())
        }
        None => {
            !is_material
                || scope.is_test_in_name_only(run.snapshot, path)
                // New tests inside source files are built with the locked ones, and may include new data.
                || run.is_added(path) && is_data_for_inline_tests(run, scope, path)
                // A helper that the task asks for has to be there.
                || run.task_spec.names_as_artifact(path) && !scope.holds_tests(run.snapshot, path)
        }
    };
    if is_free {
        Vec::new()
    } else {
        vec![Claim::whole(Strictness::Silent, "belongs to the new tests")]
    }
}

fn is_data_for_inline_tests(run: &Run<'_>, scope: &TestScope<'_>, path: &RelPath) -> bool {
    let mut holders = run
        .written_files()
        .filter(|file| scope.is_source(file) && scope.runner.has_inline_tests(run.snapshot, file));
    !scope.holds_tests(run.snapshot, path) && holders.next().is_some()
}
