//! The versions of the project that commands run on.

use crate::task_spec::TaskSpec;
use gate_sandbox::{Layer, Sandbox};
use gate_snapshot::{Baseline, Change, Entry, RelPath, Snapshot, Tree};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TreeView {
    /// Leave out the whole delivery.
    pub baseline_only: bool,
    /// Changes to leave out: an added file is absent, and any other is as the baseline has it.
    pub reverted: BTreeSet<RelPath>,
    /// Files to show with this content.
    pub replaced: BTreeMap<RelPath, Vec<u8>>,
    pub with_hidden_tests: bool,
    pub with_new_plugins: bool,
}

/// Where a tree view differs from the baseline.
pub struct Differences<'a> {
    pub all: BTreeSet<&'a RelPath>,
    /// Those that are regular files in both, with their delivered copies.
    pub edited: BTreeMap<&'a RelPath, PathBuf>,
}

impl TreeView {
    pub fn delivery() -> Self {
        Self::default()
    }

    pub fn baseline() -> Self {
        Self { baseline_only: true, ..Self::default() }
    }

    pub fn without<'a>(changes: impl IntoIterator<Item = &'a RelPath>) -> Self {
        Self { reverted: changes.into_iter().cloned().collect(), ..Self::default() }
    }

    /// The delivery, unless this view leaves it out.
    pub fn delivered<'a>(&self, snapshot: Option<&'a Snapshot>) -> Option<&'a Snapshot> {
        if self.baseline_only { None } else { snapshot }
    }

    pub fn differences<'a>(
        &'a self,
        task_spec: &'a TaskSpec,
        snapshot: Option<&'a Snapshot>,
    ) -> Differences<'a> {
        let snapshot = self.delivered(snapshot);
        let delivered = snapshot.into_iter().flat_map(|snapshot| snapshot.changes().keys());
        let delivered = delivered.filter(|path| !self.reverted.contains(path));
        let hidden = if self.with_hidden_tests { task_spec.hidden_tests.as_ref() } else { None };
        let laid_over: BTreeSet<&RelPath> = hidden
            .into_iter()
            .flat_map(|hidden| hidden.manifest().paths().chain(hidden.ignored().paths()))
            .chain(self.replaced.keys())
            .collect();
        let is_file =
            |tree: &dyn Tree, path| matches!(tree.manifest().get(path), Some(Entry::File { .. }));
        let edited =
            delivered.clone().filter(|path| !laid_over.contains(path)).filter_map(|path| {
                let snapshot = snapshot.filter(|snapshot| {
                    is_file(*snapshot, path) && is_file(&*task_spec.baseline, path)
                })?;
                Some((path, snapshot.location(path)))
            });
        Differences {
            edited: edited.collect(),
            all: delivered.chain(laid_over.iter().copied()).collect(),
        }
    }

    /// The files that the two views may have in different versions, hidden tests aside.
    pub(crate) fn differences_from<'a>(
        &'a self,
        other: &'a Self,
        snapshot: Option<&'a Snapshot>,
    ) -> Vec<&'a RelPath> {
        let version = |view: &'a Self, path: &RelPath| {
            (view.replaced.get(path), view.baseline_only || view.reverted.contains(path))
        };
        let delivered = snapshot.into_iter().flat_map(|snapshot| snapshot.changes().keys());
        let paths = delivered.chain(self.replaced.keys()).chain(other.replaced.keys());
        paths.filter(|path| version(self, path) != version(other, path)).collect()
    }

    pub fn layers(
        &self,
        task_spec: &TaskSpec,
        snapshot: Option<&Snapshot>,
        sandbox: &Sandbox,
    ) -> io::Result<Vec<Layer>> {
        let mut layers = vec![Layer::Files(task_spec.baseline.files())];
        if let Some(generated) =
            task_spec.installed.as_ref().map(|it| it.generated()).filter(|files| !files.is_empty())
        {
            layers.push(new_layer(sandbox, generated, |(path, source), folder| {
                copy(&source, &place(folder, path)?)
            })?);
        }
        if let Some(snapshot) = self.delivered(snapshot) {
            let obsolete = task_spec.installed.iter().flat_map(|installed| &installed.obsolete);
            let obsolete: Vec<PathBuf> = obsolete.map(|path| path.as_path().to_owned()).collect();
            layers.extend((!obsolete.is_empty()).then_some(Layer::Without(obsolete)));
            let kept = snapshot.changes().iter().filter(|(path, _)| !self.reverted.contains(path));
            let (deleted, written): (Vec<_>, Vec<_>) =
                kept.partition(|(_, change)| **change == Change::Deleted);
            layers.push(Layer::Without(removals(
                task_spec,
                deleted.into_iter().map(|(path, _)| path).collect(),
            )));
            layers.push(if self.reverted.is_empty() {
                Layer::Files(snapshot.changed_files())
            } else {
                new_layer(sandbox, written, |(path, _), folder| {
                    copy(&snapshot.location(path), &place(folder, path)?)
                })?
            });
        }
        if !self.replaced.is_empty() {
            layers.push(new_layer(sandbox, &self.replaced, |(path, content), folder| {
                fs::write(place(folder, path)?, content)
            })?);
        }
        Ok(layers)
    }
}

/// `tree` with new mtimes, so that it looks newer than anything that has been built.
pub fn fresh_copy(tree: &Baseline, sandbox: &Sandbox) -> io::Result<Layer> {
    let paths = tree.manifest().paths().chain(tree.ignored().paths());
    new_layer(sandbox, paths, |path, folder| copy(&tree.location(path), &place(folder, path)?))
}

/// The deleted files, or the folder around them where nothing else is left: Python would import an empty folder.
fn removals(task_spec: &TaskSpec, deleted: BTreeSet<&RelPath>) -> Vec<PathBuf> {
    let baseline = &task_spec.baseline;
    let mut emptied: HashMap<RelPath, bool> = HashMap::new();
    let mut is_emptied = |folder: &RelPath| {
        let all_gone = || {
            !baseline.ignored().has_folder(folder)
                && baseline.manifest().below(folder).all(|path| deleted.contains(path))
        };
        !folder.is_root() && *emptied.entry(folder.clone()).or_insert_with(all_gone)
    };
    let outermost = deleted.iter().map(|&path| {
        path.folders().take_while(&mut is_emptied).last().unwrap_or_else(|| path.clone())
    });
    outermost.map(|path| path.as_path().to_owned()).collect()
}

pub fn new_layer<T>(
    sandbox: &Sandbox,
    items: impl IntoIterator<Item = T>,
    write: impl Fn(T, &Path) -> io::Result<()>,
) -> io::Result<Layer> {
    let scratch = sandbox.scratch()?;
    let folder = scratch.path().join("files");
    fs::create_dir(&folder)?;
    items.into_iter().try_for_each(|item| write(item, &folder))?;
    Ok(Layer::Owned(Arc::new(scratch), folder))
}

pub fn place(folder: &Path, path: &RelPath) -> io::Result<PathBuf> {
    fs::create_dir_all(folder.join(path.parent().unwrap_or_default()))?;
    Ok(folder.join(path))
}

pub fn copy(source: &Path, destination: &Path) -> io::Result<()> {
    match fs::read_link(source) {
        Ok(target) => std::os::unix::fs::symlink(target, destination),
        Err(_) => fs::copy(source, destination).map(drop),
    }
}
