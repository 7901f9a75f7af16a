//! A task's way through the `gate` commands.

use crate::support::*;
use serde_json::json;
use std::fs;
use std::process::Stdio;

#[test]
fn the_example_is_rejected_at_each_layer_and_then_verified() {
    let world = World::without_runner();
    let programs = std::path::Path::new(GATE).parent().unwrap();
    let played =
        run(world.command(repository().join("contracts/login-service/play")).arg(programs))
            .exits(0);
    let endings: Vec<&str> =
        played.stdout.lines().filter(|line| line.starts_with("login, attempt")).collect();
    let expected = [
        "1: rejected at L1, 3 retries left",
        "2: rejected at L2, 3 retries left",
        "3: rejected at L3, 2 retries left",
        "4: rejected at L4, 1 retry left",
        "5: verified",
    ];
    assert_eq!(endings, expected.map(|ending| format!("login, attempt {ending}")));
    world.assert_nothing_is_left();
}

#[test]
fn a_rejection_has_every_field_and_a_fix_is_verified() {
    let world = World::new();
    let project = world.python_project("calc");
    let task = world.gate("dispatch calc --workspace calc --wait --json").exits(0).json();
    assert_eq!((&task["state"], &task["baseline"]["failed"]), (&json!("running"), &json!(2)));
    assert_eq!(world.gate("brief calc").stdout, task["brief"].as_str().unwrap());

    project.write("calc.py", WRONG);
    let mut verdict = world.gate("submit calc --json").exits(1).json();
    for layer in verdict["layers"].as_array_mut().unwrap() {
        assert!(layer["duration_ms"].take().is_u64());
    }
    insta::assert_snapshot!(format!("{verdict:#}"));
    let shown = world.gate("status calc").exits(0).stdout;
    insta::assert_snapshot!(shown[shown.find("rejected[").unwrap()..]);
    world.gate("logs calc").exits(0).says("1 failed, 1 passed");
    world.gate("logs calc --attempt 0").exits(0).says("2 failed");

    project.write("calc.py", RIGHT);
    let verdict = world.gate("submit calc --json").exits(0).json();
    assert_eq!(
        (&verdict["gate_status"], &verdict["state"], &verdict["passed_layers"]),
        (&json!("passed"), &json!("verified"), &json!(["L2", "L3"]))
    );
    assert_eq!(verdict["tests"]["fixed"], json!(["tests/test_calc.py::test_three"]));
    assert_eq!(world.gate("status calc --json").json()["attempts"][1], verdict);

    let events = world.gate("watch calc --json").exits(0).stdout;
    let events: Vec<serde_json::Value> =
        events.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let states: Vec<&str> = events.iter().map(|event| event["state"].as_str().unwrap()).collect();
    assert_eq!(
        states.join(" "),
        "pending running submitted verifying rejected running submitted verifying verified"
    );
    assert_eq!(
        world.gate(&format!("watch calc --after {}", events[6]["sequence"])).stdout.lines().count(),
        2
    );
    assert_eq!(
        project.shell("find . -type f | sort").stdout,
        "./calc.py\n./gate.toml\n./tests/test_calc.py\n"
    );
    world.assert_nothing_is_left();
}

#[test]
fn the_snapshot_is_judged_and_not_the_live_folder() {
    let world = World::with_jobs(1);
    // This task holds the only place, so the others are judged long after their workspaces have changed.
    world.project("blocker", &waiting_contract(&world.path("signals")));
    world.dispatch("blocker");
    fs::write(world.path("blocker/change"), "").unwrap();
    world.gate("submit blocker --no-wait").exits(0);
    for (id, submitted, afterwards) in [("faulty", WRONG, RIGHT), ("sound", RIGHT, WRONG)] {
        let project = world.python_project(id);
        world.dispatch(id);
        project.write("calc.py", submitted);
        assert_eq!(
            world.gate(&format!("submit {id} --no-wait --json")).exits(0).json()["state"],
            "submitted"
        );
        project.write("calc.py", afterwards);
        assert_eq!(world.state(id), "submitted");
    }
    fs::write(world.path("signals/go"), "").unwrap();
    eventually("both are judged", || {
        ["faulty", "sound"]
            .iter()
            .all(|id| !["submitted", "verifying"].contains(&&*world.state(id)))
    });
    assert_eq!([world.state("faulty"), world.state("sound")], ["rejected", "verified"]);
}

