//! The project's own interpreter says what parses, since it knows its own version's syntax.

use super::tools::python;
use gate_ecosystem::{Project, SyntaxTool};
use gate_exec::{Plan, tool_failed};
use gate_sandbox::{Finished, ReportChannel};
use gate_snapshot::RelPath;
use gate_verdict::{GateError, Lint};

pub(super) const TOOL: SyntaxTool = SyntaxTool {
    batch: usize::MAX,
    subject: Some("parsing the changed Python files"),
    plan,
    parse,
};

fn plan(project: Project<'_>, files: &[&RelPath]) -> Result<Plan, GateError> {
    let mut plan = Plan::new(&python(project.tools())?.executable, ReportChannel::StandardOutput);
    let script = plan.add_file("syntax_check.py", include_str!("syntax_check.py"));
    let listing = plan
        .add_file("files", files.iter().map(|path| path.as_bytes()).collect::<Vec<_>>().join(&0));
    // Isolated and without `site`, the interpreter loads nothing from the project or its packages.
    plan.arguments(["-I", "-S", "-Wignore"]);
    plan.arguments([script, listing]);
    plan.starts_no_other_tool = true;
    Ok(plan)
}

fn parse(
    project: Project<'_>,
    files: &[&RelPath],
    finished: &Finished,
) -> Result<Vec<Lint>, GateError> {
    let version = python(project.tools())?.minor_version;
    let name = version.map_or("Python".to_owned(), |minor| format!("Python 3.{minor}"));
    let error = |record: &str| {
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
        report.strip_suffix("done\n").and_then(|records| records.lines().map(error).collect());
    errors.ok_or_else(|| tool_failed(&name, finished))
}
