//! A claim says which file, or which sections of one, the baseline supplies when work is judged.

use gate_snapshot::{Change, RelPath, Tree};
use std::collections::BTreeMap;

/// Returns the new text with those sections as they were, or `None` when they are unchanged.
pub type Restore = fn(&Revision<'_>) -> Option<String>;

/// The text of a file that does not exist is empty.
pub struct Revision<'a> {
    pub path: &'a RelPath,
    pub old: &'a str,
    pub new: &'a str,
    pub baseline: &'a dyn Tree,
    /// All of the delivery's.
    pub changes: &'a BTreeMap<RelPath, Change>,
}

/// Gives the delivered text with some sections as they were, or `None` when those are unchanged.
pub type RestoreSections<'a> = Box<dyn Fn(&Revision<'_>) -> Option<String> + 'a>;

pub struct Claim<'a> {
    /// `None` claims the whole file.
    pub sections: Option<RestoreSections<'a>>,
    pub strictness: Strictness,
    /// Completes "it", as in "configures pytest".
    pub role: String,
}

/// What becomes of work that changes what is claimed. The baseline's version judges it in every case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strictness {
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
