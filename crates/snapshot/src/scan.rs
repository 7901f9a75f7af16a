//! Walks a workspace and sorts what it finds into delivery, ignored files, dependency folders and caches.

use crate::error::{IoContext, unless_gone};
use crate::ignore_rules::read_rules;
use crate::{DependencyKind, KnownFiles, Manifest, RelPath, SnapshotError, Stat, TreeLimits, git};
use ignore::Match;
use ignore::gitignore::Gitignore;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

/// Below one of these, a folder that git tracks is test data, though it is named like installed packages.
const FIXTURE_FOLDERS: &[&str] =
    &["test", "tests", "__tests__", "fixtures", "__fixtures__", "testdata"];

/// A folder of installed packages. It is used live, and is no part of any frozen tree.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DependencyFolder {
    pub path: RelPath,
    pub kind: DependencyKind,
    /// The folder is elsewhere, and the workspace has a link to it.
    pub linked: bool,
}

impl DependencyFolder {
    /// Where its files are now. It is live, so it may have gone, or been swapped for a link, since it was listed.
    pub fn location(&self, workspace: &Path, known_files: &KnownFiles) -> Option<PathBuf> {
        let listed = workspace.join(&self.path);
        let real = listed.canonicalize().ok()?;
        if real == listed || self.linked && known_files.has_sign_of(self.kind, &real) {
            Some(real)
        } else {
            None
        }
    }
}

pub(crate) struct Found {
    pub path: RelPath,
    pub stat: Stat,
    pub is_link: bool,
}

#[derive(Default)]
pub(crate) struct Listing {
    pub delivered: Vec<Found>,
    pub ignored: Vec<Found>,
    pub dependencies: Vec<DependencyFolder>,
}

impl Listing {
    fn merge(mut self, other: Self) -> Self {
        self.delivered.extend(other.delivered);
        self.ignored.extend(other.ignored);
        self.dependencies.extend(other.dependencies);
        self
    }
}

/// Lists `workspace`. What `baseline` holds counts as tracked, so no later ignore rule can make it disappear.
pub(crate) fn scan(
    workspace: &Path,
    baseline: Option<&Manifest>,
    limits: TreeLimits,
    known_files: &KnownFiles,
) -> Result<Listing, SnapshotError> {
    if !workspace.is_dir() {
        return Err(SnapshotError::Unusable(format!(
            "the workspace {} is not a folder",
            workspace.display()
        )));
    }
    let mut root = Folder::default();
    if let Some(repository) =
        git::repository_root(workspace).filter(|repository| *repository != workspace)
    {
        let tracked = Tracked::new(workspace, RelPath::default());
        // A folder that merely lies inside some repository, such as a home folder's, doesn't follow its rules.
        if !tracked.paths()?.is_empty() {
            root.rules = repository_rules(repository);
            let mut parents: Vec<&Path> =
                workspace.ancestors().skip(1).filter(|a| a.starts_with(repository)).collect();
            parents.reverse();
            root.rules.extend(
                parents.iter().filter_map(|parent| read_rules(parent, &parent.join(".gitignore"))),
            );
            root.tracked = Arc::new(tracked);
        }
    }
    let mut listing =
        Scanner { workspace, baseline, limits, known_files, seen: Default::default() }
            .walk(root)?;
    listing.dependencies.sort();
    Ok(listing)
}

/// The dependency folders directly in `workspace`, found without walking it.
pub fn top_dependency_folders(workspace: &Path, known_files: &KnownFiles) -> Vec<DependencyFolder> {
    let limits = TreeLimits::default();
    let scanner =
        Scanner { workspace, baseline: None, limits, known_files, seen: Default::default() };
    let root = Folder::default();
    let entries = read_folder(workspace).unwrap_or_default();
    let mut folders: Vec<_> = entries
        .iter()
        .filter_map(|(name, found)| scanner.dependency(&root, root.path.child(name), found))
        .collect();
    folders.sort();
    folders
}

struct Scanner<'a> {
    workspace: &'a Path,
    baseline: Option<&'a Manifest>,
    limits: TreeLimits,
    known_files: &'a KnownFiles,
    /// Files and bytes.
    seen: (AtomicU64, AtomicU64),
}

