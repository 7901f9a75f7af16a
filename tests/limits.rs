//! Runs and inputs that ask for too much.

use crate::support::*;
use std::fs;

const MOST_RUNNER_KIBIBYTES: u64 = 150_000_000 / 1024;

fn submit_script(world: &World, id: &str, settings: &str, script: &str) {
    let project =
        world.project(id, &format!("integration.command = 'python3 job.py'\n{settings}\n"));
    project.write("job.py", script);
    world.dispatch(id);
    project.write("change", "");
    world.gate(&format!("submit {id} --no-wait")).exits(0);
}

/// The code of the task's verdict, or `None` for a pass.
fn await_code(world: &World, id: &str) -> Option<String> {
    let status = || world.gate(&format!("status {id} --json")).exits(0).json();
    eventually("it has a verdict", || status()["attempts"][0].is_object());
    status()["attempts"][0]["code"].as_str().filter(|code| !code.is_empty()).map(str::to_owned)
}

fn assert_the_runner_stayed_small(pid: &str) {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    println!("the runner's peak: {peak}");
    assert!(
        peak.split_whitespace().next().unwrap().parse::<u64>().unwrap() < MOST_RUNNER_KIBIBYTES,
        "{peak}"
    );
}

#[test]
fn each_hog_gets_a_clear_result_while_other_tasks_are_verified() {
    let world = World::new();
    let gigabyte = "import sys\nfor _ in range(1024):\n    sys.stdout.write('x' * 2**20)\n";
    let hogs = [
        (
            "memory",
            "sandbox.memory = '100MiB'",
            "import time\nhoard = b'x' * 300_000_000\ntime.sleep(100)\n",
            Some("memory-limit"),
        ),
        (
            "forks",
            "sandbox.processes = 40",
            "import os, time\nfor _ in range(7):\n    os.fork()\ntime.sleep(100)\n",
            Some("process-limit"),
        ),
        (
            "disk",
            "sandbox.disk = '8MiB'",
            "import time\nfor number in range(20):\n    open(str(number), 'w').write('x' * 2**20)\ntime.sleep(100)\n",
            Some("disk-limit"),
        ),
        ("output", "", gigabyte, Some("output-limit")),
        ("allowed-output", "sandbox.output = '2GiB'", gigabyte, None),
    ];
    for (id, settings, script, code) in hogs {
        submit_script(&world, id, settings, script);
        submit_script(&world, &format!("beside-{id}"), "", "print('fine')\n");
        assert_eq!(await_code(&world, id).as_deref(), code);
        assert_eq!(await_code(&world, &format!("beside-{id}")), None);
    }
    assert_the_runner_stayed_small(&world.runner_pid().to_string());
    world.assert_nothing_is_left();
}

#[test]
fn a_full_disk_is_named_and_loses_nothing() {
    let mut world = World::without_runner();
    let (small, home) = (world.path("small"), world.path("home"));
    fs::create_dir(&small).unwrap();
    // Only the runner's mount namespace has the small disk. `home` leads the clients there.
    let script = r#"ln -s "/proc/$$/root$GATE_HOME" "$0"; exec "$1" --jobs 2"#;
    let mut command = world.command("bwrap");
    command
        .args(
            "--dev-bind / / --unshare-user --uid 1000 --die-with-parent --size 134217728 --tmpfs"
                .split(' '),
        )
        .arg(&small);
    world.start_runner_by(
        command
            .args(["sh", "-c", script])
            .arg(&home)
            .arg(RUNNER)
            .env("GATE_HOME", small.join("home")),
    );

    submit_script(
        &world,
        "fills",
        "sandbox.prepare = 'python3 job.py'",
        "for number in range(200):\n    open(str(number), 'w').write('x' * 2**20)\n",
    );
    submit_script(&world, "beside", "", "print('fine')\n");
    assert_eq!(await_code(&world, "fills").as_deref(), Some("disk-limit"));
    assert_eq!(await_code(&world, "beside"), None);

    let project = world.project("notes", NOTES_CONTRACT);
    world.dispatch("notes");
    project.write("notes.txt", "text");
    assert!(fs::write(home.join("ballast"), vec![1; 140 << 20]).is_err());
    world.gate("submit notes").exits(3).says("space");
    fs::remove_file(home.join("ballast")).unwrap();
    assert_eq!(world.gate("submit notes --json").exits(0).json()["attempt"], 1);
    assert_eq!(world.state("beside"), "verified");
    assert_the_runner_stayed_small(world.read("home/runner.pid").trim());
}

#[test]
fn input_past_a_stated_limit_is_refused() {
    let world =
        World::with_options(&["--max-files", "3", "--max-bytes", "1MiB", "--max-queue", "1"]);
    let project = world.project("notes", NOTES_CONTRACT);
    world.dispatch("notes");
    project.shell("touch 1 2 3");
    world.gate("submit notes").exits(2).says("--max-files");
    world.gate("check --workspace notes --max-files 1").exits(2);
    project.shell("rm 1 2 3");
    project.write("notes.txt", &"x".repeat(2 << 20));
    world.gate("submit notes").exits(2).says("--max-bytes");
    project.write("notes.txt", "text");
    world.project("long", &"#".repeat(2 << 20));
    world.gate("dispatch long --workspace long").exits(2).says("1 MiB");

    let slow = world.project("slow", &waiting_contract(&world.path("signals")));
    world.dispatch("slow");
    slow.write("change", "");
    world.gate("submit slow --no-wait").exits(0);
    world.gate("submit notes").exits(3).says("--max-queue");
    world.gate("cancel slow").exits(0);
    eventually("the place is free", || world.gate("submit notes").code == 0);
    assert_eq!(world.gate("status notes --json").json()["attempts"].as_array().unwrap().len(), 1);
}
