//! L2: the changed files parse, and linters find nothing new in them. No delivered code runs.

mod eslint;
mod lint;
mod old_findings;
mod python_builtins;
mod python_syntax;
mod ruff;
mod shapes;
mod suppressions;
mod syntax;

pub(crate) use old_findings::look_ahead;

use crate::executor::{EVIDENCE_LINES, describe_end};
use crate::new_findings::Lint;
use crate::outcome::{Checked, Note, Rejection, reject_each};
use crate::run::Run;
use crate::test_layer::{RUNNERS, TEST_FOLDERS, TestScope};
use crate::{Code, ExecutorSetup, GateError, TaskSpec, wording};
use gate_contract::{Layer, Linter, Timeout, any_match};
use gate_sandbox::Finished;
use gate_snapshot::{RelPath, Snapshot, Tree};
use std::io;

/// Where projects keep files that are broken on purpose.
const SAMPLE_FOLDERS: &[&str] = &["fixtures", "__fixtures__", "testdata", "test_data", "templates"];
const TEST_SAMPLE_FOLDERS: &[&str] =
    &["data", "resources", "samples", "cases", "ui", "compile-fail"];

pub(crate) fn check(run: &Run<'_>) -> Checked<Option<String>> {
    run.step(Layer::L2, "parsing the changed files");
    let settings = run.task_spec.contract.static_analysis.clone().unwrap_or_default();
    let is_checked =
        |path: &&RelPath| syntax::is_checked(path) && !any_match(&settings.exclude, path.as_path());
    let mut files: Vec<&RelPath> = run.written_files().filter(is_checked).collect();
    let summary = wording::count(files.len(), "changed file");
    let wants = |linter: Linter, by_default: bool| {
        settings.linters.as_ref().map_or(by_default, |linters| linters.contains(&linter))
    };
    let for_ruff = if wants(Linter::Ruff, true) { ruff::groups(run, &files)? } else { Vec::new() };
    for_ruff.iter().for_each(|(ruff, group)| ruff.begin(run, group));
    let broken = syntax::errors(run, &files)?;
    files.retain(|path| broken.iter().all(|error| error.path != **path));
    reject_syntax_errors(run, broken)?;

    let originals =
        texts(&*run.task_spec.baseline, run.snapshot.changes().keys().filter(is_checked))?;
    let delivered = texts(run.snapshot, files.iter().copied())?;
    let suppressions = suppressions::added(&originals, &delivered);
    for (ruff, mut group) in for_ruff {
        run.step(Layer::L2, "running ruff");
        group.retain(|path| files.binary_search(path).is_ok());
        lint::check(run, &ruff, &group, &suppressions)?;
    }
    let for_eslint = if wants(Linter::Eslint, true) {
        eslint::groups(run, &files, wants(Linter::Eslint, false))
    } else {
        Vec::new()
    };
    for (eslint, group) in for_eslint {
        run.step(Layer::L2, "running eslint");
        lint::check(run, &eslint, &group, &suppressions)?;
    }
    for added in &suppressions {
        run.warn(
            Note::new(
                Code::NewSuppression,
                format!("a new suppression: {}", wording::first_line(&added.text)),
            )
            .at(&added.path, Some(added.line)),
        );
    }
    check_shapes(run, &originals, delivered)?;
    Ok(Some(summary))
}

/// The linters that a project can be held to, if the default ones need a ruff that is not installed.
pub fn linters_without_ruff(
    task_spec: &TaskSpec,
    executor_setup: &ExecutorSetup<'_>,
) -> Option<Vec<Linter>> {
    task_spec.baseline.manifest().paths().find(|path| crate::languages::python::is_python(path))?;
    let unchanged = Snapshot::unchanged(task_spec.baseline.clone(), task_spec.dependencies.clone());
    let run = Run::new(task_spec, &unchanged, executor_setup);
    ruff::program(&run).err()?;
    Some(if eslint::configured_folders(&*task_spec.baseline).is_empty() {
        Vec::new()
    } else {
        vec![Linter::Eslint]
    })
}

