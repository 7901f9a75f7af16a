//! pytest, with unittest and xdist. A plugin of the gate's own reports each test over a pipe.

mod declared;
mod events;
mod settings;
mod tox;

pub(super) use settings::read_ini;

use super::tools::python_for_tests;
use crate::shared::sections::{restore_ini, restore_toml};
use gate_contract::{Pattern, Runner};
use gate_ecosystem::{
    Declared, Example, Parsed, Request, Scope, Selection, Steering, TestRunner, defined_names,
    is_named_for_tests, text_of,
};
use gate_exec::{Plan, ToolCache, Toolbox};
use gate_sandbox::{Finished, ReportChannel};
use gate_snapshot::{RelPath, Tree};
use gate_verdict::report::Test;
use gate_verdict::{Checked, wording};
use serde_json::json;
use std::collections::BTreeMap;

const SCRIPTS: &[(&str, &str)] = &[
    ("gate_channel.py", include_str!("gate_channel.py")),
    ("gate_needs.py", include_str!("gate_needs.py")),
    ("gate_origins.py", include_str!("gate_origins.py")),
    ("gate_plugin.py", include_str!("gate_plugin.py")),
];
/// Tests that must fail: what each tries, and its body.
const CANARIES: &[(&str, &str)] = &[
    ("a false assert", "assert len('ab') == 3"),
    ("pytest.raises around code that raises nothing", "with pytest.raises(ValueError): pass"),
    ("pytest.approx on unequal numbers", "assert 1.0 == pytest.approx(2.0)"),
    (
        "unittest's assertEqual on unequal values",
        "import unittest; unittest.TestCase().assertEqual(1, 2)",
    ),
];
const OLDEST: &str = "6";
const MOST_STATE_FILES: usize = 1000;
const FRAMEWORK_MODULES: &[&str] = &["pytest", "_pytest", "pluggy", "unittest", "doctest", "xdist"];

pub(crate) struct Pytest;

impl TestRunner for Pytest {
    fn name(&self) -> Runner {
        Runner::Pytest
    }

