//! What `gate init` tries in a project of Python's.

mod builds;
mod functions;
mod scripts;

use crate::suggesting::calls::{Needless, ToolCall, line_of, plain_arguments};
use crate::suggesting::functions::{in_c, in_rust};
use crate::suggesting::{owned, suite, suite_by_command};
use gate_contract::{Runner, Tests};
use gate_ecosystem::{
    BreakableFunction, Invocation, ProjectFolder, ProjectKind, Suggestions, is_named_for_tests,
};
use gate_snapshot::{RelPath, Tree};
use regex::Regex;
use std::sync::LazyLock;

pub(super) const SUGGESTIONS: Suggestions = Suggestions {
    kinds: &[ProjectKind {
        name: "python",
        marks: &[
            "pyproject.toml",
            "setup.py",
            "setup.cfg",
            "manage.py",
            "requirements.txt",
            "Pipfile",
            "environment.yml",
            ".venv",
            "venv",
            "pytest.ini",
            "tox.ini",
        ],
        has_tests,
        sources: &[
            (&["py"], functions::find),
            (&["c", "cc", "cpp", "pyx", "rs"], compiled_functions),
        ],
        suites_for,
        usual_suites,
        builds: builds::for_extensions,
        migrations,
        ..ProjectKind::NONE
    }],
    scripts: scripts::find,
    without_linter: "Python files are parsed but not linted",
};

/// They only change what pytest prints, measures or how soon it stops.
const NEEDLESS_FOR_PYTEST: Needless = Needless {
    flags: "-v* --verbose -q* --quiet -x* --exitfirst -r* -l --showlocals --no-cov* --cov-append --cov-branch --no-header \
        --lf --ff --full-trace --disable-warnings --disable-pytest-warnings",
    with_a_value: "--cov --cov-* --junitxml --junit-xml --color --tb --durations* --basetemp --maxfail -r --html --reruns*",
};
const NEEDLESS_FOR_UNITTEST: Needless =
    Needless { flags: "--verbose -f --failfast -b --buffer --keepdb", with_a_value: "--verbosity" };
static ONLY_FOR_PYTEST: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^(async )?def test|^class Test\w*(\((object)?\))?:|\b(import|from) pytest")
        .unwrap()
});
const SETTINGS_FILES: &[&str] = &["pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini"];

fn has_tests(tree: &dyn Tree, path: &RelPath) -> bool {
    let name = path.name();
    if path.extension() != "py" || name == "conftest.py" {
        return false;
    }
    if name.starts_with("test_") && path.is_below_any(&["tests", "test"]) {
        return true;
    }
    is_named_for_tests(&path.to_string()) && tree.text_or_empty(path).contains("def test")
}

fn compiled_functions(path: &RelPath, text: &str) -> Vec<BreakableFunction> {
    match path.extension() {
        "rs" => in_rust(path, text),
        "pyx" => functions::find_in_cython(text),
        _ => in_c(path, text),
    }
}

fn suites_for(project: &ProjectFolder<'_>, call: &Invocation) -> Vec<Tests> {
    if let Some(pytest) = ToolCall::of(call, "pytest py.test") {
        if pytest.has("--version") || pytest.has("--collect-only") {
            return Vec::new();
        }
        return with_pytest(pytest.arguments_without(&NEEDLESS_FOR_PYTEST));
    }
    if let Some(unittest) = ToolCall::of(call, "unittest") {
        let mut arguments = unittest.arguments_without(&NEEDLESS_FOR_UNITTEST);
        arguments.retain(|word| word != "-v");
        let command = line_of("python -m unittest", &arguments);
        return vec![
            suite(Runner::Unittest, arguments),
            suite_by_command(Runner::Command, command),
        ];
    }
    if let Some(doctest) = ToolCall::of(call, "doctest") {
        return vec![suite_by_command(
            Runner::Command,
            line_of("python -m doctest", &doctest.arguments),
        )];
    }
    if let Some(django) = ToolCall::of(call, "django django-admin")
        && django.has("test")
    {
        return with_a_script(
            [owned(&["-m", "django"]), django.arguments_without(&NEEDLESS_FOR_UNITTEST)].concat(),
        );
    }
    let Some((script, arguments)) = script_in(project, call) else { return Vec::new() };
    let is_django = script.ends_with("manage.py") && arguments.iter().any(|word| word == "test");
    if !is_django && !is_a_test_script(&script) {
        return Vec::new();
    }
    let call = ToolCall { tool: "", program: "", arguments };
    with_a_script([vec![script.clone()], call.arguments_without(&NEEDLESS_FOR_UNITTEST)].concat())
}

