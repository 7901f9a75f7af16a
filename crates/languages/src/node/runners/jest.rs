use super::launch::{by_hand, node_plan, targets};
use super::{events, files, launch};
use crate::node::syntax::is_script;
use crate::node::tools::node_package;
use crate::shared::sections::restore_json;
use gate_contract::Runner;
use gate_ecosystem::{Declared, Parsed, Request, Scope, Steering, TestRunner};
use gate_exec::{GATE_FOLDER, Plan};
use gate_sandbox::Finished;
use gate_snapshot::{RelPath, Tree};
use gate_verdict::Checked;
use gate_verdict::report::Test;
use serde_json::json;

const SCRIPTS: &[(&str, &str)] = &[
    ("jest-reporter.cjs", include_str!("jest-reporter.cjs")),
    ("jest-runner.cjs", include_str!("jest-runner.cjs")),
    ("jest-setup.cjs", include_str!("jest-setup.cjs")),
];

pub(crate) struct Jest;

impl TestRunner for Jest {
    fn name(&self) -> Runner {
        Runner::Jest
    }

    fn options_to_keep(&self) -> &'static str {
        "--config= -c= --env= --testEnvironment= --rootDir="
    }

    fn is_used_by(&self, tree: &dyn Tree, folder: &RelPath) -> bool {
        files::depends_on(tree, folder, "jest")
    }

    fn is_test_file(&self, path: &RelPath) -> bool {
        files::is_named_as_test(path) || is_script(path) && path.is_below_any(&["__tests__"])
    }

    fn has_configurable_names(&self) -> bool {
        true
    }

    fn shows_a_test_file(&self, tree: &dyn Tree, test: &Test) -> bool {
        files::has_only_tests(tree, &test.path())
    }

    fn claims(&self, path: &RelPath) -> Option<bool> {
        files::claims(path)
    }

    fn configured_files(&self, tree: &dyn Tree) -> Vec<RelPath> {
        files::configured_files(tree, |path| self.steering(path))
    }

    fn steering(&self, path: &RelPath) -> Option<Steering> {
        let settings = Steering::below("configures jest");
        match &*path.name() {
            "package.json" => settings.only_in(|file| {
                restore_json(file, &[&files::TEST_SCRIPTS[..], &[&["jest"], &["babel"]]].concat())
            }),
            _ if files::is_configuration(path, &["jest.config"]) => Some(settings),
            _ => files::is_configuration(path, &["babel.config", ".babelrc"])
                .then(|| Steering::below("rewrites the tests before jest runs them")),
        }
    }

    fn declared_tests(&self, tree: &dyn Tree, path: &RelPath) -> Vec<Declared> {
        files::declared_tests(tree, path)
    }

    fn can_list(&self, scope: &dyn Scope) -> bool {
        launch::can_list(scope)
    }

    fn plan(&self, request: &Request<'_>) -> Checked<Plan> {
        let jest = node_package(request.project.tools(), "jest")?.join("bin/jest.js");
        // Jest takes each target as a regular expression over absolute paths, in which a dot can stay as it is.
        let pattern = |target: &RelPath| {
            let path = request.project.task_spec.workspace.join(target).display().to_string();
            let escaped: String = path
                .chars()
                .flat_map(|c| r"\+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c]))
                .collect();
            format!("^{escaped}($|/)")
        };
        let mut arguments = vec![jest.display().to_string()];
        arguments.extend(
            targets(request.scope, request.tests_from, request.selection).iter().map(pattern),
        );
        arguments.extend(request.scope.arguments().iter().cloned());
        arguments.extend(
            [
                "--ci",
                "--bail=0",
                "--watchman=false",
                "--passWithNoTests",
                "--all",
                "--reporters=default",
            ]
            .map(String::from),
        );
        arguments.extend([
            format!("--reporters={GATE_FOLDER}/jest-reporter.cjs"),
            format!("--testRunner={GATE_FOLDER}/jest-runner.cjs"),
        ]);
        arguments.extend(request.partial.then(|| "--coverageThreshold={}".to_owned()));
        arguments.extend(request.only_list.then(|| launch::MATCH_NO_TEST.to_owned()));
        // Its cache stays empty: that misses a change to a type, or to a plugin, which a file was compiled with.
        node_plan(request, arguments, SCRIPTS, &json!({ "jest": jest }))
    }

    fn parse(&self, request: &Request<'_>, finished: &Finished) -> Checked<Parsed> {
        Ok(events::read(request, finished.report.as_deref()).into())
    }

    fn command_by_hand(&self, scope: &dyn Scope, tests: &[&Test]) -> String {
        by_hand(&["npx", "jest"], scope, tests)
    }
}
