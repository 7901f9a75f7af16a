//! L2: the changed files parse, and linters find nothing new in them. No delivered code runs.

mod lint;
mod linter_choice;
mod linting;
mod old_findings;
mod shapes;
mod suppressions;
mod syntax;

pub use linter_choice::{LinterChoice, UnusableLinter, choose_linters};
pub(crate) use old_findings::look_ahead;

use crate::project_runs::ProjectRuns;
use crate::run::Run;
use gate_contract::{Layer, any_match};
use gate_snapshot::{RelPath, Tree};
use gate_verdict::{Checked, Code, Note, wording};
use linting::{Linting, wanted_kinds};
use std::io;

pub(crate) fn check(runs: &ProjectRuns<'_>) -> Checked<String> {
    let run = runs.top();
    run.step(Layer::L2, "parsing the changed files");
    let settings = run.task_spec.contract.static_analysis.clone().unwrap_or_default();
    let is_checked = |path: &&RelPath| {
        run.languages.syntax_of(path).is_checked() && !any_match(&settings.exclude, path.as_path())
    };
    let mut files: Vec<&RelPath> = run.written_files().filter(is_checked).collect();
    let summary = wording::count(files.len(), "changed file");

    let mut lintings = Vec::new();
    for kind in wanted_kinds(run).filter(|kind| kind.runs_ahead) {
        lintings.extend(Linting::all(runs, kind, &files)?);
    }
    lintings.iter().for_each(Linting::begin);
    let broken = syntax::errors(run, &files)?;
    files.retain(|path| broken.iter().all(|error| error.path != **path));
    syntax::reject(run, broken)?;
    for kind in wanted_kinds(run).filter(|kind| !kind.runs_ahead) {
        lintings.extend(Linting::all(runs, kind, &files)?);
    }

    let originals = code_texts(
        run,
        &*run.task_spec.baseline,
        run.snapshot.changes().keys().filter(is_checked),
    )?;
    let delivered = code_texts(run, run.snapshot, files.iter().copied())?;
    let suppressions = suppressions::added(run.languages, &originals, &delivered);
    for mut linting in lintings {
        run.step(Layer::L2, format!("running {}", linting.linter.name()));
        linting.files.retain(|path| files.binary_search(path).is_ok());
        lint::check(linting.run, &linting, &suppressions)?;
    }
    for added in &suppressions {
        let message = format!("a new suppression: {}", wording::first_line(&added.found.text));
        run.warn(Note::new(Code::NewSuppression, message).at(added.path, Some(added.found.line)));
    }
    shapes::check(run, &originals, delivered)?;
    Ok(summary)
}

/// The texts of those of `paths` that are code and that `tree` has.
fn code_texts<'a>(
    run: &Run<'_>,
    tree: &dyn Tree,
    paths: impl Iterator<Item = &'a RelPath>,
) -> io::Result<Vec<(&'a RelPath, String)>> {
    let mut texts = Vec::new();
    for path in paths.filter(|path| !run.languages.syntax_of(path).is_data) {
        texts.extend(tree.text(path)?.map(|text| (path, text)));
    }
    Ok(texts)
}
