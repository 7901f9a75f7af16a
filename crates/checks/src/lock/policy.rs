//! Applies claims to a delivery.

use crate::run::Run;
use gate_ecosystem::{Claim, Revision, Strictness};
use gate_exec::TreeView;
use gate_snapshot::Change;
use gate_snapshot::{RelPath, Tree};
use gate_verdict::{Checked, Code, LockedEdit, Note, Stop, reject_each, wording};
use std::collections::HashMap;
use std::io;

/// A change of the delivery's that a claim holds back.
pub(crate) struct Edit {
    pub path: RelPath,
    pub change: Change,
    pub strictness: Strictness,
    /// Only some sections of the file are held back.
    pub is_partial: bool,
    role: String,
}

/// The delivery under a policy.
#[derive(Default)]
pub(crate) struct Supplied {
    pub tree_view: TreeView,
    pub edits: Vec<Edit>,
}

/// Applies the policy whose claims on a path `claims` gives. What the contract or a maintainer unlocks stays as delivered.
pub(crate) fn apply<'a>(
    run: &Run<'_>,
    claims: impl Fn(&RelPath) -> Vec<Claim<'a>>,
) -> io::Result<Supplied> {
    let mut supplied = Supplied::default();
    let claimed = run
        .snapshot
        .changes()
        .keys()
        .filter(|path| !run.task_spec.unlocks(path))
        .map(|path| (path, claims(path)));
    let mut claimed: HashMap<&RelPath, Vec<Claim>> =
        claimed.filter(|(_, claims)| !claims.is_empty()).collect();
    for (path, change) in run.real_changes(|path| claimed.contains_key(path))? {
        let (whole, in_part): (Vec<Claim>, Vec<Claim>) =
            claimed.remove(path).into_iter().flatten().partition(|claim| claim.sections.is_none());
        let is_partial = whole.is_empty();
        let in_force = if is_partial {
            restore_sections(run, path, in_part, &mut supplied.tree_view)?
        } else {
            supplied.tree_view.reverted.insert(path.clone());
            whole
        };
        if let Some(Claim { strictness, role, .. }) =
            in_force.into_iter().rev().max_by_key(|claim| claim.strictness)
        {
            supplied.edits.push(Edit { path: path.clone(), change, strictness, is_partial, role });
        }
    }
    Ok(supplied)
}

/// Each claim works on what the one before it has left. Returns those whose sections had changed.
fn restore_sections<'a>(
    run: &Run<'_>,
    path: &RelPath,
    mut claims: Vec<Claim<'a>>,
    tree_view: &mut TreeView,
) -> io::Result<Vec<Claim<'a>>> {
    let baseline = &*run.task_spec.baseline;
    let (old, mut text) =
        (baseline.text(path)?.unwrap_or_default(), run.snapshot.text(path)?.unwrap_or_default());
    claims.retain(|claim| {
        let revision =
            Revision { path, old: &old, new: &text, baseline, changes: run.snapshot.changes() };
        let Some(restored) = claim.sections.as_ref().and_then(|restore| restore(&revision)) else {
            return false;
        };
        text = restored;
        true
    });
    if !claims.is_empty() {
        tree_view.replaced.insert(path.clone(), text.into_bytes());
    }
    Ok(claims)
}

impl Edit {
    pub fn against_the_lock(&self, run: &Run<'_>) -> LockedEdit {
        let Self { path, role, .. } = self;
        let (code, message, objection, advice) = if self.is_partial {
            let part = format!("the part of {path} that {role}");
            let advice = format!("Undo your change to {part}. The rest of the file is free.");
            (Code::RunnerSteered, format!("{part} has changed"), String::new(), advice)
        } else if self.change == Change::Added {
            (
                Code::RunnerSteered,
                format!("{path} was added, and it {role}"),
                String::new(),
                format!("Delete {path}."),
            )
        } else {
            let (what, undo) = run.describe_change(path, self.change);
            (
                Code::LockedFileChanged,
                format!("{path} {what}"),
                format!(", but it is locked: it {role}"),
                undo,
            )
        };
        LockedEdit { note: Note::new(code, message).at(path, None), objection, advice }
    }
}

impl Supplied {
    pub fn with(&self, strictness: Strictness) -> impl Iterator<Item = &Edit> {
        self.edits.iter().filter(move |edit| edit.strictness == strictness)
    }

    pub fn reject_violations(&self, run: &Run<'_>) -> Checked {
        reject_each(
            self.with(Strictness::Locked)
                .map(|edit| edit.against_the_lock(run).into_violation())
                .collect(),
        )
    }

    pub fn report(&self, run: &Run<'_>, code: Code) {
        for Edit { path, role, .. } in self.with(Strictness::Reported) {
            let message = format!(
                "{path} has changed, and it {role}. This work was judged by its earlier version too"
            );
            run.warn(Note::new(code, message).at(path, None));
        }
    }

    /// A failure under the baseline's settings may not show by hand.
    pub fn explain(&self, stop: Stop) -> Stop {
        let files: Vec<&RelPath> = self.with(Strictness::Reported).map(|edit| &edit.path).collect();
        if files.is_empty() {
            return stop;
        }
        stop.with_more_advice(&format!(
            " It ran with what steers it in {} as that was before your change. If the task needs that change, dispute \
             the task: the contract must unlock the file.",
            wording::some_of(files)
        ))
    }
}
