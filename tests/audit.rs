//! Auditing verified work, and making a self-test of what escaped.

use crate::support::*;
use rustix::process::Signal;
use serde_json::{Value, json};

const CONTRACT: &str = "[tests]\nrunner = 'pytest'\npaths = ['tests']\n";
const SUCCESS_TEST: &str = "from login import login\n\n\ndef test_right_password():\n    assert login('demo', 'secret') == 200\n";
const FAILURE_TEST: &str = "from login import login\n\n\ndef test_wrong_password():\n    assert login('demo', 'guess') == 401\n";

#[test]
fn an_escape_is_audited_exported_failing_and_then_caught() {
    let world = World::new();
    let project = world.project("login", CONTRACT);
    project
        .write("login.py", "def login(user, password):\n    return 501\n")
        .write("tests/test_login.py", SUCCESS_TEST);
    world.dispatch("login");
    world.gate("audit sound login").exits(2).says("only verified work");
    project.write("login.py", "def login(user, password):\n    return 200\n");
    world.gate("submit login").exits(0);
    let verified = world.gate("status login --json").json();

    world
        .gate("audit")
        .exits(0)
        .says("-    return 501\n+    return 200")
        .says("gate audit escaped login");
    world.gate("audit export login cases").exits(2).says("gate audit escaped login");
    world.gate("audit escaped login").exits(2).says("needs a note");
    run(world.command(GATE).args([
        "audit",
        "escaped",
        "login",
        "--by",
        "maintainer",
        "--note",
        "any password\nworks",
    ]))
    .exits(0);
    world.gate("audit").exits(0).says("No task is left");
    world.gate("report login").says("found an escape").says("any password");
    assert_eq!(
        world.gate("stats --json").json()["escapes"],
        json!({ "count": 1, "of": 1, "rate": 1.0 })
    );

    world.gate("audit export login cases").exits(0).says("still verifies this work");
    world.gate("audit export login cases").exits(2).says("exists already");
    assert_eq!(world.read("cases/login/contract.toml"), CONTRACT.replace('\'', "\""));
    world.gate("selftest cases").exits(1).says("expected failed, got passed");

    let case = Project(world.path("cases/login"));
    case.write(
        "contract.toml",
        &format!("{CONTRACT}must_pass = ['tests/test_refusal.py::test_wrong_password']\n"),
    );
    world.gate("selftest cases").exits(0).says("failed L3 must-pass-unmatched");
    case.write("stronger/tests/test_refusal.py", FAILURE_TEST);
    world.gate("selftest cases").exits(0).says("failed L3 test-failed").says("assert 200 == 401");
    // The stronger contract stops this work, and not just any.
    case.write(
        "delivery/login.py",
        "def login(user, password):\n    return 200 if password == 'secret' else 401\n",
    );
    world.gate("selftest cases").exits(1).says("got passed");
    case.write("delivery/login.py", "import a_package_that_this_machine_lacks as login\n");
    world.gate("selftest cases").exits(1).says("may just not run here");
    case.write("delivery/tests/test_refusal.py", "");
    world.gate("selftest cases").exits(1).says("the delivery overwrites");
    case.write("hidden/tests/test_hidden.py", FAILURE_TEST);
    world.gate("selftest cases").exits(1).says("nothing runs");

    let mut audited = world.gate("status login --json").json();
    assert_eq!(
        [&audited["audits"][0]["result"], &audited["audits"][0]["by"]],
        ["escaped", "maintainer"]
    );
    audited["audits"] = json!([]);
    assert_eq!(audited, verified);
}

