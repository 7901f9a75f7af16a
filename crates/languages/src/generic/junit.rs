//! Any command that writes JUnit XML. Only a report that the run itself wrote is read.

use super::junit_places;
use super::own_command::Results;
use crate::shared::junit_xml;
use gate_contract::Runner;
use gate_ecosystem::{Parsed, Request};
use gate_exec::Plan;
use gate_sandbox::{End, Finished};
use gate_snapshot::RelPath;
use gate_verdict::report::Report;
use gate_verdict::{Checked, Ending};

const OFFERED_REPORT: &str = "gate-junit.xml";

pub(super) struct Junit;

impl Results for Junit {
    const RUNNER: Runner = Runner::Junit;
    const AS_A_SUBSTITUTE: Option<&'static str> =
        Some("use `runner = \"junit\"` with a reporter for JUnit XML");

    fn prepare(&self, request: &Request<'_>, plan: &mut Plan) {
        plan.set("GATE_JUNIT", request.project.task_spec.workspace.join(OFFERED_REPORT));
        let for_ruby = plan.add_file("gate_junit.rb", include_str!("gate_junit.rb"));
        plan.set("GATE_RUBYOPT", format!("-r {}", for_ruby.display()));
        plan.absent = junit_xml::old_reports(request, |path| is_report(request, path));
    }

    fn parse(&self, request: &Request<'_>, finished: &Finished) -> Checked<Parsed> {
        // Each of Ruby's processes adds an ending of its own to the offered name.
        let is_wanted = |path: &RelPath| {
            is_report(request, path) || path.as_bytes().starts_with(OFFERED_REPORT.as_bytes())
        };
        if let Some(mut report) = junit_xml::written_reports(request, finished, is_wanted)? {
            junit_places::add(request, &mut report.cases);
            return Ok(report.into());
        }
        let flaw = "it wrote no JUnit report, to $GATE_JUNIT or into the workspace".to_owned();
        let ending = Ending::of(false, finished.end == End::Exited(0), Some(flaw));
        Ok(Report { ending, ..Report::default() }.into())
    }

    fn by_hand(&self, command: String) -> String {
        if command.contains("GATE_JUNIT") {
            format!("export GATE_JUNIT=\"$(mktemp)\" && {command}")
        } else {
            command
        }
    }
}

fn is_report(request: &Request<'_>, path: &RelPath) -> bool {
    match &request.scope.settings().report {
        Some(pattern) => pattern.matches(path.as_path()),
        None => path.extension() == "xml",
    }
}
