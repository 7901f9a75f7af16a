//! What the released programs left on disk is read whole by today's, and carried on.
//!
//! `released/history` tells what is in the archive. Its keys and tokens were made for it alone, and guard nothing.

use crate::support::*;
use serde_json::{Value, json};
use std::fs;
use std::path::Path;

const ARCHIVE: &str = "tests/released/16a96ad.tar.xz";
/// These await a verdict, so they move on as soon as a daemon is up.
const AWAITING_A_VERDICT: [&str; 2] = ["submitted", "verifying"];

/// The archive's content, which commands see at `/released`. The first `gate` among them starts the daemon.
struct Released(World);

impl Released {
    /// The state folder as a crash of the daemon left it.
    fn state_folder() -> Self {
        let world = World::without_runner();
        let mut tar = world.command("tar");
        tar.args(["--extract", "--no-same-owner", "--preserve-permissions", "--file"]);
        run(tar.arg(repository().join(ARCHIVE))).exits(0);
        Self(world)
    }

    /// A new state folder, filled from the export that was made just before the crash.
    fn imported() -> Self {
        let released = Self::state_folder();
        released
            .shell("mv home former-home && gate import export.tar")
            .exits(0)
            .says("Tasks imported: 18");
        released
    }

    fn shell(&self, script: &str) -> Ran {
        let mut command = self.0.command(repository().join("tests/released/enter"));
        run(command
            .arg(self.0.path(""))
            .arg(Path::new(GATE).parent().unwrap())
            .args(["sh", "-ec", script]))
    }

    fn json(&self, script: &str) -> Value {
        self.shell(script).exits(0).json()
    }

    /// What the released programs printed.
    fn said(&self, name: &str) -> Value {
        serde_json::from_str(&self.0.read(&format!("said/{name}.json"))).unwrap()
    }

    fn write(&self, path: &str, text: &str) {
        fs::write(self.0.path(path), text).unwrap();
    }

    /// With the token that the agent got at dispatch.
    fn submit(&self, id: &str) -> Ran {
        self.shell(&format!("GATE_TOKEN=$(cat tokens/{id}) gate submit {id} --json"))
    }

    fn hook(&self, folder: &str, event: &str) -> Value {
        let payload = json!({ "session_id": folder, "cwd": format!("/released/{folder}"), "hook_event_name": event });
        self.json(&format!("echo '{payload}' | gate hook run claude"))
    }
}

