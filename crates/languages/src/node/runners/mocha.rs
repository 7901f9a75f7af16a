//! mocha's own command line runs, with its own settings. A script that is loaded first watches it.

use super::launch::{node_plan, targets};
use super::{events, files, launch};
use crate::node::manifest::MANIFEST;
use crate::node::syntax::is_script;
use crate::node::tools::{node_package, version_of};
use crate::node::{manifest, syntax};
use crate::shared::sections::restore_json;
use gate_contract::Runner;
use gate_ecosystem::{
    Declared, Invocation, Parsed, Request, Scope, Selection, Steering, TestRunner,
    is_named_for_tests, text_of,
};
use gate_exec::{GATE_FOLDER, Plan, Toolbox};
use gate_sandbox::Finished;
use gate_snapshot::{RelPath, Tree};
use gate_verdict::report::Test;
use gate_verdict::{Checked, wording};
use serde_json::{Value, json};

const OLDEST: &str = "5";
const SCRIPTS: &[(&str, &str)] = &[
    ("mocha-children.cjs", include_str!("mocha-children.cjs")),
    ("mocha-preload.cjs", include_str!("mocha-preload.cjs")),
    ("mocha-results.cjs", include_str!("mocha-results.cjs")),
];
const SETTINGS_FILES: &[&str] = &[".mocharc.yml", ".mocharc.yaml", ".mocharc.jsonc", "mocha.opts"];
/// Options whose value is a module that runs with the tests.
const LOADING_OPTIONS: &[&str] = &["--require", "-r", "--file", "--ui", "-u", "--reporter", "-R"];

pub(crate) struct Mocha;

impl TestRunner for Mocha {
    fn name(&self) -> Runner {
        Runner::Mocha
    }

    fn is_started_by(&self, call: &Invocation) -> bool {
        matches!(call.tool(), "mocha" | "_mocha")
    }

    /// All but those that only a shell could work out.
    fn arguments_of(&self, call: &Invocation) -> Option<Vec<String>> {
        let mut kept: Vec<String> = Vec::new();
        let mut words = call.arguments.iter();
        // Node's own options come before the program, and mocha hands them back to it.
        if call.name() == "node" {
            kept.extend(words.by_ref().take_while(|word| !word.contains("node_modules/")).cloned());
        }
        for word in words.filter(|word| *word != "--") {
            if !word.contains(['$', '`']) {
                kept.push(word.clone());
            } else if !word.starts_with('-') {
                kept.pop_if(|option| option.starts_with('-') && !option.contains('='));
            }
        }
        Some(kept)
    }

    fn is_used_by(&self, tree: &dyn Tree, folder: &RelPath) -> bool {
        files::depends_on(tree, folder, "mocha")
    }

    fn is_a_second_choice(&self) -> bool {
        true
    }

    fn is_test_file(&self, path: &RelPath) -> bool {
        let is_in_place = || {
            path.parent().is_some_and(|folder| folder.name() == "test")
                || path.as_path().file_stem().is_some_and(|stem| stem == "test")
        };
        files::is_named_as_test(path) || is_script(path) && is_in_place()
    }

