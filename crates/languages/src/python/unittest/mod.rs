//! unittest, and whatever runs its suites, as Django does. It is reported in the same events as pytest.

mod calls;

use super::pytest::Pytest;
use super::tools::python_for_tests;
use calls::{Call, MANAGE};
use gate_contract::Runner;
use gate_ecosystem::{
    Declared, Example, Invocation, Parsed, Request, Scope, Selection, Steering, TestRunner,
    is_named_for_tests, text_of,
};
use gate_exec::{Plan, ToolCache};
use gate_sandbox::{Finished, ReportChannel};
use gate_snapshot::{RelPath, Tree};
use gate_verdict::report::Test;
use gate_verdict::{Checked, wording};
use serde_json::json;
use std::iter;

const SCRIPTS: &[(&str, &str)] = &[
    ("gate_channel.py", include_str!("../pytest/gate_channel.py")),
    ("gate_needs.py", include_str!("../pytest/gate_needs.py")),
    ("gate_origins.py", include_str!("../pytest/gate_origins.py")),
    ("gate_loading.py", include_str!("gate_loading.py")),
    ("gate_outcomes.py", include_str!("gate_outcomes.py")),
    ("gate_results.py", include_str!("gate_results.py")),
    ("gate_suites.py", include_str!("gate_suites.py")),
];

pub(crate) struct Unittest;

impl TestRunner for Unittest {
    fn name(&self) -> Runner {
        Runner::Unittest
    }

    fn is_started_by(&self, call: &Invocation) -> bool {
        calls::arguments_of(call).is_some()
    }

    fn arguments_of(&self, call: &Invocation) -> Option<Vec<String>> {
        calls::arguments_of(call)
    }

