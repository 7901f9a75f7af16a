//! Any command that writes JUnit XML. Only a report that the run itself wrote is read.

use crate::go::runner::Go;
use crate::node::runners::{Jest, Vitest};
use crate::python::pytest::Pytest;
use crate::rust::cargo::Cargo;
use crate::shared::junit_xml;
use gate_contract::Runner;
use gate_ecosystem::{InlineReview, Invocation, Parsed, Request, Scope, Steering, TestRunner};
use gate_exec::Plan;
use gate_sandbox::{End, Finished};
use gate_snapshot::{RelPath, Snapshot, Tree};
use gate_verdict::report::{Report, Test};
use gate_verdict::{Checked, Ending};

const OFFERED_REPORT: &str = "gate-junit.xml";

pub(super) struct Junit;

impl TestRunner for Junit {
    fn name(&self) -> Runner {
        Runner::Junit
    }

    fn as_a_substitute(&self) -> Option<&'static str> {
        Some("use `runner = \"junit\"` with a reporter for JUnit XML")
    }

    fn is_started_by(&self, _call: &Invocation) -> bool {
        false
    }

    fn is_used_by(&self, _tree: &dyn Tree, _folder: &RelPath) -> bool {
        false
    }

    fn is_test_file(&self, path: &RelPath) -> bool {
        let stem = path.as_path().file_stem().unwrap_or_default().to_string_lossy();
        let has_word =
            stem.split(['_', '-', '.']).any(|word| matches!(word, "test" | "tests" | "spec"));
        path.extension() != "xml" && (has_word || stem.ends_with("Test") || stem.ends_with("Tests"))
    }

    /// Nothing is known of the language, so anything among the tests may be one.
    fn looks_like_tests(&self, _tree: &dyn Tree, _path: &RelPath) -> bool {
        true
    }

    /// The command may be any of the runners that the gate knows.
    fn steering(&self, path: &RelPath) -> Option<Steering> {
        // Of those that share `package.json`, jest reads the most of it.
        let others: [&dyn TestRunner; 5] = [&Pytest, &Jest, &Vitest, &Cargo, &Go];
        others.iter().find_map(|runner| runner.steering(path))
    }

    fn has_inline_tests(&self, tree: &dyn Tree, path: &RelPath) -> bool {
        Cargo.has_inline_tests(tree, path)
    }

    fn review_inline_tests(&self, scope: &dyn Scope, delivery: &Snapshot) -> InlineReview {
        Cargo.review_inline_tests(scope, delivery)
    }

    fn plan(&self, request: &Request<'_>) -> Checked<Plan> {
        let mut plan = Plan::shell(&request.scope.settings().own_command());
        plan.set("GATE_JUNIT", request.project.task_spec.workspace.join(OFFERED_REPORT));
        plan.absent = junit_xml::old_reports(request, |path| is_report(request, path));
        Ok(plan)
    }

    fn parse(&self, request: &Request<'_>, finished: &Finished) -> Checked<Parsed> {
        let is_wanted = |path: &RelPath| {
            is_report(request, path) || path.as_bytes() == OFFERED_REPORT.as_bytes()
        };
        if let Some(report) = junit_xml::written_reports(request, finished, is_wanted)? {
            return Ok(report.into());
        }
        let flaw = "it wrote no JUnit report, to $GATE_JUNIT or into the workspace".to_owned();
        let ending = Ending::of(false, finished.end == End::Exited(0), Some(flaw));
        Ok(Report { ending, ..Report::default() }.into())
    }

    fn command_by_hand(&self, scope: &dyn Scope, _tests: &[&Test]) -> String {
        scope.settings().own_command()
    }
}

fn is_report(request: &Request<'_>, path: &RelPath) -> bool {
    match &request.scope.settings().report {
        Some(pattern) => pattern.matches(path.as_path()),
        None => path.extension() == "xml",
    }
}
