//! Makes and reopens frozen trees.

use crate::capture::Capture;
use crate::error::IoContext;
use crate::files::create_parent;
use crate::ignore_rules::IgnoreRules;
use crate::revision::Form;
use crate::scan::{Found, Listing, scan};
use crate::stat_cache::StatCache;
use crate::storage::{make_durable, read_record, write_record};
use crate::tree::{BaselineIndex, FILES, SnapshotIndex};
use crate::{
    Baseline, Cache, DependencyFolder, Digest, KnownFiles, RelPath, Snapshot, SnapshotError, Tree,
    TreeId, TreeLimits, revision,
};
use rayon::prelude::*;
use serde::Serialize;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;
use tempfile::TempDir;

const INDEX: &str = "index";

/// A folder of baselines, each named by its content, and of the workspaces' stat caches.
pub struct TreeStore {
    root: PathBuf,
    cache: Arc<Cache>,
    pub limits: TreeLimits,
    pub(crate) known_files: &'static KnownFiles,
    /// A tree is on disk, and not only in the kernel's cache, once it is returned.
    is_durable: bool,
}

impl TreeStore {
    /// Opens the store and removes what an interrupted freeze left. One process at a time may use a store.
    pub fn open(root: &Path, known_files: &'static KnownFiles) -> Result<Self, SnapshotError> {
        Self::open_as(root, known_files, false)
    }

    /// Like [`Self::open`], for trees that must survive a loss of power.
    pub fn open_durable(
        root: &Path,
        known_files: &'static KnownFiles,
    ) -> Result<Self, SnapshotError> {
        Self::open_as(root, known_files, true)
    }

    fn open_as(
        root: &Path,
        known_files: &'static KnownFiles,
        is_durable: bool,
    ) -> Result<Self, SnapshotError> {
        let _ = fs::remove_dir_all(root.join("staging"));
        for folder in
            ["baselines", "cache", "received", "stat-caches", "staging"].map(|name| root.join(name))
        {
            fs::create_dir_all(&folder).doing("create", &folder)?;
        }
        let cache = Arc::new(Cache::new(root.join("cache"), root.join("staging"), is_durable));
        Ok(Self {
            root: root.to_owned(),
            cache,
            limits: TreeLimits::default(),
            known_files,
            is_durable,
        })
    }

    pub fn load(&self, id: &TreeId) -> Result<Arc<Baseline>, SnapshotError> {
        let folder = self.root.join("baselines").join(&id.0);
        match self.cache.recall(&id.0) {
            Some(baseline) => Ok(baseline),
            None => Ok(self.remember(Baseline {
                id: id.clone(),
                index: read_record(&folder.join(INDEX))?,
                folder,
            })),
        }
    }

    fn remember(&self, baseline: Baseline) -> Arc<Baseline> {
        let files = baseline.manifest().entries().len() + baseline.ignored().entries().len();
        self.cache.remember(&baseline.id.0.clone(), baseline, files)
    }

    /// Freezes `workspace` as it is now, and lists the dependency folders that it leaves out.
    pub fn freeze(
        &self,
        workspace: &Path,
    ) -> Result<(Arc<Baseline>, Vec<DependencyFolder>), SnapshotError> {
        let started = SystemTime::now();
        let listing = self.scan(workspace, None)?;
        let cache = self.stat_cache(workspace);
        let previous = cache.latest_baseline.as_ref().and_then(|id| self.load(id).ok());
        let (staging, files) = self.staging()?;
        let known =
            |path: &RelPath| previous.as_ref().and_then(|previous| previous.any_entry(path));
        let capture = Capture {
            workspace,
            cache: &cache,
            destination: &files,
            known: &known,
            is_baseline: true,
        };
        let index = BaselineIndex {
            manifest: capture.run(&listing.delivered)?,
            ignored: capture.run_readable(&listing.ignored)?,
        };
        let baseline = self.publish(staging, index, previous.as_deref())?;

        let settled = listing
            .delivered
            .iter()
            .chain(&listing.ignored)
            .filter(|found| found.stat.settled_before(started));
        let is_known = |found: &Found| {
            cache.lookup(&found.path, found.stat) == baseline.any_entry(&found.path)
        };
        if cache.latest_baseline.as_ref() != Some(&baseline.id) || !settled.clone().all(is_known) {
            let files = settled.filter_map(|found| {
                Some((found.path.clone(), (found.stat, baseline.any_entry(&found.path)?.clone())))
            });
            let updated =
                StatCache { latest_baseline: Some(baseline.id.clone()), files: files.collect() };
            self.write_record(&self.root.join(stat_cache_name(workspace)), &updated)?;
            self.remember_stats(workspace, updated);
        }
        Ok((baseline, listing.dependencies))
    }

