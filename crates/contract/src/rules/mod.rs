//! What a well-formed contract must also satisfy.

mod services;
mod suites;

use crate::error::Problem;
use crate::model::{Contract, Layer, SandboxSettings};
use crate::variables::ReservedVariables;
use services::validate_services;
use std::collections::{BTreeMap, BTreeSet};
use suites::validate_suites;

pub(crate) fn validate(contract: &Contract, reserved: &ReservedVariables) -> Result<(), Problem> {
    if contract.layers() == [Layer::L2]
        && contract.static_analysis.is_none()
        && contract.checks.is_empty()
    {
        let help =
            r#"Add [artifacts] with `paths`, or a [static], [tests] or [integration] table."#;
        return Err(Problem::new("this contract checks nothing", help));
    }
    validate_suites(contract)?;
    validate_services(contract)?;
    contract
        .environment
        .iter()
        .try_for_each(|it| validate_command(&it.setup, &["environment", "setup"]))?;
    let mut names = BTreeSet::new();
    for (index, check) in contract.checks.iter().enumerate() {
        let index = index.to_string();
        validate_command(&check.command, &["checks", &index, "command"])?;
        if check.name.trim().is_empty() || !names.insert(&check.name) {
            let problem = Problem::new("each check needs a name of its own", "Rename this one.");
            return Err(problem.at(["checks", &index, "name"]));
        }
    }
    validate_sandbox(&contract.sandbox, reserved)
}

fn validate_sandbox(
    sandbox: &SandboxSettings,
    reserved: &ReservedVariables,
) -> Result<(), Problem> {
    sandbox
        .prepare
        .iter()
        .try_for_each(|command| validate_command(command, &["sandbox", "prepare"]))?;
    validate_variables(&sandbox.env, &["sandbox", "env"])?;
    for (index, name) in sandbox.pass_env.iter().enumerate() {
        validate_passed(name, sandbox, reserved)
            .map_err(|problem| problem.at(["sandbox", "pass_env", &index.to_string()]))?;
    }
    match sandbox.read.iter().position(|path| !path.is_absolute() || path.parent().is_none()) {
        Some(index) => {
            let help = "Name a host folder from the root, such as \"/opt/fixtures\". The workspace is always shown.";
            let problem = Problem::new("`read` takes absolute paths below the root", help);
            Err(problem.at(["sandbox", "read", &index.to_string()]))
        }
        None => Ok(()),
    }
}

fn validate_variables(variables: &BTreeMap<String, String>, keys: &[&str]) -> Result<(), Problem> {
    for (name, value) in variables {
        let keys = [keys, &[name]].concat();
        if !is_variable_name(name) {
            let message = format!("`{name}` is not the name of an environment variable");
            return Err(Problem::new(message, "Use letters, digits and `_`.").at(keys));
        }
        refuse_nul(value, &keys)?;
    }
    Ok(())
}

fn validate_passed(
    name: &str,
    sandbox: &SandboxSettings,
    reserved: &ReservedVariables,
) -> Result<(), Problem> {
    if !is_variable_name(name) {
        let help = "Write each name in full, with letters, digits and `_`. A fixed value belongs in `sandbox.env`.";
        return Err(Problem::new("`pass_env` takes the names of environment variables", help));
    }
    if let Some(why) = reserved.why_never_passed(name) {
        return Err(Problem::new(format!("`pass_env` can't name {name}: {why}"), "Remove it."));
    }
    if sandbox.env.contains_key(name) {
        let help = "Keep it in `env` for a fixed value, or in `pass_env` for the dispatcher's.";
        return Err(Problem::new(format!("{name} is in both `env` and `pass_env`"), help));
    }
    Ok(())
}

fn validate_command(command: &str, keys: &[&str]) -> Result<(), Problem> {
    if command.trim().is_empty() {
        return Err(Problem::new(
            "the command is empty, so it would always pass",
            "Write a shell command.",
        )
        .at(keys));
    }
    refuse_nul(command, keys)
}

fn refuse_nul(text: &str, keys: &[&str]) -> Result<(), Problem> {
    if text.contains('\0') {
        return Err(Problem::new("no program can be given a NUL character", "Remove it.").at(keys));
    }
    Ok(())
}

fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
