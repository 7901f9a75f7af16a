//! Builds a frozen tree from an outline and content that another machine sends. None of that is trusted.

use crate::error::IoContext;
use crate::files::{baseline_time, create_file, create_parent};
use crate::tree::{BaselineIndex, SnapshotIndex};
use crate::{
    Baseline, Delta, Digest, Entry, Manifest, Outline, RelPath, Snapshot, SnapshotError, Tree,
    TreeStore,
};
use rayon::prelude::*;
use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{self, BufRead, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tempfile::TempDir;

const LONGEST_PATH: usize = 2048;
const LONGEST_NAME: usize = 255;

/// A tree that is on its way.
pub struct Arrival<'a> {
    store: &'a TreeStore,
    parent: Option<Arc<Baseline>>,
    delta: Delta,
    outline: Outline,
    /// Where the content is that need not be sent.
    sources: HashMap<Digest, PathBuf>,
    lacking: BTreeSet<Digest>,
    received: TempDir,
    received_bytes: u64,
}

impl RelPath {
    /// Only a path as a scan gives it: no other spelling of it, and none that leaves the tree.
    pub fn from_wire(bytes: &[u8]) -> Result<Self, SnapshotError> {
        let is_name = |name: &[u8]| {
            !matches!(name, b"" | b"." | b".." | b".git")
                && name.len() <= LONGEST_NAME
                && !name.contains(&0)
        };
        let is_plain =
            bytes.len() <= LONGEST_PATH && bytes.split(|&byte| byte == b'/').all(is_name);
        is_plain.then(|| Self::from_bytes(bytes)).flatten().ok_or_else(|| {
            let shown = String::from_utf8_lossy(&bytes[..bytes.len().min(200)]);
            SnapshotError::Unusable(format!(
                "{shown:?} is no plain path inside the tree, of at most {LONGEST_PATH} bytes"
            ))
        })
    }
}

/// The digest, the size in eight bytes with the highest first, and that many bytes. The receiver notices a file that
/// has changed since its digest was taken.
pub fn write_content(destination: &mut impl Write, digest: Digest, file: File) -> io::Result<()> {
    let size = file.metadata()?.len();
    destination.write_all(&digest.0).and_then(|()| destination.write_all(&size.to_be_bytes()))?;
    io::copy(&mut file.chain(io::repeat(0)).take(size), destination).map(drop)
}

fn digest_of(entry: &Entry) -> Option<Digest> {
    if let Entry::File { digest, .. } = entry { Some(*digest) } else { None }
}

