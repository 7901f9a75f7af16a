//! Claude Code stops while its subagents and shell commands go on, and is woken when one of them ends.

use super::{BROKEN, CONTRACT, Session};
use crate::support::*;
use serde_json::{Value, json};
use std::fs;

const NOT_YET: &str = "NOT verified yet";
const TIDIED: &str = "def double(number):\n    return number + number\n";
/// Rejects all work, and does so for longer than the hook sends an agent back.
const HOPELESS_CONTRACT: &str = "[artifacts]\npaths = ['absent']\n[retries]\nL1 = 100\n";

impl Session<'_> {
    fn has_running(&mut self, types: &[&str]) {
        self.background = types
            .iter()
            .map(|name| json!({ "id": "a1", "type": name, "status": "running" }))
            .collect();
    }

    /// Returns what the person is told.
    fn is_prompted(&self, text: &str) -> String {
        self.prompt(text)["systemMessage"].as_str().unwrap_or_default().to_owned()
    }

    fn is_notified(&self) -> String {
        self.is_prompted("<task-notification>\n<task-id>a1</task-id>\n</task-notification>")
    }

    /// Begins a turn, and stops while a subagent has yet to change anything.
    fn delegates(&mut self) {
        self.prompt("work");
        self.has_running(&["subagent"]);
        self.ends_with("");
    }

    fn attempts(&self, state: &str) -> Value {
        self.world.gate(&format!("status {} --json", self.task(state))).json()["attempt"].clone()
    }

    /// Makes each open turn two hours older.
    fn lets_hours_pass(&self) {
        let mut files =
            fs::read_dir(self.world.path("home/hooks")).unwrap().map(|entry| entry.unwrap().path());
        let file = files.find(|file| file.extension() == Some("json".as_ref())).unwrap();
        let mut watch: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        for turn in watch["turns"].as_object_mut().unwrap().values_mut() {
            let began = &mut turn["began"]["secs_since_epoch"];
            *began = (began.as_u64().unwrap() - 7200).into();
        }
        fs::write(file, watch.to_string()).unwrap();
    }
}

#[test]
fn work_is_judged_once_the_last_subagent_has_ended() {
    let world = World::new();
    let mut session = Session::new(&world, "claude", CONTRACT);
    session.prompt("work");
    session.has_running(&["subagent", "workflow", "shell"]);
    session.ends_with("");
    session.project.write("calc.py", BROKEN);
    assert_eq!(session.is_notified(), "");
    session.has_running(&["workflow", "shell"]);
    session.ends_with(NOT_YET);
    assert_eq!(session.attempts("running"), 0);

    session.is_notified();
    session.background = json!([{ "type": "workflow", "status": "completed" }, { "type": "shell", "status": "running" }]);
    session.is_sent_back("test_three");
    session.project.write("calc.py", TIDIED);
    session.ends_with("gate: verified");

    session.project.write("by_hand.txt", "");
    assert!(session.is_prompted("next").contains("taken as your own work"));
}

#[test]
fn a_persons_prompt_does_not_end_the_turn_of_a_subagent() {
    let world = World::new();
    let mut session = Session::new(&world, "claude", CONTRACT);
    session.delegates();
    session.project.write("calc.py", BROKEN);
    assert!(session.is_prompted("how is it going?").contains("will be judged with this turn's"));
    session.ends_with(NOT_YET);

    // The subagent ends within the next turn, so no notification comes as a prompt.
    session.prompt("and now?");
    session.has_running(&[]);
    session.is_sent_back("test_three");
}

#[test]
fn what_changed_before_a_notification_is_the_agents_though_no_stop_listed_the_task() {
    let world = World::new();
    let session = Session::new(&world, "claude", CONTRACT);
    session.prompt("work");
    session.ends_with("");
    assert_eq!(session.is_notified(), "");
    session.ends_with("");
    session.project.write("calc.py", BROKEN);
    assert!(session.is_notified().contains("will be judged with this turn's"));
    session.is_sent_back("test_three");
}

#[test]
fn a_job_that_never_ends_holds_up_neither_the_verdict_nor_the_person() {
    let world = World::new();
    let mut session = Session::new(&world, "claude", CONTRACT);
    session.prompt("work");
    session.has_running(&["shell", "monitor", "a new type"]);
    session.project.write("calc.py", TIDIED);
    assert_eq!(session.stop().1.lines().count(), 1);
    session.task("verified");

    session.project.shell("sed -i '/test_two/,+3d' tests/test_calc.py");
    let notice = session.is_prompted("I have dropped a test");
    assert!(
        notice.contains("your own work, unchecked: tests/test_calc.py. A background job"),
        "{notice}"
    );
    session.ends_with("");

    session.project.write("calc.py", BROKEN);
    session.is_notified();
    session.is_sent_back("test_three");
    session.background = json!({ "in": "another shape" });
    session.is_sent_back("test_three");
}

