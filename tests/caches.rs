//! That results and build output are used again. The self-tests show that doing so never changes a verdict.

use crate::support::*;
use rustix::process::Signal;
use std::net::TcpListener;

#[test]
fn the_same_rejected_work_spends_a_retry_and_runs_nothing_until_a_person_resumes() {
    let world = World::new();
    let project = world.python_project("same");
    world.dispatch("same");
    project.write("calc.py", WRONG);
    let first = world.gate("submit same --json").exits(1).json();
    let second = world.gate("submit same --json").exits(1).json();
    assert_eq!((&first["same_as_attempt"], &second["same_as_attempt"]), (&().into(), &1.into()));
    assert_eq!((&first["retries_left"], &second["retries_left"]), (&2.into(), &1.into()));
    for field in ["code", "reason", "evidence", "findings", "tree_digest"] {
        assert_eq!(first[field], second[field], "{field}");
    }
    assert_eq!(second["tests"]["still_failing"], first["tests"]["failing"]);
    assert!(
        !world.gate("logs same").exits(0).says("since attempt 1").stdout.contains("test_three")
    );

    world.gate("submit same").exits(4).says("Nothing has changed since attempt 1");
    world.gate("resume same").exits(0);
    assert!(world.gate("submit same --json").exits(1).json()["same_as_attempt"].is_null());
    world.gate("logs same").says("test_three");
}

#[test]
fn tasks_share_a_baselines_run_unless_its_failures_would_be_excused() {
    let world = World::new();
    for (name, more, is_shared) in [("strict", "", true), ("lenient", "must_pass = []\n", false)] {
        let project = world.project(name, &format!("{TESTS_CONTRACT}{more}"));
        project.write(
            "tests/test_nonce.py",
            "import os\n\n\ndef test_nonce():\n    assert not os.urandom(8).hex()\n",
        );
        let [first, second] = [1, 2].map(|number| {
            world
                .gate(&format!("dispatch {name}{number} --workspace {name} --wait"))
                .exits(0)
                .says("1 failed");
            world
                .gate(&format!("logs {name}{number} --attempt 0"))
                .exits(0)
                .says("test_nonce")
                .stdout
        });
        assert_eq!(first == second, is_shared, "{first}\n{second}");
    }
}

#[test]
fn an_attempt_starts_from_the_baselines_bytecode_without_that_of_changed_files() {
    let world = World::new();
    let project = world.python_project("warm");
    project.write(
        "gate.toml",
        &format!("{TESTS_CONTRACT}[sandbox]\nprepare = 'find . -name *.pyc'\n"),
    );
    world.dispatch("warm");
    project.write("calc.py", RIGHT);
    world.gate("submit warm").exits(0);
    assert!(
        !world
            .gate("logs warm")
            .says("tests/__pycache__/test_calc.")
            .stdout
            .contains("__pycache__/calc.")
    );
}

#[test]
fn cargo_compiles_only_what_changed_and_everything_once_the_build_is_collected() {
    let mut world = World::new();
    let project = world.project("crates", "[tests]\nrunner = 'cargo'\n");
    let manifest =
        |name: &str| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n");
    let source = |factor: u32| {
        format!(
            "pub fn six() -> u32 {{ {factor} * base::THREE }}\n#[test]\nfn is_six() {{ assert_eq!(six(), 6); }}\n"
        )
    };
    project.write(
        "Cargo.toml",
        &format!("{}[dependencies]\nbase = {{ path = 'base' }}\n", manifest("top")),
    );
    project
        .write("base/Cargo.toml", &manifest("base"))
        .write("base/src/lib.rs", "pub const THREE: u32 = 3;\n");
    project.write("src/lib.rs", &source(0));
    world.gate("dispatch crates --workspace crates --wait").exits(0);

    project.write("src/lib.rs", &source(1));
    world.gate("submit crates").exits(1).says("is_six");
    assert!(!world.gate("logs crates").says("Compiling top").stdout.contains("Compiling base"));

    world.stop_runner(Signal::TERM);
    world.start_runner_with(&["--keep", "1MiB"]);
    eventually("the build is collected", || {
        world.path("home/trees/cache/builds").read_dir().unwrap().count() == 0
    });
    project.write("src/lib.rs", &source(2));
    world.gate("submit crates").exits(0);
    world.gate("logs crates").says("Compiling base");
}

#[test]
fn check_runs_the_baselines_tests_only_when_the_verdict_depends_on_them() {
    let world = World::without_runner();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    let project = world.python_project("lazy");
    project.write(
        "gate.toml",
        &format!("{TESTS_CONTRACT}must_pass = []\n[sandbox]\nnetwork = true\n"),
    );
    let counted = format!(
        "import socket\n\n\ndef test_counted():\n    socket.create_connection(('127.0.0.1', {port})).close()\n"
    );
    project.write("tests/test_counted.py", &counted);
    project
        .write(
            "tests/test_skipped.py",
            "import pytest\n\n\n@pytest.mark.skipif(True, reason='')\ndef test_skipped():\n    pass\n",
        )
        .commit();

    for (work, runs) in [(RIGHT, 1), (WRONG, 2)] {
        project.write("calc.py", work);
        world.gate("check --workspace lazy").exits(0);
        assert_eq!(listener.incoming().map_while(Result::ok).count(), runs);
    }
}

#[test]
fn a_tool_that_is_overwritten_where_it_is_has_the_work_judged_again() {
    let world = World::new();
    let tools = Project(world.path("tools"));
    tools.write("judge", "#!/bin/sh\nexit 1\n").shell("chmod +x judge");
    let project =
        world.project("work", "[[checks]]\nname = 'judge'\nlayer = 'L2'\ncommand = 'judge'\n");
    let path = format!("{}:{}", tools.0.display(), tool_path());
    run(world.command(GATE).args(["dispatch", "work", "--workspace", "work"]).env("PATH", path))
        .exits(0);
    project.write("notes.txt", "work");
    world.gate("submit work").exits(1);
    tools.write("judge", "#!/bin/sh\nexit 0\n");
    world.gate("submit work").exits(0);
}
