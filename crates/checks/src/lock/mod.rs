//! The lock policy: which files, and which sections of files, the baseline supplies when work is judged.
//!
//! The contract, the test runner, each linter and each command claim what steers them. A policy is the union of such
//! claims, and what runs under it sees the delivery with every claimed part as the baseline has it.

mod build_files;
mod commands;
pub(crate) mod sections;
mod tool_settings;

pub(crate) use commands::CommandClaims;
pub(crate) use tool_settings::{claims_of_checker, loaded_by_options, with_imports};

use crate::outcome::{Checked, Note, Stop, reject_each};
use crate::run::Run;
use crate::tree_view::TreeView;
use crate::{Code, wording};
use gate_snapshot::{Change, RelPath, Tree};
use sections::Revision;
use std::io;

/// Gives the delivered text with some sections as they were, or `None` when those are unchanged.
type RestoreSections<'a> = Box<dyn Fn(&Revision<'_>) -> Option<String> + 'a>;

pub(crate) struct Claim<'a> {
    /// `None` claims the whole file.
    sections: Option<RestoreSections<'a>>,
    pub strictness: Strictness,
    /// Completes "it", as in "configures pytest".
    role: String,
}

/// What becomes of work that changes what is claimed. The baseline's version judges it in every case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Strictness {
    /// Nothing is said.
    Silent,
    /// The person is told, since later work is judged by the new version.
    Reported,
    /// The change breaks the lock.
    Locked,
}

impl<'a> Claim<'a> {
    pub fn whole(strictness: Strictness, role: impl Into<String>) -> Self {
        Self { sections: None, strictness, role: role.into() }
    }

    pub fn sections(
        strictness: Strictness,
        role: impl Into<String>,
        restore: impl Fn(&Revision<'_>) -> Option<String> + 'a,
    ) -> Self {
        Self { sections: Some(Box::new(restore)), strictness, role: role.into() }
    }
}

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
    for (path, change) in
        run.real_changes(|path| !run.task_spec.unlocks(path) && !claims(path).is_empty())?
    {
        let (whole, in_part): (Vec<Claim>, Vec<Claim>) =
            claims(path).into_iter().partition(|claim| claim.sections.is_none());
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
    /// The note and the hint for breaking the lock.
    pub fn violation(&self, run: &Run<'_>) -> (Note, String) {
        let Self { path, role, .. } = self;
        let steered = |message: String| Note::new(Code::RunnerSteered, message).at(path, None);
        if self.is_partial {
            let part = format!("the part of {path} that {role}");
            (
                steered(format!("{part} has changed")),
                format!("Undo your change to {part}. The rest of the file is free."),
            )
        } else if self.change == Change::Added {
            (steered(format!("{path} was added, and it {role}")), format!("Delete {path}."))
        } else {
            run.locked_change(path, self.change, &format!("it {role}"))
        }
    }
}

impl Supplied {
    pub fn with(&self, strictness: Strictness) -> impl Iterator<Item = &Edit> {
        self.edits.iter().filter(move |edit| edit.strictness == strictness)
    }

    pub fn reject_violations(&self, run: &Run<'_>) -> Checked {
        reject_each(self.with(Strictness::Locked).map(|edit| edit.violation(run)).collect())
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