fn is_a_test_script(script: &str) -> bool {
    let stem = script.rsplit('/').next().unwrap_or_default().trim_end_matches(".py");
    let prepares =
        ["generate", "gen_", "setup", "create", "update"].iter().any(|word| stem.contains(word));
    !prepares && (stem.starts_with("test_") || stem.ends_with("test") || stem.ends_with("tests"))
}

/// The project's own script that `call` runs, with its arguments.
fn script_in(project: &ProjectFolder<'_>, call: &Invocation) -> Option<(String, Vec<String>)> {
    let is_python = call.name().starts_with("python")
        || call.program.ends_with(".py")
        || !call.launchers.is_empty();
    if !is_python || call.has("-m") && !call.has("coverage") {
        return None;
    }
    let words: Vec<&String> = [&call.program].into_iter().chain(&call.arguments).collect();
    let index = words.iter().position(|word| word.ends_with(".py") && project.has(word))?;
    if index > 0
        && !call.name().starts_with("python")
        && !call.launchers.iter().any(|it| it == "coverage")
    {
        return None;
    }
    Some((words[index].trim_start_matches("./").to_owned(), plain_arguments(&words[index + 1..])))
}

fn with_pytest(arguments: Vec<String>) -> Vec<Tests> {
    let command = line_of("python -m pytest", &arguments);
    vec![suite(Runner::Pytest, arguments), suite_by_command(Runner::Command, command)]
}

/// `words` are what Python is given.
fn with_a_script(words: Vec<String>) -> Vec<Tests> {
    let command = line_of("python", &words);
    vec![suite(Runner::Unittest, words), suite_by_command(Runner::Command, command)]
}

fn usual_suites(project: &ProjectFolder<'_>) -> Vec<Tests> {
    let test_files = || project.files().filter(|path| has_tests(project.baseline, path));
    let texts = || test_files().map(|path| project.baseline.text_or_empty(path));
    let is_configured = project.has("pytest.ini")
        || SETTINGS_FILES.iter().map(|name| project.text(name)).any(|text| {
            ["[tool.pytest", "[tool:pytest", "[pytest]"].iter().any(|table| text.contains(table))
        })
        || project.files().any(|path| path.name() == "conftest.py");
    // unittest would find only a part of such tests, and say nothing of the rest.
    let needs_pytest = is_configured || texts().any(|text| ONLY_FOR_PYTEST.is_match(&text));
    if needs_pytest || !texts().any(|text| text.contains("TestCase")) {
        return with_pytest(Vec::new());
    }
    if let Some(script) =
        ["runtests.py", "tests/runtests.py", "run_tests.py"].into_iter().find(|it| project.has(it))
    {
        return with_a_script(owned(&[script]));
    }
    if project.has("manage.py") {
        return with_a_script(owned(&["manage.py", "test"]));
    }
    let names_pytest = project
        .files()
        .filter(|path| {
            path.name().contains("requirements") || SETTINGS_FILES.contains(&&*path.name())
        })
        .any(|path| project.baseline.text_or_empty(path).contains("pytest"));
    let mut suites = vec![suite(Runner::Unittest, Vec::new()), suite(Runner::Pytest, Vec::new())];
    if names_pytest {
        suites.reverse();
    }
    suites
}

fn migrations(project: &ProjectFolder<'_>) -> Vec<String> {
    let mut commands = Vec::new();
    if project.has("scripts/prestart.sh") {
        commands.push("bash scripts/prestart.sh".to_owned());
    }
    if project.has("alembic.ini") || project.text("pyproject.toml").contains("[tool.alembic") {
        commands.push("alembic upgrade head".to_owned());
    }
    commands
}
