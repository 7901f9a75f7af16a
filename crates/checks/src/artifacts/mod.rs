//! L1: the promised files exist and hold something, and the forbidden ones are untouched.

mod whereabouts;

pub(crate) use whereabouts::left_out_remark;

use crate::run::Run;
use gate_contract::{DEFAULT_CONTRACT, Layer, Pattern, any_match};
use gate_snapshot::{Entry, RelPath, Tree};
use gate_verdict::{Checked, Code, Note, Rejection, Violations, reject_each, wording};
use std::path::Path;

/// Files whose name is their whole message.
const MARKER_FILES: &[&str] = &[".gitkeep", ".keep", ".nojekyll"];

pub(crate) fn check(run: &Run<'_>, must_change: bool) -> Checked<Option<String>> {
    run.step(Layer::L1, "looking at the files");
    let contract = &run.task_spec.contract;
    let mut violations = Violations::new();
    for pattern in contract.artifact_patterns() {
        let least =
            contract.artifacts.as_ref().and_then(|artifacts| artifacts.min_lines.get(pattern));
        violations.extend(check_artifact(run, pattern, least.map(|lines| *lines as usize))?);
    }
    // Work on an ignored path also looks like no change, and that is the more useful thing to hear.
    let is_ignored_work = violations.iter().any(|(note, _)| note.code == Code::ArtifactIgnored);
    if must_change && !is_ignored_work && run.snapshot.changes().is_empty() {
        return Err(no_change(run, violations).into());
    }
    for (path, change) in run.real_changes(|path| path.as_bytes() == DEFAULT_CONTRACT.as_bytes())? {
        let message = format!(
            "{path} {}. That has no effect here, but may loosen the gate for later work",
            run.describe_change(path, change).0
        );
        if run.was_there(path) {
            run.warn(Note::new(Code::ContractEdited, message).at(path, None));
        }
    }
    let forbid = contract.artifacts.as_ref().map_or(&[][..], |artifacts| &artifacts.forbid);
    for (path, change) in run.real_changes(|path| any_match(forbid, path.as_path()))? {
        let (what, undo) = run.describe_change(path, change);
        let rule =
            wording::some_of(forbid.iter().filter(|pattern| pattern.matches(path.as_path())));
        let note = Note::new(
            Code::ForbiddenChange,
            format!("{path} {what}, and the contract forbids changes to {rule}"),
        );
        violations.push((note.at(path, None), undo));
    }
    reject_each(violations)?;
    Ok(contract
        .artifacts
        .as_ref()
        .map(|_| wording::count(contract.artifact_patterns().count(), "artifact")))
}

fn no_change(run: &Run<'_>, others: Violations) -> Rejection {
    let workspace = run.task_spec.workspace.display();
    let mut hint = format!(
        "Do the work in {workspace}, and save your files before you submit. An edit in another checkout is not seen."
    );
    if !run.snapshot.left_out().is_empty() {
        let ignored = wording::some_of(run.snapshot.left_out());
        hint +=
            &format!(" These changed, but git ignores them, so they are not delivered: {ignored}.");
    }
    let reason = "nothing has changed since the task was dispatched";
    let notes = [Note::new(Code::NoChange, reason)]
        .into_iter()
        .chain(others.into_iter().map(|(note, _)| note));
    Rejection::new(Code::NoChange, reason, hint).with_notes(notes)
}

fn check_artifact(run: &Run<'_>, pattern: &Pattern, least: Option<usize>) -> Checked<Violations> {
    let manifest = run.snapshot.manifest();
    let named = RelPath::new(pattern.as_str()).unwrap_or_default();
    let mut matched: Vec<RelPath> = if pattern.is_glob() {
        manifest.paths().filter(|path| pattern.matches(path.as_path())).cloned().collect()
    } else {
        manifest.below(&named).cloned().collect()
    };
    let is_behind_link =
        named.folders().any(|folder| matches!(manifest.get(&folder), Some(Entry::Link { .. })));
    if matched.is_empty() && (manifest.contains(&named) || is_behind_link && !pattern.is_glob()) {
        matched.push(named);
    }
    if matched.is_empty() {
        return Ok(vec![whereabouts::explain_absence(run, pattern)]);
    }

    let (mut violations, mut files) = (Violations::new(), Vec::new());
    for path in &matched {
        match run.snapshot.follow_links(path) {
            Some(target) if manifest.contains(&target) => files.push((path, target)),
            Some(target) if manifest.has_folder(&target) => {
                files.extend(manifest.below(&target).map(|file| (file, file.clone())))
            }
            // A folder may well hold an old link to somewhere else, beside the work.
            _ if matched.len() > 1 && !run.snapshot.changes().contains_key(path) => {}
            _ => violations.push(bad_link(run, path)),
        }
    }
    let lines = |target: &RelPath| {
        Ok::<_, std::io::Error>(
            run.languages.lines_of_code(target, &run.snapshot.text(target)?.unwrap_or_default()),
        )
    };
    let is_marker = |path: &RelPath| {
        MARKER_FILES.contains(&&*path.name())
            || run.languages.lists(&path.name(), |it| it.layout.marker_files)
    };
    if let Some(least) = least {
        for (path, target) in files.iter().filter(|(path, _)| files.len() == 1 || !is_marker(path))
        {
            let found = lines(target)?;
            violations.extend((found < least).then(|| too_short(run, path, found, least)));
        }
    } else if violations.is_empty()
        && (files.is_empty()
            || !files.iter().all(|(path, _)| is_marker(path) && names_file(pattern, path)))
    {
        for (_, target) in &files {
            if lines(target)? > 0 {
                return Ok(violations);
            }
        }
        violations.push(too_short(run, files.first().map_or(&matched[0], |file| file.0), 0, 1));
    }
    Ok(violations)
}

fn names_file(pattern: &Pattern, path: &RelPath) -> bool {
    Path::new(pattern.as_str()).file_name() == path.as_path().file_name()
}

fn bad_link(run: &Run<'_>, path: &RelPath) -> (Note, String) {
    let mut candidates = [path.clone()].into_iter().chain(path.folders());
    let link = candidates.find_map(|link| match run.snapshot.manifest().get(&link) {
        Some(Entry::Link { target }) => Some(format!("{link} is a link to {}", target.display())),
        _ => None,
    });
    let note = Note::new(
        Code::ArtifactOutside,
        format!("{}, which leads to no delivered file", link.unwrap_or_default()),
    );
    (
        note.at(path, None),
        format!("Make {path} a real file in the workspace, or a relative link to one."),
    )
}

fn too_short(run: &Run<'_>, path: &RelPath, found: usize, least: usize) -> (Note, String) {
    let note = if found == 0 {
        Note::new(
            Code::ArtifactEmpty,
            format!("{path} is empty, apart from any blank lines and comments"),
        )
    } else {
        let lines = wording::count(found, "line");
        Note::new(
            Code::ArtifactTooShort,
            format!("{path} has {lines} of code, and the contract asks for {least}"),
        )
    };
    let mut hint = format!(
        "Write the real content of {path}. Blank lines, comments and docstrings don't count."
    );
    if let Some(other) = run
        .written_files()
        .find(|other| *other != path && run.is_added(other) && other.name() == path.name())
    {
        hint += &format!(" You added {other}: if the work is there, move it to {path}.");
    }
    (note.at(path, None), hint)
}
