//! `gate init`, and then `gate check` with no editing.

mod application;
mod own_commands;

use crate::support::*;

#[test]
fn the_contract_tolerates_old_failures_and_new_tests_and_stops_a_regression() {
    let world = World::without_runner();
    let project = world.python_project("calc");
    project.write("calc.py", WRONG).shell("rm gate.toml");
    project.commit();
    world
        .gate("init --workspace calc")
        .exits(0)
        .says("for pytest")
        .says("1 passed, 1 failed")
        .says("tolerated");
    world.gate("init --workspace calc").exits(2).says("--force");
    project
        .commit()
        .shell("printf '\\n\\ndef test_more():\\n    assert double(2)\\n' >> tests/test_calc.py");
    world.gate("check --workspace calc").exits(0);
    project.write("calc.py", "def double(number):\n    return 1\n");
    world.gate("check --workspace calc").exits(1).says("test_two");
    world.assert_nothing_is_left();
}

#[test]
fn a_typescript_project_gets_its_types_checked_and_its_build_run() {
    let world = World::without_runner();
    let project = Project(world.path("typed"));
    project.write(
        "package.json",
        r#"{"type": "module", "scripts": {"build": "tsc", "test": "vitest"}, "devDependencies": {"vitest": "*"}}"#,
    );
    project.write("tsconfig.json", r#"{"compilerOptions": {"outDir": "dist", "rootDir": "src", "module": "nodenext", "types": []}, "include": ["src"]}"#);
    project
        .write(".gitignore", "dist/\nnode_modules/\n")
        .write("src/six.ts", "export const six: number = 6;\n");
    project.write("test/six.test.ts", "import { expect, test } from 'vitest';\nimport { six } from '../dist/six.js';\ntest('six', () => expect(six).toBe(6));\n");
    project.shell(&format!("ln -s '{}/.tools/node/node_modules' .", repository().display()));
    world
        .gate("init --workspace typed")
        .exits(0)
        .says("for vitest")
        .says("types are checked")
        .says("need the build");
    project.commit().write("src/six.ts", "export const six: string = 6;\n");
    world.gate("check --workspace typed").exits(1).says("TS2322");
}

#[test]
fn it_says_when_there_is_nothing_to_judge_by() {
    let world = World::without_runner();
    let project = Project(world.path("bare"));
    project.write("notes.txt", "no tests");
    world.gate("init --workspace bare").exits(0).says("only syntax and lint");
    project.commit();
    world.gate("check --workspace bare").exits(0).says("passed, but no test ran");
    project.write("tests/test_a.py", "import not_installed\n");
    let found =
        world.gate("init --workspace bare --force --json").exits(3).says("not_installed").json();
    assert_eq!(found["runner"], "pytest");
}

#[test]
fn a_project_without_ruff_is_judged_all_the_same() {
    let world = World::without_runner();
    let project = world.python_project("calc");
    project.write("calc.py", RIGHT).shell(&format!(
        "rm gate.toml; sh '{}/gate-selftests/bases/python/make-venv.sh'",
        repository().display()
    ));
    let gate = |verb: &str| {
        run(world.command(GATE).arg(verb).current_dir(&project.0).env("PATH", "/usr/bin:/bin"))
    };
    gate("init").exits(0).says("ruff is not installed").says("no git repository");
    project.write(".gitignore", ".venv\n").commit().write("calc.py", WRONG);
    gate("check").exits(1).says("test_three");
}

#[test]
fn tests_that_lack_something_are_grouped_by_cause_and_can_be_accepted() {
    let world = World::without_runner();
    let project = world.python_project("calc");
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let tests = format!(
        "import os\nimport socket\n\nimport pytest\n\n\n@pytest.mark.parametrize('row', [1, 2])\n\
         def test_rows(row):\n    socket.create_connection(('127.0.0.1', {port}))\n\n\n\
         def test_region():\n    assert os.environ['CALC_REGION']\n"
    );
    project.write("calc.py", RIGHT).write("tests/test_needs.py", &tests).shell("rm gate.toml");
    let gate = |line: &str| {
        run(world
            .command(GATE)
            .args(line.split(' '))
            .current_dir(&project.0)
            .env("CALC_REGION", "eu"))
    };
    gate("init")
        .exits(3)
        .says(&format!("2 tests can't run for want of a server at localhost:{port}"))
        .says("1 test can't run for want of the variable CALC_REGION")
        .says("--accept-failures");
    project.commit().write("notes.txt", "prose");
    gate("check").exits(3).says("environment-missing").says("sandbox.network");

    project.shell("printf '# Mine.\\npass_env = [\"CALC_REGION\"]\\n' >> gate.toml");
    gate("init --accept-failures").exits(0).says("NOT checked");
    let contract = std::fs::read_to_string(project.0.join("gate.toml")).unwrap();
    assert!(
        contract.contains("known_failures = [\n    \"tests/test_needs.py::test_rows\",\n]"),
        "{contract}"
    );
    assert!(contract.contains("# Mine."), "{contract}");
    project.commit().write("notes.txt", "more prose");
    gate("check").exits(0).says("3 passed, 2 failed as before");
    project.write("calc.py", WRONG);
    gate("check").exits(1).says("test_three");
}
