//! `sandbox.pass_env`, and the masking of its values and of those in ignored `.env` files.

use crate::support::*;
use std::fs;

const PASSED: &str = "made-up-passed-4f9a1c";
const IN_FILE: &str = "made-up-dotenv-7b3e2d";
const UNNAMED: &str = "made-up-unnamed-0c5d8e";
const PASSING: &str = "[sandbox]\npass_env = ['SHOP_KEY', 'NEVER_SET']\n";
const LEAKING: &str = "import os\n\n\ndef double(number):\n    raise ValueError(os.environ['SHOP_KEY'] + open('.env').read())\n";

/// Runs `gate` as a dispatcher whose SHOP_KEY is `key`.
fn gate_with(world: &World, key: &str, line: &str) -> Ran {
    run(world.command(GATE).args(line.split(' ')).env("SHOP_KEY", key).env("OTHER_KEY", UNNAMED))
}

fn project_with_secrets(world: &World) -> Project {
    let project = world.python_project("calc");
    project
        .write("gate.toml", &format!("{TESTS_CONTRACT}{PASSING}"))
        .write(".gitignore", ".env\n")
        .commit();
    project.write(".env", &format!("export API_TOKEN=\"{IN_FILE}\"\r\nMODE=development\r\n"));
    project
}

#[track_caller]
fn assert_masked(text: &str) {
    assert!(text.contains("***") && !text.contains("made-up"), "{text}");
}

#[test]
fn nothing_that_the_daemon_tells_has_a_secret() {
    let world = World::with_options(&["--on-escalate", "cat > draft && mv draft notice"]);
    let project = project_with_secrets(&world);
    project.write("tests/test_early.py", "import os\n\nraise ValueError(os.environ['SHOP_KEY'])\n");
    let dispatched = gate_with(&world, PASSED, "dispatch calc --workspace calc --wait")
        .exits(0)
        .says("`SHOP_KEY`");
    assert_masked(&(dispatched.stdout + &dispatched.stderr));

    project.write("calc.py", &format!("{LEAKING}# {PASSED} {IN_FILE}\n"));
    assert_masked(&world.gate("submit calc --json").exits(1).stdout);
    world.gate(&format!("dispute calc --reason {PASSED}")).exits(4);
    for line in
        ["status calc --json", "logs calc", "logs calc --attempt 0", "report calc", "diff calc"]
    {
        assert_masked(&world.gate(line).exits(0).stdout);
    }
    eventually("the notice has come", || world.path("notice").exists());
    assert_masked(&world.read("notice"));
    let board =
        world.gate("ui --no-open --json").exits(0).json()["url"].as_str().unwrap().to_owned();
    let page = format!("{}/task/calc", board.trim_end_matches('/'));
    assert_masked(
        &run(world.command("curl").args(["--silent", "--fail", "--noproxy", "*", &page]))
            .exits(0)
            .stdout,
    );
    run(world.command("grep").args(["-rq", "made-up", "home/store", "runner.log"])).exits(1);
    run(world.command("grep").args(["-rq", UNNAMED, "home"])).exits(1);
}

#[test]
fn no_report_of_a_check_has_a_secret() {
    let world = World::without_runner();
    project_with_secrets(&world).write("calc.py", LEAKING);
    let mut check = world.command(GATE);
    check.args("check --workspace calc --junit junit --sarif sarif --markdown markdown".split(' '));
    check
        .env("SHOP_KEY", PASSED)
        .env("GITHUB_ACTIONS", "true")
        .env("GITHUB_STEP_SUMMARY", world.path("summary"));
    let ran = run(&mut check).exits(1).says("MODE=development");
    assert_masked(&(ran.stdout + &ran.stderr));
    for report in ["junit", "sarif", "markdown", "summary"] {
        assert_masked(&world.read(report));
    }
}