    fn looks_like_tests(&self, tree: &dyn Tree, path: &RelPath) -> bool {
        is_script(path) && files::calls_a_test_function(&text_of(tree, path))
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

    /// The modules that its settings name. Any word may, since they come in five formats.
    fn configured_files(&self, tree: &dyn Tree) -> Vec<RelPath> {
        let mut found = launch::loaded_first(tree);
        for path in tree.manifest().paths() {
            let text = if path.name() == MANIFEST {
                manifest::read(tree, &path.parent().unwrap_or_default())["mocha"].to_string()
            } else if is_settings_file(path) {
                text_of(tree, path)
            } else {
                continue;
            };
            let words = text.split(|c: char| c.is_whitespace() || "\"'`,[]()=".contains(c));
            let paths = words.filter(|word| word.contains(['/', '.']));
            found.extend(paths.filter_map(|word| module_for_tests(tree, path, word)));
        }
        found
    }

    fn files_named_by(&self, call: &Invocation, tree: &dyn Tree) -> Vec<RelPath> {
        let beside = RelPath::new(&call.folder).unwrap_or_default().child(MANIFEST);
        let words: Vec<&str> = call.arguments.iter().flat_map(|word| word.splitn(2, '=')).collect();
        let values = words.windows(2).filter(|pair| LOADING_OPTIONS.contains(&pair[0]));
        values.filter_map(|pair| module_for_tests(tree, &beside, pair[1])).collect()
    }

    fn steering(&self, path: &RelPath) -> Option<Steering> {
        let settings = Steering::below("configures mocha");
        if path.name() == MANIFEST {
            return settings.only_in(|file| {
                let own: &[&[&str]] = &[&["mocha"], &["babel"], &["nyc", "require"]];
                restore_json(file, &[&files::TEST_SCRIPTS[..], own].concat())
            });
        }
        if files::is_configuration(path, &["babel.config", ".babelrc", ".nycrc"]) {
            return Some(Steering::below("rewrites the tests before mocha runs them"));
        }
        is_settings_file(path).then_some(settings)
    }

    fn declared_tests(&self, tree: &dyn Tree, path: &RelPath) -> Vec<Declared> {
        files::declared_tests(tree, path)
    }

    fn can_list(&self, _scope: &dyn Scope) -> bool {
        true
    }

    fn plan(&self, request: &Request<'_>) -> Checked<Plan> {
        let scope = request.scope;
        let package = node_package(request.project.tools(), "mocha")?;
        let version = version_of(request.project.tools(), &package);
        Toolbox::require_version("mocha", &version, OLDEST)?;
        let program = ["bin/mocha.js", "bin/mocha"]
            .map(|name| package.join(name))
            .into_iter()
            .find(|it| it.is_file());
        let mut arguments = vec![
            format!("--require={GATE_FOLDER}/mocha-preload.cjs"),
            program.unwrap_or_else(|| package.join("bin/mocha.js")).display().to_string(),
        ];
        arguments.extend(own_arguments(scope));
        // Workers can't list. Before version 8 there are none, and 5 refuses the option.
        if request.only_list && !version.starts_with("5.") {
            arguments.push("--no-parallel".to_owned());
        }
        // Every file is loaded all the same, since any may set up the others.
        let chosen = if *request.selection == Selection::All && !scope.settings().args.is_empty() {
            Vec::new()
        } else {
            targets(scope, request.tests_from, request.selection)
        };
        let chosen: Vec<String> = chosen.iter().map(|path| scope.as_typed(path)).collect();
        let instructions =
            json!({ "mocha": package, "chosen": chosen, "onlyList": request.only_list });
        node_plan(request, arguments, SCRIPTS, &instructions)
    }

    fn parse(&self, request: &Request<'_>, finished: &Finished) -> Checked<Parsed> {
        Ok(events::read(request, finished.report.as_deref()).into())
    }

    /// A file can only be added to those that the settings name, so a title narrows the run down.
    fn command_by_hand(&self, scope: &dyn Scope, tests: &[&Test]) -> String {
        let program = [launch::starter(scope), "mocha"].map(String::from);
        let mut words = [program.to_vec(), own_arguments(scope)].concat();
        let title = |test: &&Test| {
            let spelled_out: Vec<&str> =
                test.name.split(" > ").take_while(|it| *it != "…").collect();
            spelled_out.join(" ").replace(|c: char| r"\.+*?()|[]{}^$/".contains(c), ".")
        };
        let mut titles: Vec<String> = tests.iter().map(title).collect();
        titles.dedup();
        let has_a_filter = ["--grep", "-g", "--fgrep", "-f"]
            .iter()
            .any(|option| words.iter().any(|word| word.split('=').next() == Some(option)));
        if !has_a_filter && !titles.is_empty() && !titles.contains(&String::new()) {
            words.push(format!("--grep={}", titles.join("|")));
        }
        wording::shell_line(words)
    }
}

fn is_settings_file(path: &RelPath) -> bool {
    files::is_configuration(path, &[".mocharc"]) || SETTINGS_FILES.contains(&&*path.name())
}

/// The module that `name` is for a file `beside` it, unless that is code under test.
fn module_for_tests(tree: &dyn Tree, beside: &RelPath, name: &str) -> Option<RelPath> {
    let path = syntax::resolve(tree, beside, &format!("./{name}")).filter(is_script)?;
    let is_for_tests = !path.is_below_any(&["src", "lib"]) || is_named_for_tests(&path.to_string());
    (is_for_tests && !manifest::is_entry_point(tree, &path)).then_some(path)
}

/// The project's arguments, after the compilers that nyc would load for it. nyc itself does not run.
fn own_arguments(scope: &dyn Scope) -> Vec<String> {
    let (baseline, folder) = (&*scope.task_spec().baseline, scope.folder());
    let mut arguments = Vec::new();
    if manifest::test_script(baseline, folder).split(' ').any(|word| word == "nyc") {
        let in_files = [".nycrc", ".nycrc.json"].map(|name| {
            serde_json::from_str::<Value>(&text_of(baseline, folder.child(name)))
                .unwrap_or_default()
        });
        for settings in in_files.iter().chain([&manifest::read(baseline, folder)["nyc"]]) {
            let modules = &settings["require"];
            let modules = modules.as_array().into_iter().flatten().chain([modules]);
            arguments
                .extend(modules.filter_map(Value::as_str).map(|name| format!("--require={name}")));
        }
    }
    arguments.extend_from_slice(scope.arguments());
    arguments.retain(|word| word != "--watch" && word != "-w");
    arguments
}
