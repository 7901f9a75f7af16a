use super::*;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

const OPTIONS: &str = "--mode trust --config ../scripts/settings.toml --json";

/// Its coder is wrong until it has been told so, and never does the same twice over what it has left.
fn shop() -> Shop {
    let shop = Shop::new();
    shop.scripts.write("coding", "echo turn >> log.txt; if grep -q 'Why the work has come back' $GATE_PROMPT_FILE; then echo 'value = 1'; else echo 'value = 2'; fi > one.py");
    shop.scripts.write("settings.toml", "setup = 'true'\n[staging]\nbranch = 'staging'\ncommand = 'true'\n[production]\nbranch = 'main'\ncommand = 'true'\n");
    // So that the merge into staging needs a verdict of its own.
    shop.git("worktree add -q ../other staging; cd ../other; touch other; git add other; git commit -qm other; git worktree remove .");
    shop
}

fn result(shop: &Shop) -> Value {
    shop.assert_is_tidy();
    let log = |branch| shop.git(&format!("log --topo-order --format='%T %s' {branch}"));
    json!([log("main"), log("staging"), shop.git("branch"), shop.events("one", "stage")])
}

/// Kills the pipeline when `is_time` says so of an event. Returns whether it did.
fn kill_when(shop: &Shop, line: &str, mut is_time: impl FnMut(&Value) -> bool) -> bool {
    let mut process = shop.command(line).stdout(Stdio::piped()).spawn().unwrap();
    let mut events = BufReader::new(process.stdout.take().unwrap())
        .lines()
        .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let is_killed = events.any(|event| event["event"] != "result" && is_time(&event));
    if is_killed {
        process.kill().unwrap();
    }
    assert!(process.wait().unwrap().success() || is_killed, "{:#}", shop.status("one"));
    is_killed
}

#[test]
fn a_kill_in_every_stage_leaves_the_same_result() {
    let (calm, shop) = (shop(), shop());
    calm.start("one", OPTIONS).exits(0);

    // Each process is killed at the first thing that no earlier one has told.
    let (mut told, mut line) = (Vec::new(), shop.starting("one", OPTIONS));
    let mut is_news = |event: &Value| {
        let key = (
            event["stage"].clone(),
            event["event"].clone(),
            event["message"].as_str().unwrap().rsplit(' ').next().unwrap().to_owned(),
        );
        !told.contains(&key) && (told.push(key), true).1
    };
    while kill_when(&shop, &line, &mut is_news) {
        line = "resume one --json".to_owned();
    }
    assert_eq!(result(&shop), result(&calm));
    let stages = "pending analysis analysis_review design design_review coding testing code_review deploy_staging staging_review deploy_production completed";
    assert!(stages.split(' ').all(|stage| told.iter().any(|key| key.0 == stage)), "{told:?}");
}

#[test]
fn a_kill_takes_the_agent_along_and_a_merge_that_has_landed_is_not_repeated() {
    let shop = shop();
    shop.scripts.write("one.coding.1", "count; echo half > log.txt; setsid sleep 600 & echo $! > $scripts/child; kill -9 $(cat $scripts/pipeline); sleep 600");
    shop.git("clone -q --bare . ../origin; git remote add origin ../origin");
    shop.scripts
        .write("../origin/hooks/post-receive", "#!/bin/sh\nkill -9 $(cat $SCRIPTS/pipeline)\n")
        .shell("chmod +x ../origin/hooks/post-receive");
    let life = |line: &str| {
        let mut process = shop.command(line).stdout(Stdio::null()).spawn().unwrap();
        shop.scripts.write("pipeline", &process.id().to_string());
        process.wait().unwrap().code()
    };
    assert_eq!(life(&shop.starting("one", &format!("{OPTIONS} --remote origin"))), None);
    // It counts as running until its last process has been looked for.
    eventually("it is interrupted", || shop.status("one")["activity"] == "interrupted");
    eventually("the agent's child is gone", || !is_alive(&shop.script("child")));
    assert_eq!([(); 3].map(|()| life("resume")), [None, None, Some(0)]);
    for branch in ["main", "staging"] {
        assert_eq!(
            shop.git(&format!("-C ../origin log --first-parent --merges --format=%s {branch}")),
            "Merge gate/one: Add one"
        );
    }
    assert_eq!(shop.git("-C ../origin show main:log.txt"), "turn\nturn");
    shop.assert_is_tidy();
}

#[test]
fn neither_a_lasting_rate_limit_nor_a_crash_loses_work_on_the_branch() {
    let shop = Shop::new();
    shop.scripts.write("coding", "echo half > one.py; exit 75");
    shop.start("one", "--mode trust").exits(4);
    assert_eq!(shop.git("log --format=%s mine..gate/one -- one.py"), "Unfinished: Add one");

    shop.scripts.write("coding", "touch $scripts/working; sleep 600");
    let mut process = shop.command("resume one").stdout(Stdio::null()).spawn().unwrap();
    eventually("the agent works", || shop.world.path("scripts/working").exists());
    process.kill().and_then(|()| process.wait()).unwrap();
    shop.git("update-ref refs/heads/gate/one $(git commit-tree -p gate/one -m 'by hand' gate/one^{tree})");
    shop.scripts.write("coding", CODING);
    shop.pipeline("resume").exits(0).says("They are kept as gate/one-aside-");
    assert_eq!(shop.git("branch --list '*aside*' --format='%(subject)'"), "by hand");
}

/// `cargo test --test end_to_end -- --ignored kills_at_seeded_moments`
#[test]
#[ignore = "a long soak"]
fn kills_at_seeded_moments() {
    let calm = shop();
    calm.start("one", OPTIONS).exits(0);
    let (mut seed, mut kills) = (1_u64, 0);
    for _ in 0..10 {
        let shop = shop();
        let mut line = shop.starting("one", OPTIONS);
        let mut after_a_while = |_: &Value| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (seed >> 62 == 0)
                .then(|| std::thread::sleep(std::time::Duration::from_millis((seed >> 32) % 300)))
                .is_some()
        };
        while kill_when(&shop, &line, &mut after_a_while) {
            (line, kills) = ("resume one --json".to_owned(), kills + 1);
        }
        assert_eq!(result(&shop), result(&calm));
    }
    println!("{kills} kills");
}