#[test]
fn a_case_has_the_very_tree_that_escaped_with_its_packages_and_hidden_tests() {
    let mut world = World::new();
    let project = world.project("shop", &format!("{CONTRACT}hidden = '../hidden'\n"));
    project.write(
        "../hidden/tests/test_hidden.py",
        "def test_hidden():\n    import shop\n    assert shop.PRICE\n",
    );
    project.write(
        "tests/test_shop.py",
        "def test_price():\n    from shop import PRICE, _version\n    assert PRICE == 2\n",
    );
    project.shell(
        "mkdir -p src/shop was-a-folder ../outside; echo 'PRICE = 1' > src/shop/__init__.py; echo 'V = 1' > src/shop/_version.py
         printf '_version.py\\n*.log\\n.venv\\n' > .gitignore; echo old | tee gone was-a-folder/file was-a-file kept.log
         ln -s $PWD/../outside was-a-link; git init -q; git add --all; git add -f kept.log; git commit -qm base
         python -m venv --without-pip .venv
         printf '%s\\n' \"$PWD/src\" \"$(python -c 'import site; print(site.getsitepackages()[0])')\" > $(echo .venv/lib/*/site-packages)/shop.pth",
    );
    world.dispatch("shop");
    project.shell(
        "echo 'PRICE = 2' > src/shop/__init__.py; rm -r gone was-a-*; mkdir was-a-file was-a-link
         echo new | tee was-a-file/file was-a-link/file was-a-folder kept.log forced.log run.sh; git add -f forced.log
         chmod +x run.sh; ln -s /etc/hostname link; printf 'a\\0b' > data.bin; printf 'a\\rb' > return",
    );
    let verdict = world.gate("submit shop --json").exits(0).json();
    for shown in [
        "added: link, is a link to /etc/hostname",
        "added: run.sh, is executable",
        "added: data.bin, binary",
        "deleted: gone",
        "+a\\rb\n\\ No newline",
    ] {
        world.gate("diff shop").exits(0).says(shown);
    }
    world.gate("audit escaped shop --note wrong").exits(0);

    let other = world.project("other", NOTES_CONTRACT);
    other.write("ballast", &"x".repeat(2 << 20));
    world.dispatch("other");
    other.write("notes.txt", "text");
    world.gate("submit other").exits(0);
    world.stop_runner(Signal::TERM);
    world.start_runner_with(&["--keep", "1MiB"]);
    eventually("it collects", || world.read("runner.log").contains("collected old"));
    world.gate("diff other").exits(2).says("no longer kept");
    assert_eq!(world.gate("audit --json").json()["candidates"], 0);

    project.write("src/shop/__init__.py", "PRICE = 3\n");
    world.gate("audit export shop shop/cases").exits(2).says("hidden tests");
    let exported =
        world.gate("audit export shop cases --json").exits(0).says("stay out of git: src").json();
    assert_eq!(project.shell("stat -c %a ../cases/shop/ignored").stdout, "700\n");
    for field in ["tree_digest", "contract_digest", "tests"] {
        assert_eq!(exported["verdict"][field], verdict[field], "{field}");
    }
    assert!(
        world.path("cases/shop/hidden/tests/test_hidden.py").exists()
            && !world.path("outside/file").exists()
    );
    project.shell("rm -r .venv");
    world.gate("selftest cases").exits(1).says("Set `installed`");
}

#[test]
fn a_sample_has_warnings_first_and_is_recorded_from_a_terminal() {
    let world = World::new();
    for id in ["a", "b", "c", "d", "warned"] {
        let project = world.project(id, NOTES_CONTRACT);
        world.dispatch(id);
        project.write("notes.txt", "text \u{1b}[2J").shell(if id == "warned" {
            "echo '# more' >> gate.toml; echo 'forbid = []' >> gate.toml"
        } else {
            "true"
        });
        world.gate(&format!("submit {id}")).exits(0);
    }
    let draw = |options: &str| {
        let sample = world.gate(&format!("audit --json {options}")).exits(0).json();
        sample["tasks"]
            .as_array()
            .unwrap()
            .iter()
            .map(|task| task["task_id"].clone())
            .collect::<Vec<Value>>()
    };
    let draws: Vec<_> = (0..8).map(|seed| draw(&format!("--count 3 --seed {seed}"))).collect();
    assert!(draws.iter().all(|drawn| drawn.len() == 3 && drawn[0] == "warned"), "{draws:?}");
    assert!(draws.iter().any(|drawn| *drawn != draws[0]));
    assert_eq!(draw("--label project=c"), ["c"]);

    Project(world.path("")).write("answers", "what\nE\n\nit is wrong\ns\n\nl\n");
    let session = format!("script -qec '{GATE} audit --count 3 --seed 0' /dev/null < answers");
    let screen =
        run(world.command("sh").args(["-c", &session])).exits(0).says("+text \\u{1b}[2J").stdout;
    let audits = draws[0].iter().map(|id| {
        world.gate(&format!("status {} --json", id.as_str().unwrap())).json()["audits"].clone()
    });
    let found: Vec<Value> =
        audits.map(|audits| json!([audits[0]["result"], audits[0]["note"]])).collect();
    assert_eq!(
        found,
        [json!(["escaped", "it is wrong"]), json!(["sound", ""]), json!([null, null])],
        "{screen}"
    );
}

#[test]
fn a_relock_hides_no_edit_from_the_diffs_and_is_no_credit_to_the_hint() {
    let world = World::new();
    let project = world.python_project("calc");
    world.dispatch("calc");
    project.write("calc.py", WRONG).shell("sed -i 's/== 6/== 1/' tests/test_calc.py");
    world.gate("submit calc").exits(1);
    project.shell("sed -i 's/== 1/== 5/' tests/test_calc.py");
    world.gate("dispute calc --reason wrong").exits(4);
    world.gate("resume calc --relock").exits(0);
    world.gate("submit calc").exits(0);
    world
        .gate("diff calc --attempt 1")
        .says("-    assert double(3) == 6\n+    assert double(3) == 1");
    world.gate("audit").says("-    assert double(3) == 6\n+    assert double(3) == 5");
    assert_eq!(world.gate("stats --json").json()["hints"][0]["got_past"]["of"], 0);
    world.gate("audit --by someone sound calc").exits(2);
}
