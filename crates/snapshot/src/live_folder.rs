//! One folder of a fingerprint. Its names are read again only when its own stat has changed.

use crate::files::open_inside;
use crate::{Digest, Entry, RelPath, Stat};
use rustix::fs::{AtFlags, StatxFlags};
use serde::{Deserialize, Serialize};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::SystemTime;

#[derive(Serialize, Deserialize)]
pub(crate) struct LiveFolder {
    pub path: RelPath,
    stat: Stat,
    read_at: SystemTime,
    /// Both in the order of their paths.
    pub files: Vec<LiveFile>,
    pub subfolders: Vec<RelPath>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LiveFile {
    pub path: RelPath,
    pub stat: Stat,
    /// `None` when it has not been read, or can't be.
    pub entry: Option<Entry>,
}

/// The folder that is fingerprinted.
pub(crate) struct Root<'a> {
    pub path: &'a Path,
    pub handle: File,
}

impl LiveFolder {
    /// Lists the folder, and reads none of its files. `None` when it is gone.
    pub fn list(root: &Root<'_>, path: &RelPath) -> Option<Self> {
        let (read_at, location) = (SystemTime::now(), root.path.join(path));
        let stat = Stat::of(&location.symlink_metadata().ok().filter(fs::Metadata::is_dir)?);
        let (mut files, mut subfolders) = (Vec::new(), Vec::new());
        for entry in fs::read_dir(location).into_iter().flatten().flatten() {
            let (path, Ok(kind)) = (path.child(entry.file_name()), entry.file_type()) else {
                continue;
            };
            if kind.is_dir() {
                subfolders.push(path);
            } else if kind.is_file() || kind.is_symlink() {
                files.extend(entry.metadata().ok().map(|found| LiveFile {
                    path,
                    stat: Stat::of(&found),
                    entry: None,
                }));
            }
        }
        files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        subfolders.sort_unstable();
        Some(Self { path: path.clone(), stat, read_at, files, subfolders })
    }

    /// Fills in each file's entry, from `known` where that still holds. Returns how many were read.
    pub fn read_files(&mut self, root: &Root<'_>, known: Option<&Self>) -> usize {
        let mut count = 0;
        for file in &mut self.files {
            let old = known.and_then(|known| {
                known.file(&file.path).filter(|old| old.stat.settled_before(known.read_at))
            });
            match old.filter(|old| old.stat == file.stat) {
                Some(old) => *file = old.clone(),
                // What the gate can't read, no command can load.
                None => (file.entry, count) = (read_entry(root, &file.path).ok(), count + 1),
            }
        }
        count
    }

    pub fn file(&self, path: &RelPath) -> Option<&LiveFile> {
        self.files
            .binary_search_by_key(&path, |file| &file.path)
            .ok()
            .map(|index| &self.files[index])
    }

    /// Whether it is sure to be as it was when it was listed.
    pub fn is_current(&self, root: &Root<'_>) -> bool {
        let opened =
            (!self.path.is_root()).then(|| open_inside(&root.handle, &self.path)).transpose();
        let Ok(opened) = opened else { return false };
        let holds = |name: &[u8], stat: Stat| {
            let (folder, flags) = (
                opened.as_ref().unwrap_or(&root.handle),
                AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH,
            );
            let now =
                rustix::fs::statx(folder, OsStr::from_bytes(name), flags, StatxFlags::BASIC_STATS);
            now.is_ok_and(|now| Stat::from(now) == stat) && stat.settled_before(self.read_at)
        };
        let name_start = self.path.as_bytes().len() + usize::from(!self.path.is_root());
        holds(b"", self.stat)
            && self.files.iter().all(|file| holds(&file.path.as_bytes()[name_start..], file.stat))
    }
}

pub(crate) fn read_entry(root: &Root<'_>, path: &RelPath) -> io::Result<Entry> {
    if let Ok(target) = fs::read_link(root.path.join(path)) {
        return Ok(Entry::Link { target: target.into() });
    }
    let mut file = open_inside(&root.handle, path)?;
    let executable = file.metadata()?.permissions().mode() & 0o100 != 0;
    Ok(Entry::File { digest: Digest::of_copy(&mut file, &mut io::sink())?, executable })
}
