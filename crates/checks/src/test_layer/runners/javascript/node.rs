use super::{by_hand, execute, files, node_job, targets};
use crate::executor::GATE_FOLDER;
use crate::languages::javascript::is_script;
use crate::lock::sections::restore_json;
use crate::outcome::Checked;
use crate::test_layer::runners::{Declared, Steering, TestRunner, text_of};
use crate::test_layer::scope::TestScope;
use crate::test_layer::suite::Request;
use gate_sandbox::Finished;
use gate_snapshot::{RelPath, Tree};
use gate_verdict::report::{Report, Test};
use serde_json::json;

const SCRIPTS: &[(&str, &str)] = &[
    ("node-driver.cjs", include_str!("node-driver.cjs")),
    ("node-preload.cjs", include_str!("node-preload.cjs")),
    ("node-reporter.cjs", include_str!("node-reporter.cjs")),
    ("unreached.cjs", include_str!("unreached.cjs")),
];

pub(in crate::test_layer::runners) struct Node;

impl TestRunner for Node {
    fn is_used_by(&self, tree: &dyn Tree) -> bool {
        text_of(tree, "package.json").contains(" --test")
            || tree
                .manifest()
                .paths()
                .any(|path| self.is_test_file(path) && text_of(tree, path).contains("node:test"))
    }

    fn is_test_file(&self, path: &RelPath) -> bool {
        let stem = path.as_path().file_stem().unwrap_or_default().to_string_lossy();
        let is_named = stem == "test"
            || stem.starts_with("test-")
            || stem.ends_with("-test")
            || stem.ends_with("_test");
        files::is_named_as_test(path) || is_script(path) && is_named
    }

    /// Node also runs a plain script of assertions that lies in a folder called `test`.
    fn looks_like_tests(&self, tree: &dyn Tree, path: &RelPath) -> bool {
        let text = if is_script(path) && !path.is_below_any(&["fixtures", "helpers"]) {
            text_of(tree, path)
        } else {
            String::new()
        };
        text.contains("node:test")
            || text.contains("assert")
                && !text.contains("export")
                && (self.is_test_file(path) || path.is_below_any(&["test"]))
    }

    fn claims(&self, path: &RelPath) -> Option<bool> {
        files::claims(path)
    }

    fn steering(&self, path: &RelPath) -> Option<Steering> {
        Steering::below("runs the tests")
            .only_in(|file| restore_json(file, &files::TEST_SCRIPTS))
            .filter(|_| path.name() == "package.json")
    }

    fn declared_tests(&self, tree: &dyn Tree, path: &RelPath) -> Vec<Declared> {
        files::declared_tests(tree, path)
    }

    fn run(&self, request: &Request<'_>) -> Checked<(Finished, Report)> {
        let (scope, tree) = (request.scope, request.tests_from);
        let roots = targets(scope, tree, request.selection);
        let is_wanted = |path: &&RelPath| {
            scope.holds_tests(tree, path)
                && (roots.is_empty() || roots.iter().any(|root| path.is_within(root)))
        };
        let files = request
            .selection
            .files()
            .unwrap_or_else(|| tree.manifest().paths().filter(is_wanted).cloned().collect());
        let files: Vec<String> = files.iter().map(RelPath::to_string).collect();
        let options: Vec<&String> =
            scope.arguments.iter().filter(|argument| *argument != "--test").collect();
        let driver = vec![format!("{GATE_FOLDER}/node-driver.cjs")];
        execute(
            request,
            &node_job(request, driver, SCRIPTS, &json!({ "files": files, "options": options }))?,
        )
    }

    fn command_by_hand(&self, scope: &TestScope<'_>, tests: &[&Test]) -> String {
        by_hand(&["node", "--test"], scope, tests)
    }
}
