mod wrappers;

use super::launch::{by_hand, node_plan, targets};
use super::{events, files, launch};
use crate::node::manifest;
use crate::node::syntax::is_script;
use crate::node::tools::{indirect_package, node_package, version_of};
use crate::shared::sections::restore_json;
use gate_contract::Runner;
use gate_ecosystem::{Declared, Invocation, Parsed, Request, Scope, Steering, TestRunner};
use gate_exec::{GATE_FOLDER, Plan, Toolbox};
use gate_sandbox::Finished;
use gate_snapshot::{RelPath, Tree};
use gate_verdict::report::Test;
use gate_verdict::{Checked, GateError};
use serde_json::json;
use std::path::PathBuf;
use wrappers::{WRAPPERS, Wrapper};

const OLDEST: &str = "27";
const CONFIGURATIONS: &[&str] = &["jest.config", "craco.config", ".cracorc", "config-overrides"];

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
        // It may come through another package.
        let script = manifest::test_script(tree, folder);
        let is_its_configuration = |path: &RelPath| {
            files::is_configuration(path, &["jest.config"])
                && path.parent().as_ref() == Some(folder)
        };
        files::depends_on(tree, folder, "jest")
            || script.split_whitespace().any(|word| word == "jest")
            || WRAPPERS.iter().any(|wrapper| wrapper.is_named_in(&script))
            || tree.manifest().below(folder).any(is_its_configuration)
    }

    fn is_started_by(&self, call: &Invocation) -> bool {
        call.tool() == "jest" || WRAPPERS.iter().any(|wrapper| wrapper.is_started_by(call))
    }

    fn is_named_in(&self, script: &str) -> bool {
        script.contains("jest") || WRAPPERS.iter().any(|wrapper| wrapper.is_named_in(script))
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
        let mut configured = files::configured_files(tree, |path| self.steering(path));
        // The wrappers load it without being told to.
        let is_set_up = |path: &&RelPath| {
            files::is_configuration(path, &["setupTests"])
                && path.parent().is_some_and(|folder| folder.name() == "src")
        };
        configured.extend(tree.manifest().paths().filter(is_set_up).cloned());
        configured.extend(launch::loaded_first(tree));
        configured
    }

    fn steering(&self, path: &RelPath) -> Option<Steering> {
        let settings = Steering::below("configures jest");
        match &*path.name() {
            "package.json" => settings.only_in(|file| {
                restore_json(file, &[&files::TEST_SCRIPTS[..], &[&["jest"], &["babel"]]].concat())
            }),
            _ if files::is_configuration(path, CONFIGURATIONS) => Some(settings),
            _ if files::is_configuration(path, &["babel.config", ".babelrc"]) => {
                Some(Steering::below("rewrites the tests before jest runs them"))
            }
            _ => None,
        }
    }

    fn declared_tests(&self, tree: &dyn Tree, path: &RelPath) -> Vec<Declared> {
        files::declared_tests(tree, path)
    }

    fn can_list(&self, scope: &dyn Scope) -> bool {
        launch::can_list(scope)
    }

    fn plan(&self, request: &Request<'_>) -> Checked<Plan> {
        let (tools, wrapper) = (request.project.tools(), Wrapper::of(request.scope));
        let package = package(tools, wrapper.is_some())?;
        Toolbox::require_version("jest", &version_of(tools, &package), OLDEST)?;
        let jest = package.join("bin/jest.js");
        let program = match wrapper {
            Some(wrapper) => wrapper.script(tools)?,
            None => jest.clone(),
        };
        // Jest takes each target as a regular expression over absolute paths, in which a dot can stay as it is.
        let pattern = |target: &RelPath| {
            let path = request.project.task_spec.workspace.join(target).display().to_string();
            let escaped: String = path
                .chars()
                .flat_map(|c| r"\+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c]))
                .collect();
            format!("^{escaped}($|/)")
        };
        let mut arguments = vec![program.display().to_string()];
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
        // The wrappers add `--watch` unless they are told otherwise.
        arguments.extend(wrapper.map(|_| "--watchAll=false".to_owned()));
        arguments.extend(request.partial.then(|| "--coverageThreshold={}".to_owned()));
        arguments.extend(request.only_list.then(|| launch::MATCH_NO_TEST.to_owned()));
        // Its cache stays empty: that misses a change to a type, or to a plugin, which a file was compiled with.
        node_plan(request, arguments, SCRIPTS, &json!({ "jest": jest }))
    }

    fn parse(&self, request: &Request<'_>, finished: &Finished) -> Checked<Parsed> {
        Ok(events::read(request, finished.report.as_deref()).into())
    }

    fn command_by_hand(&self, scope: &dyn Scope, tests: &[&Test]) -> String {
        let starter = launch::starter(scope);
        match Wrapper::of(scope) {
            Some(it) => by_hand(&[starter, it.program, "test", "--watchAll=false"], scope, tests),
            None => by_hand(&[starter, "jest"], scope, tests),
        }
    }
}

/// A wrapper runs the jest that it has brought along, whichever the project has itself.
fn package(tools: &Toolbox, has_a_wrapper: bool) -> Result<PathBuf, GateError> {
    let own = node_package(tools, "jest");
    if own.is_ok() && !has_a_wrapper {
        return own;
    }
    indirect_package(tools, "jest").map_or(own, Ok)
}