#[test]
fn dispatch_warns_of_a_baseline_that_proves_nothing_or_cannot_run() {
    let world = World::new();
    world.python_project("green").write("calc.py", RIGHT);
    world.gate("dispatch green --workspace green --wait").exits(0).says("warning[already-passing]");
    world.python_project("broken").write("calc.py", "import not_installed_anywhere\n");
    world
        .gate("dispatch broken --workspace broken --wait")
        .exits(0)
        .says("warning[environment-missing]")
        .says("not_installed_anywhere");
    world.python_project("crashing").write("calc.py", "raise ValueError('half written')\n");
    let dispatched = world.gate("dispatch crashing --workspace crashing --wait").exits(0);
    dispatched.says("warning[baseline-broken]").says("half written");
    world.python_project("bare").shell("python -m venv --without-pip .venv");
    world
        .gate("dispatch bare --workspace bare --wait")
        .exits(0)
        .says("warning[tool-missing]")
        .says("pip install pytest");
}

#[test]
fn a_later_verdict_says_which_tests_were_fixed_still_fail_and_newly_broke() {
    let world = World::new();
    let project = world.python_project("calc");
    project.write(
        "tests/test_zero.py",
        "from calc import double\ndef test_zero():\n    assert double(0) == 0\n",
    );
    world.dispatch("calc");
    project.write("calc.py", "def double(number):\n    return -number\n");
    assert_eq!(
        world.gate("submit calc --json").exits(1).json()["tests"]["newly_broken"],
        json!([])
    );
    project.write("calc.py", WRONG);
    let shown = world.gate("submit calc").exits(1).says("fixed: tests/test_calc.py::test_two\n");
    shown
        .says("still failing: tests/test_calc.py::test_three\n")
        .says("newly broken: tests/test_zero.py::test_zero\n");
}

#[test]
fn the_contract_is_frozen_at_dispatch() {
    let world = World::new();
    let project = world.python_project("calc");
    world.dispatch("calc");
    project.write("gate.toml", "[static]\n");
    assert_eq!(world.gate("submit calc --json").exits(1).json()["code"], "test-failed");
}

#[test]
fn the_early_layers_and_the_lock_do_not_wait_for_the_baseline() {
    let world = World::with_jobs(1);
    let project = world.python_project("calc");
    project.write("calc.py", "import time\ntime.sleep(900)\n");
    world.dispatch("calc");
    assert_eq!(world.gate("submit calc --json").exits(1).json()["code"], "no-change");
    project.write("calc.py", "def (");
    assert_eq!(world.gate("submit calc --json").exits(1).json()["code"], "syntax-error");
    project.write("calc.py", RIGHT).shell("mv tests ../kept");
    assert_eq!(world.gate("submit calc --json").exits(1).json()["code"], "locked-file-changed");

    // Nor does a run that waits for its baseline keep other tasks waiting.
    project.shell("mv ../kept tests");
    world.gate("submit calc --no-wait").exits(0);
    let other = world.project("other", NOTES_CONTRACT);
    world.dispatch("other");
    other.write("notes.txt", "text");
    world.gate("submit other").exits(0);

    assert!(world.gate("status calc --json").json()["baseline"].is_null());
    world.gate("cancel calc").exits(0).says("calc: cancelled");
    world.assert_nothing_is_left();
}

#[test]
fn a_missing_tool_is_an_error_that_spends_no_retry() {
    let world = World::new();
    let project = world.project("calc", "[static]\n[retries]\nL2 = 0\n");
    project.shell("mkdir ../bin && ln -s /usr/bin/python3 ../bin/");
    run(world
        .command(GATE)
        .args(["dispatch", "calc", "--workspace", "calc"])
        .env("PATH", world.path("bin")))
    .exits(0);
    project.write("calc.py", RIGHT);
    let verdict = world.gate("submit calc --json").exits(3).says("pip install ruff").json();
    assert_eq!(
        [&verdict["gate_status"], &verdict["code"], &verdict["state"]],
        ["error", "tool-missing", "running"]
    );

    project.shell("ln -s $(command -v ruff) ../bin/");
    world.gate("submit calc").exits(0).says("verified");
}

#[test]
fn a_spent_budget_escalates_and_resume_renews_it() {
    let world = World::new();
    let project = world.project("notes", &format!("{NOTES_CONTRACT}[retries]\nL1 = 1\n"));
    world.dispatch("notes");
    assert_eq!(world.gate("submit notes --json").exits(1).json()["retries_left"], 1);
    assert_eq!(world.gate("submit notes --json").exits(4).json()["state"], "escalated");
    project.write("notes.txt", "text");
    world.gate("submit notes").exits(4).says("A person must resume or cancel it");
    world.gate("resume notes").exits(0);
    world.gate("dispute notes --reason unclear").exits(4).says("the worker disputes it: unclear");
    world.gate("resume notes").exits(0);
    world.gate("submit notes").exits(0);
}