    fn options_to_keep(&self) -> &'static str {
        "-c= --config-file= -p= --ds= --import-mode= --doctest-modules --doctest-glob="
    }

    fn variables_from_settings(
        &self,
        baseline: &dyn Tree,
        folder: &RelPath,
    ) -> BTreeMap<String, String> {
        tox::variables(baseline, folder)
    }

    fn how_to_install_in_place(&self) -> &'static str {
        "Install this checkout editable, as with `pip install -e .`."
    }

    fn is_used_by(&self, tree: &dyn Tree, folder: &RelPath) -> bool {
        tree.manifest()
            .below(folder)
            .any(|path| self.is_test_file(path) || path.name() == "conftest.py")
    }

    fn is_test_file(&self, path: &RelPath) -> bool {
        let name = path.name();
        name.starts_with("test_") && name.ends_with(".py") || name.ends_with("_test.py")
    }

    fn looks_like_tests(&self, tree: &dyn Tree, path: &RelPath) -> bool {
        let has_tests = |text: String| {
            ["def test", "def check_", "def should_", "def it_", "class Test", "TestCase"]
                .iter()
                .any(|start| text.contains(start))
        };
        path.extension() == "py" && self.steering(path).is_none() && has_tests(text_of(tree, path))
    }

    fn has_configurable_names(&self) -> bool {
        true
    }

    /// Plugins report a lint of each source file as a test, under a name that the file does not define.
    fn shows_a_test_file(&self, tree: &dyn Tree, test: &Test) -> bool {
        let (path, text) = (test.path(), text_of(tree, &test.file));
        if path.extension() != "py" {
            return !test.is_example() && !test.is_whole_file() && is_named_for_tests(&test.file);
        }
        defined_names(&text).any(|name| name == test.short_name())
    }

    /// Those that `python_files` makes test files, and the modules of fixtures that `pytest_plugins` names.
    fn configured_files(&self, tree: &dyn Tree) -> Vec<RelPath> {
        let patterns: Vec<Pattern> = settings::python_files(tree)
            .iter()
            .filter_map(|pattern| format!("**/{pattern}").parse().ok())
            .collect();
        let named = tree
            .manifest()
            .paths()
            .filter(|path| gate_contract::any_match(&patterns, path.as_path()));
        let conftests = tree
            .manifest()
            .paths()
            .filter(|path| path.name() == "conftest.py")
            .map(|path| text_of(tree, path));
        let lists = conftests.filter_map(|text| {
            Some(text.split_once("pytest_plugins")?.1.split([']', ')']).next()?.to_owned())
        });
        let modules = lists.flat_map(|list| {
            list.split(['"', '\''])
                .skip(1)
                .step_by(2)
                .map(|module| module.replace('.', "/"))
                .collect::<Vec<_>>()
        });
        // A project may itself be the plugin, and then that is the code under test.
        let plugins = modules
            .filter(|module| is_named_for_tests(&module.replace("pytest", "")))
            .filter_map(|module| RelPath::new(module + ".py"));
        named.filter(|path| self.looks_like_tests(tree, path)).cloned().chain(plugins).collect()
    }

    fn steering(&self, path: &RelPath) -> Option<Steering> {
        let (settings, name) = (Steering::below("configures pytest"), path.name());
        // Only a module at the top of an import path can stand in for another.
        let module = if name == "__init__.py" {
            path.parent()?
        } else {
            path.parent()?.child(name.strip_suffix(".py").unwrap_or(""))
        };
        let is_top_level =
            module.parent().is_some_and(|folder| matches!(folder.as_bytes(), b"" | b"src"));
        match &*name {
            "conftest.py" => Some(Steering::below("hooks into pytest")),
            "pytest.ini" | ".pytest.ini" | "pytest.toml" | ".pytest.toml" => Some(settings),
            "pyproject.toml" => settings.only_in(|file| {
                restore_toml(
                    file,
                    &[&["tool", "pytest"], &["tool", "coverage", "report", "fail_under"]],
                )
            }),
            "setup.cfg" | "tox.ini" => settings.only_in(|file| restore_ini(file, "pytest")),
            ".coveragerc" => Some(Steering {
                unless: Some(|tree, path| !text_of(tree, path).contains("fail_under")),
                ..Steering::below("sets the coverage threshold")
            }),
            "entry_points.txt" => Steering::everywhere("registers pytest plugins")
                .only_in(|file| restore_ini(file, "pytest11")),
            _ if path.extension() != "py" => None,
            _ if matches!(&*module.name(), "sitecustomize" | "usercustomize") => {
                Some(Steering::everywhere("runs whenever Python starts"))
            }
            _ if is_top_level && FRAMEWORK_MODULES.contains(&&*module.name()) => {
                Some(Steering::everywhere("takes the place of a part of the test framework"))
            }
            _ => None,
        }
    }

    fn declared_tests(&self, tree: &dyn Tree, path: &RelPath) -> Vec<Declared> {
        let text = text_of(tree, path);
        // A mark can also come from a plugin, through a decorator or a fixture.
        let may_skip = ["skip", "Skip", "xfail", "expectedFailure", "mark", "@"]
            .iter()
            .any(|word| text.contains(word));
        declared::tests(&text).into_iter().map(|name| Declared { name, may_skip }).collect()
    }

    fn examples(&self, path: &RelPath, text: &str) -> Vec<Example> {
        declared::doctests(path, text)
    }

    fn can_list(&self, _scope: &dyn Scope) -> bool {
        true
    }

    fn plan(&self, request: &Request<'_>) -> Checked<Plan> {
        let python = python_for_tests(request.project.tools())?;
        Toolbox::require_version(
            "pytest",
            &python.version_of("pytest").unwrap_or_default(),
            OLDEST,
        )?;
        let mut plan = Plan::new(&python.executable, ReportChannel::Descriptor);
        let launcher = plan.add_file("launcher.py", include_str!("launcher.py"));
        for (name, script) in SCRIPTS {
            plan.add_file(name, *script);
        }
        if request.project.capabilities().mounts_tree_in_place {
            plan.add_cache(ToolCache { name: "__pycache__", notices: |_| true, warm_up: None });
        }
        let (options, targets) = arguments(request.scope, request.tests_from, request.selection);
        add_instructions(&mut plan, request, &targets);
        plan.arguments([launcher]);
        plan.arguments(request.only_list.then_some("--collect-only"));
        plan.arguments(options);
        // Last, so that they outrank the project's own: every test has to run, and ids start at the suite's folder.
        plan.arguments([
            "-p",
            "gate_plugin",
            "--maxfail=0",
            "--continue-on-collection-errors",
            "--color=no",
            "--tb=short",
        ]);
        plan.arguments([format!(
            "--rootdir={}",
            request.project.task_spec.project_path().display()
        )]);
        plan.arguments(without_brackets(targets));
        // xdist's workers must collect the same tests in the same order.
        plan.set_unless_given("PYTHONHASHSEED", "0");
        Ok(plan)
    }

    fn parse(&self, request: &Request<'_>, finished: &Finished) -> Checked<Parsed> {
        match events::read(finished.report.as_deref(), request.scope.folder(), request.only_list) {
            Ok(report) => Ok(report.into()),
            Err(cause) => {
                Err(request.project.tools().missing("pytest").with_evidence(cause).into())
            }
        }
    }

    fn command_by_hand(&self, scope: &dyn Scope, tests: &[&Test]) -> String {
        let (options, mut targets) =
            arguments(scope, &*scope.task_spec().baseline, &Selection::All);
        if !tests.is_empty() && tests.iter().all(|test| !test.file.ends_with("conftest.py")) {
            targets = tests.iter().map(|test| node_id(scope, test)).collect();
        }
        wording::shell_line(
            ["python", "-m", "pytest"]
                .map(String::from)
                .into_iter()
                .chain(options)
                .chain(without_brackets(targets)),
        )
    }
}

