//! A tree's list as it travels in `UploadTree`, in either direction.

use crate::v1::{self, tree_entry::Content};
use gate_snapshot::{Delta, Digest, Entry, RelPath, SnapshotError};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

/// With the longest paths and links, a message still stays under gRPC's 4 MiB.
pub const ENTRIES_IN_A_MESSAGE: usize = 500;

pub fn entries_of(delta: &Delta) -> Vec<v1::TreeEntry> {
    let entry = |path: &RelPath, content, is_ignored, executable| v1::TreeEntry {
        path: path.as_bytes().to_vec(),
        content,
        is_ignored,
        executable,
    };
    let changes = [(&delta.written, false), (&delta.ignored, true)].into_iter().flat_map(
        |(changes, is_ignored)| {
            changes.iter().map(move |(path, new)| match new {
                None => entry(path, None, is_ignored, false),
                Some(Entry::Link { target }) => entry(
                    path,
                    Some(Content::LinkTarget(target.clone().into_vec())),
                    is_ignored,
                    false,
                ),
                Some(Entry::File { digest, executable }) => {
                    entry(path, Some(Content::Digest(digest.0.to_vec())), is_ignored, *executable)
                }
            })
        },
    );
    changes
        .chain(
            delta
                .left_out
                .iter()
                .map(|path| entry(path, Some(Content::LeftOut(true)), true, false)),
        )
        .collect()
}

pub fn add_entry(delta: &mut Delta, entry: v1::TreeEntry) -> Result<(), SnapshotError> {
    let path = RelPath::from_wire(&entry.path)?;
    let new = match entry.content {
        None => None,
        Some(Content::LeftOut(_)) => {
            delta.left_out.insert(path);
            return Ok(());
        }
        Some(Content::LinkTarget(target)) => {
            Some(Entry::Link { target: OsString::from_vec(target) })
        }
        Some(Content::Digest(digest)) => {
            let digest = digest.try_into().map_err(|_| {
                SnapshotError::Unusable(format!("the digest of {path} does not have 32 bytes"))
            })?;
            Some(Entry::File { digest: Digest(digest), executable: entry.executable })
        }
    };
    if entry.is_ignored { &mut delta.ignored } else { &mut delta.written }.insert(path, new);
    Ok(())
}
