//! What a restart or a `kill -9` of the runner must not lose.

use crate::support::*;
use gate_api::v1;
use rustix::process::{Pid, Signal};
use std::fs;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

#[tokio::test]
async fn a_repeated_call_changes_nothing_even_after_a_restart() {
    let mut world = World::new();
    world.project("notes", NOTES_CONTRACT);
    let (task_id, workspace) = ("notes".to_owned(), world.path("notes").display().to_string());
    let create = v1::CreateTaskRequest {
        task_id: task_id.clone(),
        contract: NOTES_CONTRACT.into(),
        workspace,
        start: true,
        request_id: "one".into(),
        ..Default::default()
    };
    let submit = v1::SubmitTaskRequest { task_id, request_id: "two".into(), ..Default::default() };
    let mut tokens = Vec::new();
    for _ in 0..2 {
        let mut client = world.client().await;
        tokens.push(client.create_task(create.clone()).await.unwrap().into_inner().task_token);
        assert_eq!(client.submit_task(submit.clone()).await.unwrap().into_inner().attempt, 1);
        eventually("it is judged", || world.state("notes") == "rejected");
        world.stop_runner(Signal::KILL);
        world.start_runner(1);
    }
    assert_eq!(tokens[0], tokens[1]);
    assert_eq!(world.gate("status notes --json").json()["attempts"].as_array().unwrap().len(), 1);
}

#[test]
fn a_waiting_submit_survives_a_restart() {
    let mut world = World::new();
    let project = world.project("task", &waiting_contract(&world.path("signals")));
    world.dispatch("task");
    project.write("change", "");
    let submit = world
        .command(GATE)
        .args(["submit", "task", "--json"])
        .env("GATE_ADDR", world.address())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    world.await_the_waiting_command();
    world.stop_runner(Signal::KILL);
    world.start_runner(1);
    fs::write(world.path("signals/go"), "").unwrap();
    assert_eq!(Ran::from(submit.wait_with_output().unwrap()).exits(0).json()["attempt"], 1);
}

#[test]
fn sigterm_lets_a_run_reach_its_verdict() {
    let mut world = World::with_options(&["--drain", "5m"]);
    let project = world.project("task", &waiting_contract(&world.path("signals")));
    world.dispatch("task");
    project.write("change", "");
    let submit = world
        .command(GATE)
        .args(["submit", "task"])
        .env("GATE_ADDR", world.address())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    world.await_the_waiting_command();
    rustix::process::kill_process(
        Pid::from_raw(world.runner_pid().cast_signed()).unwrap(),
        Signal::TERM,
    )
    .unwrap();
    eventually("it drains", || world.read("runner.log").contains("drain"));
    fs::write(world.path("signals/go"), "").unwrap();
    Ran::from(submit.wait_with_output().unwrap()).exits(0).says("verified");
    world.stop_runner(Signal::TERM);
}

#[test]
fn a_few_kills_lose_nothing() {
    soak(25);
}

#[test]
#[ignore = "takes minutes"]
fn two_hundred_kills_lose_nothing() {
    soak(200);
}

/// Kills the runner at seeded moments while four workers each take tasks through a rejection to a pass.
fn soak(kills: usize) {
    let mut world = World::new();
    let (is_over, root, address) = (AtomicBool::new(false), world.path(""), world.address());
    let acknowledged: Vec<String> = std::thread::scope(|scope| {
        let (is_over, root, address) = (&is_over, &root, &address);
        let workers = ["a", "b", "c", "d"].map(|worker| {
            scope.spawn(move || {
                let ids = (0..)
                    .take_while(|_| !is_over.load(Ordering::Relaxed))
                    .map(|number| format!("{worker}{number}"));
                ids.inspect(|id| work(root, address, id)).collect::<Vec<_>>()
            })
        });
        let mut seed: u64 = 1;
        for _ in 0..kills {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            std::thread::sleep(Duration::from_millis((seed >> 33) % 400));
            world.stop_runner(Signal::KILL);
            world.start_runner(2);
        }
        is_over.store(true, Ordering::Relaxed);
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    println!("{kills} kills, {} tasks", acknowledged.len());
    assert_eq!(
        world.gate("list --limit 100000 --json").json()["tasks"].as_array().unwrap().len(),
        acknowledged.len()
    );
    for id in acknowledged {
        let task = world.gate(&format!("status {id} --json")).exits(0).json();
        let verdicts: Vec<_> = task["attempts"]
            .as_array()
            .unwrap()
            .iter()
            .map(|verdict| format!("{} {}", verdict["attempt"], verdict["state"]))
            .collect();
        assert_eq!(verdicts, ["1 \"rejected\"", "2 \"verified\""], "{id}");
    }
    world.assert_nothing_is_left();
}

fn work(root: &std::path::Path, address: &str, id: &str) {
    let project = Project(root.join(id));
    project.write(
        "gate.toml",
        "integration.command = 'sleep 300 & sleep 0.05; grep -q right answer'\n",
    );
    for (verb, answer, code) in
        [("dispatch", "none", 0), ("submit", "wrong", 1), ("submit", "right", 0)]
    {
        project.write("answer", answer);
        let mut command = std::process::Command::new(GATE);
        command
            .args([verb, id])
            .current_dir(&project.0)
            .env("GATE_HOME", root.join("home"))
            .env("GATE_ADDR", address)
            .env_remove("GATE_TOKEN");
        // A client that finds no runner at all has sent nothing.
        let mut tries = std::iter::repeat_with(|| run(&mut command)).take(10_000);
        tries.find(|ran| !ran.stderr.contains("no runner answers")).unwrap().exits(code);
    }
}
