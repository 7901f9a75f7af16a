//! Finds where work went that is not where it should be.

use crate::run::Run;
use gate_contract::Pattern;
use gate_snapshot::{Change, RelPath, Snapshot, Tree};
use gate_verdict::{Code, Note, wording};
use std::collections::HashSet;
use std::path::Path;

/// How alike two file names must be for one to be taken as a slip for the other.
const SIMILAR_NAME: f64 = 0.75;

/// The note and the hint for an artifact that no delivered file matches.
pub(super) fn explain_absence(run: &Run<'_>, pattern: &Pattern) -> (Note, String) {
    let mut ignored =
        run.snapshot.left_out().iter().chain(run.task_spec.baseline.ignored().paths());
    if let Some(path) = ignored.find(|path| pattern.matches(path.as_path())) {
        let note = Note::new(
            Code::ArtifactIgnored,
            format!("{path} exists, but git ignores it, so it is not delivered"),
        );
        let line = wording::shell_line([path.to_string()]);
        let hint = format!(
            "`git check-ignore -v {line}` shows the rule. Remove that, or run `git add -f {line}`."
        );
        return (note.at(path, None), hint);
    }
    if let Some(found) = misplaced(run, pattern) {
        let note = Note::new(
            Code::ArtifactMisplaced,
            format!("{pattern} is missing, but {found} was written"),
        );
        let target = if pattern.is_glob() {
            format!("a path that matches {pattern}")
        } else {
            pattern.to_string()
        };
        return (
            note.at(pattern, None),
            format!(
                "Move {found} to {target}. Paths start at {}.",
                run.task_spec.workspace.display()
            ),
        );
    }
    let deleted = run
        .snapshot
        .changes()
        .iter()
        .find(|(path, change)| **change == Change::Deleted && pattern.matches(path.as_path()));
    let (message, hint) = match deleted {
        Some((path, _)) => {
            (format!("{path} was deleted"), format!("Bring {path} back: the contract requires it."))
        }
        None if pattern.is_glob() => {
            (format!("no file matches {pattern}"), format!("Create a file that matches {pattern}."))
        }
        None => (
            format!("{pattern} does not exist"),
            format!("Create {}.", run.task_spec.workspace.join(pattern.as_str()).display()),
        ),
    };
    (Note::new(Code::ArtifactMissing, message).at(pattern, None), hint)
}

/// The written file or folder that is most likely meant to be `pattern`.
fn misplaced(run: &Run<'_>, pattern: &Pattern) -> Option<RelPath> {
    let wanted = Path::new(pattern.as_str());
    let name = wanted.file_name()?.to_string_lossy().to_lowercase();
    let name_glob = name
        .parse::<Pattern>()
        .ok()
        .filter(|glob| glob.is_glob() && name.contains(|c: char| c.is_alphanumeric()));
    let is_wanted_elsewhere = |path: &RelPath| {
        run.task_spec.contract.artifact_patterns().any(|other| other.matches(path.as_path()))
    };
    let files = run
        .written_files()
        .chain(run.snapshot.left_out())
        .filter(|path| !is_wanted_elsewhere(path));

    let scored = files.filter_map(|file| {
        let is_new = run.is_added(file);
        let own_name = file.name().to_lowercase();
        let beside = file.as_path().parent() == wanted.parent();
        let (found, score) = if own_name == name {
            (file.clone(), 3.0)
        } else if let Some(folder) =
            file.folders().find(|folder| is_new && folder.name().to_lowercase() == name)
        {
            (folder, 2.0)
        } else if is_new
            && name_glob.as_ref().is_some_and(|glob| glob.matches(Path::new(&own_name)))
        {
            (file.clone(), 1.0)
        } else if is_new
            && beside
            && strsim::normalized_damerau_levenshtein(&own_name, &name) >= SIMILAR_NAME
        {
            (file.clone(), 0.0)
        } else {
            return None;
        };
        let nearness = strsim::normalized_levenshtein(&found.to_string(), pattern.as_str());
        Some((score + nearness, found))
    });
    scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, found)| found)
}

/// A sentence for the hint when `evidence` speaks of a file that the agent wrote to an ignored path.
pub(crate) fn left_out_remark(snapshot: &Snapshot, evidence: &str) -> Option<String> {
    let words: HashSet<&str> =
        evidence.split(|c: char| !(c.is_alphanumeric() || "_-".contains(c))).collect();
    let is_mentioned = |path: &&RelPath| {
        let stem = path.as_path().file_stem().unwrap_or_default().to_string_lossy();
        // An import fails at the outermost folder that is missing.
        let mut missing_folders =
            path.folders().filter(|folder| !snapshot.manifest().has_folder(folder));
        words.contains(stem.trim_start_matches('.'))
            || missing_folders.any(|folder| words.contains(&*folder.name()))
    };
    let mentioned: Vec<&RelPath> = snapshot.left_out().iter().filter(is_mentioned).collect();
    (!mentioned.is_empty()).then(|| {
        format!(" Note that git ignores {}, so what you wrote there is not delivered. If it is part of the work, stop ignoring it.", wording::some_of(mentioned))
    })
}
