//! Packages that an installer has copied from a folder of the project, as for a `file:` dependency.
//!
//! Such a copy may be older than the work, or edited apart from it. So commands are shown what a new one would hold.

mod origins;
mod refresh;
mod shipping;

use super::node_modules::package_around;
use super::{Comparison, Installation};
use crate::outcome::{Rejection, Stop};
use crate::{Code, GateError};
use gate_snapshot::{RelPath, Snapshot, Tree};
use origins::Origin;
pub(crate) use refresh::Refresh;
use std::cell::RefCell;

/// How Node, test runners, compilers and bundlers say that a file is not there.
const SIGNS_OF_ABSENCE: &[&str] = &[
    "Cannot find module",
    "Cannot find package",
    "Could not resolve",
    "Failed to resolve",
    "Failed to load",
    "ENOENT",
];

pub(crate) struct OwnCopy {
    /// The project's folder.
    source: RelPath,
    /// The package, relative to `node_modules`.
    package: RelPath,
    has_every_file: bool,
    /// Its files that are not delivered, such as build output. Each with whether it has changed since dispatch.
    strays: Vec<(RelPath, bool)>,
    /// The strays that a run has gone without, and that nothing has made anew. Each with whether it is an entry point.
    unbuilt: RefCell<Vec<(RelPath, bool)>>,
}

impl OwnCopy {
    /// Whether `path` is in the copy, and not in a package that is installed below it.
    pub(super) fn holds(&self, path: &RelPath) -> bool {
        path.is_within(&self.package) && package_around(path).as_ref() == Some(&self.package)
    }

    /// Where the copy has, or would have, the project's `file`.
    fn place_of(&self, file: &RelPath) -> Option<RelPath> {
        moved(file, &self.source, &self.package).filter(|place| self.holds(place))
    }

    /// Yarn copies a whole repository. No command is shown that part.
    fn history(&self) -> RelPath {
        self.package.child(".git")
    }

    fn name(&self) -> String {
        self.package.to_string().rsplit("node_modules/").next().unwrap_or_default().to_owned()
    }

    fn is_named_in(&self, text: &str) -> bool {
        let name = self.name();
        [
            format!("node_modules/{name}/"),
            format!("'{name}'"),
            format!("'{name}/"),
            format!("\"{name}\""),
        ]
        .iter()
        .any(|mention| text.contains(mention))
    }

    /// The build output for want of which a command may have printed `text`.
    fn missed_in(&self, text: &str) -> Option<RelPath> {
        let is_missed = |(path, is_entry_point): &&(RelPath, bool)| {
            *is_entry_point
                || text.contains(&format!(
                    "/{}",
                    path.as_path().file_stem().unwrap_or_default().display()
                ))
        };
        let missed = self.unbuilt.borrow().iter().find(is_missed).map(|(path, _)| path.clone());
        missed.filter(|_| SIGNS_OF_ABSENCE.iter().any(|sign| text.contains(sign)))
    }
}

fn moved(path: &RelPath, from: &RelPath, to: &RelPath) -> Option<RelPath> {
    to.resolve(path.as_path().strip_prefix(from).ok()?)
}

pub(super) fn find(modules: &Comparison<'_>, snapshot: Option<&Snapshot>) -> Vec<OwnCopy> {
    // The gate's own set-up runs again when the sources change.
    let Some(top) = modules.folder().parent().filter(|_| modules.task_spec.installed.is_none())
    else {
        return Vec::new();
    };
    let baseline = &modules.task_spec.baseline;
    let is_own = |file: &RelPath| {
        baseline.manifest().contains(file)
            || snapshot.is_some_and(|snapshot| snapshot.manifest().contains(file))
    };
    let copy = |Origin { package, folder, has_every_file }| {
        let source = top.resolve(folder).filter(|source| is_own(&source.child("package.json")))?;
        let mut copy = OwnCopy {
            source,
            package,
            has_every_file,
            strays: Vec::new(),
            unbuilt: RefCell::default(),
        };
        let is_changed = |path: &RelPath| modules.before.is_some() && modules.is_changed(path);
        // The installer builds a native part, and may do so again.
        let is_native = |path: &RelPath| {
            path.extension() == "node"
                && (!is_changed(path) || path.is_within(&copy.package.child("build")))
        };
        let files = modules.files().below(&copy.package).filter(|path| copy.holds(path));
        let files = files.filter(|path| !is_native(path) && !path.is_within(&copy.history()));
        let strays = files.filter(|path| {
            moved(path, &copy.package, &copy.source).is_some_and(|file| !is_own(&file))
        });
        copy.strays = strays.map(|path| (path.clone(), is_changed(path))).collect();
        modules.files().contains(&copy.package.child("package.json")).then_some(copy)
    };
    origins::all(&modules.installation.now).into_iter().filter_map(copy).collect()
}

fn all(installations: &[Installation]) -> impl Iterator<Item = &OwnCopy> {
    installations.iter().flat_map(|installation| &installation.own_copies)
}

pub(crate) fn count_unbuilt(installations: &[Installation]) -> usize {
    all(installations).filter(|copy| !copy.unbuilt.borrow().is_empty()).count()
}

/// A failure inside a copy may not show by hand, or may be for want of a build.
pub(crate) fn explain(rejection: Box<Rejection>, installations: &[Installation]) -> Stop {
    let named = all(installations).filter(|copy| copy.is_named_in(&rejection.evidence));
    let named = named.map(|copy| (copy, copy.missed_in(&rejection.evidence)));
    let Some((copy, missed)) = named.max_by_key(|(_, missed)| missed.is_some()) else {
        return Stop::Rejected(rejection);
    };
    let (name, manifest) = (copy.name(), copy.source.child("package.json"));
    if let Some(file) = missed.and_then(|path| moved(&path, &copy.package, &copy.source)) {
        let reason = format!(
            "the installed copy of {name} has {file}, which is neither delivered nor built from the work"
        );
        let fix = "If a build makes it, have the contract's `sandbox.prepare` run that. If it is gone, stop using it.";
        return GateError::new(Code::InstalledCopy, reason, fix)
            .with_evidence(rejection.evidence)
            .into();
    }
    Stop::Rejected(rejection).with_more_advice(&format!(
        " The installed {name} is a copy, in which the gate shows the files that {manifest} ships. Reinstall to see the same."
    ))
}
