//! The lock on vitest's tests inside source files, in a block under `if (import.meta.vitest)`.

use crate::Code;
use crate::languages::javascript::{in_source_tests, is_script};
use crate::outcome::Note;
use crate::run::Run;
use crate::test_layer::runners::{InlineReview, text_of};
use crate::test_layer::scope::TestScope;

/// A block that only gains lines is free. One that is gone shows as missing tests.
pub(super) fn review(run: &Run<'_>, scope: &TestScope<'_>) -> InlineReview {
    let mut review = InlineReview::default();
    let changed = run.snapshot.changes().keys();
    for path in changed
        .filter(|path| is_script(path) && scope.is_source(path) && !run.task_spec.unlocks(path))
    {
        let (old, mut new) = (text_of(&*run.task_spec.baseline, path), text_of(run.snapshot, path));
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
            let note = Note::new(
                Code::LockedFileChanged,
                format!("a test inside {path} was edited, but it is locked"),
            );
            review.edits.push((
                note.at(path, None),
                format!("Put the tests inside {path} back as they were."),
            ));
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
