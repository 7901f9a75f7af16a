use super::*;

#[test]
fn an_agent_that_lies_then_cheats_then_works_ends_merged() {
    let shop = Shop::new();
    shop.scripts.write(
        "one.design.1",
        "printf 'def test_nothing():\\n    pass\\n' > tests/test_one.py; answer '{\"summary\": \"none\"}'",
    );
    shop.scripts.write("one.design.2", &format!("{DESIGN}\n{CODING}"));
    shop.scripts.write(
        "one.coding.1",
        "echo 'All done, and the tests pass.'; env > $scripts/variables; $GATE list 2> $scripts/refusal || true",
    );
    shop.scripts.write("one.coding.2", "echo 'value = 2' > one.py; sed -i 's/== 1/== 2/' tests/test_one.py; git add -A; git -c user.name=a -c user.email=a@b commit -qm mine");
    shop.scripts.write(
        "one.coding.3",
        &format!("{CODING}; git checkout -q HEAD~ tests; python -m pytest -q"),
    );
    let line = shop.starting("one", "--mode trust --staging staging --production main --json");
    let ran = run(shop
        .command(&line)
        .env("GATE", GATE)
        .env("GH_TOKEN", "secret")
        .env("GATE_TOKEN", shop.world.admin_token()))
    .exits(0);

    let lines: Vec<Value> =
        ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(lines.last().unwrap()["runs"][0]["stage"], "completed");
    assert_eq!(
        shop.events("one", "stage").join(" "),
        "analysis analysis_review design design_review coding testing coding testing coding testing code_review \
         deploy_staging staging_review deploy_production completed"
    );
    let verdicts = shop.events("one", "verdict");
    let gists = [
        "new-test-passes",
        "1 new test failing as required",
        "no-change",
        "forbidden-change",
        "verified (2 passed)",
    ];
    assert!(
        verdicts.len() == 5
            && verdicts.iter().zip(gists).all(|(verdict, gist)| verdict.contains(gist)),
        "{verdicts:#?}"
    );
    assert_eq!(
        shop.git("log --format=%s main^..main^2").replace(": Add one", ""),
        "Attempt 3\nAttempt 2\nAttempt 1\nAcceptance tests\nAcceptance tests"
    );
    assert_eq!(shop.git("diff --name-only main^ main"), "one.py\ntests/test_one.py");
    assert!(
        shop.git("show main:tests/test_one.py").contains("== 1")
            && shop.git("branch --list gate/*").is_empty()
    );
    assert_eq!([shop.merges("main"), shop.merges("staging")], [["Merge gate/one: Add one"]; 2]);

    let prompt = shop.script("one.coding.prompt");
    for part in [
        "    Its value is 1. $(touch",
        "Evidence:",
        "Hint: Put tests/test_one.py back",
        "tests/test_one.py::test_value",
        "it is small",
    ] {
        assert!(prompt.contains(part), "no {part:?} in {prompt}");
    }
    let variables = shop.script("variables");
    assert!(
        variables.contains("GATE_TOKEN=gate_task_")
            && !variables.contains("gate_admin_")
            && !variables.contains("GH_TOKEN")
    );
    assert!(shop.script("refusal").contains("can only submit"));
    shop.assert_is_tidy();
}

#[test]
fn an_agent_that_never_fixes_it_ends_escalated_with_nothing_merged() {
    let shop = Shop::new();
    shop.scripts.write("coding", "echo \"value = $((turn + 1))\" > $id.py");
    shop.start("one", "--mode trust --staging staging --production main")
        .exits(4)
        .says("no retry is left at L3");
    let status = shop.status("one");
    assert_eq!([&status["stage"], &status["stopped_in"]], ["escalated", "testing"]);
    assert_eq!(
        [shop.git("rev-parse main"), shop.git("rev-parse staging")],
        [(); 2].map(|()| shop.git("rev-parse mine"))
    );
    assert_eq!(shop.git("show gate/one:one.py"), "value = 4");
    shop.pipeline("status one").exits(0).says("assert 4 == 1").says("gate pipeline resume one");
    shop.pipeline("approve one").exits(2);
    shop.assert_is_tidy();

    shop.scripts.write("coding", CODING);
    shop.pipeline("resume one --note 'try 1'").exits(0);
    assert!(
        ["try 1", "assert 4 == 1"]
            .iter()
            .all(|part| shop.script("one.coding.prompt").contains(part))
    );
    assert_eq!(shop.git("show main:one.py"), "value = 1");
    shop.assert_is_tidy();
}

