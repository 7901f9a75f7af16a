//! Follows a program to what really runs.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

const MAX_LINK_HOPS: usize = 16;

/// The absolute path in a script's `#!` line.
pub fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    File::open(script).ok()?.take(512).read_to_end(&mut start).ok()?;
    let line = String::from_utf8_lossy(start.strip_prefix(b"#!")?).into_owned();
    line.split_whitespace().next().map(PathBuf::from).filter(|path| path.is_absolute())
}

/// `program`, and each place to which links lead from it.
pub fn link_chain(program: &Path) -> Vec<PathBuf> {
    let next = |link: &PathBuf| {
        let target = link.parent()?.join(fs::read_link(link).ok()?);
        let is_plain = target.components().all(|part| part != std::path::Component::ParentDir);
        if is_plain {
            Some(target)
        } else {
            Some(target.parent()?.canonicalize().ok()?.join(target.file_name()?))
        }
    };
    std::iter::successors(Some(program.to_owned()), next).take(MAX_LINK_HOPS).collect()
}