#[test]
fn a_test_with_a_secret_in_its_id_is_still_the_same_test() {
    let world = World::new();
    let project = project_with_secrets(&world);
    let test = "import os\n\nglobals()['test_' + os.environ['SHOP_KEY']] = lambda: 1 / 0\n";
    project.write("tests/test_key.py", test);
    project.write(
        "gate.toml",
        &format!("{TESTS_CONTRACT}must_pass = ['tests/test_calc.py']\n{PASSING}"),
    );
    gate_with(&world, PASSED, "dispatch calc --workspace calc").exits(0);
    project.write("calc.py", WRONG);
    world.gate("submit calc").exits(1);
    project.write("calc.py", RIGHT);
    let verdict = world.gate("submit calc --json").exits(0).json();
    assert_eq!(
        verdict["tests"]["still_failing"],
        serde_json::json!(["tests/test_key.py::test_***"])
    );
    assert_eq!(verdict["tests"]["newly_broken"], serde_json::json!([]));
}

#[test]
fn a_baseline_is_run_again_for_another_value_and_not_for_another_withheld_variable() {
    let world = World::new();
    let project = world.project("calc", &format!("{TESTS_CONTRACT}args = ['-s']\n{PASSING}"));
    let test = "import os\nimport uuid\n\n\ndef test_key():\n    print('run', uuid.uuid4())\n    \
                assert 'NEVER_SET' not in os.environ and 'OTHER_KEY' not in os.environ\n    \
                assert len(os.environ['SHOP_KEY']) == 3\n";
    project.write("tests/test_key.py", test);
    gate_with(&world, "abc", "dispatch first --workspace calc --wait").exits(0).says("1 passed");
    run(world
        .command(GATE)
        .args("dispatch same --workspace calc --wait".split(' '))
        .env("SHOP_KEY", "abc"))
    .exits(0);
    assert_eq!(
        world.gate("logs first").exits(0).says("run ").stdout,
        world.gate("logs same").stdout
    );
    gate_with(&world, "abcd", "dispatch other --workspace calc --wait").exits(0).says("1 failed");
}

#[test]
fn an_export_has_no_value_and_a_new_contract_brings_it_back() {
    let (old, mut new) = (World::new(), World::without_runner());
    let project = old.python_project("calc");
    let test = format!(
        "import os\n\n\ndef test_key():\n    assert len(os.environ['SHOP_KEY']) == {}\n",
        PASSED.len()
    );
    project
        .write("gate.toml", &format!("{TESTS_CONTRACT}{PASSING}"))
        .write("tests/test_key.py", &test);
    project.write(
        "calc.py",
        "import os\n\n\ndef double(number):\n    raise ValueError(os.environ['SHOP_KEY'])\n",
    );
    gate_with(&old, PASSED, "dispatch calc --workspace calc --wait").exits(0);
    project.write("change", "");
    old.gate("submit calc").exits(1);
    old.gate("export state").exits(0);
    assert!(!String::from_utf8_lossy(&fs::read(old.path("state")).unwrap()).contains("made-up"));

    new.gate(&format!("import {}", old.path("state").display())).exits(0);
    new.start_runner(1);
    project.write("calc.py", RIGHT);
    new.gate("submit calc").exits(3).says("environment-missing").says("SHOP_KEY");
    let resume = format!("resume calc --contract {}/gate.toml", project.0.display());
    new.gate("dispute calc --reason imported").exits(4);
    gate_with(&new, PASSED, &resume).exits(0);
    // Whoever resumes it next need not have the value.
    new.gate("dispute calc --reason again").exits(4);
    new.gate(&resume).exits(0);
    new.gate("submit calc").exits(0);
}

#[test]
fn the_daemons_own_variables_fill_no_gap() {
    let mut world = World::without_runner();
    world.start_runner_by(world.command(RUNNER).env("SHOP_KEY", PASSED));
    let project = world.project(
        "task",
        &format!("integration.command = 'test -z \"${{SHOP_KEY+set}}\"'\n{PASSING}"),
    );
    world.dispatch("task");
    project.write("change", "");
    world.gate("submit task").exits(0);
}
