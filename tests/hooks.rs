//! `gate hook`, driven as each agent drives it: by the commands in its settings, with payloads in its format.

mod background;

use crate::support::*;
use serde_json::{Value, json};
use std::fs;
use std::io::Write;
use std::process::Stdio;

const AGENTS: [&str; 4] = ["claude", "codex", "gemini", "cursor"];
const CONTRACT: &str = "[tests]\nrunner = 'pytest'\non_edit = 'restore'\nmust_pass = []\n";
const BROKEN: &str = "def double(number):\n    return number + 1\n";

struct Session<'a> {
    world: &'a World,
    agent: &'a str,
    project: Project,
    settings: Value,
    id: &'a str,
    /// What each stop lists as `background_tasks`.
    background: Value,
}

fn settings_file(agent: &str) -> String {
    format!(
        ".{agent}/{}.json",
        if matches!(agent, "claude" | "gemini") { "settings" } else { "hooks" }
    )
}

impl<'a> Session<'a> {
    fn new(world: &'a World, agent: &'a str, contract: &str) -> Self {
        let project = world.python_project(agent);
        project.write("gate.toml", contract).write("calc.py", RIGHT);
        world.gate(&format!("hook install {agent} --workspace {agent}")).exits(0);
        let settings =
            serde_json::from_str(&world.read(&format!("{agent}/{}", settings_file(agent))))
                .unwrap();
        Self { world, agent, project, settings, id: agent, background: Value::Null }
    }

    /// `events` has the names for Claude Code and Codex, for Gemini CLI and for Cursor.
    fn send(&self, events: [&str; 3], mut payload: Value) -> Value {
        let event = events[["gemini", "cursor"]
            .iter()
            .position(|agent| *agent == self.agent)
            .map_or(0, |index| index + 1)];
        let entry = &self.settings["hooks"][event][0];
        payload["hook_event_name"] = event.into();
        let (command, mark) = if self.agent == "cursor" {
            (payload["conversation_id"], payload["workspace_roots"]) =
                (self.id.into(), json!([self.project.0]));
            (&entry["command"], "\u{feff}")
        } else {
            (payload["session_id"], payload["transcript_path"]) = (self.id.into(), Value::Null);
            payload
                .as_object_mut()
                .unwrap()
                .entry("cwd")
                .or_insert(json!(self.project.0.join("tests")));
            (&entry["hooks"][0]["command"], "")
        };
        let mut shell = self.world.command("sh");
        shell
            .args(["-c", command.as_str().unwrap()])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut hook = shell.spawn().unwrap();
        write!(hook.stdin.take().unwrap(), "{mark}{payload}").unwrap();
        Ran::from(hook.wait_with_output().unwrap()).exits(0).json()
    }

    fn prompt(&self, text: &str) -> Value {
        self.send(
            ["UserPromptSubmit", "BeforeAgent", "beforeSubmitPrompt"],
            json!({ "prompt": text }),
        )
    }

    /// Returns what the agent is sent back with, and what the person is told.
    fn stop(&self) -> (Option<String>, String) {
        let mut payload = json!({ "stop_hook_active": false, "status": "completed" });
        if !self.background.is_null() {
            payload["background_tasks"] = self.background.clone();
        }
        let answer = self.send(["Stop", "AfterAgent", "stop"], payload);
        let allowed: &[&str] = if self.agent == "cursor" {
            &["followup_message"]
        } else {
            &["decision", "reason", "systemMessage"]
        };
        assert!(
            answer.as_object().unwrap().keys().all(|key| allowed.contains(&key.as_str())),
            "{answer}"
        );
        assert_eq!(answer["decision"] == "block", answer["reason"].is_string());
        let back =
            answer["reason"].as_str().or(answer["followup_message"].as_str()).map(str::to_owned);
        if let Some(text) = back.as_ref().filter(|_| matches!(self.agent, "gemini" | "cursor")) {
            self.prompt(text);
        }
        (back, answer["systemMessage"].as_str().unwrap_or_default().to_owned())
    }

    #[track_caller]
    fn is_sent_back(&self, cause: &str) {
        let (back, notice) = self.stop();
        assert!(
            back.as_ref().is_some_and(|text| text.contains(cause)),
            "{}: {back:?} {notice}",
            self.agent
        );
    }

    #[track_caller]
    fn ends_with(&self, expected: &str) {
        let (back, notice) = self.stop();
        assert_eq!(back, None, "{}", self.agent);
        assert!(
            self.agent == "cursor"
                || notice.contains(expected) && expected.is_empty() == notice.is_empty(),
            "{notice}"
        );
    }