/// The texts of those of `paths` that are code and that `tree` has.
fn texts<'a>(
    tree: &dyn Tree,
    paths: impl Iterator<Item = &'a RelPath>,
) -> io::Result<Vec<(&'a RelPath, String)>> {
    let code = paths.filter(|path| !matches!(path.extension(), "json" | "toml" | "yaml" | "yml"));
    code.filter_map(|path| tree.text(path).map(|text| Some((path, text?))).transpose()).collect()
}

/// Tests have every reason for stubs and wildcards.
fn check_shapes(
    run: &Run<'_>,
    originals: &[(&RelPath, String)],
    mut delivered: Vec<(&RelPath, String)>,
) -> Checked {
    let by_convention = |path: &RelPath| {
        path.is_below_any(TEST_FOLDERS)
            || RUNNERS.iter().any(|(name, runner)| {
                *name != gate_contract::Runner::Junit && runner.is_test_file(path)
            })
    };
    delivered.retain(|(path, _)| !by_convention(path) && path.name() != "conftest.py");
    let mut notes = shapes::added(originals, &delivered);
    if let Some(Ok(scope)) = (!notes.is_empty()).then(|| TestScope::of(run.task_spec)).flatten() {
        notes.retain(|note| {
            note.path
                .as_ref()
                .and_then(RelPath::new)
                .is_some_and(|path| !scope.is_test_material(&path))
        });
    }
    let (placeholders, wildcards): (Vec<Note>, Vec<Note>) =
        notes.into_iter().partition(|note| note.code == Code::PlaceholderBody);
    placeholders.into_iter().for_each(|note| run.warn(note));
    let hint = "An object that equals anything passes every comparison in the tests. Return the real value, and compare what matters.";
    reject_each(wildcards.into_iter().map(|note| (note, hint.to_owned())).collect())
}

fn reject_syntax_errors(run: &Run<'_>, errors: Vec<Lint>) -> Checked {
    let is_sample = |path: &RelPath| {
        let is_test_data = path.is_below_any(TEST_SAMPLE_FOLDERS)
            || matches!(path.extension(), "json" | "toml" | "yaml" | "yml");
        (path.is_below_any(SAMPLE_FOLDERS) || path.is_below_any(TEST_FOLDERS) && is_test_data)
            && !run.task_spec.names_as_artifact(path)
    };
    let (samples, errors): (Vec<Lint>, Vec<Lint>) =
        errors.into_iter().partition(|error| is_sample(&error.path));
    let note =
        |error: &Lint| Note::new(Code::SyntaxError, &error.message).at(&error.path, error.line);
    samples.iter().for_each(|sample| run.warn(note(sample)));
    let Some(first) = errors.first() else { return Ok(()) };
    let place = first.line.map_or(String::new(), |line| format!(" at line {line}"));
    let others = if errors.len() > 1 { " Then fix the others that are listed." } else { "" };
    let hint = format!(
        "{} can't read {}{place}: {}. The slip may be just above that line.{others}",
        first.rule,
        first.path,
        first.message.trim_end_matches('.')
    );
    let reason =
        format!("syntax error in {}", wording::some_of(errors.iter().map(|error| &error.path)));
    Err(Rejection::new(Code::SyntaxError, reason, hint).with_notes(errors.iter().map(note)).into())
}

fn tool_failed(tool: &str, finished: &Finished) -> GateError {
    let reason = format!(
        "{tool} {} and gave no usable report",
        describe_end(finished.end, Timeout::DEFAULT)
    );
    let fix = format!(
        "Check that {tool} works in this project, and that its version suits the project's configuration."
    );
    GateError::new(Code::ToolFailed, reason, fix)
        .with_evidence(finished.output.last_lines(EVIDENCE_LINES))
}