    /// Freezes the commit `revision` as git stores it, which is not always what a checkout has.
    pub fn freeze_blobs(
        &self,
        workspace: &Path,
        revision: &str,
    ) -> Result<Arc<Baseline>, SnapshotError> {
        Ok(self.freeze_commit(workspace, revision, Form::Stored, |_| false)?.0)
    }

    /// Freezes the commit `revision` as a checkout has it, with those of the workspace's ignored files that the commit ignores too.
    pub fn freeze_revision(
        &self,
        workspace: &Path,
        revision: &str,
        keep_ignored: impl Fn(&RelPath) -> bool,
    ) -> Result<(Arc<Baseline>, Vec<DependencyFolder>), SnapshotError> {
        self.freeze_commit(workspace, revision, Form::CheckedOut, keep_ignored)
    }

    fn freeze_commit(
        &self,
        workspace: &Path,
        revision: &str,
        form: Form,
        keep_ignored: impl Fn(&RelPath) -> bool,
    ) -> Result<(Arc<Baseline>, Vec<DependencyFolder>), SnapshotError> {
        let (staging, files) = self.staging()?;
        let manifest = revision::extract(workspace, revision, form, &files)?;
        let Listing { mut ignored, dependencies, .. } = self.scan(workspace, Some(&manifest))?;
        // A link to installed packages gets committed by accident, since `node_modules/` ignores only folders.
        let links =
            dependencies.iter().map(|folder| &folder.path).filter(|path| manifest.contains(path));
        links.clone().try_for_each(|link| {
            fs::remove_file(files.join(link)).doing("remove", link.as_path())
        })?;
        let manifest = manifest.with(links.map(|link| (link.clone(), None)).collect());
        let rules = IgnoreRules::read(&files, &manifest);
        let fits = |path: &RelPath| {
            !manifest.has_folder(path) && !path.folders().any(|folder| manifest.contains(&folder))
        };
        ignored
            .retain(|Found { path, .. }| fits(path) && rules.ignores(path) && keep_ignored(path));
        let cache = StatCache::default();
        let capture = Capture {
            workspace,
            cache: &cache,
            destination: &files,
            known: &|_| None,
            is_baseline: true,
        };
        let index = BaselineIndex { ignored: capture.run_readable(&ignored)?, manifest };
        Ok((self.publish(staging, index, None)?, dependencies))
    }

    /// Freezes what differs between `workspace` and `baseline` into the new folder `destination`.
    pub fn snapshot(
        &self,
        workspace: &Path,
        baseline: Arc<Baseline>,
        destination: &Path,
    ) -> Result<Snapshot, SnapshotError> {
        let listing = self.scan(workspace, Some(baseline.manifest()))?;
        let cache = self.stat_cache(workspace);
        let (staging, files) = self.staging()?;
        let known = |path: &RelPath| baseline.manifest().get(path);
        let capture = Capture {
            workspace,
            cache: &cache,
            destination: &files,
            known: &known,
            is_baseline: false,
        };
        let manifest = capture.run(&listing.delivered)?;
        let changes = baseline.manifest().diff(&manifest);
        let left_out = listing.ignored.into_par_iter().filter(|found| {
            let frozen = baseline.ignored().get(&found.path);
            frozen.is_none_or(|frozen| {
                cache.lookup(&found.path, found.stat) != Some(frozen)
                    && !capture.holds(found, frozen)
            })
        });
        let index = SnapshotIndex {
            left_out: left_out.map(|found| found.path).collect(),
            written: changes
                .into_keys()
                .map(|path| (path.clone(), manifest.get(&path).cloned()))
                .collect(),
            dependencies: listing.dependencies,
        };
        self.place_snapshot(staging, baseline, index, destination)
    }