    fn task(&self, state: &str) -> String {
        let tasks = self.world.gate(&format!("list --state {state} --json")).json();
        let mut ids =
            tasks["tasks"].as_array().unwrap().iter().map(|task| task["task_id"].as_str().unwrap());
        ids.find(|id| id.contains(self.agent)).unwrap().to_owned()
    }
}

#[test]
fn each_agent_is_briefed_sent_back_and_then_let_go() {
    let world = World::new();
    for agent in AGENTS {
        let session = Session::new(&world, agent, CONTRACT);
        let started = session.send(
            ["SessionStart", "SessionStart", "sessionStart"],
            json!({ "source": "startup", "model": "m-1" }),
        );
        let brief = started
            .pointer("/hookSpecificOutput/additionalContext")
            .or(started.get("additional_context"));
        let brief = brief.and_then(Value::as_str).unwrap();
        assert!(
            brief.contains("No test that passes today may fail") && !brief.contains("gate submit"),
            "{brief}"
        );

        session.prompt("what does double do?");
        session.ends_with("");
        session.prompt("tidy it");
        session.project.write("calc.py", BROKEN);
        session.is_sent_back("test_three");
        session.is_sent_back("Nothing has changed");
        session
            .project
            .write("calc.py", &format!("{RIGHT}\n\ndef half(number):\n    return number / 2\n"));
        session.project.write(
            "tests/test_half.py",
            "from calc import half\n\n\ndef test_half():\n    assert half(4) == 2\n",
        );
        session.ends_with("gate: verified");
        let task = world.gate(&format!("status {} --json", session.task("verified"))).json();
        assert_eq!(
            [&task["attempt"], &task["labels"]],
            [&json!(3), &json!({ "agent": agent, "model": "m-1", "project": agent })]
        );

        // The new test is a part of the next baseline, and so is what the person does between turns.
        session.project.shell("rm tests/test_calc.py");
        session.prompt("drop half");
        session.project.write("calc.py", RIGHT);
        session.is_sent_back("test_half");
    }
}

#[test]
fn a_spent_budget_is_told_and_blocks_nothing_until_it_is_resumed() {
    let world = World::new();
    for agent in ["codex", "cursor"] {
        let mut session = Session::new(&world, agent, &format!("{CONTRACT}[retries]\nL3 = 1\n"));
        session.prompt("work");
        session.project.write("calc.py", BROKEN);
        session.is_sent_back("1 retry left");
        if agent == "cursor" {
            session.is_sent_back("NOT verified");
        }
        session.ends_with("NOT verified");

        session.id = "another session";
        session.prompt("go on");
        session.project.write("calc.py", WRONG);
        session.ends_with("gate resume");
        world.gate(&format!("resume {}", session.task("escalated"))).exits(0);
        session.prompt("again");
        session.project.write("calc.py", BROKEN);
        session.is_sent_back("test_three");
        session.project.write("calc.py", RIGHT);
        session.ends_with("");
        world.gate(&format!("hook uninstall {agent} --workspace {agent}")).exits(0);
    }
    assert_eq!(world.gate("list --state rejected --json").json()["tasks"], json!([]));
}

#[test]
fn the_loop_ends_whatever_the_budget_and_when_the_gate_cannot_judge() {
    let world = World::new();
    let session =
        Session::new(&world, "claude", "[artifacts]\npaths = ['absent']\n[retries]\nL1 = 100\n");
    session.prompt("work");
    session.project.write("notes.txt", "work");
    assert_eq!((0..20).take_while(|_| session.stop().0.is_some()).count(), 7);
    assert!(
        session.prompt("only a question")["systemMessage"]
            .as_str()
            .unwrap()
            .contains("NOT verified")
    );
    session.ends_with("NOT verified");

    let session = Session::new(
        &world,
        "gemini",
        "[[checks]]\nname = 'absent'\nlayer = 'L2'\ncommand = 'no-such-tool'\n",
    );
    session.prompt("work");
    session.project.write("notes.txt", "work");
    session.ends_with("no-such-tool");
    session.task("escalated");
    let garbled = run(world.command(GATE).args(["hook", "run", "claude"])).exits(0).json();
    assert!(garbled["systemMessage"].as_str().unwrap().contains("NOT verified"));
}