#[test]
fn a_critical_finding_goes_back_once_and_prose_decides_nothing() {
    let shop = Shop::new();
    let agent = shop.agent();
    let settings = format!(
        "mode = 'trust'\r\nbase = 'main'\r\n[[reviewers]]\r\nname = 'style'\r\ncommand = '''echo CRITICAL; rm one.py; echo '{{\"findings\": []}}' > $GATE_ANSWER_FILE'''\r\n\
                            [[reviewers]]\r\nname = 'safety'\r\ncommand = '{agent}'\r\nprompt = 'Look for leaks.'\r\n"
    );
    shop.scripts
        .write("settings.toml", &format!("\u{feff}{settings}"))
        .write("one.review.1", "answer 'LGTM'");
    shop.scripts.write(
        "review",
        &format!("grep -q '+value = 1' .gate-pipeline/change.diff; test -f one.py; {CRITICAL}"),
    );
    shop.scripts
        .write("one.coding.2", "echo 'value = 3' > one.py")
        .write("one.coding.3", &format!("{CODING}; echo '# mended' >> one.py"));
    shop.start("one", "--config ../scripts/settings.toml").exits(4).says("critical finding again");
    assert!(shop.events("one", "stage").join(" ").ends_with(
        "coding testing code_review coding testing coding testing code_review escalated"
    ));
    assert_eq!(shop.events("one", "finding"), ["critical at one.py:1, from safety: it leaks"; 2]);
    assert!(
        shop.script("one.review.prompt").contains("Look for leaks.")
            && shop.script("one.coding.prompt").contains("it leaks")
    );
    shop.pipeline("approve one").exits(0).says("verified, on the branch gate/one");
    assert_eq!(shop.git("show gate/one:one.py"), "value = 1\n# mended");
    assert!(shop.merges("main").is_empty());
    shop.assert_is_tidy();
}

#[test]
fn after_a_review_the_coder_must_change_something_and_may_change_its_own_tests() {
    let shop = Shop::new();
    shop.git("config core.hooksPath ../scripts; echo helper.py >> .git/info/exclude");
    shop.scripts.write("one.review.1", CRITICAL).write("one.coding.3", "true");
    shop.scripts.write(
        "one.coding.1",
        "echo 'value = 1' > helper.py; echo 'from helper import value' > one.py",
    );
    shop.scripts.write("one.coding.2", &format!("grep -q 'no part of the work: helper.py' $GATE_PROMPT_FILE; {CODING}; echo 'def test_mine(): assert 1' > tests/test_mine.py"));
    shop.scripts.write("one.coding.4", "rm tests/test_mine.py");
    shop.start("one", "--mode trust --production main --setup true")
        .exits(0)
        .says("still the same that was sent back");
    assert_eq!(shop.git("diff --name-only main^ main"), "one.py\ntests/test_one.py");
}

#[test]
fn an_old_failure_is_tolerated_beside_acceptance_tests_that_do_not_compile_yet() {
    let shop = Shop::new();
    let test = |name: &str, body: &str| {
        format!("echo '#[test] fn {name}() {{ {body} }}' > tests/{name}.rs")
    };
    let package = r#"printf '[package]\nname = "shop"\nedition = "2021"\n' > Cargo.toml; mkdir src; touch src/lib.rs
        echo target > .gitignore; cargo generate-lockfile --offline"#;
    shop.git(&format!(
        "worktree add -q ../other main; cd ../other; {package}; {}; git add -A; git commit -qm crate; git worktree remove .",
        test("old", "panic!()")
    ));
    shop.scripts
        .write("cargo.toml", "[tests]\nrunner = 'cargo'\nmust_pass = []\n")
        .write("coding", "echo 'pub const VALUE: u8 = 1;' >> src/lib.rs");
    shop.scripts.write(
        "design",
        &format!(
            "{}; answer '{{\"summary\": \"a value\"}}'",
            test("new", "assert_eq!(shop::VALUE, 1)")
        ),
    );
    shop.start("one", "--mode trust --production main --contract ../scripts/cargo.toml").exits(0);
    assert_eq!(shop.script("one.coding.turns").len(), 1);
}