    /// A snapshot of work that was never on disk: `baseline`, with these texts in place of some of its files.
    pub fn snapshot_of_edits(
        &self,
        baseline: Arc<Baseline>,
        edits: &[(RelPath, String)],
        dependencies: Vec<DependencyFolder>,
        destination: &Path,
    ) -> Result<Snapshot, SnapshotError> {
        let (staging, files) = self.staging()?;
        let mut index = SnapshotIndex {
            written: Default::default(),
            left_out: Default::default(),
            dependencies,
        };
        for (path, text) in edits {
            let file = files.join(path);
            let write = || {
                create_parent(&file)?;
                fs::write(&file, text)?;
                fs::set_permissions(&file, baseline.location(path).metadata()?.permissions())
            };
            write().doing("write", &file)?;
            let executable = matches!(
                baseline.manifest().get(path),
                Some(crate::Entry::File { executable: true, .. })
            );
            index.written.insert(
                path.clone(),
                Some(crate::Entry::File { digest: crate::Digest::of(text), executable }),
            );
        }
        self.place_snapshot(staging, baseline, index, destination)
    }

    pub(crate) fn place_snapshot(
        &self,
        staging: TempDir,
        baseline: Arc<Baseline>,
        index: SnapshotIndex,
        destination: &Path,
    ) -> Result<Snapshot, SnapshotError> {
        self.write_record(&staging.path().join(INDEX), &index)?;
        create_parent(destination)
            .and_then(|()| self.move_into_place(staging.path(), destination))
            .doing("create", destination)?;
        Ok(Snapshot::new(baseline, destination.to_owned(), index))
    }

    /// A baseline like that of `snapshot`, but with those of its changes that `take` picks.
    pub fn rebase(
        &self,
        snapshot: &Snapshot,
        take: impl Fn(&RelPath) -> bool,
    ) -> Result<Arc<Baseline>, SnapshotError> {
        let (previous, (staging, files)) = (snapshot.baseline(), self.staging()?);
        let (mut written, mut no_longer_ignored) = (BTreeMap::new(), BTreeMap::new());
        for path in snapshot.changes().keys().filter(|path| take(path)) {
            let entry = snapshot.manifest().get(path);
            if entry.is_some() {
                share(&snapshot.location(path), &files.join(path))
                    .doing("create", path.as_path())?;
                no_longer_ignored.insert(path.clone(), None);
            }
            written.insert(path.clone(), entry.cloned());
        }
        let index = BaselineIndex {
            manifest: previous.manifest().with(written),
            ignored: previous.ignored().with(no_longer_ignored),
        };
        self.publish(staging, index, Some(previous))
    }

    /// A link to each file that has been received, by its digest.
    pub(crate) fn pool(&self) -> PathBuf {
        self.root.join("received")
    }

    /// Each baseline, with its folder.
    pub fn baselines(&self) -> Vec<(TreeId, PathBuf)> {
        let folders = fs::read_dir(self.root.join("baselines")).into_iter().flatten().flatten();
        folders
            .map(|folder| {
                (TreeId(folder.file_name().to_string_lossy().into_owned()), folder.path())
            })
            .collect()
    }

    /// Takes a baseline out of the store at once, and returns what is left to delete. None may be freezing meanwhile.
    pub fn discard(&self, id: &TreeId) -> Result<TempDir, SnapshotError> {
        let ((staging, _), folder) = (self.staging()?, self.root.join("baselines").join(&id.0));
        self.cache.forget(&id.0);
        fs::rename(&folder, staging.path().join("discarded"))
            .doing("remove", &folder)
            .map(|()| staging)
    }

    /// Removes the stat caches, and the fingerprints that no task has a link to. All can be made again.
    pub fn trim_caches(&self) {
        let files = ["stat-caches", "cache"]
            .into_iter()
            .flat_map(|name| fs::read_dir(self.root.join(name)).into_iter().flatten().flatten());
        let is_spare = |file: &fs::DirEntry| {
            !file.file_name().as_bytes().starts_with(b".")
                && file.metadata().is_ok_and(|found| found.is_file() && found.nlink() == 1)
        };
        files.filter(is_spare).for_each(|file| drop(fs::remove_file(file.path())));
    }

