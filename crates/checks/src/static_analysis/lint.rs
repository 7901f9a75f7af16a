//! What is the same for every linter: only new findings count, and a new suppression can't hide a plain mistake.

use super::linting::Linting;
use super::old_findings;
use super::suppressions::NewSuppression;
use crate::new_findings::new_findings;
use crate::run::Run;
use gate_ecosystem::Suppressions;
use gate_exec::TreeView;
use gate_snapshot::{Change, RelPath, Tree};
use gate_verdict::{Checked, Code, Lint, Note, Rejection, wording};

pub(super) fn check(
    run: &Run<'_>,
    linting: &Linting<'_>,
    suppressions: &[NewSuppression<'_>],
) -> Checked {
    let (linter, files) = (&*linting.linter, &linting.files);
    let new = find_new(run, linting, files, Suppressions::Honoured)?;
    let note = |code: Code| {
        move |lint: &Lint| {
            Note::new(code, format!("{} {}", lint.rule, lint.message)).at(&lint.path, lint.line)
        }
    };
    if let Some(first) = new.first().map(note(Code::LintFinding)) {
        let notes = new.iter().map(note(Code::LintFinding));
        let folder = linter.folder();
        let from_its_folder = |lint: &Lint| {
            lint.path
                .as_path()
                .strip_prefix(&folder)
                .unwrap_or(lint.path.as_path())
                .display()
                .to_string()
        };
        let mut paths: Vec<String> = new.iter().map(from_its_folder).collect();
        paths.dedup();
        let reproduce = wording::shell_line(
            linter.by_hand().into_iter().chain(paths.into_iter().take(wording::MOST_NAMED)),
        );
        let reproduce = if folder.is_root() {
            reproduce
        } else {
            format!("{} && {reproduce}", wording::shell_line(["cd", &folder.to_string()]))
        };
        let reason = format!(
            "{} has {}: {}",
            linter.name(),
            wording::count(new.len(), "new finding"),
            wording::some_of(notes.clone())
        );
        let others = if new.len() > 1 { ", and the others that are listed" } else { "" };
        let first = first.to_string();
        let hint = format!(
            "Fix {}{others}. Findings that were there before don't count, and a change to the configuration has no effect.",
            first.trim_end_matches('.')
        );
        return Err(Rejection::new(Code::LintFinding, reason, hint)
            .reproduced_by(reproduce)
            .with_notes(notes)
            .into());
    }

    let files: Vec<&RelPath> = files
        .iter()
        .copied()
        .filter(|path| suppressions.iter().any(|added| added.path == *path))
        .collect();
    let mut hidden = find_new(run, linting, &files, Suppressions::Ignored)?;
    let text_of = |lint: &Lint| run.snapshot.text_or_empty(&lint.path);
    hidden.retain(|lint| {
        linter.is_a_mistake(lint, &text_of(lint))
            && suppressions.iter().any(|added| added.may_cover(lint))
    });
    let Some(first) = hidden.first().map(note(Code::FindingSuppressed)) else { return Ok(()) };
    let notes = hidden.iter().map(note(Code::FindingSuppressed));
    let reason = format!(
        "a new suppression hides a mistake from {}: {}",
        linter.name(),
        wording::some_of(notes.clone())
    );
    let hint = format!(
        "Remove the suppression and fix {}. The code is wrong whether or not the linter says so.",
        first.to_string().trim_end_matches('.')
    );
    Err(Rejection::new(Code::FindingSuppressed, reason, hint).with_notes(notes).into())
}

fn find_new(
    run: &Run<'_>,
    linting: &Linting<'_>,
    files: &[&RelPath],
    suppressions: Suppressions,
) -> Checked<Vec<Lint>> {
    let linter = &*linting.linter;
    let delivered = linting.lint(&linting.under_its_lock()?, files, suppressions)?;
    if delivered.is_empty() {
        return Ok(delivered);
    }
    // Deleted files too: their findings may have moved with their code.
    let changes = run.snapshot.changes().iter();
    let deleted = changes
        .filter(|(path, change)| **change == Change::Deleted && linter.reads(path))
        .map(|(path, _)| path);
    let originals: Vec<&RelPath> =
        files.iter().copied().filter(|path| !run.is_added(path)).chain(deleted).collect();
    let known = if suppressions == Suppressions::Honoured {
        old_findings::recall(run, linter, &originals)
    } else {
        None
    };
    let original = match known {
        Some(known) => known,
        None => linting.lint(&TreeView::baseline(), &originals, suppressions)?,
    };
    Ok(new_findings(run, original, delivered)?)
}
