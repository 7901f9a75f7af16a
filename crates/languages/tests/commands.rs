use gate_ecosystem::Invocation;
use std::path::PathBuf;

fn invocations(line: &str) -> Vec<Invocation> {
    gate_languages::all().call_with(Vec::new()).calls_in(line)
}

#[test]
fn scripts_and_tests_are_what_runs_and_not_what_is_read() {
    for (line, expected) in [
        ("python e2e/check.py src/app.py", &["e2e/check.py"][..]),
        ("A=1 timeout 5 python3 -W error 'e2e/my check.py' 2>&1", &["e2e/my check.py"]),
        ("cd e2e && ./run.sh;sh other.sh", &["e2e/./run.sh", "e2e/other.sh"]),
        ("uv run python -m e2e.check", &["e2e/check.py", "e2e/check/__main__.py"]),
        ("pytest -q e2e/test_api.py::test_login", &["e2e/test_api.py"]),
        ("# it's a comment\r\nnode e2e/a.js | tee log", &["e2e/a.js"]),
        ("grep -q 'a;b' src/app.py", &[]),
        ("python -m pytest --cov app.py -k api", &["."]),
        ("python -m unittest discover -s e2e", &["e2e", "e2e.py"]),
    ] {
        let run = |found: Invocation| {
            [found.scripts(), found.test_targets().unwrap_or_default()].concat()
        };
        let paths: Vec<PathBuf> = invocations(line).into_iter().flat_map(run).collect();
        assert_eq!(paths, expected.iter().map(PathBuf::from).collect::<Vec<_>>(), "{line}");
    }
}

#[test]
fn a_variable_holds_for_its_own_command_unless_it_is_exported() {
    let line = "export A=1 && cross-env B='two words' jest --x=y; eslint";
    let names = |found: &Invocation| found.variables.keys().cloned().collect::<String>();
    let found = invocations(line);
    assert_eq!(found.iter().map(names).collect::<Vec<_>>(), ["AB", "A"]);
    assert_eq!(found[0].variables["B"], "two words");
}
