//! A host folder of which a command sees only some parts.
//!
//! Covering the other parts would not do: a cover falls off when the host replaces the file beneath it, and a file that
//! comes later has none.

use rustix::fs::{Mode, OFlags};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

/// Up to this size, a copy costs less than a mount.
const LARGEST_COPY: u64 = 256 << 10;

#[derive(Clone)]
pub struct Excerpt {
    /// Its path on the host, and in the sandbox.
    pub folder: PathBuf,
    /// The files and folders in it that are shown, read-only. One that has gone is passed over.
    pub parts: Vec<PathBuf>,
    /// Files of the gate's own in it.
    pub files: Vec<(PathBuf, Vec<u8>)>,
}

impl Excerpt {
    /// Writes the small files below `place`. Returns the other parts, which are to be mounted or linked there.
    pub(crate) fn write_to(&self, place: &Path) -> io::Result<Vec<&PathBuf>> {
        let make_room = |path: &Path| {
            let file = place.join(path);
            fs::create_dir_all(file.parent().unwrap_or(place)).map(|()| file)
        };
        fs::create_dir_all(place)?;
        for (path, content) in &self.files {
            fs::write(make_room(path)?, content)?;
        }
        let mut large = Vec::new();
        for part in &self.parts {
            let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            let Ok(mut source) =
                rustix::fs::open(self.folder.join(part), flags, Mode::empty()).map(File::from)
            else {
                continue;
            };
            let (found, destination) = (source.metadata()?, make_room(part)?);
            if found.is_file() && found.len() <= LARGEST_COPY {
                let mut copy = File::create(destination)?;
                io::copy(&mut source, &mut copy)?;
                // Or a build script that watches it would run anew each time.
                copy.set_modified(found.modified()?)?;
            } else {
                large.push(part);
            }
        }
        Ok(large)
    }
}
