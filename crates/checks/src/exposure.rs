//! Notices hidden tests that are not hidden, since the workspace or its repository has them too.

use gate_ecosystem::Languages;
use gate_snapshot::{RelPath, SnapshotError, TreeLimits};
use gate_verdict::wording;
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

/// A file with fewer bytes than this, blanks and comments aside, tells nothing, and may be anywhere by chance.
const LEAST_CONTENT: usize = 16;
const HELPER_WORDS: &[&str] =
    &["helper", "helpers", "util", "utils", "common", "support", "fixtures", "setup"];

/// What to tell the dispatcher, if the agent can read some of the hidden tests in `folder`.
pub fn readable_hidden_tests(
    workspace: &Path,
    folder: &Path,
    languages: &Languages,
) -> Result<Option<String>, SnapshotError> {
    let known_files = languages.known_files();
    let outline =
        gate_snapshot::describe(folder, None, TreeLimits::NONE, known_files, None)?.outline;
    let mut files: Vec<&RelPath> = outline.entries().map(|(path, _)| path).collect();
    files.retain(|path| !languages.is_a_module_marker(path) && !is_trivial(&folder.join(path)));
    let is_test = |path: &RelPath| is_a_test(languages, path);

    let copies = gate_snapshot::copies_in(workspace, folder, &files, known_files)?;
    let in_workspace: BTreeSet<&RelPath> =
        copies.iter().filter(|(path, _)| is_test(path)).map(|(_, copy)| copy).collect();
    // Git has every version of a helper that the visible tests use too.
    files.retain(|path| {
        !copies.contains_key(path) && (is_test(path) || !workspace.join(path).exists())
    });
    let mut in_history = gate_snapshot::stored_in_git(workspace, folder, &files)?;
    // A hidden test often extends the visible one at its path, whose earlier versions tell nothing new.
    files.retain(|path| is_test(path) && !workspace.join(path).exists());
    in_history.extend(gate_snapshot::once_committed(workspace, &files)?);

    let mut places = Vec::new();
    if !in_history.is_empty() {
        places.push(format!(
            "git's history has {}, in this or an earlier version",
            wording::some_of(in_history)
        ));
    }
    if !in_workspace.is_empty() {
        places.push(format!(
            "the workspace has them unchanged as {}",
            wording::some_of(in_workspace)
        ));
    }
    if places.is_empty() {
        return Ok(None);
    }
    let fix = "Give the agent a fresh clone that never had them";
    Ok(Some(format!("the agent can read hidden tests: {}. {fix}", places.join("; "))))
}

fn is_trivial(file: &Path) -> bool {
    if file.is_symlink() {
        return true;
    }
    let bytes = fs::read(file).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let code = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.starts_with("# ") && !line.starts_with("//"));
    code.map(str::len).sum::<usize>() < LEAST_CONTENT
}

fn is_a_test(languages: &Languages, path: &RelPath) -> bool {
    let is_helper = path.name().split(['_', '-', '.']).any(|word| HELPER_WORDS.contains(&word));
    !is_helper && languages.test_runners().any(|runner| runner.is_test_file(path))
}
