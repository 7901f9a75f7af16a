//! Python's `__pycache__`, which also has the test files as pytest rewrites them.

use crate::shared::folders::names_in;
use gate_exec::{Differences, KeptBuilds, Written};
use gate_snapshot::RelPath;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const FOLDER: &str = "__pycache__";
const CHECKED_BY_HASH: [u8; 4] = [3, 0, 0, 0];

/// The files of a source in `root` that Python won't take for those of any other.
pub(super) fn reusable<'a>(root: &Path, written: &'a Written) -> Vec<&'a RelPath> {
    let matches_its_source = |path: &RelPath| {
        let folder = path
            .parent()
            .filter(|folder| folder.name() == FOLDER && path.extension() == "pyc")?
            .parent()?;
        let source = root
            .join(folder.child(format!("{}.py", module_of(&path.name()))))
            .symlink_metadata()
            .ok()?;
        let mut header = [0; 16];
        File::open(&written[path]).ok()?.read_exact(&mut header).ok()?;
        // After the magic number come the flags. With none set, the source's mtime and size follow.
        let expected =
            [0, source.mtime() as u32, source.size() as u32].map(u32::to_le_bytes).concat();
        Some(source.is_file() && (header[4..] == expected || header[4..8] == CHECKED_BY_HASH))
    };
    written.keys().filter(|path| matches_its_source(path) == Some(true)).collect()
}

/// Another source may have the same size and the same second, as when it is a link or a hidden test.
fn outdated(layer: &Path, differences: &Differences<'_>) -> Vec<PathBuf> {
    let sources = differences.all.iter().filter(|path| path.extension() == "py");
    let mut outdated = Vec::new();
    for folder in sources.filter_map(|path| path.parent()).collect::<BTreeSet<_>>() {
        let is_outdated = |name: &String| {
            differences.all.contains(&folder.child(format!("{}.py", module_of(name))))
        };
        let compiled = folder.as_path().join(FOLDER);
        outdated.extend(
            names_in(&layer.join(&compiled)).filter(is_outdated).map(|name| compiled.join(name)),
        );
    }
    outdated
}

/// The `cart` of `cart.cpython-311.pyc`.
fn module_of(name: &str) -> &str {
    [".cpython-", ".pypy", ".graalpy"]
        .iter()
        .find_map(|tag| name.rsplit_once(tag))
        .map_or(name, |(module, _)| module)
}

pub(super) const KEPT_BUILDS: KeptBuilds = KeptBuilds {
    programs: &[],
    reusable: |build| reusable(&build.baseline.files(), build.written),
    outdated: |layer, _, differences| outdated(layer, differences),
    in_memory: |_, _, _| Vec::new(),
};
