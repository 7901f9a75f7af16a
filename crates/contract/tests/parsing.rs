use gate_contract::{BriefFacts, Contract, ContractError, Layer, ReservedVariables};

const WHOLE: &str = r#"
description = "Reject expired tokens"

[artifacts]
paths = ["src/login.py"]
min_lines = { "src/login.py" = 20 }
forbid = ["migrations/**"]

[static]
linters = ["ruff"]
exclude = ["templates"]

[tests]
runner = "pytest"
paths = ["tests"]
args = ["-m", "not slow"]
must_pass = ["tests/test_auth.py"]
unlock = ["tests/test_old.py"]
hidden = "../hidden"
timeout = "5m"

[integration]
command = """
python e2e/check.py
"""
lock = ["e2e"]

[integration.services.api]
command = "python -m app --port $PORT_API"
ready = "/health"

[[checks]]
name = "types"
command = "mypy `ls src`"

[retries]
L3 = 5

[sandbox]
prepare = "make locales"
memory = "4GiB"
env = { APP_KEY = "not for the brief" }
read = ["/opt/fixtures"]
"#;

fn try_parse(name: &str, text: &str) -> Result<Contract, ContractError> {
    Contract::parse(name, text, &ReservedVariables::new(&["TOOL_HOME"], &["ACTIVE_TOOL"]))
}

fn parse(text: &str) -> Contract {
    try_parse("gate.toml", text).unwrap_or_else(|error| panic!("{error}"))
}

#[test]
fn format_and_line_ends_do_not_change_a_contract() {
    let contract = parse(WHOLE);
    let as_json = serde_json::to_string_pretty(&contract).unwrap();
    for text in [WHOLE, &as_json] {
        for saved in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            assert_eq!(parse(&saved), contract);
            assert_eq!(parse(&saved).digest(), contract.digest());
        }
    }
    assert_ne!(parse(&WHOLE.replace("L3 = 5", "L3 = 4")).digest(), contract.digest());
}

#[test]
fn one_suite_is_the_same_as_a_table_and_in_a_list() {
    assert_eq!(
        parse("[[tests]]\nrunner = 'go'").digest(),
        parse("[tests]\nrunner = 'go'").digest()
    );
}

#[test]
fn a_suites_paths_start_at_its_folder() {
    let contract = parse(
        "[tests]\ndir = './app/[id]/'\npaths = ['*.test.js']\nmust_pass = ['a.test.js', 'app/[id]/b.test.js']",
    );
    let suite = contract.tests[0].with_full_paths();
    assert!(
        suite.paths[0].matches("app/[id]/a.test.js".as_ref())
            && !suite.paths[0].matches("app/i/a.test.js".as_ref())
    );
    assert_eq!(suite.must_pass.unwrap(), ["app/[id]/a.test.js", "app/[id]/b.test.js"]);
}

#[test]
fn only_configured_layers_count() {
    assert_eq!(parse(WHOLE).layers(), Layer::ALL);
    assert_eq!(parse("[tests]").layers(), [Layer::L2, Layer::L3]);
    assert_eq!(
        parse("[[checks]]\nname = 'a'\ncommand = 'a'\nlayer = 'L4'").layers(),
        [Layer::L2, Layer::L4]
    );
}

