//! Several suites, and their builds, through the daemon and `gate check`.

use crate::support::*;

fn project(world: &World) -> Project {
    let project = Project(world.path("shop"));
    let base = repository().join("gate-selftests/bases/suites");
    project.write("README.md", "A shop.\n").shell(&format!(
        "cp -r '{0}/base/.' '{0}/solution/.' . && cp '{0}/contract.toml' gate.toml",
        base.display()
    ));
    project.commit();
    project
}

#[test]
fn the_brief_the_verdict_and_the_reports_show_each_suite() {
    let world = World::new();
    let project = project(&world);
    world
        .gate("dispatch shop --workspace shop --contract shop/gate.toml --wait")
        .exits(0)
        .says("The suite `backend`: Run the tests with `cd backend && python -m pytest`")
        .says("frontend: 2 passed, 0 failed");

    project.write("frontend/src/label.js", "exports.label = () => 'free';\n");
    let verdict = world.gate("submit shop --json").exits(1).json();
    let suites = &verdict["layers"][1]["suites"];
    assert_eq!([&suites[0]["name"], &suites[0]["status"]], ["backend", "passed"]);
    assert_eq!([&suites[1]["name"], &suites[1]["status"]], ["frontend", "failed"]);
    assert_eq!([&verdict["tests"]["passed"], &verdict["tests"]["failed"]], [3, 1]);
    world.gate("logs shop").says("backend: tests").says("frontend: tests");

    world.gate("check --workspace shop --junit junit.xml --markdown summary.md").exits(1).says("✓ backend").says("✗ frontend");
    let junit = world.read("junit.xml");
    assert!(junit.contains(r#"tests="3" failures="1""#) && junit.contains("L3 tests: frontend"), "{junit}");
    assert!(world.read("summary.md").contains("  - `frontend`: failed"));
}

#[test]
fn a_build_runs_again_only_when_its_inputs_change() {
    let world = World::new();
    let project = project(&world);
    let is_built_for = |id: &str, path: &str, text: &str| {
        world.gate(&format!("dispatch {id} --workspace shop --contract shop/gate.toml --wait")).exits(0);
        project.write(path, text);
        world.gate(&format!("submit {id}")).exits(0);
        world.gate(&format!("logs {id}")).stdout.contains("frontend: build")
    };
    assert!(!is_built_for("prose", "README.md", "A small shop.\n"));
    assert!(!is_built_for("test", "frontend/test/more.test.js", "require('node:test')('loads', () => require('../lib/label.js'));\n"));
    assert!(is_built_for("source", "frontend/src/label.js", "exports.label = (n) => n + '% off';\n"));

    project.shell("echo 'build_inputs = [\"src\"]' >> gate.toml");
    assert!(!is_built_for("elsewhere", "backend/tax.py", "RATE = 19\n"));
    assert!(is_built_for("listed", "frontend/src/other.js", "exports.other = 1;\n"));
}

#[test]
fn a_folder_that_is_not_there_is_refused_at_dispatch() {
    let world = World::without_runner();
    project(&world).shell("sed -i 's/dir = \"backend\"/dir = \"Backend\"/' gate.toml");
    world.gate("check --workspace shop --contract shop/gate.toml").exits(2).says("`dir` names Backend");
}