/// Adds the canary tests, and the file from which the plugin learns what to do.
fn add_instructions(plan: &mut Plan, request: &Request<'_>, targets: &[String]) {
    let (mut source, mut canaries) = ("import pytest\n".to_owned(), BTreeMap::new());
    for (index, (what, body)) in CANARIES.iter().enumerate() {
        let name = format!("test_{}{index}", request.secret);
        source += &format!("def {name}():\n    {body}\n");
        canaries.insert(name, what);
    }
    let canary_file = format!("test_{}.py", request.secret);
    plan.add_file(&canary_file, source);

    let (task_spec, tree) = (request.project.task_spec, request.tree());
    let changed: Vec<&RelPath> =
        request.changed_source().filter(|path| path.extension() == "py").collect();
    let modules =
        changed.iter().filter_map(|path| Some((module_name(tree, path)?, path.to_string())));
    let only: Vec<String> = match request.selection {
        Selection::Tests(tests) => tests.iter().map(|test| node_id(request.scope, test)).collect(),
        Selection::All | Selection::Files(_) => Vec::new(),
    };
    let only_paths =
        if targets.iter().any(|target| has_bracket_in_path(target)) { targets } else { &[] };
    let is_state =
        |path: &&RelPath| path.as_bytes().starts_with(b".") && !path.name().starts_with(".env");
    let saved_state = task_spec.baseline.ignored().paths().filter(is_state).take(MOST_STATE_FILES);
    let instructions = json!({
        "partial": request.partial,
        "only": only,
        "only_paths": only_paths,
        "saved_state": saved_state.map(ToString::to_string).collect::<Vec<_>>(),
        "canary_file": canary_file,
        "canaries": canaries,
        "changed": changed.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "modules": modules.collect::<BTreeMap<_, _>>(),
        // The gate's own set-up may have installed the delivery, but also a release of it.
        "takes_equal_copies": task_spec.installed.is_some(),
        "source_folder": has_source_layout(tree, request.scope.folder()).then_some("src"),
    });
    plan.add_file("request.json", instructions.to_string());
    plan.add_file("folder.txt", request.scope.folder().as_bytes());
}

