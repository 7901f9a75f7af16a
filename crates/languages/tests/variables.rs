//! The variables that the languages reserve.

use std::collections::BTreeSet;

const PYTHON_CLIENT: &str = include_str!("../../../clients/python/src/gate_client/_variables.py");

#[test]
fn the_python_client_has_the_same_tool_variables() {
    let (_, rest) = PYTHON_CLIENT.split_once("TOOL_VARIABLES = (").unwrap();
    let (list, _) = rest.split_once("\n)").unwrap();
    let in_the_client: BTreeSet<&str> = list.split('"').skip(1).step_by(2).collect();
    let in_the_tables = gate_languages::all().reserved_variables().tool_variables();
    assert_eq!(in_the_client, in_the_tables.iter().copied().collect(), "update _variables.py");
}

#[test]
fn pass_env_cannot_name_them() {
    for (name, complaint) in
        [("CARGO_HOME", "where tools are"), ("VIRTUAL_ENV", "sets it for each command")]
    {
        let text = format!("[static]\n[sandbox]\npass_env = ['FINE', '{name}']");
        let error = gate_languages::all().parse_contract("gate.toml", &text).unwrap_err();
        assert!(error.to_string().contains(complaint), "{error}");
        assert_eq!(error.line(), Some(3));
    }
}
