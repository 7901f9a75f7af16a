use super::launch::{by_hand, node_plan, targets};
use super::{events, files, launch};
use crate::node::syntax::is_script;
use crate::node::tools::plug_n_play;
use crate::shared::sections::restore_json;
use gate_contract::Runner;
use gate_ecosystem::{Declared, Invocation, Parsed, Request, Scope, Steering, TestRunner, text_of};
use gate_exec::{GATE_FOLDER, Plan, Toolbox};
use gate_sandbox::Finished;
use gate_snapshot::{RelPath, Tree};
use gate_verdict::Checked;
use gate_verdict::report::Test;
use serde_json::json;

const SCRIPTS: &[(&str, &str)] = &[
    ("node-driver.cjs", include_str!("node-driver.cjs")),
    ("node-preload.cjs", include_str!("node-preload.cjs")),
    ("node-reporter.cjs", include_str!("node-reporter.cjs")),
    ("node-version.cjs", include_str!("node-version.cjs")),
    ("unreached.cjs", include_str!("unreached.cjs")),
];

/// As node-version.cjs has it.
const OLDEST: &str = "18.17";

pub(crate) struct Node;

impl TestRunner for Node {
    fn name(&self) -> Runner {
        Runner::Node
    }

    fn options_to_keep(&self) -> &'static str {
        "--require= -r= --import= --loader= --experimental-loader= --env-file= --env-file-if-exists= --conditions= \
         --experimental-test-module-mocks --expose-gc"
    }

    fn is_started_by(&self, call: &Invocation) -> bool {
        call.tool() == "node" && call.has("--test")
    }

    /// It starts the others too.
    fn is_named_in(&self, _script: &str) -> bool {
        false
    }

    fn takes_from_the_script(&self, path: &RelPath) -> bool {
        is_script(path)
    }

    fn is_used_by(&self, tree: &dyn Tree, folder: &RelPath) -> bool {
        text_of(tree, folder.child("package.json")).contains(" --test")
            || tree
                .manifest()
                .below(folder)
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

    fn configured_files(&self, tree: &dyn Tree) -> Vec<RelPath> {
        launch::loaded_first(tree)
    }

    fn steering(&self, path: &RelPath) -> Option<Steering> {
        if path.name() != "package.json" {
            return None;
        }
        Steering::below("runs the tests").only_in(|file| restore_json(file, &files::TEST_SCRIPTS))
    }

    fn declared_tests(&self, tree: &dyn Tree, path: &RelPath) -> Vec<Declared> {
        files::declared_tests(tree, path)
    }

    fn plan(&self, request: &Request<'_>) -> Checked<Plan> {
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
        let files: Vec<String> = files.iter().map(|file| scope.as_typed(file)).collect();
        let options: Vec<&String> =
            scope.arguments().iter().filter(|argument| *argument != "--test").collect();
        let driver = vec![
            format!("--require={GATE_FOLDER}/node-version.cjs"),
            format!("{GATE_FOLDER}/node-driver.cjs"),
        ];
        node_plan(request, driver, SCRIPTS, &json!({ "files": files, "options": options }))
    }

    fn parse(&self, request: &Request<'_>, finished: &Finished) -> Checked<Parsed> {
        if let Some(version) =
            finished.report.as_deref().and_then(|it| it.strip_prefix(b"too-old "))
        {
            Toolbox::require_version("Node", &String::from_utf8_lossy(version), OLDEST)?;
        }
        Ok(events::read(request, finished.report.as_deref()).into())
    }

    fn command_by_hand(&self, scope: &dyn Scope, tests: &[&Test]) -> String {
        if plug_n_play::is_used(scope.task_spec(), scope.folder()) {
            return by_hand(&["yarn", "node", "--test"], scope, tests);
        }
        by_hand(&["node", "--test"], scope, tests)
    }
}
