use super::launch::{by_hand, node_plan, targets};
use super::{events, files, in_source, launch};
use crate::node::syntax;
use crate::node::tools::{node_package, version_of};
use crate::shared::sections::restore_json;
use gate_contract::Runner;
use gate_ecosystem::{Declared, InlineReview, Parsed, Request, Scope, Steering, TestRunner};
use gate_exec::{GATE_FOLDER, Plan, Toolbox};
use gate_sandbox::Finished;
use gate_snapshot::{RelPath, Snapshot, Tree};
use gate_verdict::Checked;
use gate_verdict::report::Test;
use serde_json::json;

const OLDEST: &str = "1";
const FIRST_WITH_A_CHOICE_OF_LOADER: &str = "3.1";
const OWN_CONFIGURATIONS: &[&str] = &["vitest.config", "vitest.workspace", "vitest.projects"];

pub(crate) struct Vitest;

impl TestRunner for Vitest {
    fn name(&self) -> Runner {
        Runner::Vitest
    }

    fn options_to_keep(&self) -> &'static str {
        "--config= -c= --environment= --dir= --mode= --globals --dom"
    }

    fn is_used_by(&self, tree: &dyn Tree, folder: &RelPath) -> bool {
        files::depends_on(tree, folder, "vitest")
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
        [files::configured_files(tree, |path| self.steering(path)), launch::loaded_first(tree)]
            .concat()
    }

    fn steering(&self, path: &RelPath) -> Option<Steering> {
        let settings = Steering::below("configures vitest");
        match &*path.name() {
            "package.json" => Steering::below("runs the tests")
                .only_in(|file| restore_json(file, &files::TEST_SCRIPTS)),
            _ if files::is_configuration(path, OWN_CONFIGURATIONS) => Some(settings),
            _ if files::is_configuration(path, &["vite.config"]) => {
                Some(Steering { unless: Some(is_outranked), ..settings })
            }
            _ => None,
        }
    }

    fn declared_tests(&self, tree: &dyn Tree, path: &RelPath) -> Vec<Declared> {
        files::declared_tests(tree, path)
    }

    fn review_inline_tests(&self, scope: &dyn Scope, delivery: &Snapshot) -> InlineReview {
        in_source::review(scope, delivery)
    }

    fn can_list(&self, scope: &dyn Scope) -> bool {
        launch::can_list(scope)
    }

    fn plan(&self, request: &Request<'_>) -> Checked<Plan> {
        let workspace = &request.project.task_spec.workspace;
        let package = node_package(request.project.tools(), "vitest")?;
        let version = version_of(request.project.tools(), &package);
        Toolbox::require_version("vitest", &version, OLDEST)?;
        let vitest = package.join("vitest.mjs");
        let mut arguments = vec![vitest.display().to_string(), "run".to_owned()];
        // Absolute, since vitest matches a relative target anywhere in a path.
        arguments.extend(
            targets(request.scope, request.tests_from, request.selection)
                .iter()
                .map(|target| workspace.join(target).display().to_string()),
        );
        arguments.extend(
            request.scope.arguments().iter().filter(|argument| *argument != "run").cloned(),
        );
        arguments.extend(
            ["--bail=0", "--allowOnly", "--passWithNoTests", "--reporter=default"]
                .map(String::from),
        );
        arguments.push(format!("--reporter={GATE_FOLDER}/vitest-reporter.mjs"));
        arguments.extend(request.only_list.then(|| launch::MATCH_NO_TEST.to_owned()));
        if request.partial && !arguments.iter().any(|argument| argument.starts_with("--coverage")) {
            arguments.push("--coverage.enabled=false".to_owned());
        }
        // Without overlays `node_modules` is read-only, and Vite's usual loader writes the compiled configuration there.
        if !request.project.has_overlays()?
            && !Toolbox::is_older(&version, FIRST_WITH_A_CHOICE_OF_LOADER)
        {
            arguments.push("--configLoader=runner".to_owned());
        }
        // Inside the workspace, since Vite serves no file from elsewhere.
        let setup =
            request.project.task_spec.project_path().join(format!(".setup-{}.mjs", request.secret));
        let scripts = [("vitest-reporter.mjs", include_str!("vitest-reporter.mjs"))];
        let mut plan = node_plan(request, arguments, &scripts, &json!({ "setup": setup }))?;
        plan.files.push((setup, include_str!("vitest-setup.mjs").into()));
        Ok(plan)
    }

    fn parse(&self, request: &Request<'_>, finished: &Finished) -> Checked<Parsed> {
        Ok(events::read(request, finished.report.as_deref()).into())
    }

    fn command_by_hand(&self, scope: &dyn Scope, tests: &[&Test]) -> String {
        by_hand(&[launch::starter(scope), "vitest", "run"], scope, tests)
    }
}

/// Vitest reads Vite's configuration only where it has none of its own, or where that imports it.
fn is_outranked(baseline: &dyn Tree, path: &RelPath) -> bool {
    let mut siblings = baseline.manifest().paths().filter(|other| other.parent() == path.parent());
    siblings.any(|own| {
        files::is_configuration(own, &["vitest.config"])
            && !syntax::local_imports(baseline, own).contains(path)
    })
}
