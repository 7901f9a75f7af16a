//! What a command line says that runs Python or one of its test runners.

use super::pytest::Pytest;
use super::syntax::is_python;
use super::tools::python;
use crate::shared::sections::{restore_ini, restore_toml};
use gate_ecosystem::TestRunner;
use gate_ecosystem::{Checkers, CommandReach, CommandRules, Invocation, Project};
use gate_snapshot::{RelPath, Tree};

pub(super) const COMMANDS: CommandRules = CommandRules {
    is_interpreter,
    script_endings: &[".py"],
    tool: module_of,
    scripts: |invocation| {
        let stem = module_of(invocation)?.replace('.', "/");
        Some(vec![format!("{stem}.py"), format!("{stem}/__main__.py")])
    },
    test_targets,
    is_test_file: |path| path.name() == "conftest.py" || Pytest.is_test_file(path),
    loading_options: &["--rcfile"],
    options_with_a_value: &[
        "-k",
        "-m",
        "-o",
        "--ignore",
        "--ignore-glob",
        "--deselect",
        "--cov",
        "--cov-config",
        "--confcutdir",
        "--rootdir",
        "--basetemp",
        "--junitxml",
        "--junit-xml",
    ],
    usual_test_commands: &[],
    own_variables: &["VIRTUAL_ENV"],
};

pub(super) const CHECKERS: Checkers = Checkers {
    names: "bandit basedpyright black codespell coverage deptry flake8 isort mypy nox pre-commit pycodestyle pydocstyle \
        pylint pyrefly pyright ruff tox ty vulture",
    other_commands: &[("basedpyright", "pyright")],
    is_settings_file: |checker, name| {
        (checker == "nox")
            .then(|| name.trim_start_matches('.').split('.').next() == Some("noxfile"))
    },
    shared_files: &["pyproject.toml", "setup.cfg", "tox.ini"],
    sections: |checker, name| match name {
        "pyproject.toml" => Some(Box::new(move |file| restore_toml(file, &[&["tool", checker]]))),
        "setup.cfg" | "tox.ini" => Some(Box::new(move |file| restore_ini(file, checker))),
        _ => None,
    },
    ..Checkers::NONE
};

fn is_interpreter(program: &str) -> bool {
    program.starts_with("python")
}

/// That of `python -m`.
fn module_of(invocation: &Invocation) -> Option<&str> {
    if is_interpreter(invocation.name()) { invocation.value_of(&["-m"]) } else { None }
}

fn test_targets(invocation: &Invocation) -> Option<Vec<String>> {
    match invocation.tool() {
        "pytest" | "py.test" => Some(invocation.operands_as_tests()),
        "unittest" => {
            let modules = invocation.operands().filter(|operand| *operand != "discover");
            Some(
                modules
                    .flat_map(|module| {
                        [module.to_owned(), format!("{}.py", module.replace('.', "/"))]
                    })
                    .collect(),
            )
        }
        _ => None,
    }
}

/// The folder of a script, and the one in which a command runs, come first on the import path.
pub(super) fn shadows_a_module(
    project: Project<'_>,
    reach: &CommandReach<'_>,
    path: &RelPath,
) -> bool {
    let uses_python = || {
        reach.invocations.iter().any(|it| is_interpreter(it.name()) || it.tool() == "pytest")
            || reach.scripts.iter().any(is_python)
    };
    if path.extension() != "py" || !uses_python() {
        return false;
    }
    let folders = reach
        .scripts
        .iter()
        .chain(reach.tests)
        .filter_map(RelPath::parent)
        .chain([RelPath::default()]);
    let mut tops = folders
        .filter_map(|folder| path.as_path().strip_prefix(folder).ok()?.iter().next()?.to_str());
    let interpreter = python(project.tools()).ok();
    let is_taken = |name: &str| {
        let is_own =
            || project.task_spec.baseline.manifest().paths().any(|old| old.is_below_any(&[name]));
        name == "sitecustomize"
            || !is_own() && interpreter.is_some_and(|python| python.provides(name))
    };
    tops.any(|top| is_taken(top.trim_end_matches(".py")))
}