#[derive(Clone, Default)]
struct Folder {
    path: RelPath,
    ignored: bool,
    /// The ignore files in force, weakest first.
    rules: Vec<Arc<Gitignore>>,
    tracked: Arc<Tracked>,
}

/// The index of the repository around a folder. Git is asked only if a path is ignored or looks generated.
#[derive(Default)]
struct Tracked {
    /// Where to ask, and that folder's path in the workspace.
    repository: Option<(PathBuf, RelPath)>,
    paths: OnceLock<Result<BTreeSet<RelPath>, SnapshotError>>,
}

impl Tracked {
    fn new(location: &Path, path: RelPath) -> Self {
        Self { repository: Some((location.to_owned(), path)), paths: OnceLock::new() }
    }

    fn paths(&self) -> Result<&BTreeSet<RelPath>, SnapshotError> {
        let ask = || match &self.repository {
            None => Ok(BTreeSet::new()),
            Some((location, folder)) if folder.is_root() => git::tracked_paths(location),
            Some((location, folder)) => Ok(git::tracked_paths(location)?
                .iter()
                .filter_map(|path| folder.resolve(path))
                .collect()),
        };
        self.paths.get_or_init(ask).as_ref().map_err(|error| match error {
            SnapshotError::Io { action, path, cause } => SnapshotError::Io {
                action,
                path: path.clone(),
                cause: std::io::Error::new(cause.kind(), cause.to_string()),
            },
            other => SnapshotError::Unusable(other.to_string()),
        })
    }

    fn contains(&self, path: &RelPath) -> bool {
        self.paths().is_ok_and(|paths| paths.contains(path))
    }

    /// Fails if git was asked, and could not answer.
    fn check(&self) -> Result<(), SnapshotError> {
        self.paths.get().map_or(Ok(()), |_| self.paths().map(drop))
    }
}

impl Folder {
    fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let mut matches = self.rules.iter().rev().map(|rules| rules.matched(path, is_folder));
        self.ignored || matches!(matches.find(|found| !found.is_none()), Some(Match::Ignore(_)))
    }

    fn tracks_below(&self, folder: &RelPath) -> bool {
        self.tracked.contains(folder)
            || self.tracked.paths().is_ok_and(|paths| {
                paths
                    .range(folder.first_below()..)
                    .next()
                    .is_some_and(|path| path.is_within(folder))
            })
    }
}

