//! Python, with pytest, unittest and ruff.

mod builtins;
mod bytecode;
mod commands;
mod files;
mod installer;
mod interpreter;
mod modules;
pub(crate) mod pytest;
mod ruff;
mod shapes;
mod suggestions;
mod syntax;
mod syntax_check;
mod tasks;
mod tools;
pub(crate) mod unittest;
mod virtual_env;

use gate_ecosystem::{CommentMarks, Language, Layout, SuppressionComments, Syntax};
use gate_exec::Toolchain;

pub(crate) static PYTHON: Language = Language {
    syntaxes: &[Syntax {
        tool: Some(syntax_check::TOOL),
        find_comments: Some(syntax::comments),
        count_lines_of_code: syntax::lines_of_code,
        imports: Some(syntax::local_imports),
        loaded_with_tests: syntax::conftests_around,
        shapes: shapes::find,
        suppressions_in_code: syntax::star_imports,
        may_have_examples: true,
        ..Syntax::new(&["py", "pyi"], CommentMarks::HASH)
    }],
    suppression_comments: SuppressionComments {
        for_a_line: &[
            "noqa",
            "ruff:ignore",
            "type:ignore",
            "pyright:ignore",
            "pylint:disable",
            "nosec",
            "pragma:nocover",
        ],
        for_many_lines: &[
            "ruff:noqa",
            "ruff:disable",
            "ruff:file-ignore",
            "flake8:noqa",
            "mypy:ignore-errors",
        ],
        settings: &[],
    },
    linters: &[ruff::RUFF],
    test_runners: &[&pytest::Pytest, &unittest::Unittest],
    toolchain: Toolchain {
        compilers: &["python3"],
        programs: &["python", "pytest", "ruff", "uv", "poetry", "pdm", "pipenv"],
        launchers: &["uv", "uvx", "poetry", "pipenv", "pdm", "coverage"],
        how_to_install: &[
            ("python3", "Install it with `apt-get install python3`"),
            (
                "python",
                "Write `python3` in the contract, or install it with `apt-get install python-is-python3`",
            ),
        ],
        project_files: &["pyproject.toml", "setup.py", "requirements.txt", "pytest.ini"],
        files: files::FILES,
        installation_marks: &["pyvenv.cfg"],
        is_unmarked_installation: interpreter::is_installation,
        needed_by_installation: |programs, toolchains| {
            interpreter::installations_behind(&programs.join("python"), toolchains)
        },
        find: Some(tools::find),
        list_tools: Some(tools::list),
        tool_variables: &["PYENV_ROOT", "PYENV_VERSION"],
        search_variables: &[
            "VIRTUAL_ENV",
            "CONDA_PREFIX",
            "UV_PROJECT_ENVIRONMENT",
            "POETRY_CACHE_DIR",
            "POETRY_CONFIG_DIR",
            "POETRY_VIRTUALENVS_PATH",
            "HATCH_DATA_DIR",
            "WORKON_HOME",
            "XDG_CACHE_HOME",
            "XDG_CONFIG_HOME",
            "XDG_DATA_HOME",
        ],
        command_variables: &["VIRTUAL_ENV"],
        path_variables: &["PYTHONPATH"],
        // What is still in a buffer when the process is ended would be missing from the evidence.
        service_variables: &[("PYTHONUNBUFFERED", "1")],
        packages: Some(virtual_env::PACKAGES),
        kept_builds: Some(bytecode::KEPT_BUILDS),
        installer: installer::INSTALLER,
        ..Toolchain::NONE
    },
    layout: Layout {
        manifests: &["pyproject.toml"],
        module_marker: Some("__init__.py"),
        marker_files: &["__init__.py", "py.typed"],
        test_support_files: &["conftest.py"],
        product_names: &["__main__", "manage"],
        shadows_a_module: commands::shadows_a_module,
        ..Layout::NONE
    },
    commands: commands::COMMANDS,
    task_readers: &[|| Box::new(tasks::Tasks::default())],
    checkers: commands::CHECKERS,
    build_output: &[modules::BUILD_OUTPUT],
    failure_signs: modules::FAILURE_SIGNS,
    suggestions: suggestions::SUGGESTIONS,
    ..Language::NONE
};