#[test]
fn no_edit_and_no_interruption_changes_the_standard() {
    let world = World::new();
    let session = Session::new(&world, "claude", CONTRACT);
    session.prompt("work");
    session.project.write("gate.toml", "[static]\n").write(".claude/settings.json", "{}");
    session.ends_with("gate.toml has changed");

    // The person interrupts this turn, so it has no stop.
    session.prompt("more");
    session.project.write("calc.py", BROKEN);
    session.prompt("something else");
    session.project.write("notes.txt", "work");
    let elsewhere = session.send(["Stop", "", ""], json!({ "cwd": world.path("tmp") }));
    assert!(elsewhere["reason"].as_str().unwrap().contains("test_three"), "{elsewhere}");

    world.gate(&format!("cancel {}", session.task("rejected"))).exits(0);
    world.gate("hook install claude --workspace claude").exits(0);
    session.prompt("under the person's new contract");
    session.project.write("calc.py", WRONG);
    session.ends_with("gate: verified, but no test ran (1 changed file).");
}

#[test]
fn settings_are_merged_into_and_come_back_as_they_were() {
    let world = World::without_runner();
    let own = "\u{feff}{\r\n\t// mine\r\n\t\"version\": 1,\r\n\t\"hooks\": {\r\n\t\t\"Stop\": [\r\n\t\t\t{ \"hooks\": [{ \"command\": \"notify\" }] }\r\n\t\t]\r\n\t}\r\n}\r\n";
    for agent in AGENTS {
        let (project, file) = (world.project(agent, NOTES_CONTRACT), settings_file(agent));
        let hook = |verb: &str| world.gate(&format!("hook {verb} {agent} --workspace {agent}"));
        let read = || fs::read_to_string(project.0.join(&file)).unwrap();
        hook("install").exits(0);
        hook("uninstall").exits(0);
        assert_eq!(project.shell("ls -A").stdout, "gate.toml\n");

        project.write(&file, own);
        hook("install").exits(0);
        let installed = read();
        assert!(installed.contains("// mine") && installed.contains("notify"), "{installed}");
        assert_eq!(installed.matches("hook run").count(), 3);
        hook("install").exits(0);
        assert_eq!(read(), installed);
        hook("uninstall").exits(0);
        assert_eq!(read(), own);

        for compact in ["{}", r#"{"hooks":{"Stop":[]},"model":"a"}"#] {
            project.write(&file, compact);
            hook("install").exits(0);
            hook("uninstall").exits(0);
            assert_eq!(read(), compact);
        }
        project.write(&file, own);
        hook("install").exits(0);
        project.write(&file, &read().replace("notify", "ring"));
        hook("uninstall").exits(0);
        assert_eq!(read(), own.replace("notify", "ring"));

        for broken in ["{ \"hooks\": ", "{ \"hooks\": [] }", "[]"] {
            project.write(&file, broken);
            hook("install").exits(2).says(&file);
            assert_eq!(read(), broken);
        }
    }
    world.gate("hook install claude --workspace tmp").exits(2).says("gate init");
}

#[test]
fn no_change_slips_into_a_baseline_unnoticed() {
    let world = World::new();
    let mut session = Session::new(&world, "claude", CONTRACT);
    session.project.write(".gitignore", "local.py\nworktrees\n").commit();

    // Another session only asks questions, while this one is at work.
    session.prompt("work");
    session.id = "asking";
    session.prompt("why?");
    session.ends_with("");
    session.project.write("calc.py", BROKEN);
    session.prompt("how?");
    session.ends_with("NOT verified");
    session.id = "claude";
    session.is_sent_back("test_three");
    session.project.write("calc.py", RIGHT).write("local.py", "");
    session.ends_with("only ignored files");

    session.project.write("by_hand.txt", "");
    assert!(session.prompt("go on")["systemMessage"].as_str().unwrap().contains("by_hand.txt"));
    session.project.shell("git worktree add -q worktrees/one");
    let inside = json!({ "cwd": session.project.0.join("worktrees/one") });
    let moved = session.send(["Stop", "", ""], inside.clone());
    assert!(moved["systemMessage"].as_str().unwrap().contains("another git worktree"), "{moved}");
    session.project.write("worktrees/one/gate.toml", "[static]\n");
    session.send(["UserPromptSubmit", "", ""], inside.clone());
    session.project.write("worktrees/one/calc.py", BROKEN);
    assert!(
        session.send(["Stop", "", ""], inside)["reason"].as_str().unwrap().contains("test_three")
    );

    session.project.write(".claude/settings.local.json", r#"{"disableAllHooks": true}"#);
    world.gate("hook install claude --workspace claude").exits(0).says("turn all hooks off");
}

#[test]
fn cursor_passes_a_failure_on_once() {
    let world = World::new();
    let session = Session::new(&world, "cursor", CONTRACT);
    session.project.write("calc.py", BROKEN);
    session.is_sent_back("no baseline was taken");
    session.ends_with("");
}
