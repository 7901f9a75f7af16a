//! The two kinds of frozen tree, and how to read from them.

use crate::ignore_rules::IgnoreRules;
use crate::{Change, DependencyFolder, Digest, Entry, Manifest, RelPath, TreeId};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

/// The folder that holds a frozen tree's files, beside its index.
pub(crate) const FILES: &str = "files";
const MAX_LINK_HOPS: usize = 40;

pub trait Tree: Sync {
    /// The files that git would see.
    fn manifest(&self) -> &Manifest;

    /// Where the frozen copy of `path` is.
    fn location(&self, path: &RelPath) -> PathBuf;

    /// The content of a regular file. `None` for a link and for a path that the tree doesn't have.
    fn read(&self, path: &RelPath) -> io::Result<Option<Vec<u8>>> {
        match self.manifest().get(path) {
            Some(Entry::File { .. }) => fs::read(self.location(path)).map(Some),
            _ => Ok(None),
        }
    }

    /// The content as text, through links that stay inside the tree.
    fn text(&self, path: &RelPath) -> io::Result<Option<String>> {
        let Some(path) = self.follow_links(path) else { return Ok(None) };
        Ok(self
            .read(&path)?
            .map(|bytes| String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned()))
    }

    /// For a reader to which a file that is absent, or can't be read, has nothing to tell.
    fn text_or_empty(&self, path: &RelPath) -> String {
        self.text(path).ok().flatten().unwrap_or_default()
    }

    /// Where `path` leads. `None` when a link on the way is absolute, leaves the tree or loops.
    fn follow_links(&self, path: &RelPath) -> Option<RelPath> {
        let mut resolved = RelPath::default();
        let mut remaining: Vec<PathBuf> = path.as_path().iter().rev().map(PathBuf::from).collect();
        let mut hops = 0;
        while let Some(step) = remaining.pop() {
            let next = resolved.resolve(step)?;
            match self.manifest().get(&next) {
                Some(Entry::Link { .. }) if hops == MAX_LINK_HOPS => return None,
                Some(Entry::Link { target }) => {
                    hops += 1;
                    remaining.extend(Path::new(target).iter().rev().map(PathBuf::from));
                }
                _ => resolved = next,
            }
        }
        Some(resolved)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct BaselineIndex {
    pub manifest: Manifest,
    pub ignored: Manifest,
}

impl BaselineIndex {
    pub fn id(&self) -> TreeId {
        TreeId(Digest::of([self.manifest.digest().0, self.ignored.digest().0].concat()).hex())
    }
}

/// A whole copy of the workspace as it was before the work.
#[derive(Debug)]
pub struct Baseline {
    pub(crate) id: TreeId,
    pub(crate) folder: PathBuf,
    pub(crate) index: BaselineIndex,
}

impl Baseline {
    pub fn id(&self) -> &TreeId {
        &self.id
    }

    /// The folder with all of its files, ignored ones included.
    pub fn files(&self) -> PathBuf {
        self.folder.join(FILES)
    }

    /// Ignored files, such as generated ones, which every run sees as they were frozen.
    pub fn ignored(&self) -> &Manifest {
        &self.index.ignored
    }

    /// Whether its `.gitignore` files would ignore a file at `path`.
    pub fn would_ignore(&self, path: &RelPath) -> bool {
        IgnoreRules::read(&self.files(), &self.index.manifest).ignores(path)
    }

    pub(crate) fn any_entry(&self, path: &RelPath) -> Option<&Entry> {
        self.index.manifest.get(path).or_else(|| self.index.ignored.get(path))
    }
}

impl Tree for Baseline {
    fn manifest(&self) -> &Manifest {
        &self.index.manifest
    }

    fn location(&self, path: &RelPath) -> PathBuf {
        self.files().join(path)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SnapshotIndex {
    /// The new entry of each changed path, and `None` for a deleted one.
    pub written: BTreeMap<RelPath, Option<Entry>>,
    pub left_out: BTreeSet<RelPath>,
    pub dependencies: Vec<DependencyFolder>,
}

/// How one outline differs from another. `None` stands for a deletion.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Delta {
    pub written: BTreeMap<RelPath, Option<Entry>>,
    pub ignored: BTreeMap<RelPath, Option<Entry>>,
    /// For a snapshot, in place of `ignored`.
    pub left_out: BTreeSet<RelPath>,
}

/// The delivery: the files that differ from the baseline, laid over it.
#[derive(Clone, Debug)]
pub struct Snapshot {
    baseline: Arc<Baseline>,
    folder: PathBuf,
    manifest: Manifest,
    changes: BTreeMap<RelPath, Change>,
    left_out: BTreeSet<RelPath>,
    dependencies: Vec<DependencyFolder>,
}

impl Snapshot {
    pub(crate) fn new(baseline: Arc<Baseline>, folder: PathBuf, index: SnapshotIndex) -> Self {
        let change = |path: &RelPath, entry: &Option<Entry>| match entry {
            None => Change::Deleted,
            Some(_) if baseline.manifest().contains(path) => Change::Modified,
            Some(_) => Change::Added,
        };
        let changes =
            index.written.iter().map(|(path, entry)| (path.clone(), change(path, entry))).collect();
        let manifest = baseline.manifest().with(index.written);
        Self {
            baseline,
            folder,
            manifest,
            changes,
            left_out: index.left_out,
            dependencies: index.dependencies,
        }
    }

    /// One with no change, which has no files of its own.
    pub fn unchanged(baseline: Arc<Baseline>, dependencies: Vec<DependencyFolder>) -> Self {
        let index =
            SnapshotIndex { written: BTreeMap::new(), left_out: BTreeSet::new(), dependencies };
        Self::new(baseline, PathBuf::new(), index)
    }

    /// The same files, to be run with the packages of another checkout.
    pub fn with_dependencies(self, dependencies: Vec<DependencyFolder>) -> Self {
        Self { dependencies, ..self }
    }

    pub fn delta(&self) -> Delta {
        let written = self
            .changes
            .keys()
            .map(|path| (path.clone(), self.manifest.get(path).cloned()))
            .collect();
        Delta { written, ignored: BTreeMap::new(), left_out: self.left_out.clone() }
    }

    pub fn baseline(&self) -> &Arc<Baseline> {
        &self.baseline
    }

    /// The folder with the added and modified files.
    pub fn changed_files(&self) -> PathBuf {
        self.folder.join(FILES)
    }

    pub fn changes(&self) -> &BTreeMap<RelPath, Change> {
        &self.changes
    }

    /// Ignored files that were added or changed after the baseline, and so are not delivered.
    pub fn left_out(&self) -> &BTreeSet<RelPath> {
        &self.left_out
    }

    pub fn dependencies(&self) -> &[DependencyFolder] {
        &self.dependencies
    }
}

impl Tree for Snapshot {
    fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    fn location(&self, path: &RelPath) -> PathBuf {
        if self.changes.contains_key(path) {
            self.changed_files().join(path)
        } else {
            self.baseline.location(path)
        }
    }
}