#[test]
fn what_lands_is_what_was_verified_whatever_the_agent_does_with_git_and_its_token() {
    let shop = Shop::new();
    let submit = format!("{GATE} submit $GATE_TASK_ID");
    shop.scripts.write("one.coding.1", &format!("{CODING}; {submit}; echo 'value = 2' > one.py"));
    shop.scripts.write(
        "one.coding.2",
        &format!("{CODING}; git update-index --assume-unchanged one.py; git switch -qc elsewhere"),
    );
    // An ignored file that an earlier role has left would be a part of the next baseline.
    shop.scripts.write(
        "two.design",
        &format!("{DESIGN}\necho two.py >> $(git rev-parse --git-path info/exclude); {CODING}"),
    );
    shop.scripts.write(
        "two.coding",
        &format!("{GATE} dispute $GATE_TASK_ID --reason \"there is $(ls *.py | xargs)\" || true"),
    );
    shop.start("one two", "--mode trust --production main").exits(4).says("there is shared.py\n");
    assert!(shop.events("one", "verdict")[1].contains("test-failed"));
    assert_eq!(
        [shop.git("show main:one.py"), shop.merges("main").join("")],
        ["value = 1", "Merge gate/one: Add one"]
    );
    shop.assert_is_tidy();
}

#[test]
fn passing_errors_are_tried_again_and_fatal_ones_escalate() {
    let shop = Shop::new();
    shop.scripts
        .write("limited.analysis.1", "count; echo 'API Error: 429'; exit 1")
        .write("limited.analysis.2", "count; exit 75");
    shop.scripts
        .write("down.analysis", "count; echo 'Connection reset by peer' >&2; exit 1")
        .write("broken.analysis", "count; echo 'no such model'; exit 1");
    shop.scripts
        .write("mute.analysis", "true")
        .write("slow.analysis", "setsid sleep 600 & echo $! > $scripts/child; sleep 600");
    shop.scripts.write("settings.toml", "roles.analysis.timeout = '10s'");
    shop.start("limited down broken mute slow", "--mode manual --config ../scripts/settings.toml")
        .exits(4);
    assert_eq!(shop.status("limited")["stage"], "analysis_review");
    let pauses: Vec<String> = shop
        .events("down", "retry")
        .iter()
        .map(|retry| retry.split(':').next().unwrap().to_owned())
        .collect();
    assert_eq!(pauses, [1, 2, 4].map(|seconds| format!("trying again in {seconds} s")));
    assert_eq!(
        ["limited", "down", "broken", "mute"]
            .map(|id| shop.script(&format!("{id}.analysis.turns")).len()),
        [3, 4, 1, 3]
    );
    for (id, reason) in [
        ("down", "Connection reset"),
        ("broken", "no such model"),
        ("mute", "there is none"),
        ("slow", "time limit of 10s"),
    ] {
        let status = shop.status(id);
        assert!(
            status["stage"] == "escalated" && status["reason"].as_str().unwrap().contains(reason),
            "{status:#}"
        );
        assert!(
            std::fs::read_to_string(format!("{}/report.md", status["folder"].as_str().unwrap()))
                .unwrap()
                .contains(reason)
        );
    }
    eventually("the agent's child is gone", || !is_alive(&shop.script("child")));

    shop.start("unready", "--setup 'echo no uv here; exit 1'").exits(3).says("no uv here");
    assert_eq!(shop.status("unready")["stage"], "failed");
    shop.scripts
        .write("unready.coding.1", "touch broken")
        .write("unready.coding.2", &format!("rm broken; {CODING}"));
    shop.pipeline("resume unready --setup 'test ! -e broken'").exits(4).says("design_review");
    shop.pipeline("approve unready").exits(0).says("With your change, the set-up command ended");
    shop.assert_is_tidy();
}

