//! gofmt says what parses.

use gate_ecosystem::{Project, SyntaxTool};
use gate_exec::{Plan, tool_failed};
use gate_sandbox::{End, Finished, ReportChannel};
use gate_snapshot::RelPath;
use gate_verdict::{GateError, Lint};

pub(super) const TOOL: SyntaxTool = SyntaxTool { batch: 2000, subject: None, plan, parse };

fn plan(project: Project<'_>, files: &[&RelPath]) -> Result<Plan, GateError> {
    let mut plan =
        Plan::new(project.tools().require_installed("gofmt")?, ReportChannel::StandardOutput);
    plan.arguments(["-l"]);
    plan.arguments(project.absolute(files));
    Ok(plan)
}

fn parse(
    project: Project<'_>,
    _files: &[&RelPath],
    finished: &Finished,
) -> Result<Vec<Lint>, GateError> {
    let error = |line: &str| {
        let (file, rest) = line.split_once(".go:")?;
        let (place, message) = rest.split_once(": ")?;
        let line = place.split(':').next()?.parse().ok();
        Some(Lint {
            path: project.relative(&format!("{file}.go"))?,
            line,
            rule: "Go".to_owned(),
            message: message.to_owned(),
        })
    };
    let mut errors: Vec<Lint> = finished.output.text().lines().filter_map(error).collect();
    errors.dedup_by(|later, earlier| later.path == earlier.path);
    if errors.is_empty() && finished.end != End::Exited(0) {
        Err(tool_failed("gofmt", finished))
    } else {
        Ok(errors)
    }
}
