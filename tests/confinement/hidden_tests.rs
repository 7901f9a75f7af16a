//! Dispatch warns of hidden tests that the agent can read.

use crate::support::*;

const HIDDEN_TEST: &str =
    "from calc import double\n\n\ndef test_big():\n    assert double(500) == 1000\n";
const HELPER: &str = "def numbers():\n    return [1, 2, 3]\n";

/// Its hidden folder also has a trivial file, a copy of a helper and a longer version of the visible test.
fn project(world: &World, name: &str) -> Project {
    let project = world.python_project(name);
    project.write("gate.toml", &format!("{TESTS_CONTRACT}hidden = '../hidden'\n"));
    for folder in ["tests", "../hidden/tests"] {
        project
            .write(&format!("{folder}/__init__.py"), "")
            .write(&format!("{folder}/test_helpers.py"), HELPER);
    }
    project.write("../hidden/tests/test_big.py", HIDDEN_TEST);
    project.write("../hidden/tests/test_calc.py", &HIDDEN_TEST.replace("big", "two")).commit();
    project
}

#[test]
fn each_place_is_found_and_harmless_copies_are_not() {
    let world = World::new();
    project(&world, "clean");
    assert_eq!(world.dispatch("clean")["warnings"], serde_json::json!([]));

    let copy = "cp ../hidden/tests/test_big.py";
    for (name, script, said) in [
        (
            "branch",
            format!("git switch -qc b; {copy} a; git add a; git commit -qm a; git switch -q -"),
            "history",
        ),
        ("stash", format!("{copy} tests; git stash -qu"), "history"),
        ("dangling", format!("{copy} a; git add a; git rm -qf a"), "history"),
        (
            "earlier",
            "echo old > tests/test_big.py; git add .; git commit -qm a; git reset -q --hard @~"
                .into(),
            "history",
        ),
        ("ignored", format!("echo old > .gitignore; {copy} old"), "unchanged as old"),
        ("unversioned", format!("rm -rf .git; {copy} tests"), "unchanged as tests/test_big.py"),
    ] {
        project(&world, name).shell(&script);
        let warning = &world.dispatch(name)["warnings"][0];
        assert_eq!(warning["code"], "hidden-tests-readable", "{name}");
        assert!(warning["message"].as_str().unwrap().contains(said), "{name}: {warning}");
    }
}

#[test]
fn the_dispatcher_is_told_and_the_agent_is_not() {
    let world = World::new();
    project(&world, "calc").shell("git hash-object -w ../hidden/tests/test_big.py");
    for line in ["dispatch now --workspace calc", "dispatch later --workspace calc --wait"] {
        let ran = world.gate(line).exits(0);
        assert_eq!(ran.stderr.matches("hidden-tests-readable").count(), 1, "{}", ran.stderr);
        assert!(!ran.stdout.contains("test_big"));
    }
    let token = world.dispatch("calc")["task_token"].as_str().unwrap().to_owned();
    world.gate("status calc").exits(0).says("tests/test_big.py");
    for line in ["status calc --json", "report calc", "dispute calc --reason wrong --json"] {
        let ran =
            run(world.command(GATE).args(line.split(' ')).env("GATE_TOKEN", &token)).says("calc");
        assert!(!ran.stdout.contains("test_big"), "{}", ran.stdout);
    }
}
