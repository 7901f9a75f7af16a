//! `gate check`, which needs no runner.

mod checkouts;

use crate::support::*;
use std::process::Stdio;

#[test]
fn the_verdict_has_a_status_and_no_state() {
    let world = World::without_runner();
    let project = world.python_project("calc");
    project.commit().write("calc.py", WRONG);
    let verdict = world.gate("check --workspace calc --json").exits(1).json();
    assert_eq!([&verdict["gate_status"], &verdict["failed_layer"]], ["failed", "L3"]);
    assert!(verdict.get("state").is_none());

    project.write("calc.py", RIGHT).commit();
    world.gate("check --workspace calc --base HEAD~1").exits(0).says("1 changed file");
    world.gate("check --workspace calc").exits(0).says("0 changed files");
    assert!(!world.path("home").exists());
    world.assert_nothing_is_left();
}

#[test]
fn the_default_contract_comes_from_the_baseline() {
    let world = World::without_runner();
    let project = world.python_project("calc");
    project.commit().write("gate.toml", "[static]\n");
    world.gate("check --workspace calc").exits(1).says("test-failed");
    assert_eq!(world.gate("check --workspace calc --contract calc/gate.toml").exits(0).stderr, "");

    project.shell("git rm -q --cached -f gate.toml && git commit -qm forget");
    world.gate("check --workspace calc --json").exits(0).says("HEAD has no gate.toml").json();
}

#[test]
fn unlock_records_the_approval_of_a_changed_test() {
    let world = World::without_runner();
    let project = world.python_project("calc");
    project.commit().write("tests/test_calc.py", "def test_other():\n    assert 1\n");
    world.gate("check --workspace calc").exits(1).says("locked-file-changed");
    world
        .gate("check --workspace calc --unlock tests/test_c*")
        .exits(0)
        .says("tests/test_calc.py was edited, and is unlocked");
}

#[test]
fn a_folder_of_a_repository_is_a_workspace() {
    let world = World::without_runner();
    let project = world.python_project("repository/packages/calc");
    Project(world.path("repository")).write(".gitignore", "scratch.py\n").commit();
    project.write("calc.py", RIGHT).write("scratch.py", "def (");
    world.gate("check --workspace repository/packages/calc").exits(0).says("2 passed");
}

#[test]
fn a_base_that_is_no_commit_is_wrong_usage() {
    let world = World::without_runner();
    let project = world.python_project("calc");
    world.gate("check --workspace calc").exits(2).says("not in a git repository");
    project.commit();
    world.gate("check --workspace calc --base nowhere").exits(2).says("`nowhere` names no commit");
}

#[test]
fn an_interrupted_check_leaves_nothing() {
    let world = World::without_runner();
    world.project("task", &waiting_contract(&world.path("signals"))).commit();
    let check = world
        .command(GATE)
        .args(["check", "--workspace", "task"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    eventually("the command runs", || !world.sandboxed_processes().is_empty());
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&check),
        rustix::process::Signal::INT,
    )
    .unwrap();
    Ran::from(check.wait_with_output().unwrap()).exits(3).says("cancelled");
    world.assert_nothing_is_left();
}

#[test]
fn an_editable_install_of_another_checkout_is_never_taken_for_the_work() {
    let world = World::without_runner();
    let (main, work) = (Project(world.path("main")), world.path("work"));
    main.write(".gitignore", ".venv\n").write("lib/shopcalc/__init__.py", "N = 1\n");
    main.write(
        "tests/test_n.py",
        "import shopcalc\n\n\ndef test_n():\n    assert shopcalc.N == 1\n",
    );
    main.write("tests/test_other.py", "def test_other():\n    assert 1 + 1 == 2\n");
    let contract = "[static]\nlinters = []\n[tests]\nrunner = 'pytest'\nmust_pass = []\n";
    main.write("gate.toml", contract).commit();
    main.shell(&format!(
        "sh '{}/gate-selftests/bases/python/make-venv.sh'",
        repository().display()
    ));
    main.shell(
        "echo \"$PWD/lib\" > \"$(echo .venv/lib/python3*/site-packages)/shopcalc.pth\"; git worktree add -q ../work",
    );
    std::fs::write(work.join("lib/shopcalc/__init__.py"), "N = 2\n").unwrap();
    let path = format!("{}/.venv/bin:/usr/bin:/bin", main.0.display());
    let check = |options: &[&str]| {
        run(world.command(GATE).arg("check").args(options).current_dir(&work).env("PATH", &path))
    };
    check(&[]).exits(3).says("installed-copy").says("pip install -e");

    // The tests then pass, on the other checkout's code.
    let with_it_in_sight = world.path("shown.toml");
    std::fs::write(
        &with_it_in_sight,
        format!("{contract}[sandbox]\nread = ['{}']\n", main.0.display()),
    )
    .unwrap();
    check(&["--contract", with_it_in_sight.to_str().unwrap()]).exits(3).says("installed-copy");
}
