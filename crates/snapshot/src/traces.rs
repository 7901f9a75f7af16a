//! Looks for files from elsewhere in a workspace, and among its repository's objects.

use crate::error::IoContext;
use crate::scan::scan;
use crate::{Digest, KnownFiles, RelPath, SnapshotError, TreeLimits, git, open_file};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::Path;

/// Bounds the time that a long history takes.
const MOST_COMMITS: &str = "--max-count=2000";
/// They must fit on a command line.
const MOST_PATHS: usize = 2000;

/// Those of `files`, which lie in `folder`, whose content the workspace has, each with the path of that copy.
pub fn copies_in(
    workspace: &Path,
    folder: &Path,
    files: &[&RelPath],
    known_files: &KnownFiles,
) -> Result<BTreeMap<RelPath, RelPath>, SnapshotError> {
    let digest_of =
        |root: &Path, path: &RelPath| Digest::of_copy(&mut open_file(root, path)?, &mut io::sink());
    let mut sizes = HashSet::new();
    for path in files {
        sizes.insert(folder.join(path).metadata().doing("read", &folder.join(path))?.len());
    }
    let (listing, mut present) =
        (scan(workspace, None, TreeLimits::NONE, known_files)?, BTreeMap::new());
    for found in listing
        .delivered
        .iter()
        .chain(&listing.ignored)
        .filter(|found| sizes.contains(&found.stat.size))
    {
        if let Ok(digest) = digest_of(workspace, &found.path) {
            present.insert(digest, &found.path);
        }
    }
    let mut copies = BTreeMap::new();
    for &path in files {
        if let Some(&copy) =
            present.get(&digest_of(folder, path).doing("read", &folder.join(path))?)
        {
            copies.insert(path.clone(), copy.clone());
        }
    }
    Ok(copies)
}

/// Those of `files`, which lie in `folder`, whose content git has, whether or not anything still refers to it.
pub fn stored_in_git(
    workspace: &Path,
    folder: &Path,
    files: &[&RelPath],
) -> Result<BTreeSet<RelPath>, SnapshotError> {
    let files: Vec<&RelPath> =
        files.iter().copied().filter(|path| !path.as_bytes().contains(&b'\n')).collect();
    let mut locations = Vec::new();
    for path in &files {
        locations.extend(folder.join(path).as_os_str().as_encoded_bytes());
        locations.push(b'\n');
    }
    let ids = ask(workspace, &["hash-object", "--no-filters", "--stdin-paths"], &locations)?;
    let answers = ask(workspace, &["cat-file", "--batch-check=%(objecttype)"], &ids)?;
    let answers = files.into_iter().zip(answers.split(|&byte| byte == b'\n'));
    Ok(answers.filter(|(_, answer)| *answer == b"blob").map(|(path, _)| path.clone()).collect())
}

/// Those of `paths` that a recent commit on any branch, in a stash or in a reflog has added, changed or deleted.
pub fn once_committed(
    workspace: &Path,
    paths: &[&RelPath],
) -> Result<BTreeSet<RelPath>, SnapshotError> {
    if paths.is_empty() {
        return Ok(BTreeSet::new());
    }
    let Ok(commits) = git::output(workspace, &["rev-list", "--all", "--reflog", MOST_COMMITS])?
    else {
        return Ok(BTreeSet::new());
    };
    let names: Vec<String> = paths.iter().take(MOST_PATHS).map(ToString::to_string).collect();
    let options = "--literal-pathspecs diff-tree --stdin -r --root --relative --no-renames --no-commit-id --name-only -z --";
    let arguments: Vec<&str> = options.split(' ').chain(names.iter().map(String::as_str)).collect();
    let touched = ask(workspace, &arguments, &commits)?;
    Ok(touched
        .split(|&byte| byte == 0)
        .filter_map(RelPath::from_bytes)
        .filter(|path| paths.contains(&path))
        .collect())
}

/// Where git can't answer, as outside a repository, the agent can't ask it either.
fn ask(workspace: &Path, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>, SnapshotError> {
    if input.is_empty() {
        return Ok(Vec::new());
    }
    Ok(git::answer(git::command(workspace).args(arguments), input)?.unwrap_or_default())
}
