//! An attempt against the files at dispatch, line by line. What a relock has accepted since is a change too.

use crate::files::Files;
use crate::task_specs::TaskSpecs;
use crate::{EngineError, Task};
use gate_snapshot::{Change, Entry, RelPath, Tree};
use similar::TextDiff;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

const LARGEST_FILE: u64 = 2 << 20;
/// Once the patches have this many bytes, further files are only named.
const LARGEST_DIFF: usize = 16 << 20;
/// After this, patches are still right, but no longer the shortest.
const SEARCH_TIME: Duration = Duration::from_secs(2);

pub struct Diff {
    pub attempt: u32,
    pub files: Vec<FileDiff>,
}

pub struct FileDiff {
    pub path: String,
    pub change: Change,
    pub patch: String,
    pub remarks: Vec<String>,
}

pub(crate) fn of(
    task: &Task,
    attempt: Option<u32>,
    files: &Files,
    task_specs: &TaskSpecs,
) -> Result<Diff, EngineError> {
    let attempt = attempt.unwrap_or(task.details.attempt);
    let snapshot = files.kept_snapshot(task, attempt)?;
    let deadline = Instant::now() + SEARCH_TIME;
    let secrets = task_specs.secrets(task, Some(&snapshot))?;
    let original = match task.details.earlier_baselines.first() {
        Some((_, tree)) => files.trees.load(tree)?,
        None => Arc::clone(snapshot.baseline()),
    };
    let (mut diffs, mut size) = (Vec::new(), 0);
    let trees: [&dyn Tree; 2] = [&*original, &snapshot];
    for (path, &change) in &trees[0].manifest().diff(snapshot.manifest()) {
        let [old, new] = trees.map(|tree| tree.manifest().get(path));
        let patch = if size < LARGEST_DIFF {
            patch(trees, path, deadline)?
        } else {
            Err(format!("not shown, since the diff has reached {} MiB", LARGEST_DIFF >> 20))
        };
        let remarks = kind_remarks(old, new)
            .chain(patch.clone().err())
            .map(|remark| secrets.mask(&remark))
            .collect();
        let patch = secrets.mask(&patch.unwrap_or_default());
        size += patch.len();
        diffs.push(FileDiff { path: secrets.mask(&path.to_string()), change, patch, remarks });
    }
    Ok(Diff { attempt, files: diffs })
}

/// The hunks, or why there are none.
fn patch(
    trees: [&dyn Tree; 2],
    path: &RelPath,
    deadline: Instant,
) -> io::Result<Result<String, String>> {
    let mut texts = [String::new(), String::new()];
    for (tree, text) in trees.into_iter().zip(&mut texts) {
        if !matches!(tree.manifest().get(path), Some(Entry::File { .. })) {
            continue;
        }
        if fs::metadata(tree.location(path))?.len() > LARGEST_FILE {
            return Ok(Err(format!(
                "not shown, since it is larger than {} MiB",
                LARGEST_FILE >> 20
            )));
        }
        *text = String::from_utf8_lossy(&fs::read(tree.location(path))?).into_owned();
        if text.contains('\0') {
            return Ok(Err("binary".to_owned()));
        }
    }
    // As in git, a lone carriage return ends no line.
    let [old, new] = texts.each_ref().map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    Ok(Ok(TextDiff::configure()
        .deadline(deadline)
        .newline_terminated(true)
        .diff_slices(&old, &new)
        .unified_diff()
        .to_string()))
}

fn kind_remarks(old: Option<&Entry>, new: Option<&Entry>) -> impl Iterator<Item = String> {
    let link = |entry: Option<&Entry>, verb: &str| match entry {
        Some(Entry::Link { target }) => Some(format!("{verb} a link to {}", target.display())),
        _ => None,
    };
    let is_executable =
        |entry: Option<&Entry>| matches!(entry, Some(Entry::File { executable: true, .. }));
    let mode = match (is_executable(old), is_executable(new)) {
        (false, true) => Some("is executable".to_owned()),
        (true, false) if new.is_some() => Some("is no longer executable".to_owned()),
        _ => None,
    };
    [link(old, "was"), link(new, "is"), mode].into_iter().flatten()
}
