//! Remembers what each file of a workspace held, so that an untouched file is not read again.

use crate::{Entry, RelPath};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

/// What changes whenever a file is written. A program can set mtime back, but not ctime.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stat {
    inode: u64,
    pub(crate) size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl From<rustix::fs::Statx> for Stat {
    fn from(found: rustix::fs::Statx) -> Self {
        let time = |time: rustix::fs::StatxTimestamp| (time.tv_sec, time.tv_nsec.into());
        Self {
            inode: found.stx_ino,
            size: found.stx_size,
            modified: time(found.stx_mtime),
            changed: time(found.stx_ctime),
        }
    }
}

impl Stat {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            inode: metadata.ino(),
            size: metadata.size(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    pub(crate) fn changed_after(&self, other: &Self) -> bool {
        self.changed > other.changed
    }

    /// Whether a write after `moment` is sure to give another stat. One in the same tick of the clock may not.
    pub(crate) fn settled_before(&self, moment: SystemTime) -> bool {
        let (seconds, nanoseconds) = self.changed;
        let tick =
            if nanoseconds == 0 { Duration::from_secs(2) } else { Duration::from_millis(25) };
        SystemTime::UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanoseconds as u32) + tick
            < moment
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct StatCache {
    /// The workspace's latest baseline, from which the next one borrows its unchanged files.
    pub latest_baseline: Option<crate::TreeId>,
    pub files: HashMap<RelPath, (Stat, Entry)>,
}

impl StatCache {
    pub fn lookup(&self, path: &RelPath, stat: Stat) -> Option<&Entry> {
        self.files.get(path).filter(|(known, _)| *known == stat).map(|(_, entry)| entry)
    }
}
