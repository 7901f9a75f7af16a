//! Examples in documentation that run as tests. They are locked by their text, wherever they move.

use super::judge::Judge;
use crate::test_layer::held_back;
use gate_ecosystem::{Scope, defined_names};
use gate_snapshot::{RelPath, Tree};
use gate_verdict::report::Test;
use gate_verdict::{Checked, Code, LockedEdit, Note, Violations};
use std::collections::HashSet;

pub(crate) fn check(judge: &Judge<'_>) -> Checked {
    let (violations, edits) = review(judge)?;
    held_back::settle(judge.run, judge.scope, violations, edits)
}

pub(crate) fn are_edited(judge: &Judge<'_>) -> Checked<bool> {
    review(judge).map(|(violations, edits)| violations.len() + edits.len() > 0)
}

/// The edits that no contract allows, and the others.
fn review(judge: &Judge<'_>) -> Checked<(Violations, Vec<LockedEdit>)> {
    let (run, runner) = (judge.run, judge.scope.runner);
    let changed = || {
        run.snapshot
            .changes()
            .keys()
            .filter(|path| judge.scope.is_source(path) && !run.task_spec.unlocks(path))
    };
    // Whether a project runs its examples shows only in the baseline's run.
    let is_run = |path: &&RelPath| {
        let includes_it = |test: &Test| {
            path.extension() == "md"
                && run
                    .task_spec
                    .baseline
                    .text(&test.path())
                    .ok()
                    .flatten()
                    .is_some_and(|text| text.contains(&format!("{}\")", path.name())))
        };
        !judge.baseline.report.is_whole() && runner.always_runs_examples(path)
            || judge
                .before
                .by_test
                .keys()
                .any(|test| test.is_example() && (test.path() == **path || includes_it(test)))
    };
    let mut originals = Vec::new();
    for path in changed().filter(is_run) {
        originals.extend(
            runner
                .examples(path, &run.task_spec.baseline.text(path)?.unwrap_or_default())
                .into_iter()
                .map(|example| (path, example)),
        );
    }
    if originals.is_empty() {
        return Ok(Default::default());
    }
    let (mut delivered, mut defined) = (Vec::new(), HashSet::new());
    for path in changed() {
        let text = run.snapshot.text(path)?.unwrap_or_default();
        delivered.extend(runner.examples(path, &text));
        defined.extend(defined_names(&text).map(str::to_owned));
    }

    let (mut violations, mut edits) = (Vec::new(), Vec::new());
    for (path, example) in
        originals.iter().filter(|(_, old)| !delivered.iter().any(|new| old.lines == new.lines))
    {
        let owner = &example.owner;
        if !run.snapshot.manifest().contains(path) && owner.is_empty()
            || !owner.is_empty() && !defined.contains(owner)
        {
            // It went with its item, which the missing test will show.
            continue;
        }
        let subject = if owner.is_empty() {
            format!("an example in {path}")
        } else {
            format!("an example of `{owner}`")
        };
        let edit = LockedEdit {
            note: Note::new(Code::LockedFileChanged, format!("{subject} was edited or removed"))
                .at(path, None),
            objection: ", but it is locked: it runs as a test".to_owned(),
            advice: format!("Put back the example that was at {path}:{}.", example.line),
        };
        // Examples can't be run as they were, so one that is failing must stay under any `on_edit`.
        let is_failing = judge
            .baseline
            .report
            .failures()
            .any(|case| case.test.path() == **path && case.test.name.contains(owner));
        if is_failing { violations.push(edit.into_violation()) } else { edits.push(edit) }
    }
    Ok((violations, edits))
}
