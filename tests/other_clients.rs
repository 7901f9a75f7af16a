//! Clients in other languages, and the examples of them in the docs.

use crate::support::*;
use serde_json::{Value, json};
use std::path::Path;
use std::process::Command;

const EXAMPLES: &str = "docs/orchestrators.md";

#[test]
fn grpcurl_drives_a_task_through_reflection() {
    let world = World::new();
    let project = world.python_project("calc");
    let authorization = format!("authorization: Bearer {}", world.admin_token());
    let grpcurl = |options: &[&str], method: &str| {
        run(world
            .command("grpcurl")
            .arg("-plaintext")
            .args(options)
            .args([&world.address(), method]))
    };
    let call = |method: &str, request: Value| {
        grpcurl(
            &["-H", &authorization, "-d", &request.to_string()],
            &format!("gate.v1.GateService/{method}"),
        )
    };

    grpcurl(&[], "list").exits(0).says("gate.v1.GateService");
    assert_eq!(grpcurl(&[], "grpc.health.v1.Health/Check").exits(0).json()["status"], "SERVING");
    grpcurl(&[], "gate.v1.GateService/ListTasks").says("Unauthenticated");

    let id = json!({ "task_id": "calc" });
    let created = call(
        "CreateTask",
        json!({ "task_id": "calc", "contract": TESTS_CONTRACT, "workspace": project.0 }),
    );
    assert_eq!(created.exits(0).json()["task"]["state"], "TASK_STATE_PENDING");
    call("SubmitTask", id.clone()).says("FailedPrecondition");
    call("StartTask", id.clone()).exits(0);
    project.write("calc.py", RIGHT);
    call("SubmitTask", id).exits(0);
    let task = &call("GetTask", json!({ "task_id": "calc", "wait": "WAIT_VERDICT" }))
        .exits(0)
        .json()["task"];
    assert_eq!(
        [&task["state"], &task["attempts"][0]["gateStatus"]],
        ["TASK_STATE_VERIFIED", "GATE_STATUS_PASSED"]
    );
}

#[test]
fn grpcio_drives_a_task_with_stubs_from_the_proto() {
    let world = World::new();
    let project = world.python_project("calc");
    let generate = [
        "-m",
        "grpc_tools.protoc",
        "--python_out=.",
        "--grpc_python_out=.",
        "gate/v1/gate.proto",
        "-I",
    ];
    run(world.command("python").args(generate).arg(repository().join("proto"))).exits(0);
    let mut client = world.command("python");
    client.arg(repository().join("tests/grpcio_client.py")).env("PYTHONPATH", world.path(""));
    let ran = run(client
        .args([&world.address(), &world.admin_token()])
        .arg(&project.0)
        .args([WRONG, RIGHT]))
    .exits(0);
    assert_eq!(ran.stdout, "TASK_STATE_REJECTED test-failed\nTASK_STATE_VERIFIED \n");
    assert_eq!(world.state("calc"), "verified");
}

/// Runs an example of the docs with an agent that gets it right only once it has been told what is wrong.
fn run_example(world: &World, command: &mut Command) {
    let project = world.python_project("calc");
    Project(world.path("")).write("wrong.py", WRONG).write("right.py", RIGHT);
    let agent =
        "if grep -q test_three; then cp ../right.py calc.py; else cp ../wrong.py calc.py; fi";
    command.current_dir(&project.0).env("PWD", &project.0).env("AGENT", agent);
    assert_eq!(run(command).exits(0).stdout, "verified\n");
    assert_eq!(world.gate("status fix --json").json()["attempt"], 2);
}

#[test]
fn the_grpcurl_example_retries_until_it_is_verified() {
    let world = World::new();
    run_example(&world, world.command("sh").args(["-c", &blocks(EXAMPLES, "sh")[1]]));
}

#[test]
fn the_typescript_example_has_sound_types_and_retries_until_it_is_verified() {
    let world = World::new();
    Project(world.path("example")).write("loop.mts", &blocks(EXAMPLES, "ts")[0]).shell(&format!(
        "ln -s '{0}/.tools/node/node_modules' .
         tsc --strict --module nodenext --types node --skipLibCheck loop.mts
         eslint --config '{0}/.tools/node/eslint.config.mjs' --global process,console loop.mjs",
        repository().display()
    ));
    let mut node = world.command("node");
    run_example(
        &world,
        node.arg(world.path("example/loop.mjs"))
            .env("GATE_PROTO", repository().join("proto/gate/v1/gate.proto")),
    );
}

#[test]
fn the_python_wheel_passes_its_tests_and_runs_its_example() {
    let world = World::new();
    let package = repository().join("clients/python");
    Project(world.path("")).write("example/loop.py", &blocks(EXAMPLES, "python")[0]).shell(&format!(
        "pip wheel --quiet --no-deps --no-build-isolation '{}' && pip install --quiet --no-deps --target site *.whl
         PYTHONPATH=site mypy --strict example/loop.py",
        package.display()
    ));
    let python = || {
        let mut python = world.command("python");
        python.env("PYTHONPATH", world.path("site")).env(
            "PATH",
            format!("{}:{}", Path::new(GATE).parent().unwrap().display(), tool_path()),
        );
        python
    };
    run(python()
        .args(["-m", "pytest", "-p", "no:cacheprovider", "--basetemp", "pytest"])
        .arg(package.join("tests")))
    .exits(0);
    run_example(&world, python().arg(world.path("example/loop.py")));
}