impl TreeStore {
    /// For a sender who may read every tree, so any content that has come before need not come again.
    pub fn expect_baseline(
        &self,
        parent: Option<Arc<Baseline>>,
        delta: Delta,
    ) -> Result<Arrival<'_>, SnapshotError> {
        let mut arrival = self.expect(parent, delta, None)?;
        let pooled = arrival.lacking.iter().map(|digest| (*digest, self.pool().join(digest.hex())));
        arrival.sources.extend(pooled.filter(|(_, file)| file.exists()));
        arrival.lacking.retain(|digest| !arrival.sources.contains_key(digest));
        Ok(arrival)
    }

    /// Only the task's own baseline and its `earlier` snapshot stand in for content, so that naming a digest neither
    /// obtains another task's file, nor tells whether there is one.
    pub fn expect_snapshot(
        &self,
        baseline: Arc<Baseline>,
        delta: Delta,
        earlier: Option<&Snapshot>,
    ) -> Result<Arrival<'_>, SnapshotError> {
        // The checks count on a scan having left these out. Bytecode, for one, would stand in for a locked test.
        let is_never_delivered = |path: &RelPath| {
            let is_new_package = |part: RelPath| {
                self.known_files.packages_by_name(&part.name()).is_some()
                    && !baseline.manifest().has_folder(&part)
            };
            self.known_files.is_in_a_cache_folder(path) || path.folders().any(is_new_package)
        };
        if let Some((path, _)) =
            delta.written.iter().find(|(path, entry)| entry.is_some() && is_never_delivered(path))
        {
            return Err(SnapshotError::Unusable(format!(
                "{path} is in a cache or among installed packages, which are never delivered"
            )));
        }
        self.expect(Some(baseline), Delta { ignored: Default::default(), ..delta }, earlier)
    }

    fn expect(
        &self,
        parent: Option<Arc<Baseline>>,
        mut delta: Delta,
        earlier: Option<&Snapshot>,
    ) -> Result<Arrival<'_>, SnapshotError> {
        let before = parent.as_deref().map(Outline::of).unwrap_or_default();
        delta.written.retain(|path, entry| before.manifest.get(path) != entry.as_ref());
        let outline = before.with(&delta);
        if (outline.manifest.entries().len() + outline.ignored.entries().len()) as u64
            > self.limits.files
        {
            return Err(SnapshotError::TooLarge(format!(
                "the upload has more than the runner's limit of {} files, which --max-files raises",
                self.limits.files
            )));
        }
        delta
            .written
            .keys()
            .chain(&delta.left_out)
            .try_for_each(|path| RelPath::from_wire(path.as_bytes()).map(drop))?;
        let written = |changes: &std::collections::BTreeMap<RelPath, Option<Entry>>| -> Vec<(RelPath, Entry)> {
            changes.iter().filter_map(|(path, entry)| Some((path.clone(), entry.clone()?))).collect()
        };
        let (delivered, ignored) = (written(&delta.written), written(&delta.ignored));
        delivered
            .iter()
            .try_for_each(|(path, entry)| check_place(path, entry, &[&outline.manifest]))?;
        ignored.iter().try_for_each(|(path, entry)| {
            check_place(path, entry, &[&outline.manifest, &outline.ignored])
        })?;

        let mut lacking: BTreeSet<Digest> =
            delivered.iter().chain(&ignored).filter_map(|(_, entry)| digest_of(entry)).collect();
        let mut sources = HashMap::new();
        let own = parent
            .iter()
            .map(|tree| &**tree as &dyn Tree)
            .chain(earlier.map(|tree| tree as &dyn Tree));
        for tree in own {
            let found = tree
                .manifest()
                .entries()
                .iter()
                .filter_map(|(path, entry)| Some((digest_of(entry)?, path)));
            sources.extend(
                found
                    .filter(|(digest, _)| lacking.remove(digest))
                    .map(|(digest, path)| (digest, tree.location(path))),
            );
        }
        let received = self.cache().draft().doing("write to", &self.pool())?;
        Ok(Arrival {
            store: self,
            parent,
            delta,
            outline,
            sources,
            lacking,
            received,
            received_bytes: 0,
        })
    }

    /// Forgets the content that no baseline has any more.
    pub fn trim_pool(&self) {
        let files = fs::read_dir(self.pool()).into_iter().flatten().flatten();
        files
            .filter(|file| file.metadata().is_ok_and(|found| found.nlink() == 1))
            .for_each(|file| drop(fs::remove_file(file.path())));
    }
}

/// A file below a link would be written wherever that points.
fn check_place(
    path: &RelPath,
    entry: &Entry,
    manifests: &[&Manifest],
) -> Result<(), SnapshotError> {
    RelPath::from_wire(path.as_bytes())?;
    let clashes = |manifest: &&Manifest| {
        manifest.has_folder(path) || path.folders().any(|folder| manifest.contains(&folder))
    };
    let is_twice = manifests.iter().filter(|manifest| manifest.contains(path)).count() > 1;
    let is_bad_link = matches!(entry, Entry::Link { target } if !(1..LONGEST_PATH * 2).contains(&target.len()) || target.as_bytes().contains(&0));
    if manifests.iter().any(clashes) || is_twice || is_bad_link {
        return Err(SnapshotError::Unusable(format!(
            "{path} is listed below a file or a link, as a file and as a folder, or as a link to no path"
        )));
    }
    Ok(())
}

