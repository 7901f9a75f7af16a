//! Copies a workspace's files into a frozen folder, leaving out those that a known tree already holds.

use crate::error::{IoContext, unless_gone};
use crate::files::{baseline_time, create_file, create_parent, open_inside};
use crate::scan::Found;
use crate::stat_cache::StatCache;
use crate::{Digest, Entry, Manifest, RelPath, SnapshotError};
use rayon::prelude::*;
use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

pub(crate) struct Capture<'a> {
    pub workspace: &'a Path,
    pub cache: &'a StatCache,
    pub destination: &'a Path,
    /// The entry that is already frozen elsewhere for a path. An equal file is not copied.
    pub known: &'a (dyn Fn(&RelPath) -> Option<&'a Entry> + Sync),
    pub is_baseline: bool,
}

impl Capture<'_> {
    pub fn run(&self, files: &[Found]) -> Result<Manifest, SnapshotError> {
        self.run_with(files, |result| result)
    }

    /// For ignored files, where one that can't be read, such as a database's, is no reason to fail.
    pub fn run_readable(&self, files: &[Found]) -> Result<Manifest, SnapshotError> {
        self.run_with(files, |result| match result {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(None),
            other => other,
        })
    }

    /// Whether the workspace's file is the same as `entry`.
    pub fn holds(&self, found: &Found, entry: &Entry) -> bool {
        match entry {
            Entry::Link { target } => {
                fs::read_link(self.workspace.join(&found.path)).is_ok_and(|now| now == *target)
            }
            Entry::File { digest, .. } => File::open(self.workspace)
                .and_then(|root| {
                    Digest::of_copy(&mut open_inside(&root, &found.path)?, &mut io::sink())
                })
                .is_ok_and(|now| now == *digest),
        }
    }

    fn run_with(
        &self,
        files: &[Found],
        tolerate: impl Fn(io::Result<Option<Entry>>) -> io::Result<Option<Entry>> + Sync,
    ) -> Result<Manifest, SnapshotError> {
        let root = File::open(self.workspace).doing("open", self.workspace)?;
        let entries =
            files.par_iter().filter_map(|found| match tolerate(self.capture(&root, found)) {
                Ok(entry) => entry.map(|entry| Ok((found.path.clone(), entry))),
                Err(error) => Some(Err(error).doing("copy", &self.workspace.join(&found.path))),
            });
        Ok(entries.collect::<Result<Vec<_>, _>>()?.into_iter().collect())
    }

    fn capture(&self, root: &File, found: &Found) -> io::Result<Option<Entry>> {
        let known = (self.known)(&found.path);
        if known.is_some() && self.cache.lookup(&found.path, found.stat) == known {
            return Ok(known.cloned());
        }
        let copy = self.destination.join(&found.path);
        if found.is_link {
            let Some(target) = unless_gone(fs::read_link(self.workspace.join(&found.path)))? else {
                return Ok(None);
            };
            let entry = Entry::Link { target: target.clone().into() };
            if known != Some(&entry) {
                create_parent(&copy)?;
                symlink(target, &copy)?;
            }
            return Ok(Some(entry));
        }

        let Some(mut source) = unless_gone(open_inside(root, &found.path))? else {
            return Ok(None);
        };
        let metadata = source.metadata()?;
        if !metadata.is_file() {
            return Ok(None);
        }
        let executable = metadata.permissions().mode() & 0o100 != 0;
        if known.is_some() {
            let entry =
                Entry::File { digest: Digest::of_copy(&mut source, &mut io::sink())?, executable };
            if known == Some(&entry) {
                return Ok(Some(entry));
            }
            source.rewind()?;
        }
        let mut file = create_file(&copy, executable)?;
        let entry = Entry::File { digest: Digest::of_copy(&mut source, &mut file)?, executable };
        if self.is_baseline {
            file.set_modified(metadata.modified()?.min(baseline_time()))?;
        }
        Ok(Some(entry))
    }
}