/// Today's programs may say more than the released ones did, but nothing less and nothing else.
#[track_caller]
fn assert_keeps(today: &Value, released: &Value, place: &str) {
    match (today, released) {
        (Value::Object(_), Value::Object(fields)) => {
            for (name, value) in fields {
                assert_keeps(&today[name], value, &format!("{place}.{name}"));
            }
        }
        (Value::Array(todays_items), Value::Array(items)) if todays_items.len() == items.len() => {
            for (index, item) in items.iter().enumerate() {
                assert_keeps(&todays_items[index], item, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(today, released, "{place}"),
    }
}

fn assert_everything_is_there(released: &Released) {
    let tasks = released.said("list")["tasks"].as_array().unwrap().clone();
    assert_eq!(released.json("gate list --json")["tasks"].as_array().unwrap().len(), tasks.len());
    for state in gate_engine::State::ALL {
        assert!(tasks.iter().any(|task| task["state"] == state.to_string()), "no task is {state}");
    }
    for task in &tasks {
        let id = task["task_id"].as_str().unwrap();
        let mut said = released.said(&format!("{id}.status"));
        if AWAITING_A_VERDICT.contains(&id) {
            let moves_on = ["state", "sequence", "update_time"];
            said.as_object_mut().unwrap().retain(|name, _| !moves_on.contains(&name.as_str()));
        }
        assert_keeps(&released.json(&format!("gate status {id} --json")), &said, id);
    }
    for id in ["rejected", "escalated", "verified", "escaped"] {
        assert_keeps(
            &released.json(&format!("gate diff {id} --json")),
            &released.said(&format!("{id}.diff")),
            id,
        );
        let logs = released.shell(&format!("gate logs {id}")).exits(0);
        assert_eq!(logs.stdout, released.0.read(&format!("said/{id}.logs")));
    }
    let events = released.json("gate watch verified --json | jq --slurp .");
    assert_keeps(&events, &released.said("verified.events"), "events");
    assert_keeps(&released.json("gate stats --json"), &released.said("stats"), "stats");
    assert_eq!(released.json("gate stats --label agent=codex --json")["tasks"], 2);
    released.shell("gate report disputed").exits(0).says("Twice 4 is not 9");
}

fn finish_interrupted_runs(released: &Released) {
    released.write("signals/go", "");
    for id in AWAITING_A_VERDICT {
        let status = || released.json(&format!("gate status {id} --json"));
        eventually("it is judged", || status()["attempts"] != json!([]));
        assert_keeps(
            &status(),
            &json!({ "state": "verified", "attempts": [{ "attempt": 1 }] }),
            id,
        );
    }
    released.write("unfinished-baseline/calc.py", RIGHT);
    released.submit("unfinished-baseline").exits(0);
    assert_eq!(released.json("gate status unfinished-baseline --json")["baseline"]["failed"], 2);
}

fn carry_open_tasks_on(released: &Released) {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let request =
            gate_api::v1::StartTaskRequest { task_id: "pending".to_owned(), ..Default::default() };
        released.0.client().await.start_task(request).await.unwrap();
    });
    released.write("pending/calc.py", RIGHT);
    released.submit("pending").exits(0);

    // At the baseline test_two passed and test_three failed.
    released.write("running/calc.py", "def double(number):\n    return 6\n");
    assert_eq!(
        released.submit("running").exits(1).json()["tests"]["failing"],
        json!(["tests/test_calc.py::test_two"])
    );
    released.write("running/calc.py", "def double(number):\n    return 4\n");
    released.submit("running").exits(0);

    // The hidden tests are the frozen ones, and the retry that was spent stays spent.
    released.shell("rm -r hidden").exits(0);
    released.write("rejected/calc.py", "def double(number):\n    return {2: 4, 3: 6}[number]\n");
    let expected = json!({ "attempt": 2, "code": "hidden-test-failed", "retries_left": 1 });
    assert_keeps(&released.submit("rejected").exits(1).json(), &expected, "rejected");
    released.write("rejected/calc.py", RIGHT);
    released.submit("rejected").exits(0);

    // Installed packages are still held to what they were at dispatch.
    released.write("packages/calc.py", RIGHT);
    released.write("packages/node_modules/tiny/index.js", "module.exports = 2;\n");
    assert_eq!(released.submit("packages").exits(1).json()["code"], "package-edited");
    released.write("packages/node_modules/tiny/index.js", "module.exports = 1;\n");
    released.submit("packages").exits(0);
}

fn decide_on_stopped_tasks(released: &Released) {
    released.write("escalated/calc.py", RIGHT);
    released.shell("gate resume escalated").exits(0);
    assert_eq!(released.submit("escalated").exits(0).json()["attempt"], 2);

    released
        .shell("sed -i 's/== 9/== 8/' disputed/tests/test_calc.py; gate resume disputed --relock")
        .exits(0);
    released.write("disputed/calc.py", RIGHT);
    assert_eq!(released.submit("disputed").exits(0).json()["tests"]["passed"], 3);

    for id in ["cancelled", "verified"] {
        released.submit(id).exits(2).says("final");
    }
}

fn carry_audits_on(released: &Released) {
    let sample = released.json("gate audit --label project=unaudited --json");
    assert_eq!(sample["tasks"][0]["task_id"], "unaudited");
    released.shell("gate audit sound unaudited").exits(0);
    assert_keeps(
        &released.json("gate stats --json")["escapes"],
        &json!({ "count": 1, "of": 3 }),
        "escapes",
    );
    assert_eq!(released.json("gate audit export escaped escapes --json")["reproduces"], true);
}

fn carry_everything_on(released: &Released) {
    assert_everything_is_there(released);
    finish_interrupted_runs(released);
    carry_open_tasks_on(released);
    decide_on_stopped_tasks(released);
    carry_audits_on(released);
}

#[test]
fn a_state_folder_is_whole_and_each_task_is_carried_on() {
    carry_everything_on(&Released::state_folder());
}

#[test]
fn an_export_is_whole_and_each_task_is_carried_on() {
    carry_everything_on(&Released::imported());
}

#[test]
fn an_attestation_still_holds_and_is_given_out_again_with_the_same_key() {
    let released = Released::state_folder();
    assert_eq!(released.shell("gate attest key").exits(0).stdout, released.0.read("gate.pub"));
    released.shell("gate attest get verified > again.json").exits(0);
    let verify = |file: &str| {
        released.shell(&format!(
            "cd verified; gate attest verify ../{file} --key ../gate.pub --contract gate.toml"
        ))
    };
    verify("attestation.json").exits(0);
    verify("again.json").exits(0);
    released.write("verified/calc.py", WRONG);
    verify("attestation.json").exits(1);
}

#[test]
fn a_hook_keeps_its_baseline_and_judges_the_turns_that_were_open() {
    let released = Released::state_folder();
    released.write("signals/go", "");
    let prompted = released.hook("interrupted", "UserPromptSubmit");
    assert!(
        prompted["systemMessage"].as_str().unwrap().contains("earlier changes are NOT verified"),
        "{prompted}"
    );
    released.write("interrupted/notes.txt", "more work\n");
    for folder in ["sent-back", "interrupted"] {
        let stopped = released.hook(folder, "Stop");
        assert!(
            stopped["reason"].as_str().unwrap_or_default().contains("test_three"),
            "{folder}: {stopped}"
        );
        released.write(
            &format!("{folder}/calc.py"),
            "def double(number):\n    return number + number\n",
        );
        let stopped = released.hook(folder, "Stop");
        assert!(
            stopped["systemMessage"].as_str().unwrap().starts_with("gate: verified"),
            "{folder}: {stopped}"
        );
    }
    released.shell("gate hook uninstall claude --workspace sent-back").exits(0);
    assert_eq!(released.0.read("sent-back/.claude/settings.json"), "{\"model\":\"small\"}\n");
}

#[test]
fn paused_pipeline_runs_go_on_to_verified_branches() {
    let released = Released::state_folder();
    released.write("signals/go", "");
    for (id, decision) in
        [("designed", "approve designed"), ("asking", "answer asking 'Make it an integer'")]
    {
        let status = || released.json(&format!("cd shop; gate pipeline status {id} --json"));
        assert_keeps(&status(), &released.said(&format!("{id}.pipeline")), id);
        released.shell(&format!("cd shop; gate pipeline {decision}")).exits(0);
        assert_eq!(status()["stage"], "completed");
        assert_eq!(
            released.shell(&format!("git -C shop show gate/{id}:{id}.py")).exits(0).stdout,
            "value = 1\n"
        );
    }
}
