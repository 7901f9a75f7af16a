//! The daemon as a process: starting, stopping, tokens and its view of the machine.

use crate::support::*;
use rustix::process::Signal;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

#[test]
fn clients_that_find_no_runner_start_exactly_one() {
    let world = World::without_runner();
    let clients: Vec<_> = (0..4)
        .map(|_| {
            world
                .command(GATE)
                .arg("list")
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap()
        })
        .collect();
    for client in clients {
        Ran::from(client.wait_with_output().unwrap()).exits(0).says("No tasks");
    }
    run(&mut world.command(RUNNER)).exits(2).says("another gate-runner is serving");
    let mode = |name: &str| fs::metadata(world.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(
        [mode("home"), mode("home/admin.token"), mode("home/gate.sock")],
        [0o700, 0o600, 0o600]
    );
}

#[test]
fn a_named_runner_is_never_started() {
    let world = World::without_runner();
    let ran =
        run(world.command(GATE).args(["submit", "x", "--json"]).env("GATE_ADDR", world.address()));
    assert_eq!(ran.exits(3).says("no runner answers").json()["gate_status"], "error");
    assert!(!world.path("home").exists());
}

#[test]
fn an_interrupted_run_goes_on_after_a_restart() {
    for signal in [Signal::TERM, Signal::KILL] {
        let mut world = World::new();
        let project = world.project("task", &waiting_contract(&world.path("signals")));
        world.dispatch("task");
        project.write("change", "");
        world.gate("submit task --no-wait").exits(0);
        world.await_the_waiting_command();
        assert_eq!(world.stop_runner(signal), (signal == Signal::TERM).then_some(0));
        eventually("its processes are gone", || world.sandboxed_processes().is_empty());

        fs::write(world.path("signals/go"), "").unwrap();
        world.start_runner(1);
        world.gate("watch task").exits(0).says("verified after attempt 1");
        world.assert_nothing_is_left();
    }
}

#[test]
fn a_task_token_opens_only_its_own_task() {
    let world = World::new();
    let [mine, _] = ["mine", "other"].map(|id| {
        world.project(id, NOTES_CONTRACT);
        world.dispatch(id)
    });
    let token = mine["task_token"].as_str().unwrap();
    let with = |token: &str, line: &str| {
        run(world.command(GATE).args(line.split(' ')).env("GATE_TOKEN", token))
    };
    for line in [
        "status other",
        "submit other",
        "logs other",
        "diff other",
        "watch other",
        "watch",
        "list",
        "cancel mine",
        "resume mine",
        "report other",
        "export file",
        "dispatch new --workspace mine",
    ] {
        with(token, line).exits(2).says("can only submit, dispute and read the task `mine`");
    }
    with(&token.replace("_mine", "_other"), "status other")
        .exits(2)
        .says("does not know the token");
    fs::write(world.path("mine/notes.txt"), "text").unwrap();
    with(token, "submit mine").exits(0);
    for (secret, places) in
        [(token, "home runner.log"), (&world.admin_token(), "home/store runner.log")]
    {
        run(world.command("grep").args(["-rqF", secret]).args(places.split(' '))).exits(1);
    }
}

#[test]
fn doctor_says_how_to_get_what_is_missing() {
    let world = World::new();
    assert_eq!(world.gate("doctor --json").exits(0).says("serving at").json()["ok"], true);
    let ran = run(world.command(GATE).arg("doctor").env("PATH", world.path("empty")));
    ran.exits(3)
        .says("apt-get install bubblewrap")
        .says("apt-get install git")
        .says("pip install ruff");
}

#[test]
fn selftest_reports_a_case_whose_verdict_is_not_the_expected_one() {
    let world = World::without_runner();
    let case = Project(world.path("cases/wrong"));
    case.write("contract.toml", NOTES_CONTRACT)
        .write("base/readme", "")
        .write("delivery/notes.txt", "text");
    case.write("case.toml", "[expect]\nlayer = 'L1'\ncode = 'artifact-empty'\n");
    world.gate("selftest cases").exits(1).says("expected failed L1 artifact-empty, got passed");
    case.write("delivery/notes.txt", "");
    assert_eq!(world.gate("selftest cases --json").exits(0).json()["stopped"], 1);
    world.assert_nothing_is_left();
}

#[test]
fn copies_give_the_same_verdicts_as_overlays() {
    let world = World::without_runner();
    let cases = "snapshot/ pytest/data-rewritten node/data-rewritten service-rewrites prepare integration/passes vitest/build planted";
    world
        .gate(&format!("selftest --copies --filter {}", cases.replace(' ', " --filter ")))
        .exits(0);
}