impl Scanner<'_> {
    fn walk(&self, mut folder: Folder) -> Result<Listing, SnapshotError> {
        let location = self.workspace.join(&folder.path);
        let entries = match read_folder(&location) {
            Err(_) if folder.ignored => Vec::new(),
            entries => entries.doing("read", &location)?,
        };
        let has = |wanted: &str| entries.iter().any(|(name, _)| name == wanted);
        if has(".git") && !folder.ignored {
            folder.tracked = Arc::new(Tracked::new(&location, folder.path.clone()));
            folder.rules = repository_rules(&location);
        }
        if has(".gitignore") && !folder.ignored {
            folder.rules.extend(read_rules(&location, &location.join(".gitignore")));
        }

        let mut listing = Listing::default();
        let mut subfolders = Vec::new();
        for (name, metadata) in entries.iter().filter(|(name, _)| name != ".git") {
            let path = folder.path.child(name);
            if metadata.is_dir() && self.known_files.is_cache_folder(name) {
                continue;
            }
            if let Some(dependency) = self.dependency(&folder, path.clone(), metadata) {
                listing.dependencies.push(dependency);
            } else if metadata.is_dir() {
                let ignored =
                    folder.ignores(&location.join(name), true) && !folder.tracked.contains(&path);
                if !self.is_generated(&folder, &path, ignored, has) {
                    subfolders.push(Folder { path, ignored, ..folder.clone() });
                }
            } else if metadata.is_file() || metadata.is_symlink() {
                let delivered = self.baseline.is_some_and(|baseline| baseline.contains(&path))
                    || !folder.ignores(&location.join(name), false)
                    || folder.tracked.contains(&path);
                // An ignored file that comes after the baseline is never copied.
                self.count(
                    &path,
                    if delivered || self.baseline.is_none() { metadata.len() } else { 0 },
                )?;
                let files = if delivered { &mut listing.delivered } else { &mut listing.ignored };
                files.push(Found {
                    path,
                    stat: Stat::of(metadata),
                    is_link: metadata.is_symlink(),
                });
            }
        }
        folder.tracked.check()?;
        let below = subfolders.into_par_iter().map(|subfolder| self.walk(subfolder));
        Ok(listing.merge(below.try_reduce(Listing::default, |a, b| Ok(a.merge(b)))?))
    }

    fn count(&self, path: &RelPath, size: u64) -> Result<(), SnapshotError> {
        let (files, bytes) = (
            self.seen.0.fetch_add(1, Ordering::Relaxed) + 1,
            self.seen.1.fetch_add(size, Ordering::Relaxed) + size,
        );
        let (limit, option) = match (files > self.limits.files, bytes > self.limits.bytes) {
            (true, _) => (format!("{} files", self.limits.files), "--max-files"),
            (_, true) => (format!("{} bytes", self.limits.bytes), "--max-bytes"),
            _ => return Ok(()),
        };
        let workspace = self.workspace.display();
        Err(SnapshotError::TooLarge(format!(
            "{workspace} has more than the limit of {limit}, reached at {path}. Move what the work doesn't need out of it, or raise {option}"
        )))
    }

    /// Whether the folder at `path` is build output, which the gate's own runs make anew.
    fn is_generated(
        &self,
        parent: &Folder,
        path: &RelPath,
        ignored: bool,
        beside: impl Fn(&str) -> bool,
    ) -> bool {
        let is_tagged = || self.workspace.join(path).join("CACHEDIR.TAG").is_file();
        let built = self.known_files.is_build_folder(&path.name(), ignored, is_tagged, beside);
        built
            && !self
                .baseline
                .map_or_else(|| parent.tracks_below(path), |baseline| baseline.has_folder(path))
    }

    fn dependency(
        &self,
        parent: &Folder,
        path: RelPath,
        found: &Metadata,
    ) -> Option<DependencyFolder> {
        let kind = (!found.is_file()).then(|| self.dependency_kind(parent, &path, found))??;
        Some(DependencyFolder { path, kind, linked: found.is_symlink() })
    }

    fn dependency_kind(
        &self,
        parent: &Folder,
        path: &RelPath,
        found: &Metadata,
    ) -> Option<DependencyKind> {
        let (name, at) = (path.name(), &self.workspace.join(path));
        let is_usual_link = found.is_symlink() && self.known_files.may_link_to_packages(&name);
        if !(found.is_dir() || is_usual_link && at.is_dir()) {
            return None;
        }
        // Source must not escape the freeze by dressing up as packages.
        if self.baseline.is_some_and(|baseline| baseline.has_folder(path)) {
            return None;
        }
        let Some(kind) = self.known_files.packages_by_name(&name) else {
            return self.known_files.packages_by_content(at);
        };
        let is_fixture = self.baseline.is_none()
            && path.is_below_any(FIXTURE_FOLDERS)
            && parent.tracks_below(path);
        if is_fixture { None } else { Some(kind) }
    }
}

pub(crate) fn read_folder(location: &Path) -> std::io::Result<Vec<(OsString, Metadata)>> {
    let mut entries = Vec::new();
    for entry in unless_gone(fs::read_dir(location))?.into_iter().flatten() {
        let entry = entry?;
        entries
            .extend(unless_gone(entry.metadata())?.map(|metadata| (entry.file_name(), metadata)));
    }
    entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    Ok(entries)
}

/// The user's global ignore file and the repository's `info/exclude`.
fn repository_rules(root: &Path) -> Vec<Arc<Gitignore>> {
    let local = git::common_folder(root).map(|common| common.join("info/exclude"));
    let files = [
        ignore::gitignore::gitconfig_excludes_path().and_then(|path| path.canonicalize().ok()),
        local,
    ];
    files.iter().flatten().filter_map(|file| read_rules(root, file)).collect()
}