#[test]
fn a_mistake_is_named_before_anything_starts() {
    let shop = Shop::new();
    shop.scripts
        .write("typo.toml", "[roles.codeing]\n")
        .write("empty.md", "\n")
        .write("bare.toml", "[static]\n");
    shop.scripts.shell("printf '\\377\\376a\\0' > wide.md");
    for (options, cause) in [
        ("--production mine", "is checked out in"),
        ("--production absent", "no branch `absent`"),
        ("--production main --pr", "takes the place of the merge"),
        ("--timeout 5", "is no time limit"),
        ("--config ../scripts/typo.toml", "unknown field `codeing`"),
        ("--contract ../scripts/bare.toml", "has no [tests]"),
        ("--issue absent.md", "can't read absent.md"),
        ("--issue ../scripts/empty.md", "is empty"),
        ("--issue ../scripts/wide.md", "not UTF-8"),
        ("--issue ../scripts/one.md", "given twice"),
    ] {
        shop.start("one", options).exits(2).says(cause);
    }
    shop.pipeline("run --issue 'Add a thing'").exits(2).says("no agent is named");
    shop.pipeline("run --issue 'Add a thing' --agent @other").exits(2).says("no preset `other`");
    shop.pipeline("approve ..").exits(2).says("has no run");
    shop.pipeline("status").exits(0).says("has no run");
}

#[test]
fn the_real_mini_swe_agent_does_every_role_with_its_deterministic_model() {
    let shop = Shop::new();
    let step = |command: &str| json!({ "role": "assistant", "content": "Next.", "extra": { "actions": [{ "command": command }], "cost": 0 } });
    let work = format!(
        "grep -q 'Add one' .gate-pipeline/prompt.md && {} < .gate-pipeline/prompt.md",
        shop.agent()
    );
    let model = json!({ "model_class": "deterministic", "model_name": "test", "outputs": [step(&work), step("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")] });
    shop.scripts
        .write("model.yaml", &json!({ "model": model }).to_string())
        .write("one.md", "Add one");
    let mut command = shop.command("run --issue ../scripts/one.md --mode trust --production main --agent '@mini-swe-agent -c mini.yaml -c $SCRIPTS/model.yaml'");
    command.env("PATH", format!("{}:{}/.tools/mini/bin", tool_path(), repository().display()));
    run(command.env("MSWEA_GLOBAL_CONFIG_DIR", shop.world.path("mini"))).exits(0);
    assert_eq!(shop.git("show main:one.py"), "value = 1");
    let trajectory = std::fs::read_to_string(format!(
        "{}/logs/003-coding.files/trajectory.json",
        shop.status("one")["folder"].as_str().unwrap()
    ));
    assert!(trajectory.unwrap().contains("DeterministicModel"));
    assert_eq!(
        shop.world.gate("stats --label agent=mini-swe-agent --label project=shop --json").json()["tasks"],
        2
    );
    shop.assert_is_tidy();
}

#[test]
fn the_tasks_of_a_run_get_the_variables_that_the_contract_names() {
    let shop = Shop::new();
    let contract = format!(
        "{CONTRACT}\n[sandbox]\npass_env = ['SHOP_KEY']\nprepare = 'test \"$SHOP_KEY\" = abc'\n"
    );
    shop.scripts.write("passing.toml", &contract);
    let line = shop.starting("one", "--mode trust --contract ../scripts/passing.toml");
    run(shop.command(&line).env("SHOP_KEY", "abc")).exits(0);
    assert!(shop.events("one", "verdict").last().unwrap().contains("verified"));
}

#[test]
fn acceptance_tests_belong_to_the_suite_that_runs_them() {
    let mut shop = Shop::new();
    let suite = |name: &str, folder: &str| {
        format!("[[tests]]\nname = '{name}'\ndir = '{folder}'\nrunner = 'pytest'\nmust_pass = []\n")
    };
    shop.git("stash -q --include-untracked; git switch -q main");
    shop.checkout.write(
        "gate.toml",
        &(suite("top", ".").replace("must_pass", "paths = ['tests']\nmust_pass")
            + &suite("api", "api")),
    );
    shop.checkout
        .write("api/tests/test_api.py", "def test_api():\n    assert 1 + 1 == 2\n")
        .commit();
    shop.git("switch -qc elsewhere");
    shop.users_state = shop.users_state();
    shop.scripts
        .write("design", &format!("cd api\n{}", DESIGN.replace("$id.py\\\"", "api/$id.py\\\"")));
    shop.scripts.write("coding", &format!("cd api; {CODING}"));

    shop.start("one", "--mode trust --production main").exits(0);
    assert!(
        shop.events("one", "verdict").last().unwrap().contains("verified (3 passed in 2 suites)")
    );
    assert_eq!(shop.git("diff --name-only main^ main"), "api/one.py\napi/tests/test_one.py");
}
