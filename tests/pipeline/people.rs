use super::*;

#[test]
fn each_mode_pauses_exactly_where_it_should() {
    let shop = Shop::new();
    for (id, mode, pauses) in [
        ("manual", "--mode Manual", &["analysis_review", "design_review", "staging_review"][..]),
        ("usual", "", &["design_review"]),
        ("trust", "--mode trust", &[]),
    ] {
        let mut ran = shop.start(id, &format!("{mode} --staging staging --production main"));
        for stage in pauses {
            ran.exits(4).says(&format!("gate pipeline approve {id}"));
            let status = shop.status(id);
            assert_eq!([&status["stage"], &status["activity"]], [stage, "paused"]);
            let is_in = |branch| shop.merges(branch).iter().any(|merge| merge.contains(id));
            assert_eq!([is_in("staging"), is_in("main")], [*stage == "staging_review", false]);
            shop.assert_is_tidy();
            shop.pipeline(&format!("resume {id}")).exits(2).says("does not wait for that");
            ran = shop.pipeline(&format!("approve {id}"));
        }
        ran.exits(0).says("merged into main");
        assert_eq!(shop.events(id, "paused").len(), pauses.len());
    }
}

#[test]
fn a_rejection_goes_back_with_its_note_and_a_persons_commit_goes_through_the_gate() {
    let shop = Shop::new();
    shop.scripts.write("one.coding.2", "echo 'value = 1  # clearer' > one.py");
    shop.start("one", "--mode manual --production main").exits(4);
    for (role, note) in
        [("analysis", "think again"), ("design", "test more"), ("coding", "say why")]
    {
        shop.pipeline("reject one --note ' '").exits(2);
        shop.pipeline(&format!("reject one --note '{note}' --by maintainer")).exits(4);
        assert!(shop.script(&format!("one.{role}.prompt")).contains(note));
        if role != "coding" {
            shop.pipeline("approve one").exits(4);
        }
    }
    shop.git("worktree add -q ../by-hand gate/one; echo 'value = 5' > ../by-hand/one.py; git -C ../by-hand commit -qam wrong");
    shop.pipeline("approve one").exits(2).says("is checked out in");
    shop.git("worktree remove ../by-hand");
    shop.pipeline("approve one").exits(4).says("test-failed").says("staging_review");
    shop.pipeline("approve one").exits(0);
    assert_eq!(shop.git("show main:one.py"), "value = 1");
    assert!(shop.git("log --format=%s main").contains("wrong"));
    shop.assert_is_tidy();
}

#[test]
fn a_question_is_posted_once_and_the_pull_request_has_the_verdict() {
    let shop = Shop::new();
    shop.scripts.write(
        "issue-12.analysis.1",
        r#"answer '{"question": {"kind": "security", "text": "May @everyone log in?"}}'"#,
    );
    shop.scripts.write(
        "design",
        &format!(
            "id=twelve\n{}\nid=issue-12",
            DESIGN.replace(
                "\\\"artifacts",
                "\\\"unlock\\\": [\\\"tests/test_old.py\\\"], \\\"artifacts"
            )
        ),
    );
    shop.scripts.write(
        "coding",
        "echo 'value = 1' > twelve.py; echo 'limit = 0' > shared.py; sed -i 's/limit/limit == 0/' tests/test_old.py",
    );
    let pipeline = |line: &str| shop.with_github(&mut shop.command(line));
    pipeline(&format!(
        "run --issue '#12' --agent '{}' --mode trust --base main --pr",
        shop.agent()
    ))
    .exits(4)
    .says("it asks: May @everyone log in?");
    pipeline("approve issue-12").exits(2).says("gate pipeline answer issue-12");
    pipeline("answer issue-12 'Only staff.'").exits(4).says("design_review");
    assert!(
        shop.script("issue-12.design.prompt").contains("To \"May @everyone log in?\": Only staff.")
    );
    let comments = shop.github()["issue"]["comments"].clone();
    assert!(
        comments[0]["body"].as_str().unwrap().contains("\n    May @everyone log in?"),
        "{comments:#}"
    );
    assert!(
        comments[1]["body"].as_str().unwrap().contains("tests/test_old.py")
            && comments[2].is_null()
    );

    // It dies once the pull request exists, and before it has heard so.
    let killer = "kill -9 $(ps -o ppid= -p $PPID)";
    shop.with_github(shop.command("approve issue-12").env("AFTER_PULL_REQUEST", killer)).exits(-1);
    pipeline("resume").exits(0).says("https://github.invalid/pull/1");
    let pulls = shop.github()["pulls"].clone();
    assert_eq!(
        [&pulls[0]["head"], &pulls[0]["base"], &pulls[0]["title"], &pulls[1]],
        [&json!("gate/issue-12"), &json!("main"), &json!("Add it"), &Value::Null]
    );
    for part in [
        "Closes https://github.invalid/issues/12",
        "L3 tests: passed",
        "tree sha256:",
        &shop.git("-C ../origin rev-parse gate/issue-12"),
    ] {
        assert!(pulls[0]["body"].as_str().unwrap().contains(part), "no {part:?} in {pulls:#}");
    }
    assert_eq!(shop.git("-C ../origin rev-parse main"), shop.git("rev-parse main"));
    shop.assert_is_tidy();
}

#[test]
fn cancel_ends_a_run_that_another_process_drives() {
    let shop = Shop::new();
    shop.scripts
        .write("coding", "echo draft > one.py; echo $$ > $scripts/draft; mv $scripts/draft $scripts/agent; sleep 600");
    let driver = shop
        .command(&shop.starting("one", "--mode trust --production main"))
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    eventually("the agent works", || shop.world.path("scripts/agent").exists());
    assert_eq!(shop.status("one")["activity"], "running");
    shop.pipeline("resume one").exits(2).says("running in another process");
    shop.start("one", "").exits(2).says("has the run `one` already");
    shop.pipeline("cancel one").exits(0).says("the branch gate/one is kept");
    Ran::from(driver.wait_with_output().unwrap()).exits(1).says("cancelled");
    assert!(!is_alive(&shop.script("agent")) && shop.merges("main").is_empty());
    assert_eq!(shop.git("show gate/one:one.py"), "draft");
    shop.pipeline("cancel one").exits(2);
    shop.assert_is_tidy();
}

#[test]
fn wrong_acceptance_tests_can_be_sent_back_to_the_designer() {
    let shop = Shop::new();
    shop.scripts.write("one.design.1", &DESIGN.replace("== 1", "== 7"));
    shop.scripts.write(
        "one.coding.1",
        &format!("{CODING}; {GATE} dispute $GATE_TASK_ID --reason 'it wants 7' || true"),
    );
    shop.start("one", "--mode trust --production main").exits(4).says("gate pipeline reject one");
    shop.pipeline("reject one --note 'the value is 1'").exits(0);
    assert!(shop.git("show main:tests/test_one.py").contains("== 1"));
    assert_eq!(shop.git("diff --name-only main^ main"), "one.py\ntests/test_one.py");
    shop.assert_is_tidy();
}
