//! `gate pipeline`, with real git, the real runner and agents that follow scripts.

mod landing;
mod people;
mod recovery;
mod stages;

use crate::support::*;
use serde_json::{Value, json};
use std::process::Command;

const CONTRACT: &str = "[static]\nlinters = []\n[tests]\nrunner = 'pytest'\npaths = ['tests']\nmust_pass = []\non_edit = 'restore'\n";
/// Each issue asks for a module with its name, whose `value` is 1.
const DESIGN: &str = r#"printf 'def test_value():\n    from %s import value\n    assert value == 1\n' $id > tests/test_$id.py
answer "{\"summary\": \"a module\", \"artifacts\": [\"$id.py\"]}""#;
const CODING: &str = "echo 'value = 1' > $id.py";
const CRITICAL: &str = r#"answer '{"findings": [{"severity": "Critical", "path": "one.py", "line": 1, "message": "it leaks"}]}'"#;

/// A repository whose user is on a branch of their own, with work that is not committed.
struct Shop {
    world: World,
    checkout: Project,
    scripts: Project,
    users_state: String,
}

impl Shop {
    fn new() -> Self {
        let world = World::new();
        let checkout = world.project("shop", CONTRACT);
        checkout.write("shared.py", "limit = 2\n").write(
            "tests/test_old.py",
            "def test_old():\n    import shared\n    assert shared.limit\n",
        );
        checkout.commit().shell("git branch -M main; git branch staging; git switch -qc mine; echo edit >> shared.py; touch new; git add new; touch loose");
        let scripts = Project(world.path("scripts"));
        scripts
            .write("analysis", r#"answer '{"summary": "it is small", "criteria": ["value is 1"]}'"#)
            .write("design", DESIGN);
        scripts
            .write("coding", CODING)
            .write("review", r#"echo 'no critical finding'; answer '{"findings": []}'"#);
        let mut shop = Self { world, checkout, scripts, users_state: String::new() };
        shop.users_state = shop.users_state();
        shop
    }

    fn users_state(&self) -> String {
        self.git("status --short --branch --ignored; git diff HEAD; git rev-parse HEAD")
    }

    fn git(&self, line: &str) -> String {
        self.checkout.shell(&format!("git {line}")).stdout.trim().to_owned()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.world.command(GATE);
        command
            .current_dir(&self.checkout.0)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("SCRIPTS", &self.scripts.0);
        command.arg("pipeline").args(shlex::split(line).unwrap());
        command
    }

    fn pipeline(&self, line: &str) -> Ran {
        run(&mut self.command(line))
    }

    /// The arguments that start a run for each of `ids`.
    fn starting(&self, ids: &str, options: &str) -> String {
        let files = ids.split(' ').map(|id| {
            self.scripts.write(
                &format!("{id}.md"),
                &format!(
                    "\u{feff}# Add {id}\r\n\r\nIts value is 1. $(touch $SCRIPTS/injected) `touch $SCRIPTS/injected`\r\n"
                ),
            );
            format!("../scripts/{id}.md")
        });
        format!(
            "run --issue {} --agent '{}' {options}",
            files.collect::<Vec<_>>().join(" "),
            self.agent()
        )
    }

    fn agent(&self) -> String {
        format!("{}/tests/pipeline/agent.sh {}", repository().display(), self.scripts.0.display())
    }

    fn start(&self, ids: &str, options: &str) -> Ran {
        self.pipeline(&self.starting(ids, options))
    }

    fn status(&self, id: &str) -> Value {
        self.pipeline(&format!("status {id} --json")).exits(0).json()
    }

    fn events(&self, id: &str, kind: &str) -> Vec<String> {
        let history = self.status(id)["history"].as_array().unwrap().clone();
        history
            .iter()
            .filter(|event| event["event"] == kind)
            .map(|event| event["message"].as_str().unwrap().to_owned())
            .collect()
    }

    fn script(&self, name: &str) -> String {
        self.world.read(&format!("scripts/{name}"))
    }

    fn merges(&self, branch: &str) -> Vec<String> {
        self.git(&format!("log --first-parent --merges --reverse --format=%s {branch}"))
            .lines()
            .map(str::to_owned)
            .collect()
    }

    /// Puts a stand-in for `gh` first on the PATH, and gives the repository a remote.
    fn with_github(&self, command: &mut Command) -> Ran {
        if !self.world.path("origin").exists() {
            self.git("clone -q --bare . ../origin; git remote add origin ../origin");
            let issue = json!({ "number": 12, "title": "Add it", "body": "Please.", "url": "https://github.invalid/issues/12", "comments": [] });
            self.scripts.write("github.json", &json!({ "issue": issue, "pulls": [] }).to_string());
            self.scripts.shell(&format!("cp '{}/tests/pipeline/gh.py' gh", repository().display()));
        }
        let real = self.checkout.shell("command -v gh").stdout;
        run(command
            .env("REAL_GH", real.trim())
            .env("PATH", format!("{}:{}", self.scripts.0.display(), tool_path())))
    }

    fn github(&self) -> Value {
        serde_json::from_str(&self.script("github.json")).unwrap()
    }

    #[track_caller]
    fn assert_is_tidy(&self) {
        assert_eq!(self.users_state(), self.users_state);
        assert_eq!(self.git("worktree list").lines().count(), 1);
        assert!(!self.world.path("scripts/injected").exists());
        for state in ["running", "rejected"] {
            assert_eq!(
                self.world.gate(&format!("list --state {state} --json")).json()["tasks"],
                json!([])
            );
        }
    }
}
