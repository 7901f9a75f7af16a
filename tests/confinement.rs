//! What delivered code and a workspace can't reach. Every canary and listener is the test's own.

mod feel;
mod git;
mod hidden_tests;
mod secrets;

use crate::support::*;
use std::fs;
use std::net::TcpListener;

#[test]
fn delivered_code_reaches_no_canary() {
    let mut world = World::without_runner();
    Project(world.path("user")).write(".ssh/key", "canary-home");
    world.start_runner_by(
        world.command(RUNNER).env("HOME", world.path("user")).env("SECRET", "canary-variable"),
    );
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let other = world.project("other", &waiting_contract(&world.path("signals")));
    world.dispatch("other");
    other.write("file", "canary-other");
    world.gate("submit other --no-wait").exits(0);
    world.await_the_waiting_command();
    fs::write(world.path("home/store/canary"), "canary-store").unwrap();

    let project = world.project("task", "integration.command = 'python3 look.py'\n");
    project.commit().shell("git remote add origin https://user:canary-git@example.invalid/project");
    let (root, port) = (world.path(""), listener.local_addr().unwrap().port());
    let script = format!(
        r#"import glob, os, socket, subprocess
print("files:", subprocess.run("grep -rhao 'canary-[a-z]*' {0} ~ /proc/[0-9]*/environ", shell=True, capture_output=True).stdout)
print("others:", [line for line in glob.glob("/proc/[0-9]*/cmdline") if b"until" in open(line, "rb").read()])
print("socket:", os.path.exists("{0}/home/gate.sock"))
print("reached:", socket.socket().connect_ex(("127.0.0.1", {port})) == 0)
open("written", "w").close()
"#,
        root.display()
    );
    project.write("look.py", &script.replace("canary-", "can''ary-"));
    run(world
        .command(GATE)
        .args(["dispatch", "task", "--workspace", "task"])
        .env("HOME", world.path("user")))
    .exits(0);
    project.write("change", "");
    world.gate("submit task").exits(0);
    world
        .gate("logs task")
        .says("files: b''")
        .says("others: []")
        .says("socket: False")
        .says("reached: False");
    assert!(listener.accept().is_err() && !world.path("task/written").exists());
}

#[test]
fn a_task_token_never_shows_hidden_tests() {
    let world = World::new();
    let project = world.python_project("calc");
    project.write("gate.toml", &format!("{TESTS_CONTRACT}hidden = '../hidden'\n"));
    Project(world.path("hidden")).write(
        "tests/test_more.py",
        "from calc import double\n\n\ndef test_more():\n    assert double(4321) == 8642\n",
    );
    let token = world.dispatch("calc")["task_token"].as_str().unwrap().to_owned();
    project.write(
        "calc.py",
        "def double(number):\n    print(number)\n    return {2: 4, 3: 6}.get(number)\n",
    );
    for (line, code) in [
        ("submit calc --json", 1),
        ("status calc --json", 0),
        ("logs calc", 0),
        ("logs calc --attempt 0", 0),
        ("report calc", 0),
        ("brief calc", 0),
    ] {
        let ran =
            run(world.command(GATE).args(line.split(' ')).env("GATE_TOKEN", &token)).exits(code);
        assert!(
            !ran.stdout.contains("double(4321)") && !ran.stdout.contains("== 8642"),
            "{line}: {}",
            ran.stdout
        );
    }
}

#[test]
fn reading_a_workspace_runs_nothing_and_hangs_on_nothing() {
    let world = World::new();
    let project = world.project("notes", NOTES_CONTRACT);
    fs::write(world.path("outside"), "canary").unwrap();
    project.commit().shell(
        "for key in core.fsmonitor filter.any.clean filter.any.smudge core.pager; do git config $key \"touch $PWD/../ran; cat\"; done
         echo '* filter=any' > .gitattributes; ln -s ../outside link; ln -s .. up; mkfifo pipe; touch \"$(printf 'a\\377')\"",
    );
    world.dispatch("notes");
    project.write("notes.txt", "text");
    world.gate("submit notes").exits(0);
    world.gate("check --workspace notes").exits(0);
    assert!(!world.path("ran").exists());
    run(world.command("grep").args(["-rq", "canary", "home/trees", "home/tasks"])).exits(1);
}

#[test]
fn process_isolation_keeps_the_state_folder_from_a_command_that_is_shown_its_parent() {
    let world = World::with_options(&["--isolation", "process"]);
    let root = world.path("").display().to_string();
    fs::write(world.path("shown"), "text").unwrap();
    let contract = format!(
        "sandbox.read = ['{root}']\nintegration.command = 'cat {root}/shown && ! cat {root}/home/admin.token'\n"
    );
    let project = world.project("task", &contract);
    world.dispatch("task");
    project.write("change", "");
    assert_eq!(world.gate("submit task --json").exits(0).json()["isolation"], "process");
}

#[test]
fn process_isolation_declines_to_judge_a_module_from_the_live_workspace() {
    let world = World::with_options(&["--isolation", "process"]);
    let project = world.python_project("calc");
    project.write(
        "tests/conftest.py",
        &format!("import sys\n\nsys.path.insert(0, '{}/code')\n", project.0.display()),
    );
    project.shell("mkdir code && mv calc.py code");
    world.dispatch("calc");
    project.write("code/calc.py", RIGHT);
    assert_eq!(world.gate("submit calc --json").exits(3).json()["code"], "live-workspace");
}
