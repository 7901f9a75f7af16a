//! The lock on vitest's tests inside source files, in a block under `if (import.meta.vitest)`.

use crate::node::syntax::{in_source_tests, is_script};
use gate_ecosystem::{InlineReview, Scope, text_of};
use gate_snapshot::Snapshot;
use gate_verdict::{Code, LockedEdit, Note};

/// A block that only gains lines is free. One that is gone shows as missing tests.
pub(super) fn review(scope: &dyn Scope, delivery: &Snapshot) -> InlineReview {
    let mut review = InlineReview::default();
    let changed = delivery.changes().keys();
    for path in changed
        .filter(|path| is_script(path) && scope.is_source(path) && !scope.task_spec().unlocks(path))
    {
        let (old, mut new) = (text_of(&*scope.task_spec().baseline, path), text_of(delivery, path));
        let (Some(before), Some(after)) =
            (in_source_tests(path, &old), in_source_tests(path, &new))
        else {
            continue;
        };
        let (original, edited) =
            (significant_lines(&old[before.clone()]), significant_lines(&new[after.clone()]));
        if original == edited {
            continue;
        }
        let mut remaining = edited.iter();
        if !original.iter().all(|line| remaining.any(|kept| kept == line)) {
            review.edits.push(LockedEdit {
                note: Note::new(
                    Code::LockedFileChanged,
                    format!("a test inside {path} was edited"),
                )
                .at(path, None),
                objection: ", but it is locked".to_owned(),
                advice: format!("Put the tests inside {path} back as they were."),
            });
        }
        new.replace_range(after, &old[before]);
        review.restored.insert(path.clone(), new.into_bytes());
    }
    review
}

fn significant_lines(block: &str) -> Vec<String> {
    block
        .lines()
        .map(|line| line.split_whitespace().collect::<String>())
        .filter(|line| !line.is_empty())
        .collect()
}
