//! The content of a folder that is used live, such as installed packages. Nothing is copied.

use crate::error::{IoContext, unless_gone};
use crate::files::open_inside;
use crate::live_folder::{LiveFolder, Root};
use crate::storage::{read_record, write_record};
use crate::{Cache, Digest, KnownFiles, Manifest, RelPath, SnapshotError};
use rayon::prelude::*;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

/// The most that is read of a file's text.
const LONGEST_TEXT: u64 = 64 << 20;
/// After a restart, reading this many files again is quicker than having saved the whole fingerprint for them.
const MOST_UNSAVED: usize = 100;

pub struct Fingerprint {
    location: PathBuf,
    /// In the order of their paths.
    folders: Vec<Arc<LiveFolder>>,
    manifest: Manifest,
    known_files: &'static KnownFiles,
    content: OnceLock<Digest>,
}

impl Fingerprint {
    /// Reads only the files that have changed since the last time.
    pub fn take(
        location: &Path,
        cache: &Cache,
        known_files: &'static KnownFiles,
    ) -> Result<Arc<Self>, SnapshotError> {
        let root = Root { path: location, handle: File::open(location).doing("open", location)? };
        let name = format!("folders-{}", Digest::of(location.as_os_str().as_encoded_bytes()).hex());
        let file = cache.folder().join(&name);
        let remember = |mut folders: Vec<Arc<LiveFolder>>| {
            folders.sort_by(|a, b| a.path.cmp(&b.path));
            let files = folders.iter().flat_map(|folder| &folder.files);
            let manifest: Manifest =
                files.filter_map(|file| Some((file.path.clone(), file.entry.clone()?))).collect();
            // Each is in a folder's list and in the manifest.
            let weight = 2 * manifest.entries().len();
            cache.remember(
                &name,
                Self {
                    location: location.to_owned(),
                    folders,
                    manifest,
                    known_files,
                    content: OnceLock::new(),
                },
                weight,
            )
        };
        let known = cache.recall(&name).or_else(|| read_record(&file).ok().map(remember));
        let (mut folders, mut waiting) = (Vec::new(), vec![RelPath::default()]);
        let (listed, read) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let visit = |path: &RelPath| {
            let old = known.as_ref().and_then(|known| known.folder(path));
            old.filter(|old| old.is_current(&root)).cloned().or_else(|| {
                listed.fetch_add(1, Ordering::Relaxed);
                let mut folder = LiveFolder::list(&root, path)?;
                read.fetch_add(folder.read_files(&root, old.map(Arc::as_ref)), Ordering::Relaxed);
                Some(Arc::new(folder))
            })
        };
        while !waiting.is_empty() {
            let level: Vec<Arc<LiveFolder>> = waiting.par_iter().filter_map(visit).collect();
            waiting = level.iter().flat_map(|folder| folder.subfolders.iter().cloned()).collect();
            folders.extend(level);
        }
        if read.into_inner() > MOST_UNSAVED {
            write_record(cache.folder(), &file, &folders)?;
        }
        Ok(known.filter(|_| listed.into_inner() == 0).unwrap_or_else(|| remember(folders)))
    }

    fn folder(&self, path: &RelPath) -> Option<&Arc<LiveFolder>> {
        self.folders
            .binary_search_by_key(&path, |folder| &folder.path)
            .ok()
            .map(|index| &self.folders[index])
    }

    /// The digest of its files, without those that tools write as they run.
    pub fn content(&self) -> Digest {
        *self
            .content
            .get_or_init(|| self.manifest.digest_of(|path| self.cache_around(path).is_none()))
    }

    /// The name of the folder around `path` that a tool fills as it runs.
    pub fn cache_around(&self, path: &RelPath) -> Option<&'static str> {
        self.known_files.package_cache_around(path)
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The text that one of its files has now.
    pub fn text(&self, path: &RelPath) -> Option<String> {
        let mut bytes = Vec::new();
        open_inside(&File::open(&self.location).ok()?, path)
            .ok()?
            .take(LONGEST_TEXT)
            .read_to_end(&mut bytes)
            .ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn changed_after(&self, path: &RelPath, other: &RelPath) -> bool {
        let stat = |path: &RelPath| Some(self.folder(&path.parent()?)?.file(path)?.stat);
        stat(path).zip(stat(other)).is_none_or(|(stat, other)| stat.changed_after(&other))
    }

    /// Whether any file has been touched since, even if it was then put back. Caches don't count.
    pub fn is_outdated(&self) -> bool {
        let Ok(handle) = File::open(&self.location) else { return true };
        let root = Root { path: &self.location, handle };
        let matters = |folder: &RelPath| self.cache_around(&folder.first_below()).is_none();
        let outline = |folder: &LiveFolder| {
            let files: Vec<_> =
                folder.files.iter().map(|file| (file.path.clone(), file.stat)).collect();
            (
                files,
                folder.subfolders.iter().filter(|path| matters(path)).cloned().collect::<Vec<_>>(),
            )
        };
        self.folders.par_iter().filter(|old| matters(&old.path) && !old.is_current(&root)).any(
            |old| {
                LiveFolder::list(&root, &old.path).is_none_or(|now| outline(&now) != outline(old))
            },
        )
    }

    /// Keeps the manifest at `file`, for [`Self::recall`]. Equal ones share their bytes in `cache`.
    pub fn keep(&self, cache: &Cache, file: &Path) -> Result<(), SnapshotError> {
        let digest = self.manifest.digest();
        let shared = cache.folder().join(manifest_name(digest));
        if !shared.exists() {
            write_record(cache.folder(), &shared, &(digest, &self.manifest))?;
        }
        cache.remember(
            &manifest_name(digest),
            self.manifest.clone(),
            self.manifest.entries().len(),
        );
        let _ = fs::remove_file(file);
        fs::hard_link(shared, file).doing("create", file)
    }

    /// `None` when none was kept at `file`.
    pub fn recall(cache: &Cache, file: &Path) -> Result<Option<Manifest>, SnapshotError> {
        let Some(mut kept) = unless_gone(File::open(file)).doing("read", file)? else {
            return Ok(None);
        };
        let mut digest = Digest([0; 32]);
        kept.read_exact(&mut digest.0).doing("read", file)?;
        if let Some(manifest) = cache.recall::<Manifest>(&manifest_name(digest)) {
            return Ok(Some(Manifest::clone(&manifest)));
        }
        let (_, manifest): (Digest, Manifest) = read_record(file)?;
        cache.remember(&manifest_name(digest), manifest.clone(), manifest.entries().len());
        Ok(Some(manifest))
    }
}

fn manifest_name(digest: Digest) -> String {
    format!("manifest-{}", digest.hex())
}
