//! The board in a real browser, who may read it, and the metrics and logs that are for machines.

use crate::support::*;
use rustix::process::Signal;
use serde_json::{Value, json};

const MARKUP: &str = "<img src=x onerror=alert(1)><script>alert(2)</script></pre><marquee>";

fn board_url(world: &World) -> String {
    world.gate("ui --json").exits(0).json()["url"].as_str().unwrap().to_owned()
}

/// The status, and the headers with the body.
fn curl(world: &World, arguments: &[&str]) -> (u16, String) {
    let mut curl = world.command("curl");
    let answer =
        run(curl.args(["--silent", "--include", "--noproxy", "*", "--path-as-is"]).args(arguments))
            .exits(0)
            .stdout;
    (answer.split(' ').nth(1).unwrap().parse().unwrap(), answer)
}

#[test]
fn a_browser_sees_a_task_go_from_rejected_to_verified_and_markup_stays_text() {
    let world = World::new();
    let tests = format!(
        "import pytest\nfrom calc import double\n\n\n@pytest.mark.parametrize('name', ['{MARKUP}'])\n\
         def test_three(name):\n    print('printed', name)\n    assert double(3) == 6, name\n"
    );
    let project = world.python_project("calc");
    project
        .write("tests/test_calc.py", &tests)
        .write("gate.toml", &format!("description = '{MARKUP}'\n{TESTS_CONTRACT}"));
    Project(world.path(""))
        .write("wrong.py", &format!("{WRONG}# written {MARKUP}\n"))
        .write("right.py", RIGHT);
    run(world.command(GATE).args([
        "dispatch",
        "calc",
        "--workspace",
        "calc",
        "--label",
        &format!("agent={MARKUP}"),
    ]))
    .exits(0);
    project.write("<img src=x>.txt", "text");
    world.project("stuck", NOTES_CONTRACT);
    world.dispatch("stuck");
    world.gate("dispute stuck --reason impossible").exits(4);

    let chromium = project.shell("command -v chromium").stdout;
    let mut node = world.command("node");
    node.arg(repository().join("tests/board.cjs")).args([
        chromium.trim(),
        GATE,
        &board_url(&world),
    ]);
    let seen =
        run(node.env("NODE_PATH", repository().join(".tools/node/node_modules"))).exits(0).json();

    assert_eq!(
        [&seen["loads"], &seen["problems"], &seen["foreign"]],
        [&json!(3), &json!([]), &json!([])]
    );
    assert_eq!(seen["order"], json!(["state-escalated", "state-verified"]));
    assert_eq!(seen["isBriefOpen"], true);
    let text = |when: &str, page: &str| {
        assert_eq!(seen[when][page]["planted"], 0, "{when} {page}");
        seen[when][page]["text"].as_str().unwrap()
    };
    for shown in [
        format!("test_three[{MARKUP}]"),
        format!("printed {MARKUP}"),
        format!("+# written {MARKUP}"),
        "<img src=x>.txt".into(),
        "L2 static".into(),
    ] {
        assert!(text("rejected", "task").contains(&shown), "no {shown:?} in {seen:#}");
    }
    assert!(text("rejected", "list").contains(&format!("test_three[{MARKUP}]")));
    assert!(text("rejected", "stats").contains("test-failed"));
    assert!(
        text("verified", "task").contains("+    return number * 2")
            && text("verified", "task").contains("rejected at L3")
    );
    assert!(text("verified", "list").contains(MARKUP));
}

