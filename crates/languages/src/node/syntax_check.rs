//! Node knows errors that no grammar has, such as a name that is declared twice.

use gate_ecosystem::{Project, SyntaxTool};
use gate_exec::{Plan, tool_failed};
use gate_sandbox::{Finished, ReportChannel};
use gate_snapshot::RelPath;
use gate_verdict::{GateError, Lint};

/// Node's words for what it doesn't run, but a compiler such as Babel does.
const COMPILED_SYNTAX: &[&str] = &[
    "Unexpected",
    "unexpected token",
    "Cannot use",
    "await is only valid",
    "missing )",
    "Missing initializer",
];
const NODE_CHECK: &str = r#"node=$1; shift; index=0
for file; do printf '\0%s\n' $index; "$node" --check "$file" 2>&1; index=$((index + 1)); done; printf '\0done'"#;

pub(super) const TOOL: SyntaxTool = SyntaxTool { batch: 2000, subject: None, plan, parse };

fn plan(project: Project<'_>, files: &[&RelPath]) -> Result<Plan, GateError> {
    let mut plan = Plan::new("/bin/sh", ReportChannel::StandardOutput);
    plan.arguments(["-c", NODE_CHECK, "sh"]);
    plan.arguments([project.tools().require_installed("node")?]);
    plan.arguments(project.absolute(files));
    plan.unset("NODE_OPTIONS");
    Ok(plan)
}

fn parse(
    _project: Project<'_>,
    files: &[&RelPath],
    finished: &Finished,
) -> Result<Vec<Lint>, GateError> {
    let report = String::from_utf8_lossy(finished.report.as_deref().unwrap_or_default());
    let records =
        report.strip_suffix("\0done").ok_or_else(|| tool_failed("node --check", finished))?;
    let error = |record: &str| {
        let mut lines = record.lines();
        let path = *files.get(lines.next()?.parse::<usize>().ok()?)?;
        let line = lines.clone().find_map(|line| {
            line.rsplit_once(':').filter(|(file, _)| file.ends_with(&*path.name()))?.1.parse().ok()
        });
        let message = lines.find_map(|line| line.strip_prefix("SyntaxError: "))?;
        let is_real = !COMPILED_SYNTAX.iter().any(|words| message.contains(words));
        is_real.then(|| Lint {
            path: path.clone(),
            line,
            rule: "node --check".to_owned(),
            message: message.to_owned(),
        })
    };
    Ok(records.split('\0').filter_map(error).collect())
}
