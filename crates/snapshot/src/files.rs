//! Opens and creates the single files of a tree.

use crate::{Digest, RelPath};
use rustix::fs::{Mode, OFlags, ResolveFlags};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// Python takes bytecode as current when the source has the same size and the same mtime in whole seconds. So a
/// baseline's files are always older than this, and a snapshot's are new.
const BASELINE_AGE: Duration = Duration::from_secs(2);

pub(crate) fn baseline_time() -> SystemTime {
    SystemTime::now() - BASELINE_AGE
}

/// Opens a file without following a link or waiting on a FIFO that was swapped in after the scan.
pub(crate) fn open_inside(root: &File, path: &RelPath) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::openat2(root, path.as_path(), flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?
        .into())
}

pub(crate) fn create_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

pub(crate) fn create_file(path: &Path, executable: bool) -> io::Result<File> {
    create_parent(path)?;
    File::options()
        .write(true)
        .create_new(true)
        .mode(if executable { 0o755 } else { 0o644 })
        .open(path)
}

/// Opens a regular file of a tree, and follows no link.
pub fn open_file(root: &Path, path: &RelPath) -> io::Result<File> {
    open_inside(&File::open(root)?, path)
}

/// Writes a file of a baseline.
pub(crate) fn write_file(
    path: &Path,
    executable: bool,
    content: &mut impl Read,
) -> io::Result<Digest> {
    let mut file = create_file(path, executable)?;
    let digest = Digest::of_copy(content, &mut file)?;
    file.set_modified(baseline_time()).map(|()| digest)
}
