//! Whether the changed files parse. Where a language's own tool can say so without running anything, it does.

use crate::run::Run;
use gate_contract::Timeout;
use gate_ecosystem::{SAMPLE_FOLDERS, TEST_FOLDERS};
use gate_exec::TreeView;
use gate_snapshot::{RelPath, Tree};
use gate_verdict::{Checked, Code, Lint, Note, Rejection, wording};
use std::collections::HashSet;

const TEST_SAMPLE_FOLDERS: &[&str] =
    &["data", "resources", "samples", "cases", "ui", "compile-fail"];

/// At most one for each file. Its `rule` names who could not read it.
pub(super) fn errors(run: &Run<'_>, files: &[&RelPath]) -> Checked<Vec<Lint>> {
    let mut errors = Vec::new();
    for &path in files {
        if let Some(parser) = run.languages.syntax_of(path).parser {
            let (text, original) =
                (run.snapshot.text(path)?.unwrap_or_default(), run.task_spec.baseline.text(path)?);
            errors.extend(parser(path, &text, original.as_deref()));
        }
    }
    let broken: HashSet<RelPath> = errors.iter().map(|error| error.path.clone()).collect();
    for syntax in run.languages.all(|it| it.syntaxes) {
        let Some(tool) = &syntax.tool else { continue };
        let is_for_it =
            |path: &&RelPath| syntax.endings.contains(&path.extension()) && !broken.contains(path);
        let own: Vec<&RelPath> = files.iter().copied().filter(is_for_it).collect();
        for batch in own.chunks(tool.batch) {
            let job = run
                .executor
                .job_for_tool(&(tool.plan)(run.project(), batch)?, &TreeView::delivery())?;
            let finished = run.executor.run(None, &job, Timeout::DEFAULT)?;
            if let Some(subject) = tool.subject {
                run.executor.check_limits(subject, &finished)?;
            }
            errors.extend((tool.parse)(run.project(), batch, &finished)?);
        }
    }
    Ok(errors)
}

/// A file that is a sample only gets a warning.
pub(super) fn reject(run: &Run<'_>, errors: Vec<Lint>) -> Checked {
    let is_sample = |path: &RelPath| {
        let is_test_data =
            path.is_below_any(TEST_SAMPLE_FOLDERS) || run.languages.syntax_of(path).is_data;
        (path.is_below_any(SAMPLE_FOLDERS) || path.is_below_any(TEST_FOLDERS) && is_test_data)
            && !run.task_spec.names_as_artifact(path)
    };
    let (samples, errors): (Vec<Lint>, Vec<Lint>) =
        errors.into_iter().partition(|error| is_sample(&error.path));
    let note =
        |error: &Lint| Note::new(Code::SyntaxError, &error.message).at(&error.path, error.line);
    for sample in &samples {
        run.warn(note(sample));
    }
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