#[test]
fn an_error_points_at_its_line_and_names_the_fix() {
    for (text, line, words) in [
        ("\n[test]\n", 2, "Did you mean `tests`?"),
        ("[tests]\nPaths = []\n", 2, "Did you mean `paths`?"),
        ("[tests]\nmust-pass = []\n", 2, "Did you mean `must_pass`?"),
        ("[tests]\n\nforbid = []\n", 3, "`forbid` belongs under [artifacts]"),
        ("[tests]\ndescription = ''\n", 2, "belongs at the top level"),
        ("[tests]\nrunner = 'PyTest'\n", 2, "Did you mean `pytest`?"),
        ("[tests]\npaths = 'tests'\n", 2, "such as [\"tests\"]"),
        ("[tests]\npaths = [\n'a',\n'../b',\n]\n", 4, "stay inside it"),
        ("[tests]\npaths = ['tests\\unit']\n", 2, "write `tests/unit`"),
        ("[tests]\npaths = ['a[']\n", 2, "is not a glob"),
        ("[tests]\ntimeout = 10\n", 2, "such as \"10m\""),
        ("[tests]\ntimeout = '10'\n", 2, "unit of time"),
        ("[tests]\ntimeout = '0s'\n", 2, "more than zero"),
        ("[tests]\n[tests]\n", 2, "Merge the two"),
        ("[tests]\nrunner = pytest\n", 2, "in straight quotes"),
        ("tests = 'pytest'\n", 1, "must be a table"),
        ("[[tests]]\nname = 'a'\n[[tests]]\nname = 'a'\n", 3, "a name of its own"),
        ("[[tests]]\nname = 'a'\n[[tests]]\nname = 'b'\nDir = 'b'\n", 5, "Did you mean `dir`?"),
        ("[[tests]]\nname = 'a'\n[[tests]]\nname = 'b'\nrunner = 'tap'\n", 5, "needs a `command`"),
        ("[tests]\ndir = '../other'\n", 2, "stay inside it"),
        ("[tests]\ndir = 'packages/*'\n", 2, "must name one folder"),
        ("[tests]\n\nbuild_inputs = ['src']\n", 3, "needs a `build`"),
        ("[tests]\n\nservices = ['db']\n", 3, "no service `db`"),
        ("[tests]\n[retries]\nL3 = -1\n", 3, "whole number"),
        ("[artifacts.min_lines]\nok = 1\n'/etc/passwd' = 1\n", 3, "relative to the workspace"),
        ("\n[integration]\nlock = []\n", 2, "needs a `command`"),
        ("[integration]\ncommand = ' '\n", 2, "would always pass"),
        (
            "[integration]\ncommand = 'a'\n[integration.services.a]\ncommand = 'a'\nready = 'http://a/'\n",
            5,
            "only the path",
        ),
        (
            "[integration]\ncommand = 'a'\nservices.a-b.command = 'a'\nservices.a_b.command = 'a'\n",
            4,
            "both use PORT_A_B",
        ),
        ("[tests]\n[sandbox]\nmemory = '4'\n", 3, "with a unit"),
        ("[tests]\n[sandbox]\nread = ['data']\n", 3, "absolute paths"),
        ("{\n\"tests\": {\n\"pths\": []\n}\n}", 3, "Did you mean `paths`?"),
        ("{\n\"tests\": {},\n\"tests\": {}\n}", 3, "stands twice"),
        ("{\n\"tests\": {\"paths\" []}\n}", 2, "invalid JSON"),
    ] {
        let error = try_parse("gate.toml", text).unwrap_err();
        assert_eq!(error.line(), Some(line), "{error}");
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn an_error_reads_like_a_compilers() {
    insta::assert_snapshot!(try_parse("gate.toml", "[tests]\n  runer = \"pytest\"\n").unwrap_err());
}

#[test]
fn a_contract_that_checks_nothing_is_refused() {
    for text in ["", "{}", "description = 'a'", "[artifacts]\npaths = []\n[retries]\nL1 = 1"] {
        assert_eq!(
            try_parse("gate.toml", text).unwrap_err().message,
            "this contract checks nothing"
        );
    }
}

#[test]
fn the_brief_tells_every_rule() {
    let facts = BriefFacts {
        submits_on_stop: false,
        task_id: "auth",
        workspace: "/project",
        suites: vec![gate_contract::SuiteFacts {
            command: Some("python -m pytest tests".to_owned()),
            locked_files: 3,
        }],
        default_linters: vec!["ruff", "eslint if the project configures it"],
        locked_scripts: vec!["e2e/check.py".to_owned()],
    };
    insta::assert_snapshot!(gate_contract::brief(&parse(WHOLE), &facts));
}

#[test]
fn pass_env_takes_only_names_that_the_gate_does_not_set() {
    for (name, complaint) in [
        ("A=b", "takes the names"),
        ("AWS_*", "takes the names"),
        ("", "takes the names"),
        ("PATH", "where tools are"),
        ("TOOL_HOME", "where tools are"),
        ("ACTIVE_TOOL", "sets it for each command"),
        ("TMPDIR", "sets it for each command"),
        ("GATE_TOKEN", "reach the gate"),
        ("FIXED", "in both"),
    ] {
        let text =
            format!("[static]\n[sandbox]\nenv = {{ FIXED = 'a' }}\npass_env = ['FINE', '{name}']");
        let error = try_parse("gate.toml", &text).unwrap_err().to_string();
        assert!(error.contains(complaint) && error.contains("gate.toml:4"), "{error}");
    }
}
