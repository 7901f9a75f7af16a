//! What a well-formed contract must also satisfy.

use crate::error::Problem;
use crate::model::{
    Contract, Integration, Layer, NewTests, Runner, SandboxSettings, Tests, port_variable,
};
use crate::variables::ReservedVariables;
use std::collections::{BTreeMap, BTreeSet};

const MAX_SERVICES: usize = 32;

pub(crate) fn validate(contract: &Contract, reserved: &ReservedVariables) -> Result<(), Problem> {
    if contract.layers() == [Layer::L2]
        && contract.static_analysis.is_none()
        && contract.checks.is_empty()
    {
        let help =
            r#"Add [artifacts] with `paths`, or a [static], [tests] or [integration] table."#;
        return Err(Problem::new("this contract checks nothing", help));
    }
    contract.tests.iter().try_for_each(validate_tests)?;
    contract.integration.iter().try_for_each(validate_integration)?;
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

fn validate_tests(tests: &Tests) -> Result<(), Problem> {
    if let Some(index) =
        tests.must_pass.iter().flatten().position(|selector| selector.trim().is_empty())
    {
        let problem = Problem::new(
            "an entry of `must_pass` is empty",
            "Name a file or a test id, or remove it.",
        );
        return Err(problem.at(["tests", "must_pass", &index.to_string()]));
    }
    let is_junit = tests.named_runner() == Some(Runner::Junit);
    if is_junit && tests.own_command().trim().is_empty() {
        let help = "Add the command that writes JUnit XML, as in: command = \"mvn -o test\"";
        return Err(
            Problem::new("the runner `junit` needs a `command`", help).at(["tests", "runner"])
        );
    }
    if let Some((key, _)) =
        [("command", tests.command.is_some()), ("report", tests.report.is_some())]
            .into_iter()
            .find(|(_, is_set)| *is_set && !is_junit)
    {
        let help = "The gate starts the other runners itself. Give them options through `args`.";
        return Err(Problem::new(format!("`{key}` is only for the runner `junit`"), help)
            .at(["tests", key]));
    }
    if tests.new == NewTests::MustFail && tests.hidden.is_some() {
        let help = "A task that only writes tests delivers no code for hidden tests to judge. Remove one of the two.";
        return Err(Problem::new("`hidden` can't go with `new = \"must-fail\"`", help)
            .at(["tests", "hidden"]));
    }
    tests.args.iter().try_for_each(|argument| refuse_nul(argument, &["tests", "args"]))
}

fn validate_integration(integration: &Integration) -> Result<(), Problem> {
    validate_command(&integration.command, &["integration", "command"])?;
    if integration.services.len() > MAX_SERVICES {
        let problem = Problem::new(
            format!("more than {MAX_SERVICES} services"),
            "Start only those that are used.",
        );
        return Err(problem.at(["integration", "services"]));
    }
    let mut variables = BTreeMap::new();
    for (name, service) in &integration.services {
        let keys = ["integration", "services", name];
        let variable = port_variable(name);
        if name.is_empty() || !is_variable_name(&variable) {
            let help = "Its port goes into an environment variable, so use only letters, digits, `-` and `_`.";
            return Err(Problem::new(format!("a service can't be called `{name}`"), help).at(keys));
        }
        if let Some(other) = variables.insert(variable.clone(), name) {
            let message = format!("the services `{other}` and `{name}` would both use {variable}");
            return Err(Problem::new(message, "Rename one of them.").at(keys));
        }
        validate_command(&service.command, &["integration", "services", name, "command"])?;
        let is_http_path =
            |path: &str| path.starts_with('/') && path.chars().all(|c| c.is_ascii_graphic());
        if service.ready.as_deref().is_some_and(|path| !is_http_path(path)) {
            let help =
                "Write only the path, such as \"/health\". The gate knows the host and the port.";
            return Err(Problem::new("`ready` must be an HTTP path", help)
                .at(keys.into_iter().chain(["ready"])));
        }
    }
    Ok(())
}

fn validate_sandbox(
    sandbox: &SandboxSettings,
    reserved: &ReservedVariables,
) -> Result<(), Problem> {
    sandbox
        .prepare
        .iter()
        .try_for_each(|command| validate_command(command, &["sandbox", "prepare"]))?;
    for (name, value) in &sandbox.env {
        if !is_variable_name(name) {
            let message = format!("`{name}` is not the name of an environment variable");
            return Err(
                Problem::new(message, "Use letters, digits and `_`.").at(["sandbox", "env", name])
            );
        }
        refuse_nul(value, &["sandbox", "env", name])?;
    }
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
