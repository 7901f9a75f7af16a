//! Reads `.gitignore` files.

use crate::{Manifest, RelPath};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::path::Path;
use std::sync::Arc;

/// The `.gitignore` files of an extracted commit, by the folder that each governs.
pub(crate) struct IgnoreRules(BTreeMap<RelPath, Arc<Gitignore>>);

impl IgnoreRules {
    pub fn read(files: &Path, manifest: &Manifest) -> Self {
        let ignore_files = manifest.paths().filter(|path| path.name() == ".gitignore");
        Self(
            ignore_files
                .filter_map(|path| {
                    Some((path.parent()?, read_rules(Path::new("."), &files.join(path))?))
                })
                .collect(),
        )
    }

    pub fn ignores(&self, path: &RelPath) -> bool {
        let verdict = path.folders().find_map(|folder| {
            let found = self
                .0
                .get(&folder)?
                .matched_path_or_any_parents(path.as_path().strip_prefix(&folder).ok()?, false);
            (!found.is_none()).then_some(found.is_ignore())
        });
        verdict.unwrap_or(false)
    }
}

/// The rules in `file`, which govern `folder`. Like git, this passes over a link and over lines that are no pattern.
pub(crate) fn read_rules(folder: &Path, file: &Path) -> Option<Arc<Gitignore>> {
    file.symlink_metadata().ok().filter(Metadata::is_file)?;
    let mut builder = GitignoreBuilder::new(folder);
    for line in
        String::from_utf8_lossy(&fs::read(file).ok()?).trim_start_matches('\u{feff}').lines()
    {
        let _ = builder.add_line(None, line);
    }
    builder.build().ok().map(Arc::new)
}
