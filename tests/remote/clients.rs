use super::*;
use std::io::Write;
use std::path::Path;

#[test]
fn a_task_goes_through_tls_and_the_runner_never_reads_the_workspace() {
    let site = Site::secure();
    let project = site.world.python_project("calc");
    project.write("gate.toml", &format!("{TESTS_CONTRACT}hidden = '../hidden'\n"));
    project.write(
        "../hidden/tests/test_more.py",
        "from calc import double\ndef test_ten(): assert double(10) == 20\n",
    );
    project.write(".gitignore", ".env\nkubeconfig\nsecrets.py\n").commit();
    [".env", "kubeconfig", "secrets.py"]
        .iter()
        .for_each(|name| _ = project.write(name, "PASSWORD = 'hunter2'"));
    let token = site.dispatch("calc");
    Project(site.world.path("")).shell("rm -r hidden; git clone -q calc elsewhere; rm -rf calc");

    let submit = |code: &str| {
        Project(site.world.path("elsewhere")).write("calc.py", code);
        run(site
            .command(GATE)
            .args(["submit", "calc", "--workspace", "elsewhere"])
            .env("GATE_TOKEN", &token))
    };
    site.gate("submit calc").exits(2).says("--workspace");
    submit(WRONG).exits(1).says("test_three");
    submit("def double(number):\n    return min(number * 2, 6)\n")
        .exits(1)
        .says("hidden-test-failed");
    submit(RIGHT).exits(0);
    site.gate("diff calc").exits(0).says("+    return number * 2");
    Project(site.world.path("")).shell("! grep -rq hunter2 home");

    run(site.command(GATE).arg("list").env_remove("GATE_CA")).exits(3).says("is not trusted");
    run(site.command(GATE).arg("list").env("GATE_TOKEN", "wrong")).exits(2).says("token");
}

#[test]
fn nothing_leaves_the_machine_in_clear() {
    let world = World::without_runner();
    let runner = |line: &str| run(world.command(RUNNER).args(line.split(' ')));
    runner("--listen 0.0.0.0:0").exits(2).says("--tls-cert");
    runner("--nats nats://0.0.0.0:1").exits(2).says("needs TLS");
    run(world.command(GATE).arg("list").env("GATE_ADDR", "http://0.0.0.0:1"))
        .exits(2)
        .says("in clear");
}

#[test]
fn packages_that_would_stay_behind_are_named_at_dispatch() {
    let site = Site::new("");
    site.world.python_project("calc").shell("python -m venv --without-pip .venv");
    site.gate("dispatch calc --workspace calc").exits(2).says("Add [environment]");
}

#[test]
fn a_test_is_relocked_from_the_client() {
    let site = Site::new("");
    let project = site.world.python_project("calc");
    site.dispatch("calc");
    site.gate("dispute calc --reason wrong").exits(4);
    project.write("calc.py", WRONG).shell("sed -i 's/== 6/== 5/' tests/test_calc.py");
    site.gate("resume calc --relock").exits(0);
    site.gate("submit calc").exits(0);

    project.write("gate.toml", &format!("{TESTS_CONTRACT}hidden = '../hidden'\n"));
    project.write("../hidden/tests/test_more.py", "def test_more(): assert False\n");
    site.gate("dispatch more --workspace calc").exits(0);
    site.gate("dispute more --reason wrong").exits(4);
    project
        .write("../hidden/tests/test_more.py", "def test_more(): pass\n")
        .write("notes.txt", "done");
    site.gate("resume more --relock").exits(2).says("Give --contract too");
    site.gate("resume more --relock --contract calc/gate.toml").exits(0);
    site.gate("submit more").exits(0);
}

#[test]
fn the_hook_uploads_each_turn() {
    let site = Site::new("");
    let project = site.world.python_project("calc");
    site.gate("hook install claude --workspace calc").exits(0);
    let settings: Value =
        serde_json::from_str(&site.world.read("calc/.claude/settings.json")).unwrap();
    let send = |event: &str| {
        let mut shell = site.command("sh");
        shell.args(["-c", settings["hooks"][event][0]["hooks"][0]["command"].as_str().unwrap()]);
        let mut hook = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let payload = json!({ "hook_event_name": event, "session_id": "one", "cwd": project.0, "prompt": "mend it" });
        write!(hook.stdin.take().unwrap(), "{payload}").unwrap();
        Ran::from(hook.wait_with_output().unwrap()).exits(0)
    };
    send("UserPromptSubmit");
    project.write("calc.py", WRONG);
    send("Stop").says("test_three");
    project.write("calc.py", RIGHT);
    send("Stop").says("gate: verified");
    assert_eq!(site.gate("list --state verified --json").json()["tasks"][0]["is_uploaded"], true);
}

#[test]
fn the_pipeline_uploads_its_worktrees() {
    let site = Site::secure();
    let project = site.world.python_project("calc");
    project.write("calc.py", RIGHT).commit();
    let agent = r#"case $GATE_ROLE in
        design) printf 'def test_one():\n    from one import value\n    assert value\n' > tests/test_one.py ;;
        coding) echo 'value = 1' > one.py ;;
    esac
    if [ $GATE_ROLE = review ]; then echo '{"findings": []}'; else echo '{"summary": "one"}'; fi > $GATE_ANSWER_FILE"#;
    let mut gate = site.command(GATE);
    run(gate
        .current_dir(&project.0)
        .args(["pipeline", "run", "--issue", "Add one", "--mode", "trust", "--agent", agent]))
    .exits(0);
    project.shell("git show gate/add-one:one.py").says("value = 1");
}

#[test]
fn both_python_clients_upload() {
    let site = Site::secure();
    site.world.python_project("calc");
    let package = repository().join("clients/python");
    Project(site.world.path("")).shell(&format!(
        "pip install -q --no-deps --no-build-isolation --target site '{}'",
        package.display()
    ));
    let script = "
import asyncio, pathlib, sys
from gate_client import AsyncGate, Gate, GateError
code = pathlib.Path('calc/calc.py')
with Gate() as gate:
    made = gate.dispatch('one', 'calc', labels={'agent': 'a'})
    print(made.task.is_uploaded, made.task.labels['agent'])
    code.write_text(sys.argv[1])
    print(Gate(token=made.task_token).submit('one').code)
    gate.dispute('one', 'no')
    print(gate.resume('one', by='maintainer', relock=True).decisions[-1].by)
    try:
        gate.dispatch('one', 'calc')
    except GateError as error:
        print('exists' in error.message)
async def main():
    async with AsyncGate() as gate:
        await gate.dispatch('two', 'calc', contract_text='tests.runner = \"pytest\"')
        await gate.dispute('two', 'no')
        await gate.resume('two')
        code.write_text(sys.argv[2])
        print((await gate.submit('two')).tests.passed)
asyncio.run(main())";
    let mut python = site.command("python");
    python.env("PYTHONPATH", site.world.path("site"));
    python.env("PATH", format!("{}:{}", Path::new(GATE).parent().unwrap().display(), tool_path()));
    assert_eq!(
        run(python.args(["-c", script, WRONG, RIGHT])).exits(0).stdout,
        "True a\ntest-failed\nmaintainer\nTrue\n2\n"
    );
}
