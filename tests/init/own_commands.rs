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

#[test]
fn a_few_tests_in_another_language_get_a_suite_too() {
    let world = World::without_runner();
    let project = node_project(&world, r#"{"test": "node --test"}"#);
    for number in 0..4 {
        project.write(&format!("test/calc{number}.test.js"), &test_of("../src/calc"));
    }
    project.write("calc.py", RIGHT).write(
        "test_calc.py",
        "from calc import double\n\n\ndef test_double():\n    assert double(3) == 6\n",
    );
    world.gate("init --workspace calc").exits(0).says("node: 4 passed").says("python: 1 passed");
}

fn python_project(world: &World) -> Project {
    let project = Project(world.path("calc"));
    project.write("calc.py", &format!("{RIGHT}\n\ndef half(number):\n    return number // 2\n"));
    project.write(
        "tests/unit/test_double.py",
        "from calc import double\n\n\ndef test_double():\n    assert double(3) == 6\n",
    );
    project.write(
        "tests/api/test_half.py",
        "from calc import half\n\n\ndef test_half():\n    assert half(6) == 3\n",
    );
    project
}

#[test]
fn no_part_of_the_projects_command_is_lost() {
    let unit = "python -m pytest tests/unit";
    let half = "python -c 'import calc; assert calc.half(6) == 3'\n";
    let setups = [
        [
            (
                "scripts/test.sh",
                "#!/bin/sh\nAPI=tests/api\npython -m pytest \"$API\" tests/unit\n".to_owned(),
            ),
            ("notes", String::new()),
        ],
        [
            (
                ".github/workflows/ci.yml",
                format!("jobs:\n  unit:\n    steps:\n      - run: {unit}\n"),
            ),
            ("notes", String::new()),
        ],
        [
            ("Makefile", format!("test:\n\t{unit}\n\tsh tests/cli.sh\n")),
            ("tests/cli.sh", half.to_owned()),
        ],
        [
            ("Makefile", format!("test:\n\t{unit}\n\tpython -m doctest use.txt\n")),
            ("use.txt", ">>> import calc\n>>> calc.half(6)\n3\n".to_owned()),
        ],
    ];
    for files in setups {
        let world = World::without_runner();
        let project = python_project(&world);
        for (name, text) in &files {
            project.write(name, text);
        }
        world.gate("init --workspace calc").exits(0);
        project.commit().shell("sed -i 's|// 2|// 3|' calc.py");
        assert_eq!(world.gate("check --workspace calc").code, 1, "{}", contract_of(&project));
    }
}

#[test]
fn test_files_that_the_projects_command_leaves_out_are_named() {
    let world = World::without_runner();
    python_project(&world).write("Makefile", "test:\n\tpytest tests/unit\n");
    world.gate("init --workspace calc").exits(0).says("runs no test of tests/api/test_half.py");
}

#[test]
fn generated_code_is_made_anew_by_the_makefiles_own_steps() {
    for makefile in [
        "MADE = rates.py\nrates.py: rate.txt\n\tpython tools/gen.py > $@\ntest: $(MADE)\n\tpytest\n",
        "test:\n\tpython tools/gen.py > rates.py\n\tpytest\n",
    ] {
        let world = World::without_runner();
        let project = Project(world.path("calc"));
        project
            .write("Makefile", makefile)
            .write("rate.txt", "2")
            .write("rates.py", "RATE = 2\n")
            .write(".gitignore", "rates.py\n");
        project.write("tools/gen.py", "print('RATE =', open('rate.txt').read())\n");
        project.write(
            "test_rates.py",
            "import rates\n\n\ndef test_rate():\n    assert rates.RATE == 2\n",
        );
        world.gate("init --workspace calc").exits(0);
        project.commit().write("rate.txt", "3");
        world.gate("check --workspace calc").exits(1).says("test_rate");
    }
}

#[test]
fn a_test_that_passes_only_under_the_script_is_not_tolerated() {
    let world = World::without_runner();
    let project = node_project(&world, r#"{"test": "sh with-rate -- node --test"}"#);
    project
        .write("with-rate", "shift; RATE=$(echo 2) \"$@\"\n")
        .write("test/calc.test.js", &test_of("../src/calc"));
    project.write("test/rate.test.js", "require('node:test')('rate', () => require('assert').equal(require('../src/spec').rate, 2));\n");
    project.write("src/spec.js", "exports.rate = process.env.RATE;\n");
    world.gate("init --workspace calc").exits(0).says("`npm test` is judged by its exit status");

    // A file of the product may be called `spec`.
    project.commit().write("src/spec.js", "exports.rate = process.env.RATE;\nexports.two = 2;\n");
    project.write("src/calc.js", "exports.double = (n) => n * require('./spec').two;\n");
    world.gate("check --workspace calc").exits(0);
    project.write("src/spec.js", "exports.rate = 1;\nexports.two = 2;\n");
    world.gate("check --workspace calc").exits(1);
}

#[test]
fn a_member_of_a_workspace_may_have_any_name() {
    let world = World::without_runner();
    let project = Project(world.path("calc"));
    for folder in ["packages/templates", "website"] {
        project.write(&format!("{folder}/package.json"), r#"{"scripts": {"test": "node --test"}}"#);
        project.write(&format!("{folder}/calc.js"), "exports.double = (n) => n * 2;\n");
        project.write(&format!("{folder}/calc.test.js"), &test_of("./calc"));
    }
    world
        .gate("init --workspace calc")
        .exits(0)
        .says("packages/templates: 1 passed")
        .says("website: 1 passed");
}

#[test]
fn a_further_script_gets_a_suite_if_it_runs_other_tests() {
    let world = World::without_runner();
    let scripts = r#"{"test": "node --test test/a.test.js", "test:again": "node --test test/a.test.js", "test:more": "node --test test/b.test.js"}"#;
    let project = node_project(&world, scripts);
    project.write("src/more.js", "exports.double = (n) => n + n;\n");
    project
        .write("test/a.test.js", &test_of("../src/calc"))
        .write("test/b.test.js", &test_of("../src/more"));
    world.gate("init --workspace calc").exits(0).says("baseline: 2 passed");
    project.commit().write("src/more.js", "exports.double = (n) => n;\n");
    world.gate("check --workspace calc").exits(1).says("test/b.test.js");
}