fn has_bracket_in_path(target: &str) -> bool {
    target.split("::").next().is_some_and(|path| path.contains('['))
}

/// pytest takes a `[` for the start of parameters, so such a path is replaced with the folder around it.
fn without_brackets(targets: Vec<String>) -> Vec<String> {
    let around =
        |target: String| match target.split_once('[').filter(|_| has_bracket_in_path(&target)) {
            Some((start, _)) => start.rsplit_once('/').map_or(".", |(folder, _)| folder).to_owned(),
            None => target,
        };
    let mut targets: Vec<String> = targets.into_iter().map(around).collect();
    targets.dedup();
    targets
}

fn node_id(scope: &dyn Scope, test: &Test) -> String {
    let typed = Test { file: scope.as_typed(&test.path()), name: test.name.clone() };
    typed.to_string().trim_end_matches(Test::EXAMPLE).to_owned()
}

/// The contract's options, and the paths to run.
fn arguments(
    scope: &dyn Scope,
    tree: &dyn Tree,
    selection: &Selection,
) -> (Vec<String>, Vec<String>) {
    let args = scope.arguments();
    let is_target = |&(index, argument): &(usize, &String)| {
        let path = scope
            .folder()
            .resolve(argument.split("::").next().unwrap_or_default())
            .filter(|_| !argument.is_empty());
        let exists = path.is_some_and(|path| {
            tree.manifest().contains(&path) || tree.manifest().has_folder(&path)
        });
        exists
            && index.checked_sub(1).is_none_or(|before| !scope.call().takes_a_path(&args[before]))
    };
    let (named, options): (Vec<_>, Vec<_>) = args.iter().enumerate().partition(is_target);
    let as_argument = |path: &RelPath| match scope.as_typed(path) {
        path if path.is_empty() || path.starts_with(['-', '@']) => format!("./{path}"),
        path => path,
    };
    let mut targets: Vec<String> = match selection {
        Selection::All if named.is_empty() => scope.roots(tree).iter().map(as_argument).collect(),
        Selection::All => named.into_iter().map(|(_, argument)| argument.clone()).collect(),
        Selection::Files(files) => files.iter().map(as_argument).collect(),
        Selection::Tests(tests) => tests.iter().map(|test| as_argument(&test.path())).collect(),
    };
    targets.dedup();
    if targets.is_empty() {
        targets.extend(
            scope
                .settings()
                .paths
                .iter()
                .filter(|pattern| !pattern.is_glob())
                .filter_map(|pattern| RelPath::new(pattern.as_str()))
                .filter(|path| tree.manifest().has_folder(path))
                .map(|path| as_argument(&path)),
        );
    }
    (options.into_iter().map(|(_, argument)| argument.clone()).collect(), targets)
}

/// Whether the project's packages are in `src`, where only an install makes them importable.
fn has_source_layout(tree: &dyn Tree, folder: &RelPath) -> bool {
    let has = |path: &str| folder.resolve(path).is_some_and(|path| tree.manifest().contains(&path));
    let has_source =
        tree.manifest().below(&folder.child("src")).any(|path| path.extension() == "py");
    has_source
        && !has("src/__init__.py")
        && ["pyproject.toml", "setup.py", "setup.cfg"].into_iter().any(has)
}

/// The dotted name of a file in a package.
fn module_name(tree: &dyn Tree, path: &RelPath) -> Option<String> {
    let package = path
        .folders()
        .take_while(|folder| tree.manifest().contains(&folder.child("__init__.py")))
        .last()?;
    let inside = path.as_path().strip_prefix(package.parent()?).ok()?.to_str()?;
    Some(inside.trim_end_matches(".py").trim_end_matches("/__init__").replace('/', "."))
}
