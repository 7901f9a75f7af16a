//! `gate stats`, on a history of real runs whose numbers are known.

use crate::support::*;
use serde_json::{Value, json};
use std::time::SystemTime;

const CONTRACT: &str = "[artifacts]\npaths = ['notes.txt']\n[static]\nlinters = []\n";

fn share(count: u32, of: u32) -> Value {
    json!({ "count": count, "of": of, "rate": (of > 0).then(|| f64::from(count) / f64::from(of)) })
}

/// The named fields of each row.
fn rows(table: &Value, fields: &[&str]) -> Value {
    table
        .as_array()
        .unwrap()
        .iter()
        .map(|row| fields.iter().map(|field| row[field].clone()).collect::<Value>())
        .collect()
}

#[test]
fn the_figures_are_those_of_the_history() {
    let world = World::new();
    let start = |id: &str, labels: &str| {
        let project = world.project(id, CONTRACT);
        world.gate(&format!("dispatch {id} --workspace {id} {labels}")).exits(0);
        project
    };
    let submit = |project: &Project, script: &str, exit: i32| {
        project.shell(script);
        world.gate(&format!("submit {}", project.0.file_name().unwrap().display())).exits(exit);
    };
    let (good, broken) =
        ("echo text > notes.txt; rm -f *.py", "echo text > notes.txt; echo 'def f(:' >");

    submit(&start("one", "--label agent=a --label Model=Large"), good, 0);
    start("idle", "--label agent=a");
    // It fails L2, falls back to L1, which is not past that hint, and passes.
    let three = start("three", "--label agent=a");
    submit(&three, &format!("{broken} a.py"), 1);
    submit(&three, "rm notes.txt", 1);
    // The same work twice, of which the second is judged without a run.
    let stuck = start("stuck", "--label agent=b");
    submit(&stuck, "touch other", 1);
    submit(&stuck, "true", 1);

    let middle = humantime::format_rfc3339_nanos(SystemTime::now());
    submit(&three, good, 0);
    submit(&stuck, &format!("{broken} b.py"), 1);
    // An error is no try, so this passes at its first.
    let unlucky = world.unjudgeable_project("unlucky");
    submit(&unlucky, "true", 3);
    submit(&unlucky, "rm work.js; touch other", 0);
    let flaky = world.python_project("flaky");
    let test = "import subprocess\n\n\ndef test_luck():\n    assert subprocess.call(['python', 'flaky.py']) == 0\n";
    flaky.write("calc.py", RIGHT).write("tests/test_luck.py", test);
    flaky.shell(&format!("cp '{}/gate-selftests/bases/flaky.py' .", repository().display()));
    let signals = world.path("signals").display().to_string();
    let sandbox = format!("sandbox.env.SIGNALS = '{signals}'\nsandbox.read = ['{signals}']");
    flaky
        .write("gate.toml", &format!("{sandbox}\n{TESTS_CONTRACT}"))
        .commit()
        .shell("mkdir ../signals");
    world.gate("dispatch flaky --workspace flaky --wait").exits(0);
    submit(
        &flaky,
        "touch other; mkfifo ../signals/flake; timeout 120 sh -c 'echo > ../signals/flake' >/dev/null 2>&1 &",
        0,
    );
    for line in ["sound one", "sound flaky", "escaped flaky --note wrong", "sound three"] {
        world.gate(&format!("audit {line}")).exits(0);
    }

    let stats =
        |options: &str| world.gate(format!("stats --json {options}").trim()).exits(0).json();
    let all = stats("");
    assert_eq!(all["tasks"], 5);
    assert_eq!(all["verdicts"], json!({ "passed": 4, "failed": 5, "errors": 1 }));
    assert_eq!(all["first_try"], share(3, 5));
    assert_eq!(
        rows(&all["attempts_until_verified"], &["attempts", "tasks"]),
        json!([[1, 3], [3, 1]])
    );
    assert_eq!(all["mean_attempts"], 1.5);
    assert_eq!(
        rows(&all["layers"], &["layer", "runs", "rejections", "errors"]),
        json!([["L1", 8, 3, 0], ["L2", 7, 2, 1], ["L3", 1, 0, 0]])
    );
    assert_eq!(
        all["flaky_tests"],
        json!([{ "test": "tests/test_luck.py::test_luck", "project": "flaky", "count": 1 }])
    );
    assert_eq!(
        rows(&all["failures"], &["code", "count", "tasks", "example_task_id"]),
        json!([["artifact-missing", 3, 2, "stuck"], ["syntax-error", 2, 2, "stuck"]])
    );
    assert_eq!(rows(&all["errors"], &["code", "count"]), json!([["tool-missing", 1]]));
    assert_eq!(
        rows(&all["hints"], &["code", "given", "got_past"]),
        json!([["artifact-missing", 3, share(2, 3)], ["syntax-error", 2, share(0, 1)]])
    );
    assert_eq!([&all["escapes"], &all["escapes_with_warnings"]], [&share(1, 3), &share(1, 1)]);
    let passed = all["periods"]
        .as_array()
        .unwrap()
        .iter()
        .map(|period| period["verdicts"]["passed"].as_u64().unwrap());
    assert_eq!(passed.sum::<u64>(), 4);

    let tasks = ["one", "three", "stuck", "unlucky", "flaky"]
        .map(|id| world.gate(&format!("status {id} --json")).json());
    let layers = tasks
        .iter()
        .flat_map(|task| task["attempts"].as_array().unwrap())
        .flat_map(|verdict| verdict["layers"].as_array().unwrap());
    let mut times: Vec<u64> = layers
        .filter(|layer| layer["layer"] == "L2")
        .map(|layer| layer["duration_ms"].as_u64().unwrap())
        .collect();
    times.sort_unstable();
    assert_eq!(
        rows(&all["layers"], &["total_ms", "median_ms", "p95_ms"])[1],
        json!([times.iter().sum::<u64>(), times[3], times[6]])
    );

    for (options, tasks, first_try, mean) in [
        ("--label agent=a".to_owned(), 2, share(1, 2), json!(2.0)),
        ("--label AGENT=A --label model=large".to_owned(), 1, share(1, 1), json!(1.0)),
        ("--label project=stuck --since 1h".to_owned(), 1, share(0, 1), Value::Null),
        (format!("--until {middle}"), 3, share(1, 3), json!(1.0)),
        (format!("--since {middle}"), 4, share(2, 2), json!(5.0 / 3.0)),
        ("--until 2020-01-01".to_owned(), 0, share(0, 0), Value::Null),
    ] {
        let some = stats(&options);
        assert_eq!(
            [&some["tasks"], &some["first_try"], &some["mean_attempts"]],
            [&json!(tasks), &first_try, &mean],
            "{options}"
        );
    }
    world
        .gate("stats")
        .exits(0)
        .says("60%, 3 of 5")
        .says("1.50 on average (3 in 1, 1 in 3)")
        .says("33%, 1 of 3 audited");
    world.gate("stats --since yesterday").exits(2).says("is no time");
    world.gate("stats --since 1h --until 2h").exits(2).says("ends before it begins");
    world.gate("stats --label agent").exits(2).says("KEY=VALUE");
    world.gate("dispatch bad --workspace one --label a=1 --label A=2").exits(2).says("given twice");
}
