//! What is the same for every linter: only new findings count, and a new suppression can't hide a plain mistake.

use super::old_findings;
use super::suppressions::Suppression;
use crate::lock::{self, Claim};
use crate::new_findings::{Lint, new_findings};
use crate::outcome::{Checked, Note, Rejection};
use crate::run::Run;
use crate::tree_view::TreeView;
use crate::{Code, wording};
use gate_snapshot::{Change, RelPath, Tree};

/// How many files one call is given, to stay below the limit on arguments.
pub(super) const BATCH: usize = 2000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Suppressions {
    Honoured,
    Ignored,
}

pub(super) trait Linter {
    fn name(&self) -> &'static str;

    fn reads(&self, path: &RelPath) -> bool;

    /// What steers it in the file at `path`.
    fn claim(&self, path: &RelPath) -> Option<Claim<'static>>;

    fn lint(
        &self,
        run: &Run<'_>,
        tree_view: &TreeView,
        files: &[&RelPath],
        suppressions: Suppressions,
    ) -> Checked<Vec<Lint>>;

    /// Whether this is a plain mistake, and not a matter of style.
    fn is_a_mistake(&self, finding: &Lint, text: &str) -> bool;

    /// The command line, before its files.
    fn by_hand(&self) -> Vec<String>;

    /// Where it runs.
    fn folder(&self) -> RelPath {
        RelPath::default()
    }
}

/// The delivery, with the linter's configuration as the baseline has it.
pub(super) fn under_its_lock(run: &Run<'_>, linter: &dyn Linter) -> std::io::Result<TreeView> {
    Ok(lock::apply(run, |path| Vec::from_iter(linter.claim(path)))?.tree_view)
}

pub(super) fn check(
    run: &Run<'_>,
    linter: &dyn Linter,
    files: &[&RelPath],
    suppressions: &[Suppression],
) -> Checked {
    let new = find_new(run, linter, files, Suppressions::Honoured)?;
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
            "Fix {}{others}. Findings that were there before don't count, and a change to the configuration has no effect. Reproduce: {reproduce}",
            first.trim_end_matches('.')
        );
        return Err(Rejection::new(Code::LintFinding, reason, hint).with_notes(notes).into());
    }

    let files: Vec<&RelPath> = files
        .iter()
        .copied()
        .filter(|path| suppressions.iter().any(|added| added.path == **path))
        .collect();
    let mut hidden = find_new(run, linter, &files, Suppressions::Ignored)?;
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
    linter: &dyn Linter,
    files: &[&RelPath],
    suppressions: Suppressions,
) -> Checked<Vec<Lint>> {
    let lint = |tree_view: &TreeView, files: &[&RelPath]| {
        let batches =
            files.chunks(BATCH).map(|batch| linter.lint(run, tree_view, batch, suppressions));
        batches.collect::<Checked<Vec<_>>>().map(|batches| batches.concat())
    };
    let delivered = lint(&under_its_lock(run, linter)?, files)?;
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
    let known = (suppressions == Suppressions::Honoured)
        .then(|| old_findings::recall(run, linter, &originals));
    Ok(new_findings(
        run,
        known.flatten().map_or_else(|| lint(&TreeView::baseline(), &originals), Ok)?,
        delivered,
    )?)
}
