//! `gate init` starts from the project's own test command, and tests the contract that it writes.

use crate::support::*;

const NEEDS_A_MODE: &str = "import os\n\nimport pytest\n\nfrom calc import double\n\n\n\
    def test_double():\n    assert os.environ['MODE'] == 'strict' and double(3) == 6\n\n\n\
    @pytest.mark.slow\ndef test_never():\n    raise AssertionError\n";

fn contract_of(project: &Project) -> String {
    std::fs::read_to_string(project.0.join("gate.toml")).unwrap()
}

fn node_project(world: &World, scripts: &str) -> Project {
    let project = Project(world.path("calc"));
    project.write("package.json", &format!(r#"{{"scripts": {scripts}}}"#));
    project.write("src/calc.js", "exports.double = (n) => n * 2;\n");
    project
}

fn test_of(module: &str) -> String {
    format!(
        "require('node:test')('doubles', () => require('node:assert').equal(require('{module}').double(3), 6));\n"
    )
}

#[test]
fn variables_and_options_are_kept_wherever_the_command_stands() {
    let files = [
        (
            "Makefile",
            "test:\n\tMODE=strict uv run --group test pytest -v --cov=calc -m 'not slow'\n",
        ),
        (
            "justfile",
            "export MODE := \"strict\"\n\ntest *args:\n    pytest -m 'not slow' {{args}}\n",
        ),
        (
            "tox.ini",
            "\u{feff}[testenv]\r\nsetenv =\r\n  MODE = strict\r\ncommands = pytest -m 'not slow' {posargs}\r\n",
        ),
        (
            ".github/workflows/ci.yml",
            "jobs:\n  test:\n    env: {MODE: strict}\n    steps:\n      - run: pip install pytest\n      - run: pytest -m 'not slow'\n",
        ),
    ];
    for (name, text) in files {
        let world = World::without_runner();
        let project = Project(world.path("calc"));
        project.write("calc.py", RIGHT).write("tests/test_calc.py", NEEDS_A_MODE).write(name, text);
        world
            .gate("init --workspace calc")
            .exits(0)
            .says("1 passed, 0 failed")
            .says("breaking `double` in calc.py is rejected");
        let contract = contract_of(&project);
        assert!(
            contract.contains("args = [\"-m\", \"not slow\"]\nenv = { MODE = \"strict\" }"),
            "{name}: {contract}"
        );
    }
}

#[test]
fn a_build_is_added_where_the_tests_load_committed_output() {
    let world = World::without_runner();
    let project =
        node_project(&world, r#"{"build": "cp src/calc.js dist/", "test": "node --test"}"#);
    project
        .write("test/calc.test.js", &test_of("../dist/calc"))
        .shell("mkdir dist && cp src/calc.js dist/");
    world.gate("init --workspace calc").exits(0).says("`npm run build` runs first");
    project.commit().write("src/calc.js", "exports.double = (n) => n + 2;\n");
    world.gate("check --workspace calc").exits(1).says("doubles");
}

#[test]
fn a_contract_that_would_pass_a_broken_function_is_refused() {
    let world = World::without_runner();
    let project = node_project(&world, r#"{"test": "node --test"}"#);
    project
        .write("test/calc.test.js", &test_of("../dist/calc"))
        .shell("mkdir dist && cp src/calc.js dist/");
    world.gate("init --workspace calc").exits(3).says("pass even when every function is broken");
}

#[test]
fn a_compiled_extension_is_built_from_the_work() {
    let world = World::without_runner();
    let project = Project(world.path("calc"));
    let source = "int twice(int n) { return n * 2; }\n";
    project
        .write("native.c", source)
        .write(".gitignore", "*.so\n__pycache__\n")
        .write("pyproject.toml", "");
    project.write("calc.py", "import ctypes\nimport glob\n\n\ndef double(n):\n    return ctypes.CDLL(glob.glob('./native.*.so')[0]).twice(n)\n");
    project.write(
        "tests/test_calc.py",
        "from calc import double\n\n\ndef test_double():\n    assert double(3) == 6\n",
    );
    project.shell("cc -shared -fPIC native.c -o native$(python -c 'import sysconfig; print(sysconfig.get_config_var(\"EXT_SUFFIX\"))')");
    world
        .gate("init --workspace calc")
        .exits(0)
        .says("breaking the functions in native.c is rejected");
    project.commit().write("native.c", &source.replace('*', "+"));
    world.gate("check --workspace calc").exits(1).says("test_double");
}

#[test]
fn an_unknown_test_runner_is_judged_by_its_exit_status() {
    let world = World::without_runner();
    let project = node_project(&world, r#"{"test": "node test/all.js"}"#);
    project.write("test/all.js", "require('assert').equal(require('../src/calc').double(3), 6);\n");
    world.gate("init --workspace calc").exits(0).says("for command").says("weaker");
    project.commit().write("src/calc.js", "exports.double = (n) => n + 2;\n");
    world.gate("check --workspace calc").exits(1);
}

#[test]
fn tests_without_a_command_never_give_a_contract_that_passes() {
    let world = World::without_runner();
    let project = Project(world.path("calc"));
    project
        .write("calc.lua", "return 1\n")
        .write("spec/calc_spec.lua", "assert(require('calc') == 1)\n");
    world
        .gate("init --workspace calc")
        .exits(3)
        .says("No command was found")
        .says("spec/calc_spec.lua");
    project.commit().write("calc.lua", "return 2\n");
    assert_ne!(world.gate("check --workspace calc").code, 0);
}

#[test]
fn a_linter_that_cannot_run_is_left_out() {
    let world = World::without_runner();
    let project = node_project(&world, r#"{"test": "node --test"}"#);
    project
        .write("test/calc.test.js", &test_of("../src/calc"))
        .write(".gitignore", "node_modules\n");
    project.write("eslint.config.js", "module.exports = require('a-plugin-that-is-gone');\n");
    project.shell(&format!("ln -s '{}/.tools/node/node_modules' .", repository().display()));
    world
        .gate("init --workspace calc")
        .exits(0)
        .says("eslint can't run")
        .says("a-plugin-that-is-gone");
    project.commit().write("src/calc.js", "exports.double = (n) => n + n;\n");
    world.gate("check --workspace calc").exits(0);
}

#[test]
fn cmake_gets_a_contract_with_a_result_for_each_test() {
    let world = World::without_runner();
    let project = Project(world.path("calc"));
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.21)\nproject(calc C)\noption(CALC_TESTS \"Build the tests\" OFF)\nif(CALC_TESTS)\n\
         enable_testing()\nadd_executable(doubles tests/doubles.c calc.c)\nadd_test(doubles doubles)\nendif()\n",
    );
    project.write("calc.c", "int twice(int n) { return n * 2; }\n");
    project.write("tests/doubles.c", "int twice(int);\nint main(void) { return twice(3) != 6; }\n");
    world
        .gate("init --workspace calc")
        .exits(0)
        .says("for junit")
        .says("breaking `twice` in calc.c is rejected");
}

#[test]
fn a_package_whose_tests_need_its_own_folder_gets_a_suite_of_its_own() {
    let world = World::without_runner();
    let project = world.python_project("calc");
    project
        .write("calc.py", RIGHT)
        .write("plugin/pyproject.toml", "")
        .write("plugin/rate.txt", "2")
        .shell("rm gate.toml");
    project.write(
        "plugin/rates.py",
        "def read_rate():\n    with open('rate.txt') as file:\n        return int(file.read())\n",
    );
    project.write(
        "plugin/checks/test_rates.py",
        "from rates import read_rate\n\n\ndef test_rate():\n    assert read_rate() == 2\n",
    );
    world
        .gate("init --workspace calc")
        .exits(0)
        .says("python: 2 passed, 0 failed")
        .says("plugin: 1 passed, 0 failed");
}
