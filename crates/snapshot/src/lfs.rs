//! Git LFS commits a pointer in place of a file, and keeps the content in a store of its own.

use crate::{Digest, git};
use std::fs;
use std::path::{Path, PathBuf};

/// Short enough to survive in an error message that quotes a pointer.
pub const LFS_POINTER_START: &str = "version https://git-lfs";
pub(crate) const LARGEST_POINTER: u64 = 1024;

pub fn is_lfs_pointer(file: &Path) -> bool {
    let is_small =
        file.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() < LARGEST_POINTER);
    is_small && fs::read(file).is_ok_and(|bytes| parse_pointer(&bytes).is_some())
}

/// The digest of the content, if `bytes` are a pointer.
pub(crate) fn parse_pointer(bytes: &[u8]) -> Option<Digest> {
    if bytes.len() as u64 >= LARGEST_POINTER || !bytes.starts_with(LFS_POINTER_START.as_bytes()) {
        return None;
    }
    let id = std::str::from_utf8(bytes)
        .ok()?
        .lines()
        .find_map(|line| line.strip_prefix("oid sha256:"))?;
    hex::FromHex::from_hex(id.trim()).ok().map(Digest)
}

/// Where the repository around `folder` may have `content`. `storage` is its setting `lfs.storage`.
pub(crate) fn places_of(content: Digest, folder: &Path, storage: Option<&str>) -> Vec<PathBuf> {
    let Some(common) = git::repository_root(folder).and_then(git::common_folder) else {
        return Vec::new();
    };
    let mut stores = vec![common.join(storage.unwrap_or("lfs"))];
    // A clone that borrows another's objects borrows these too.
    let lenders = git::read_pointer(&common.join("objects/info/alternates")).unwrap_or_default();
    stores
        .extend(lenders.lines().map(|objects| common.join("objects").join(objects).join("../lfs")));
    let id = content.hex();
    stores
        .iter()
        .map(|store| store.join("objects").join(&id[..2]).join(&id[2..4]).join(&id))
        .collect()
}