#[test]
fn the_board_only_reads_and_only_with_its_token_and_under_its_own_name() {
    let mut world = World::new();
    world.project("secret-task", NOTES_CONTRACT);
    let task_token = world.dispatch("secret-task")["task_token"].as_str().unwrap().to_owned();
    let url = board_url(&world);
    let (origin, token) = url.trim_end_matches('/').rsplit_once('/').unwrap();
    assert!(origin.starts_with("http://127.0.0.1:"));

    for page in
        ["", "stats", "task/secret-task", "board.css", "live.js"].map(|page| format!("{url}{page}"))
    {
        let (status, answer) = curl(&world, &[&page]);
        assert!(
            status == 200
                && answer.contains("default-src 'none'")
                && answer.contains("no-referrer"),
            "{answer}"
        );
        assert_eq!(curl(&world, &["-X", "POST", &page]).0, 405);
        assert_eq!(curl(&world, &["-H", "Host: localhost:9", &page]).0, 200);
        for host in
            ["rebound.example", "localhost.rebound.example", "127.0.0.1.rebound.example:80", ""]
        {
            assert!(
                matches!(curl(&world, &["-H", &format!("Host:{host}"), &page]).0, 400 | 403),
                "{host}"
            );
        }
    }
    for wrong in ["", "open", "metrics", "open/..", &token[1..], &task_token] {
        for page in ["", "/", "/stats", "/events", "/task/secret-task"] {
            let (status, answer) = curl(&world, &[&format!("{origin}/{wrong}{page}")]);
            assert!(status == 401 && !answer.contains(token), "{wrong}{page}: {answer}");
        }
    }
    assert_eq!(curl(&world, &[&format!("{url}task/absent")]).0, 404);
    assert!(
        curl(&world, &[&format!("{url}stats?since=%22%3E%3Cb%3E")])
            .1
            .contains("&#34;&#62;&#60;b&#62;")
    );
    for line in
        ["ui", "stats", "audit", "audit sound secret-task", "audit export secret-task cases"]
    {
        run(world.command(GATE).args(line.split(' ')).env("GATE_TOKEN", &task_token))
            .exits(2)
            .says("can only submit");
    }

    Project(world.path(""))
        .write("browser", "#!/bin/sh\necho \"$1\" > draft && mv draft opened\n")
        .shell("chmod +x browser");
    run(world.command(GATE).arg("ui").env("BROWSER", world.path("browser"))).exits(0).says(&url);
    eventually("the browser is started", || world.path("opened").exists());
    let opened = world.read("opened");
    assert!(!opened.contains(token) && curl(&world, &[opened.trim()]).1.contains(token));
    assert_eq!(curl(&world, &[opened.trim()]).0, 401);

    world.stop_runner(Signal::TERM);
    assert!(!world.read("runner.log").contains(token));
    run(world.command(RUNNER).args(["--board", "0.0.0.0:0"])).exits(2).says("loopback");
    world.start_runner(1);
    assert!(!board_url(&world).contains(token));
}

#[test]
fn prometheus_reads_the_metrics_and_each_log_line_is_json() {
    let world =
        World::with_options(&["--jobs", "1", "--board", "localhost:0", "--log-format", "json"]);
    let notes = world.project("notes", NOTES_CONTRACT);
    world.dispatch("notes");
    notes.write("other.txt", "text");
    world.gate("submit notes").exits(1);
    notes.write("notes.txt", "text");
    world.gate("submit notes").exits(0);
    let log = || {
        world
            .read("runner.log")
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect::<Vec<Value>>()
    };
    let url = format!("http://{}/metrics", log()[0]["address"].as_str().unwrap());
    let scrape = |token: &str| {
        curl(&world, &["-H", &format!("Authorization: Bearer {}", token.trim()), &url])
    };
    assert_eq!(scrape("wrong").0, 401);
    let samples = || {
        notes.write(
            "../scraped",
            scrape(&world.read("home/metrics.token")).1.split_once("\r\n\r\n").unwrap().1,
        );
        let script = "import json; from prometheus_client.openmetrics.parser import text_string_to_metric_families as parse\n\
                      print(json.dumps({' '.join([s.name, *s.labels.values()]): int(s.value) for f in parse(open('scraped').read()) for s in f.samples}))";
        run(world.command("python").args(["-c", script])).exits(0).json()
    };
    assert_eq!(samples()["gate_tasks verified"], 1);

    world.unjudgeable_project("broken");
    world.gate("submit broken").exits(3);
    for id in ["busy", "queued"] {
        let project = world.project(id, &waiting_contract(&world.path("signals")));
        world.dispatch(id);
        project.write("work.txt", "text");
        world.gate(&format!("submit {id} --no-wait")).exits(0);
    }
    world.await_the_waiting_command();
    eventually("the last run is counted", || samples()["gate_runs_total"] == 4);
    let samples = samples();
    for (name, value) in [
        ("gate_queue_length", 1),
        ("gate_runs_active", 1),
        ("gate_tasks running", 1),
        ("gate_tasks pending", 0),
        ("gate_verdicts_total passed", 1),
        ("gate_verdicts_total failed", 1),
        ("gate_verdicts_total error", 1),
        ("gate_rejections_total L1 artifact-missing", 1),
        ("gate_errors_total L2 tool-missing", 1),
        ("gate_layer_duration_seconds_count L1", 3),
    ] {
        assert_eq!(samples[name], value, "{name} in {samples:#}");
    }

    let log = log();
    assert!(
        log.iter().all(|line| line["task"].is_string() == line["attempt"].is_u64()),
        "{log:#?}"
    );
    let of_notes = log.iter().filter(|line| line["task"] == "notes" && line["attempt"] == 1);
    let messages: Vec<_> = of_notes
        .map(|line| {
            [&line["message"], &line["code"]].map(|text| text.as_str().unwrap_or("")).join(" ")
        })
        .collect();
    assert_eq!(
        messages,
        [
            "submitted ",
            "verifying ",
            "the run did not pass artifact-missing",
            "rejected ",
            "running "
        ]
    );
}
