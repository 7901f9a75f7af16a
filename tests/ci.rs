//! `gate check` as CI systems use it.

use crate::support::*;
use serde_json::Value;
use std::fs;

const HOSTILE: &str = "def double(number):\n    print('\\n::add-mask::x\\n  ::error::forged\\n##[error]forged')\n    raise ValueError('<b>&\\x1b[2J\\uffff]]> ``` [a](0) 100%\\n::error::forged')\n";

#[test]
fn the_baseline_and_the_contract_are_the_merge_bases() {
    let world = World::without_runner();
    let project = world.python_project("calc");
    project.commit().shell("git branch -M main && git checkout -qb work");
    project.write("calc.py", RIGHT).commit().shell("git checkout -q main");
    project
        .write("tests/test_later.py", "def test_later():\n    assert False\n")
        .commit()
        .shell("git checkout -q work");
    world.gate("check --workspace calc --base main").exits(0).says("2 passed");
    project.write("calc.py", WRONG).write("gate.toml", "[static]\n").commit();
    world.gate("check --workspace calc --base main").exits(1).says("test_three");

    let clone = |options: &str| {
        Project(world.path("")).shell(&format!(
            "rm -rf clone; git clone -q --depth 1 {options} file://$PWD/calc clone"
        ))
    };
    for options in ["--no-single-branch", ""] {
        clone(options);
        let refused = world
            .gate("check --workspace clone --base origin/main --junit stale.xml")
            .exits(2)
            .says("fetch-depth: 0");
        assert!(world.read("stale.xml").contains("shallow clone"));
        Project(world.path("clone"))
            .shell(refused.stderr.split("Run `").nth(1).unwrap().split('`').next().unwrap());
        world.gate("check --workspace clone --base origin/main").exits(1).says("test_three");
    }
}

#[test]
fn the_actions_step_reports_in_every_format_and_text_stays_text() {
    let world = World::without_runner();
    let project = world.python_project("top/a, b");
    Project(world.path("top")).commit();
    project.write("calc.py", HOSTILE);
    let step = |unlock: &str| {
        let mut step = world.command(repository().join("ci/github-check"));
        step.arg(GATE).envs([
            ("BASE", "HEAD"),
            ("WORKSPACE", "top/a, b"),
            ("UNLOCK", unlock),
            ("REPORTS", "out"),
        ]);
        run(step.env("GITHUB_ACTIONS", "true").env("GITHUB_STEP_SUMMARY", world.path("summary.md")))
    };
    let ran = step("").exits(1).says(": :error::forged");
    let commands: Vec<&str> =
        ran.stdout.lines().filter(|line| line.trim_start().starts_with("::")).collect();
    assert_eq!(commands.len(), 2, "{}", ran.stdout);
    let start = "::error title=gate L3 test-failed,file=a%2C b/";
    assert!(
        commands.iter().all(|line| line.starts_with(start) && line.contains("100%25")),
        "{commands:?}"
    );
    assert!(!ran.stdout.contains("##[") && !ran.stdout.contains('\u{1b}'));

    let read_xml = "import xml.etree.ElementTree as X; [f] = X.parse('out/gate.xml').iter('failure'); print(f.get('type'), f.text)";
    run(world.command("python").args(["-c", read_xml]))
        .exits(0)
        .says("test-failed")
        .says("<b>&\\u{1b}[2J");
    let sarif: Value = serde_json::from_str(&world.read("out/gate.sarif")).unwrap();
    let result = &sarif["runs"][0]["results"][0];
    assert!(
        result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
            .as_str()
            .unwrap()
            .starts_with("a%2C%20b/")
    );
    assert!(result["message"]["text"].as_str().unwrap().contains(r"\[a\](0)"));
    assert_eq!(world.read("summary.md"), world.read("out/gate.md"));
    let render =
        "import markdown_it; print(markdown_it.MarkdownIt().render(open('summary.md').read()))";
    let html = run(world.command("python").args(["-c", render]))
        .exits(0)
        .says("&lt;b&gt;")
        .says("rejected at L3")
        .stdout;
    assert!(!html.contains("<b>") && !html.contains("<a "), "{html}");

    project
        .write("calc.py", RIGHT)
        .write("tests/test_calc.py", "def test_other():\n    assert 1\n");
    step("docs/**\ntests/**\n").exits(0).says("::warning title=gate L3 test-edited");
    assert!(world.read("out/gate.xml").contains("failures=\"0\""));
    world
        .gate("check --workspace top --contract top/absent --sarif /proc/none")
        .exits(2)
        .says("can't write /proc/none");
}

#[test]
fn actionlint_accepts_the_action_and_the_workflow_in_the_docs() {
    let world = World::without_runner();
    let (project, action) = (
        Project(world.path("workflows")),
        fs::read_to_string(repository().join("action.yml")).unwrap(),
    );
    project.write("action.yml", &action);
    project.write(
        ".github/workflows/docs.yml",
        &blocks("docs/ci.md", "yaml")[0].replace("OWNER/gate@main", "./"),
    );
    // It looks only at an action's inputs and outputs, so the steps are also tried as those of a workflow.
    let inputs: String = ["base", "workspace", "unlock", "reports"]
        .map(|name| format!("      {name}:\n        type: string\n"))
        .concat();
    let steps = action.split("  steps:\n").nth(1).unwrap();
    let workflow = format!(
        "on:\n  workflow_call:\n    inputs:\n{inputs}jobs:\n  steps:\n    runs-on: ubuntu-latest\n    steps:\n{steps}"
    );
    project.write(".github/workflows/steps.yml", &workflow).commit().shell("actionlint");
    project.write("action.yml", &action.replace("  unlock:", "  renamed:")).shell("! actionlint");
}

#[test]
fn the_gitlab_example_judges_a_merge_request() {
    let world = World::without_runner();
    let project = world.python_project("calc");
    project.commit().write("calc.py", WRONG).commit();
    let example = &blocks("docs/ci.md", "yaml")[1];
    let script = example.split("  script:\n    - gate").nth(1).unwrap().lines().next().unwrap();
    project.shell(&format!(
        "CI_MERGE_REQUEST_DIFF_BASE_SHA=$(git rev-parse HEAD~1); ! '{GATE}'{script}; grep test_three gate.xml"
    ));
}
