//! The project's own interpreter says what parses, since it knows its own version's syntax.

use super::tool_failed;
use crate::executor::add_file;
use crate::new_findings::Lint;
use crate::outcome::Checked;
use crate::run::Run;
use crate::tree_view::TreeView;
use gate_contract::Timeout;
use gate_sandbox::ReportChannel;
use gate_snapshot::RelPath;

pub(super) fn errors(run: &Run<'_>, files: &[&RelPath]) -> Checked<Vec<Lint>> {
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let executor = &run.executor;
    let python = executor.tools().python()?;
    let mut job = executor.job_for_reader(&TreeView::delivery(), &python.executable)?;
    let script = add_file(&mut job, "python_syntax.py", include_str!("python_syntax.py"));
    let listing = add_file(
        &mut job,
        "files",
        files.iter().map(|path| path.as_bytes()).collect::<Vec<_>>().join(&0),
    );
    // Isolated and without `site`, the interpreter loads nothing from the project or its packages.
    job.argv.extend(["-I".into(), "-S".into(), "-Wignore".into(), script.into(), listing.into()]);
    job.report = ReportChannel::StandardOutput;
    let finished = executor.run(None, &job, Timeout::DEFAULT)?;
    executor.check_limits("parsing the changed Python files", &finished)?;

    let name =
        python.minor_version.map_or("Python".to_owned(), |minor| format!("Python 3.{minor}"));
    let parse = |record: &str| {
        let mut fields = record.splitn(3, ' ');
        let path = *files.get(fields.next()?.parse::<usize>().ok()?)?;
        let line = Some(fields.next()?.parse().ok()?).filter(|line| *line > 0);
        Some(Lint {
            path: path.clone(),
            line,
            rule: name.clone(),
            message: fields.next()?.to_owned(),
        })
    };
    let report = String::from_utf8_lossy(finished.report.as_deref().unwrap_or_default());
    let errors =
        report.strip_suffix("done\n").and_then(|records| records.lines().map(parse).collect());
    errors.ok_or_else(|| tool_failed(&name, &finished).into())
}
