//! What the test runners have in common that run the contract's `command`. Only the form of their results differs.

use super::downloads;
use crate::go::runner::Go;
use crate::node::runners::{Jest, Mocha, Vitest, steering_of_any_runner};
use crate::python::pytest::Pytest;
use crate::rust::cargo::Cargo;
use gate_contract::Runner;
use gate_ecosystem::{InlineReview, Invocation, Parsed, Request, Scope, Steering, TestRunner};
use gate_exec::Plan;
use gate_sandbox::Finished;
use gate_snapshot::{RelPath, Snapshot, Tree};
use gate_verdict::Checked;
use gate_verdict::report::Test;

const PHPUNIT_SETTINGS: &[&str] = &["phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml"];
const RSPEC_HELPERS: &[&str] = &["spec_helper.rb", "rails_helper.rb"];

/// How the results come out of the command.
pub(super) trait Results: Sync {
    const RUNNER: Runner;
    /// See [`TestRunner::as_a_substitute`].
    const AS_A_SUBSTITUTE: Option<&'static str> = None;

    fn prepare(&self, _request: &Request<'_>, _plan: &mut Plan) {}

    fn parse(&self, request: &Request<'_>, finished: &Finished) -> Checked<Parsed>;

    /// `command` as it works outside the gate.
    fn by_hand(&self, command: String) -> String {
        command
    }
}

pub(super) struct OwnCommand<Form>(pub Form);

impl<Form: Results> TestRunner for OwnCommand<Form> {
    fn name(&self) -> Runner {
        Form::RUNNER
    }

    fn reports_each_test(&self) -> bool {
        Form::RUNNER != Runner::Command
    }

    fn as_a_substitute(&self) -> Option<&'static str> {
        Form::AS_A_SUBSTITUTE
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
        let is_named = has_word || stem.ends_with("Test") || stem.ends_with("Tests");
        // `spec.js` and `openapi-spec.yaml` are the product's, while `cart.spec.js` and `cart_spec.rb` are tests.
        let is_a_specification = !stem.contains("test")
            && !stem.ends_with(".spec")
            && !stem.ends_with("_spec")
            && stem.contains("spec")
            && !path.is_below_any(&["spec", "specs"]);
        let is_a_workflow = path.is_below_any(&[".github"]);
        matches!(path.extension(), "bats" | "t")
            || is_named && path.extension() != "xml" && !is_a_workflow && !is_a_specification
    }

    /// Nothing is known of the language, so anything among the tests may be one.
    fn looks_like_tests(&self, _tree: &dyn Tree, _path: &RelPath) -> bool {
        true
    }

    /// All of a folder of RSpec's, and the script that PHPUnit starts with.
    fn configured_files(&self, tree: &dyn Tree) -> Vec<RelPath> {
        let mut files = Vec::new();
        for path in tree.manifest().paths() {
            let (name, folder) = (path.name(), || path.parent().unwrap_or_default());
            if RSPEC_HELPERS.contains(&&*name) && folder().name() == "spec" {
                files.extend(tree.manifest().below(&folder()).cloned());
            } else if PHPUNIT_SETTINGS.contains(&&*name) {
                let text = tree.text_or_empty(path);
                let value = text
                    .split_once("bootstrap=")
                    .and_then(|(_, rest)| rest.split(['"', '\'']).nth(1));
                let script = value.and_then(|value| folder().resolve(value));
                files.extend(script.filter(|script| !script.is_below_any(&["src", "lib"])));
            }
        }
        files
    }

    /// The command may start any test runner.
    fn steering(&self, path: &RelPath) -> Option<Steering> {
        let name = path.name();
        if PHPUNIT_SETTINGS.contains(&&*name) {
            return Some(Steering::below("configures PHPUnit"));
        }
        if matches!(&*name, ".rspec" | ".rspec-local") {
            return Some(Steering::below("configures RSpec"));
        }
        let others: [&dyn TestRunner; 6] = [&Pytest, &Jest, &Vitest, &Mocha, &Cargo, &Go];
        steering_of_any_runner(path)
            .or_else(|| others.iter().find_map(|runner| runner.steering(path)))
    }

    fn has_inline_tests(&self, tree: &dyn Tree, path: &RelPath) -> bool {
        Cargo.has_inline_tests(tree, path)
    }

    fn review_inline_tests(&self, scope: &dyn Scope, delivery: &Snapshot) -> InlineReview {
        Cargo.review_inline_tests(scope, delivery)
    }

    fn plan(&self, request: &Request<'_>) -> Checked<Plan> {
        let mut plan = downloads::shell_plan(request, &request.scope.settings().own_command());
        self.0.prepare(request, &mut plan);
        Ok(plan)
    }

    fn parse(&self, request: &Request<'_>, finished: &Finished) -> Checked<Parsed> {
        self.0.parse(request, finished)
    }

    fn command_by_hand(&self, scope: &dyn Scope, _tests: &[&Test]) -> String {
        self.0.by_hand(scope.settings().own_command())
    }
}
