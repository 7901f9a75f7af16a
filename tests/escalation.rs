//! Retries, and what a person is told and may decide.

use crate::support::*;
use rustix::process::Signal;
use std::fs;

#[test]
fn a_second_failure_at_one_layer_recalls_the_first() {
    let world = World::new();
    let project = world.project("notes", NOTES_CONTRACT);
    world.dispatch("notes");
    project.write("first.txt", "text");
    assert!(!world.gate("submit notes").exits(1).stdout.contains("another approach"));
    project.write("second.txt", "text");
    world
        .gate("submit notes")
        .exits(1)
        .says("Attempt 1 changed first.txt, and failed")
        .says("This one changed second.txt. Take another approach");
}

#[test]
fn a_person_hears_of_a_dispute_and_relocks_the_tests() {
    let world = World::with_options(&["--on-escalate", "cat > part && mv part $GATE_TASK_ID.md"]);
    let project = world.python_project("calc");
    project.shell("sed -i 's/== 6/== 7/' tests/test_calc.py");
    world.dispatch("calc");
    project.write("calc.py", RIGHT);
    world.gate("submit calc").exits(1);
    world.gate("dispute calc --reason seven").exits(4);
    eventually("the report arrives", || world.path("calc.md").exists());
    assert_eq!(
        world.read("calc.md").trim(),
        world.gate("report calc").exits(0).says("seven").says("gate resume calc").stdout.trim()
    );

    project.shell("sed -i 's/== 7/== 6/' tests/test_calc.py");
    let resumed = world.gate("resume calc --relock --by maintainer --json").exits(0).json();
    assert_eq!(
        [&resumed["decisions"][1]["verb"], &resumed["decisions"][1]["by"]],
        ["resumed", "maintainer"]
    );
    project.write("calc.py", WRONG);
    world.gate("submit calc").exits(1).says("test_three");
    project.write("calc.py", RIGHT);
    world.gate("submit calc").exits(0);
}

#[test]
fn a_new_contract_takes_the_old_ones_place_only_if_it_is_valid() {
    let world = World::new();
    let project = world.project("notes", NOTES_CONTRACT);
    world.dispatch("notes");
    project.write("other.txt", "text");
    world.gate("dispute notes --reason name").exits(4);
    fs::write(world.path("new.toml"), "artifacts.path = ['other.txt']").unwrap();
    world.gate("resume notes --contract new.toml").exits(2);
    assert_eq!(world.state("notes"), "escalated");
    fs::write(world.path("new.toml"), "artifacts.paths = ['other.txt']").unwrap();
    world.gate("resume notes --contract new.toml").exits(0);
    world.gate("submit notes").exits(0);
}

#[test]
fn a_passing_fault_is_retried_and_a_lasting_one_shows_in_health() {
    let world = World::new();
    let project = world.project("calc", "[static]\n");
    project.shell("mkdir ../bin && ln -s /usr/bin/python3 ../bin/");
    let dispatch = |id: &str| {
        run(world
            .command(GATE)
            .args(["dispatch", id, "--workspace", "calc"])
            .env("PATH", world.path("bin")))
        .exits(0)
    };
    dispatch("calc");
    dispatch("later");
    project.write("calc.py", RIGHT);
    let health = || {
        run(world.command("grpcurl").args([
            "-plaintext",
            &world.address(),
            "grpc.health.v1.Health/Check",
        ]))
        .exits(0)
        .json()
    };
    assert_eq!([3, 3, 4].map(|_| world.gate("submit calc").code), [3, 3, 4]);
    world.gate("doctor").exits(3).says("L2");
    eventually("health shows it", || health()["status"] == "NOT_SERVING");

    project.shell("printf '#!/bin/sh\nexit 2\n' > ../bin/ruff; chmod +x ../bin/ruff");
    world.gate("submit later --no-wait").exits(0);
    eventually("it is tried again", || world.read("runner.log").contains("trying again in 2 s"));
    project.shell("ln -sf $(command -v ruff) ../bin/ruff");
    world.gate("watch later").exits(0).says("verified after attempt 1");
    world.gate("doctor").exits(0);
    eventually("health recovers", || health()["status"] == "SERVING");
}

#[test]
fn an_escalation_is_heard_whichever_runner_saw_it() {
    let mut world = World::new();
    let hear = format!("touch {}/$GATE_TASK_ID.heard", world.path("").display());
    for id in ["before", "after"] {
        world.project(id, NOTES_CONTRACT);
        world.dispatch(id);
    }
    world.gate("dispute before --reason why").exits(4);
    world.stop_runner(Signal::TERM);
    world.start_runner_with(&["--on-escalate", &hear]);
    eventually("a runner with a command tells of it", || world.path("before.heard").exists());
    world.stop_runner(Signal::KILL);
    world.gate("dispute after --reason why").exits(4);
    eventually("the runner that gate started has the same command", || {
        world.path("after.heard").exists()
    });
}

#[test]
fn relocking_takes_a_new_script_and_leaves_the_workers_tests() {
    let world = World::new();
    let contract = format!(
        "integration.command = 'sh verify.sh'\n{TESTS_CONTRACT}unlock = ['tests/test_own.py']\n"
    );
    let project = world.python_project("calc");
    project.write("gate.toml", &contract).write("calc.py", RIGHT);
    world.dispatch("calc");
    project
        .write("verify.sh", "true\n")
        .write("tests/test_own.py", "def test_own():\n    assert 1 + 1 == 2\n");
    world.gate("submit calc").exits(1).says("verify.sh is new");
    world.gate("dispute calc --reason script").exits(4);
    let resumed = world.gate("resume calc --relock --json").exits(0).json();
    assert_eq!(resumed["decisions"][1]["note"], "with a fresh budget, and relocked: verify.sh");
    world.gate("submit calc").exits(0);
}

#[test]
fn a_relock_takes_in_a_test_that_only_the_configuration_names() {
    let world = World::new();
    let project = Project(world.path("named"));
    let test = |value: u32| {
        format!("import {{ n }} from '../n.js';\ntest('n', () => expect(n).toBe({value}));\n")
    };
    project
        .write("package.json", r#"{"type": "module"}"#)
        .write("gate.toml", "[tests]\nrunner = 'vitest'\n");
    project.write(
        "vitest.config.js",
        "export default { test: { include: ['rules/*.js'], globals: true } };\n",
    );
    project.write("n.js", "export const n = 1;\n").write("rules/n.js", &test(1));
    project.shell(&format!("ln -s '{}/.tools/node/node_modules' .", repository().display()));
    world.gate("dispatch named --workspace named --wait").exits(0);
    project.write("n.js", "export const n = 2;\n").write("rules/n.js", &test(2));
    world.gate("submit named").exits(1).says("locked-file-changed");
    world.gate("dispute named --reason changed");
    world.gate("resume named --relock").exits(0).says("rules/n.js");
    world.gate("submit named").exits(0);
}