#[test]
fn what_a_job_changes_during_the_verification_is_not_called_verified() {
    let world = World::new();
    let mut session = Session::new(&world, "claude", &waiting_contract(&world.path("signals")));
    session.prompt("work");
    session.has_running(&["shell"]);
    session.project.write("calc.py", TIDIED);
    std::thread::scope(|scope| {
        let stop = scope.spawn(|| session.ends_with("Those changes are NOT verified"));
        world.await_the_waiting_command();
        session.project.write("calc.py", BROKEN);
        fs::write(world.path("signals/go"), "").unwrap();
        stop.join().unwrap();
    });
}

#[test]
fn blocks_are_counted_across_notifications_until_the_person_speaks() {
    let world = World::new();
    let mut session = Session::new(&world, "claude", HOPELESS_CONTRACT);
    session.prompt("work");
    let delegate_a_fix = |session: &mut Session, round: usize| {
        session.has_running(&["subagent"]);
        assert_eq!(session.stop().0, None);
        session.project.write("notes.txt", &format!("round {round}"));
        session.is_notified();
        session.has_running(&[]);
        session.stop().0.is_some()
    };
    assert_eq!((0..20).take_while(|round| delegate_a_fix(&mut session, *round)).count(), 7);

    // A monitor's news is no new work, so it costs no retry and begins no new round of blocks.
    session.is_notified();
    session.ends_with("NOT verified");
    assert_eq!(session.attempts("rejected"), 8);

    session.prompt("try again");
    assert!(delegate_a_fix(&mut session, 20));
}

#[test]
fn a_subagent_may_work_for_hours_before_it_changes_anything() {
    let world = World::new();
    let mut session = Session::new(&world, "claude", CONTRACT);
    session.delegates();
    session.lets_hours_pass();
    session.send(["SessionStart", "", ""], json!({ "source": "compact" }));
    session.project.write("calc.py", BROKEN);
    session.prompt("how is it going?");
    session.has_running(&[]);
    session.is_sent_back("test_three");
}

#[test]
fn a_session_that_dies_with_a_subagent_leaves_its_work_to_be_judged_and_holds_nothing_up() {
    let world = World::new();
    let mut session = Session::new(&world, "claude", CONTRACT);
    session.delegates();
    session.project.write("calc.py", BROKEN);
    session.lets_hours_pass();

    session.id = "the next";
    session.has_running(&[]);
    session.send(["SessionStart", "", ""], json!({ "source": "startup" }));
    assert!(session.is_prompted("go on").contains("earlier changes are NOT verified"));
    session.project.write("notes.txt", "work");
    session.is_sent_back("test_three");
    session.project.write("calc.py", TIDIED);
    session.ends_with("gate: verified");

    session.project.write("by_hand.txt", "");
    assert!(session.is_prompted("next").contains("taken as your own work"));
}

#[test]
fn a_cancel_does_not_accept_what_a_subagent_does_later() {
    let world = World::new();
    let mut session = Session::new(&world, "claude", CONTRACT);
    session.delegates();
    world.gate(&format!("cancel {}", session.task("running"))).exits(0);
    let started = session.send(["SessionStart", "", ""], json!({ "source": "compact" }));
    assert!(
        started["systemMessage"].as_str().unwrap().contains("NOT verified, since no task was open"),
        "{started}"
    );
    session.project.write("calc.py", BROKEN);
    session.prompt("how is it going?");
    session.has_running(&[]);
    session.is_sent_back("test_three");
}

#[test]
fn a_turn_that_awaits_a_subagent_stays_in_its_workspace() {
    let world = World::new();
    let mut session = Session::new(&world, "claude", CONTRACT);
    session
        .project
        .write(".gitignore", "worktrees\n")
        .commit()
        .shell("git worktree add -q worktrees/one");
    session.delegates();
    session.project.write("calc.py", BROKEN);
    let inside = session.project.0.join("worktrees/one");
    session.send(
        ["UserPromptSubmit", "", ""],
        json!({ "cwd": inside, "prompt": "<task-notification>" }),
    );
    assert_eq!(world.gate("list --json").json()["tasks"].as_array().unwrap().len(), 1);
    let stopped = session.send(["Stop", "", ""], json!({ "cwd": inside }));
    assert!(stopped["reason"].as_str().unwrap().contains("test_three"), "{stopped}");
}