    fn move_into_place(&self, staged: &Path, place: &Path) -> io::Result<()> {
        if !self.is_durable {
            return fs::rename(staged, place);
        }
        make_durable(staged)?;
        fs::rename(staged, place)?;
        place.ancestors().skip(1).take(2).try_for_each(|folder| File::open(folder)?.sync_all())
    }

    /// Reopens the snapshot that was frozen into `folder`.
    pub fn load_snapshot(
        &self,
        baseline: Arc<Baseline>,
        folder: &Path,
    ) -> Result<Snapshot, SnapshotError> {
        Ok(Snapshot::new(baseline, folder.to_owned(), read_record(&folder.join(INDEX))?))
    }

    fn scan(
        &self,
        workspace: &Path,
        baseline: Option<&crate::Manifest>,
    ) -> Result<Listing, SnapshotError> {
        if self.root.starts_with(workspace) {
            return Err(SnapshotError::Unusable(format!(
                "the gate keeps its copies in {}, which is inside the workspace {}. \
                 Point GATE_HOME (for `gate check`, TMPDIR) at a folder outside it",
                self.root.display(),
                workspace.display()
            )));
        }
        scan(workspace, baseline, self.limits, self.known_files)
    }

    /// Moves a staged baseline to its place, and completes it with links to the files that `previous` holds.
    pub(crate) fn publish(
        &self,
        staging: TempDir,
        index: BaselineIndex,
        previous: Option<&Baseline>,
    ) -> Result<Arc<Baseline>, SnapshotError> {
        let id = index.id();
        let folder = self.root.join("baselines").join(&id.0);
        if !folder.exists() {
            if let Some(previous) = previous {
                let entries = index.manifest.entries().par_iter().chain(index.ignored.entries());
                let shared =
                    entries.filter(|(path, entry)| previous.any_entry(path) == Some(entry));
                shared.try_for_each(|(path, _)| {
                    let link = staging.path().join(FILES).join(path);
                    share(&previous.location(path), &link).doing("create", &link)
                })?;
            }
            self.write_record(&staging.path().join(INDEX), &index)?;
            // Another task may have frozen the same files meanwhile, and its copy is as good.
            self.move_into_place(staging.path(), &folder)
                .or_else(|error| folder.exists().then_some(()).ok_or(error))
                .doing("create", &folder)?;
        }
        Ok(self
            .cache
            .recall(&id.0)
            .unwrap_or_else(|| self.remember(Baseline { id, folder, index })))
    }

    pub(crate) fn staging(&self) -> Result<(TempDir, PathBuf), SnapshotError> {
        let parent = self.root.join("staging");
        let staging = TempDir::new_in(&parent).doing("write to", &parent)?;
        let files = staging.path().join(FILES);
        fs::create_dir(&files).doing("create", &files)?;
        Ok((staging, files))
    }

    fn stat_cache(&self, workspace: &Path) -> Arc<StatCache> {
        let name = stat_cache_name(workspace);
        let load = || {
            self.remember_stats(workspace, read_record(&self.root.join(&name)).unwrap_or_default())
        };
        self.cache.recall(&name).unwrap_or_else(load)
    }

    fn remember_stats(&self, workspace: &Path, stats: StatCache) -> Arc<StatCache> {
        let files = stats.files.len();
        self.cache.remember(&stat_cache_name(workspace), stats, files)
    }

    pub fn cache(&self) -> Arc<Cache> {
        Arc::clone(&self.cache)
    }

    fn write_record(&self, path: &Path, record: &impl Serialize) -> Result<(), SnapshotError> {
        write_record(&self.root.join("staging"), path, record)
    }
}

fn stat_cache_name(workspace: &Path) -> String {
    format!("stat-caches/{}", Digest::of(workspace.as_os_str().as_bytes()).hex())
}

fn share(original: &Path, link: &Path) -> io::Result<()> {
    create_parent(link)?;
    match fs::hard_link(original, link) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::TooManyLinks && !original.is_symlink() => {
            fs::copy(original, link).map(drop)
        }
        other => other,
    }
}