impl Arrival<'_> {
    pub fn lacking(&self) -> &BTreeSet<Digest> {
        &self.lacking
    }

    pub fn outline(&self) -> &Outline {
        &self.outline
    }

    fn too_large(&self) -> SnapshotError {
        SnapshotError::TooLarge(format!(
            "the upload has more than the runner's limit of {} bytes, which --max-bytes raises",
            self.store.limits.bytes
        ))
    }

    /// Reads what [`write_content`] has written, to its end. Content that is not lacking is passed over.
    pub fn take_all(&mut self, mut source: impl BufRead) -> Result<(), SnapshotError> {
        let place = self.received.path().to_owned();
        while !source.fill_buf().doing("receive", &place)?.is_empty() {
            let (mut digest, mut size) = (Digest([0; 32]), [0; 8]);
            source
                .read_exact(&mut digest.0)
                .and_then(|()| source.read_exact(&mut size))
                .doing("receive", &place)?;
            self.take(digest, u64::from_be_bytes(size), &mut source)?;
        }
        Ok(())
    }

    fn take(&mut self, digest: Digest, size: u64, content: impl Read) -> Result<(), SnapshotError> {
        self.received_bytes = self.received_bytes.saturating_add(size.max(1));
        if self.received_bytes > self.store.limits.bytes {
            return Err(self.too_large());
        } else if !self.lacking.remove(&digest) {
            return io::copy(&mut content.take(size), &mut io::sink())
                .map(drop)
                .doing("receive", self.received.path());
        }
        let file = self.received.path().join(digest.hex());
        let found = File::create(&file)
            .and_then(|mut copy| Digest::of_copy(&mut content.take(size), &mut copy));
        if found.doing("receive", &file)? != digest {
            let path = self.outline.entries().find(|(_, entry)| digest_of(entry) == Some(digest));
            return Err(SnapshotError::Changed(
                path.map(|(path, _)| path.to_string()).unwrap_or_default(),
            ));
        }
        self.sources.insert(digest, file);
        Ok(())
    }

    /// Each file is a copy of its own, since two paths with one inode would be the same file to a test.
    fn write_files(
        &self,
        files: &Path,
        is_baseline: bool,
    ) -> Result<Vec<(Digest, &RelPath)>, SnapshotError> {
        if let Some(digest) = self.lacking.first() {
            return Err(SnapshotError::Unusable(format!("the upload has ended without {digest}")));
        }
        let changes = self.delta.written.iter().chain(&self.delta.ignored);
        let entries: Vec<(&RelPath, &Entry)> =
            changes.filter_map(|(path, entry)| Some((path, entry.as_ref()?))).collect();
        let digests: Vec<(Digest, &RelPath)> =
            entries.iter().filter_map(|(path, entry)| Some((digest_of(entry)?, *path))).collect();
        // One small upload can name the same large file very many times.
        let size = |(digest, _): &(Digest, _)| {
            self.sources[digest].metadata().map_or(0, |found| found.len())
        };
        if digests.iter().map(size).sum::<u64>() > self.store.limits.bytes {
            return Err(self.too_large());
        }
        let write = |path: &Path, entry: &Entry| match entry {
            Entry::Link { target } => create_parent(path).and_then(|()| symlink(target, path)),
            Entry::File { digest, executable } => {
                let mut copy = create_file(path, *executable)?;
                io::copy(&mut File::open(&self.sources[digest])?, &mut copy)?;
                if is_baseline { copy.set_modified(baseline_time()) } else { Ok(()) }
            }
        };
        entries.par_iter().try_for_each(|(path, entry)| {
            write(&files.join(path), entry).doing("create", path.as_path())
        })?;
        Ok(digests)
    }

    pub fn into_baseline(self) -> Result<Arc<Baseline>, SnapshotError> {
        let Outline { manifest, ignored } = self.outline.clone();
        // The parent's own ignored files may now be in the way of a delivered one.
        ignored
            .entries()
            .iter()
            .try_for_each(|(path, entry)| check_place(path, entry, &[&manifest, &ignored]))?;
        let (staging, files) = self.store.staging()?;
        let written = self.write_files(&files, true)?;
        let baseline = self.store.publish(
            staging,
            BaselineIndex { manifest, ignored },
            self.parent.as_deref(),
        )?;
        let pool = self.store.pool();
        written.par_iter().for_each(|(digest, path)| {
            drop(fs::hard_link(baseline.location(path), pool.join(digest.hex())))
        });
        Ok(baseline)
    }

    /// `destination` must not exist.
    pub fn into_snapshot(self, destination: &Path) -> Result<Snapshot, SnapshotError> {
        let (staging, files) = self.store.staging()?;
        self.write_files(&files, false)?;
        let baseline = self
            .parent
            .ok_or_else(|| SnapshotError::Unusable("a snapshot needs a baseline".to_owned()))?;
        let index = SnapshotIndex {
            written: self.delta.written,
            left_out: self.delta.left_out,
            dependencies: Vec::new(),
        };
        self.store.place_snapshot(staging, baseline, index, destination)
    }
}