#[test]
fn three_errors_in_a_row_escalate() {
    let world = World::new();
    let project = world.project("task", "[integration]\ncommand = 'no-such-program'\n");
    world.dispatch("task");
    project.write("change", "");
    assert_eq!([3, 3, 4].map(|_| world.gate("submit task").code), [3, 3, 4]);
}

#[test]
fn tasks_are_listed_newest_first() {
    let world = World::new();
    for id in ["b", "a", "c"] {
        world.project(id, NOTES_CONTRACT);
        world.dispatch(id);
    }
    world.gate("cancel a").exits(0);
    let ids = |options: &str| {
        let listed = world.gate(&format!("list --json{options}")).exits(0).json();
        listed["tasks"]
            .as_array()
            .unwrap()
            .iter()
            .map(|task| task["task_id"].as_str().unwrap())
            .collect::<String>()
    };
    assert_eq!([ids(""), ids(" --state running"), ids(" --limit 2")], ["cab", "cb", "ca"]);
    world.gate("list").says("a     cancelled");
}

#[test]
fn wrong_usage_exits_with_2_and_names_the_cause() {
    let world = World::new();
    world.project("notes", NOTES_CONTRACT);
    world.project("typo", "[tests]\npath = ['tests']\n");
    world.project("leaky", "[tests]\nhidden = '.'\n");
    world.python_project("slip").write("gate.toml", "[tests]\npaths = ['test']\n");
    world.project("blind", "[static]\n[sandbox]\nread = ['/no/such/folder']\n");
    world.project("unknown", "[tests]\n");
    world.dispatch("notes");
    for (line, cause) in [
        ("dispatch x --workspace slip", "Did you mean `tests`?"),
        ("dispatch x --workspace blind", "/no/such/folder, which does not exist"),
        ("dispatch x --workspace unknown", "Set `runner`"),
        ("dispatch x --workspace typo", "typo/gate.toml:2:1"),
        ("dispatch x --workspace leaky", "which the worker can read"),
        ("dispatch x --workspace nowhere", "there is no folder nowhere"),
        ("dispatch x --contract none.toml", "can't read the contract none.toml"),
        ("dispatch x --contract notes/gate.toml", "inside the workspace"),
        ("dispatch ../x --workspace notes", "is not a task id"),
        ("dispatch notes --workspace notes", "exists already"),
        ("submit x", "there is no task `x`"),
        ("logs notes --attempt 7", "has no attempt 7"),
        ("submit", "required arguments"),
    ] {
        assert_eq!(world.gate(line).exits(2).says(cause).stdout, "");
        assert!(
            world.gate(&format!("{line} --json")).exits(2).json()["error"]
                .as_str()
                .unwrap()
                .contains(cause)
        );
    }
}

#[test]
fn a_terminal_shows_each_layer_while_it_runs() {
    let world = World::new();
    let project = world.project("task", &waiting_contract(&world.path("signals")));
    world.dispatch("task");
    project.write("change", "");
    let mut script = world.command("script");
    script
        .args([
            "--quiet",
            "--return",
            "--flush",
            "--command",
            &format!("'{GATE}' submit task"),
            "screen",
        ])
        .env("TERM", "xterm");
    let mut submit = script.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let screen = || {
        String::from_utf8_lossy(&fs::read(world.path("screen")).unwrap_or_default()).into_owned()
    };
    eventually("progress shows", || {
        screen().contains("L2 static") && screen().contains("running the integration command")
    });
    fs::write(world.path("signals/go"), "").unwrap();
    let _keyboard = submit.stdin.take();
    assert!(submit.wait().unwrap().success());
    assert!(screen().contains("verified"));
}

#[test]
fn a_late_watcher_is_told_how_far_the_run_is() {
    let world = World::new();
    let project = world.project("task", &waiting_contract(&world.path("signals")));
    world.dispatch("task");
    project.write("change", "");
    world.gate("submit task --no-wait").exits(0);
    world.await_the_waiting_command();
    let mut watch = world
        .command(GATE)
        .args(["watch", "task", "--json"])
        .stdout(fs::File::create(world.path("events")).unwrap())
        .spawn()
        .unwrap();
    eventually("the step shows", || {
        world.read("events").contains("running the integration command")
    });
    fs::write(world.path("signals/go"), "").unwrap();
    assert!(watch.wait().unwrap().success());
}

#[test]
fn terminal_escapes_in_a_tests_output_stay_text() {
    let world = World::new();
    let project = world.python_project("calc");
    world.dispatch("calc");
    project.write(
        "calc.py",
        "def double(number):\n    print('\\x1b[2J')\n    raise ValueError('\\x1b]0;title\\x07')\n",
    );
    for shown in
        [world.gate("submit calc").exits(1), world.gate("status calc"), world.gate("logs calc")]
    {
        assert!(!shown.says("]0;title").stdout.contains(['\x1b', '\x07']));
    }
}
