use super::{by_hand, execute, files, node_job, targets};
use crate::executor::GATE_FOLDER;
use crate::lock::sections::restore_json;
use crate::outcome::Checked;
use crate::run::Run;
use crate::test_layer::runners::{Declared, InlineReview, Steering, TestRunner, fresh_suffix};
use crate::test_layer::scope::TestScope;
use crate::test_layer::suite::Request;
use gate_sandbox::Finished;
use gate_snapshot::{RelPath, Tree};
use gate_verdict::report::{Report, Test};
use serde_json::{Value, json};
use std::path::Path;

const OWN_CONFIGURATIONS: &[&str] = &["vitest.config", "vitest.workspace", "vitest.projects"];

pub(in crate::test_layer::runners) struct Vitest;

impl TestRunner for Vitest {
    fn is_used_by(&self, tree: &dyn Tree) -> bool {
        files::depends_on(tree, "vitest")
    }

    fn is_test_file(&self, path: &RelPath) -> bool {
        files::is_named_as_test(path)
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
        let settings = Steering::below("configures vitest");
        match &*path.name() {
            "package.json" => Steering::below("runs the tests")
                .only_in(|file| restore_json(file, &files::TEST_SCRIPTS)),
            _ if files::is_configuration(path, OWN_CONFIGURATIONS) => Some(settings),
            _ => files::is_configuration(path, &["vite.config"])
                .then_some(Steering { unless: Some(is_outranked), ..settings }),
        }
    }

    fn declared_tests(&self, tree: &dyn Tree, path: &RelPath) -> Vec<Declared> {
        files::declared_tests(tree, path)
    }

    fn review_inline_tests(&self, run: &Run<'_>, scope: &TestScope<'_>) -> Checked<InlineReview> {
        Ok(super::in_source::review(run, scope))
    }

    fn can_list(&self, scope: &TestScope<'_>) -> bool {
        super::can_list(scope)
    }

    fn run(&self, request: &Request<'_>) -> Checked<(Finished, Report)> {
        let workspace = &request.executor.task_spec.workspace;
        let vitest = request.executor.tools().node_package("vitest")?.join("vitest.mjs");
        let mut arguments = vec![vitest.display().to_string(), "run".to_owned()];
        // Absolute, since vitest matches a relative target anywhere in a path.
        arguments.extend(
            targets(request.scope, request.tests_from, request.selection)
                .iter()
                .map(|target| workspace.join(target).display().to_string()),
        );
        arguments
            .extend(request.scope.arguments.iter().filter(|argument| *argument != "run").cloned());
        arguments.extend(
            ["--bail=0", "--allowOnly", "--passWithNoTests", "--reporter=default"]
                .map(String::from),
        );
        arguments.push(format!("--reporter={GATE_FOLDER}/vitest-reporter.mjs"));
        arguments.extend(request.only_list.then(|| super::MATCH_NO_TEST.to_owned()));
        if request.partial && !arguments.iter().any(|argument| argument.starts_with("--coverage")) {
            arguments.push("--coverage.enabled=false".to_owned());
        }
        // Without overlays `node_modules` is read-only, and Vite's usual loader writes the compiled configuration there.
        if !request.executor.sandbox()?.has_overlays() && can_choose_loader(&vitest) {
            arguments.push("--configLoader=runner".to_owned());
        }
        // Inside the workspace, since Vite serves no file from elsewhere.
        let setup = workspace.join(format!(".setup-{}.mjs", fresh_suffix()?));
        let scripts = [("vitest-reporter.mjs", include_str!("vitest-reporter.mjs"))];
        let mut job = node_job(request, arguments, &scripts, &json!({ "setup": setup }))?;
        job.view.files.push((setup, include_str!("vitest-setup.mjs").into()));
        execute(request, &job)
    }

    fn command_by_hand(&self, scope: &TestScope<'_>, tests: &[&Test]) -> String {
        by_hand(&["npx", "vitest", "run"], scope, tests)
    }
}

/// Vitest reads Vite's configuration only where it has none of its own, or where that imports it.
fn is_outranked(baseline: &dyn Tree, path: &RelPath) -> bool {
    let mut siblings = baseline.manifest().paths().filter(|other| other.parent() == path.parent());
    siblings.any(|own| {
        files::is_configuration(own, &["vitest.config"])
            && !crate::languages::javascript::local_imports(baseline, own).contains(path)
    })
}

/// The option came with vitest 3.1.
fn can_choose_loader(program: &Path) -> bool {
    let manifest: Option<Value> = std::fs::read(program.with_file_name("package.json"))
        .ok()
        .and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let version =
        manifest.as_ref().and_then(|manifest| manifest["version"].as_str()).unwrap_or_default();
    version.split('.').map_while(|part| part.parse().ok()).collect::<Vec<u32>>() >= vec![3, 1]
}
