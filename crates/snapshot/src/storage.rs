//! Writes that a crash can't leave half done.

use crate::SnapshotError;
use crate::error::IoContext;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use tempfile::NamedTempFile;

/// Beyond this many files, syncing the whole file system is quicker than syncing each.
const MOST_SYNCED_SINGLY: usize = 64;

/// Writes a draft in the folder `drafts` first, so that `path` is never seen half written.
pub(crate) fn write_record(
    drafts: &Path,
    path: &Path,
    record: &impl Serialize,
) -> Result<(), SnapshotError> {
    let write = || {
        let mut file = NamedTempFile::new_in(drafts)?;
        file.write_all(&postcard::to_stdvec(record).map_err(io::Error::other)?)?;
        file.persist(path).map_err(io::Error::from)
    };
    write().map(|_: File| ()).doing("write", path)
}

pub(crate) fn read_record<T: DeserializeOwned>(path: &Path) -> Result<T, SnapshotError> {
    fs::read(path)
        .and_then(|bytes| postcard::from_bytes(&bytes).map_err(io::Error::other))
        .doing("read", path)
}

/// Returns once `folder` and everything in it would survive a loss of power.
pub fn make_durable(folder: &Path) -> io::Result<()> {
    let (mut found, mut next) = (vec![folder.to_owned()], 0);
    while let Some(path) = found.get(next).cloned().filter(|_| found.len() <= MOST_SYNCED_SINGLY) {
        let entries = fs::read_dir(path).into_iter().flatten().flatten();
        found.extend(
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
                .map(|entry| entry.path()),
        );
        next += 1;
    }
    if found.len() > MOST_SYNCED_SINGLY {
        return Ok(rustix::fs::syncfs(File::open(folder)?)?);
    }
    found.iter().try_for_each(|path| File::open(path)?.sync_all())
}
