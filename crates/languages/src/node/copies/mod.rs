//! Packages that an installer has copied from a folder of the project, as for a `file:` dependency.
//!
//! Such a copy may be older than the work, or edited apart from it. So commands are shown what a new one would hold.

mod origins;
mod own_copy;
mod refresh;
mod shipping;

use super::manifest::MANIFEST;
use gate_exec::{Comparison, CopyExplanation, CopyTarget, ProjectCopies};
use gate_sandbox::{Layer, Stack};
use gate_snapshot::{RelPath, Tree};
use gate_verdict::{Code, GateError};
use origins::Origin;
use own_copy::{OwnCopy, moved};
use parking_lot::Mutex;
use refresh::Refresh;
use std::io;
use std::path::PathBuf;

pub(super) struct OwnCopies(Vec<OwnCopy>);

impl OwnCopies {
    pub fn find(modules: &Comparison<'_>) -> Self {
        // The gate's own set-up runs again when the sources change.
        if modules.task_spec.installed.is_some() { Self(Vec::new()) } else { Self(find(modules)) }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn hold(&self, path: &RelPath) -> bool {
        self.0.iter().any(|copy| copy.holds(path))
    }
}

impl ProjectCopies for OwnCopies {
    fn sources(&self, target: &CopyTarget<'_>) -> io::Result<Vec<Layer>> {
        Refresh { copies: &self.0, target }.sources()
    }

    fn without_old_output(&self, target: &CopyTarget<'_>) -> io::Result<Vec<Layer>> {
        Refresh { copies: &self.0, target }.without_old_output()
    }

    fn new_output(
        &self,
        target: &CopyTarget<'_>,
        workspace: &Stack,
        prepared: &[RelPath],
        outdated: &[PathBuf],
    ) -> io::Result<Vec<Layer>> {
        Refresh { copies: &self.0, target }.new_output(workspace, prepared, outdated)
    }

    fn count_unbuilt(&self) -> usize {
        self.0.iter().filter(|copy| !copy.unbuilt.lock().is_empty()).count()
    }

    fn explain(&self, evidence: &str) -> Option<CopyExplanation> {
        let named = self.0.iter().filter(|copy| copy.is_named_in(evidence));
        let (copy, missed) = named
            .map(|copy| (copy, copy.missed_in(evidence)))
            .max_by_key(|(_, missed)| missed.is_some())?;
        let (name, manifest) = (copy.name(), copy.source.child(MANIFEST));
        if let Some(file) = missed.and_then(|path| moved(&path, &copy.package, &copy.source)) {
            let reason = format!(
                "the installed copy of {name} has {file}, which is neither delivered nor built from the work"
            );
            let fix = "If a build makes it, have the contract's `sandbox.prepare` run that. If it is gone, stop using it.";
            return Some(CopyExplanation::Unbuilt(GateError::new(
                Code::InstalledCopy,
                reason,
                fix,
            )));
        }
        Some(CopyExplanation::Advice(format!(
            " The installed {name} is a copy, in which the gate shows the files that {manifest} ships. Reinstall to see the same."
        )))
    }
}

fn find(modules: &Comparison<'_>) -> Vec<OwnCopy> {
    let Some(top) = modules.folder().parent() else { return Vec::new() };
    let baseline = &modules.task_spec.baseline;
    let is_own = |file: &RelPath| {
        baseline.manifest().contains(file)
            || modules.snapshot.is_some_and(|snapshot| snapshot.manifest().contains(file))
    };
    let copy = |Origin { package, folder, has_every_file }| {
        let source = top.resolve(folder).filter(|source| is_own(&source.child("package.json")))?;
        let mut copy = OwnCopy {
            source,
            package,
            has_every_file,
            strays: Vec::new(),
            unbuilt: Mutex::default(),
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