    fn how_to_install_in_place(&self) -> &'static str {
        Pytest.how_to_install_in_place()
    }

    fn is_used_by(&self, tree: &dyn Tree, folder: &RelPath) -> bool {
        let has_cases =
            |path: &RelPath| self.is_test_file(path) && text_of(tree, path).contains("TestCase");
        tree.manifest().below(folder).any(has_cases)
    }

    fn is_a_second_choice(&self) -> bool {
        true
    }

    fn is_test_file(&self, path: &RelPath) -> bool {
        Pytest.is_test_file(path) || matches!(&*path.name(), "tests.py" | "test.py")
    }

    fn looks_like_tests(&self, tree: &dyn Tree, path: &RelPath) -> bool {
        let has_tests = |text: String| {
            ["def test", "TestCase", "def load_tests"].iter().any(|it| text.contains(it))
        };
        path.extension() == "py" && self.steering(path).is_none() && has_tests(text_of(tree, path))
    }

    fn has_configurable_names(&self) -> bool {
        true
    }

    fn shows_a_test_file(&self, tree: &dyn Tree, test: &Test) -> bool {
        let is_a_text = test.is_example() && test.path().extension() != "py";
        Pytest.shows_a_test_file(tree, test) || is_a_text && is_named_for_tests(&test.file)
    }

    /// The script, and settings that are for the tests alone.
    fn files_named_by(&self, call: &Invocation, tree: &dyn Tree) -> Vec<RelPath> {
        let folder = RelPath::new(&call.folder).unwrap_or_default();
        let words = Call::of(&call.arguments, tree, &folder).words;
        let modules = [
            call.value_of(&["-m"]),
            call.value_of(&["--settings"]),
            call.value_of(&["--testrunner"]),
        ];
        let modules = modules
            .into_iter()
            .flatten()
            .filter(|module| is_named_for_tests(&module.replace('.', "/")));
        let files = modules.flat_map(|module| {
            let path = module.replace('.', "/");
            let around_a_class = path.rsplit_once('/').map(|(module, _)| format!("{module}.py"));
            [format!("{path}.py"), format!("{path}/__main__.py")].into_iter().chain(around_a_class)
        });
        let named = files.chain(words.first().cloned()).filter_map(|file| folder.resolve(file));
        named.filter(|path| tree.manifest().contains(path)).collect()
    }

    fn steering(&self, path: &RelPath) -> Option<Steering> {
        match &*path.name() {
            MANAGE | "runtests.py" => Some(Steering::below("starts the tests")),
            "conftest.py" => None,
            // What steers Python itself.
            _ => Pytest.steering(path).filter(|_| path.extension() == "py"),
        }
    }

    fn declared_tests(&self, tree: &dyn Tree, path: &RelPath) -> Vec<Declared> {
        let text = text_of(tree, path);
        let is_a_case = |test: &Declared| {
            let class = test.name.split_once("::").map(|(class, _)| class);
            class.is_some_and(|class| {
                text.contains(&format!("class {class}("))
                    && !text.contains(&format!("class {class}(object)"))
            })
        };
        let mut declared = Pytest.declared_tests(tree, path);
        // That function chooses the module's tests.
        declared.retain(|test| is_a_case(test) && !text.contains("load_tests"));
        declared
    }

    fn examples(&self, path: &RelPath, text: &str) -> Vec<Example> {
        Pytest.examples(path, text)
    }

    fn can_list(&self, _scope: &dyn Scope) -> bool {
        true
    }

    fn plan(&self, request: &Request<'_>) -> Checked<Plan> {
        let (scope, tree) = (request.scope, request.tests_from);
        let python = python_for_tests(request.project.tools())?;
        let mut plan = Plan::new(&python.executable, ReportChannel::Descriptor);
        let launcher = plan.add_file("gate_unittest.py", include_str!("gate_unittest.py"));
        for (name, script) in SCRIPTS {
            plan.add_file(name, *script);
        }
        if request.project.capabilities().mounts_tree_in_place {
            plan.add_cache(ToolCache { name: "__pycache__", notices: |_| true, warm_up: None });
        }
        let own_files = tree
            .manifest()
            .paths()
            .filter(|path| self.is_test_file(path) && scope.holds_tests(tree, path));
        let calls = calls::for_suite(scope, own_files.map(|path| (tree, path)), |path| {
            request.has_file(path)
        });
        plan.arguments(calls.first().into_iter().flat_map(|call| &call.options));
        plan.arguments([launcher]);

        let chosen = match request.selection.files() {
            Some(files) => files,
            None if scope.settings().args.is_empty() => scope.roots(tree),
            None => Vec::new(),
        };
        let changed = request.changed_source().filter(|path| path.extension() == "py");
        let instructions = json!({
            "calls": calls.iter().map(|call| &call.words).collect::<Vec<_>>(),
            "chosen": chosen.iter().map(|path| scope.as_typed(path)).collect::<Vec<_>>(),
            "only_list": request.only_list,
            "changed": changed.map(ToString::to_string).collect::<Vec<_>>(),
            // The gate's own set-up may have installed the delivery, but also a release of it.
            "takes_equal_copies": request.project.task_spec.installed.is_some(),
            "only": only_tests(scope, request.selection),
        });
        plan.add_file("request.json", instructions.to_string());
        plan.add_file("folder.txt", scope.folder().as_bytes());
        // Names that are made from sets must be the same in every run.
        plan.set_unless_given("PYTHONHASHSEED", "0");
        Ok(plan)
    }

    fn parse(&self, request: &Request<'_>, finished: &Finished) -> Checked<Parsed> {
        Pytest.parse(request, finished)
    }

    /// `-k` works wherever the tests are imported from, and Django has it too.
    fn command_by_hand(&self, scope: &dyn Scope, tests: &[&Test]) -> String {
        let baseline = &scope.task_spec().baseline;
        let calls =
            calls::for_suite(scope, iter::empty(), |path| baseline.manifest().contains(path));
        let can_be_named = tests.iter().all(|test| !test.is_whole_file() && !test.is_example());
        let line = |Call { options, words }: Call| {
            let takes_patterns = words
                .iter()
                .take(2)
                .any(|word| word.ends_with(MANAGE) || word == "unittest" || word == "django");
            let named = tests.iter().filter(|_| can_be_named && takes_patterns);
            let patterns = named.flat_map(|test| ["-k".to_owned(), test.name.replace("::", ".")]);
            wording::shell_line(
                iter::once("python".to_owned()).chain(options).chain(words).chain(patterns),
            )
        };
        calls.into_iter().map(line).collect::<Vec<_>>().join("; ")
    }
}

fn only_tests(scope: &dyn Scope, selection: &Selection) -> Vec<String> {
    let Selection::Tests(tests) = selection else { return Vec::new() };
    let id = |test: &Test| {
        format!("{}::{}", scope.as_typed(&test.path()), test.name.trim_end_matches(Test::EXAMPLE))
    };
    tests.iter().map(id).collect()
}
