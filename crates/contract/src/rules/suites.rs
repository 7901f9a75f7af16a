//! What each suite must satisfy, alone and beside the others.

use super::text::{refuse_nul, validate_command, validate_variables};
use crate::error::Problem;
use crate::model::{Contract, NewTests, Runner, Tests};
use std::collections::BTreeSet;

const MAX_SUITES: usize = 100;
const LONGEST_NAME: usize = 100;

pub(super) fn validate_suites(contract: &Contract) -> Result<(), Problem> {
    let suites = &contract.tests;
    if suites.len() > MAX_SUITES {
        let help = "Let one test runner run several folders.";
        return Err(Problem::new(format!("more than {MAX_SUITES} suites"), help).at(["tests"]));
    }
    let mut names = BTreeSet::new();
    for (index, tests) in suites.iter().enumerate() {
        let index = index.to_string();
        let table: &[&str] = &["tests", &index];
        validate_suite(tests, table)?;
        let name = tests.name.as_deref().unwrap_or_default();
        if suites.len() > 1 && (name.is_empty() || !names.insert(name)) {
            let help = "Name it, as in: name = \"backend\"";
            return Err(Problem::new("each suite needs a name of its own", help).at(table));
        }
        if let Some(unknown) = tests.services.iter().find(|it| !contract.services.contains_key(*it))
        {
            let help = format!("Add a [services.{unknown}] table, or remove the name.");
            let problem = Problem::new(format!("there is no service `{unknown}`"), help);
            return Err(problem.at([table, &["services"]].concat()));
        }
    }
    if suites.iter().filter(|tests| tests.hidden.is_some()).count() > 1 {
        let help = "Keep `hidden` in the suite that the task is about.";
        return Err(Problem::new("only one suite can have hidden tests", help).at(["tests"]));
    }
    Ok(())
}

fn validate_suite(tests: &Tests, table: &[&str]) -> Result<(), Problem> {
    let at = |key: &'static str| [table, &[key]].concat();
    let is_plain = |c: char| c.is_alphanumeric() || " -_./@".contains(c);
    if tests.name.as_ref().is_some_and(|it| it.len() > LONGEST_NAME || !it.chars().all(is_plain)) {
        let help = format!("Use up to {LONGEST_NAME} letters, digits, spaces and any of `-_./@`.");
        return Err(Problem::new("a suite can't have this name", help).at(at("name")));
    }
    if let Some(index) = tests.must_pass.iter().flatten().position(|it| it.trim().is_empty()) {
        let help = "Name a file or a test id, or remove it.";
        let problem = Problem::new("an entry of `must_pass` is empty", help);
        return Err(problem.at([table, &["must_pass", &index.to_string()]].concat()));
    }
    validate_runner(tests, table)?;
    if tests.new == NewTests::MustFail && tests.hidden.is_some() {
        let help = "A task that only writes tests delivers no code for hidden tests to judge. Remove one of the two.";
        return Err(
            Problem::new("`hidden` can't go with `new = \"must-fail\"`", help).at(at("hidden"))
        );
    }
    if tests.build.is_none() && !tests.build_inputs.is_empty() {
        let help = "Add the command that reads them, as in: build = \"npm run build\"";
        return Err(Problem::new("`build_inputs` needs a `build`", help).at(at("build_inputs")));
    }
    for (key, command) in [("build", &tests.build), ("before", &tests.before)] {
        command.iter().try_for_each(|command| validate_command(command, &at(key)))?;
    }
    validate_variables(&tests.env, &at("env"))?;
    tests.args.iter().try_for_each(|argument| refuse_nul(argument, &at("args")))
}

fn validate_runner(tests: &Tests, table: &[&str]) -> Result<(), Problem> {
    let at = |key: &'static str| [table, &[key]].concat();
    let runner = tests.named_runner();
    match (runner, &tests.command) {
        (Some(runner), command) if runner.needs_a_command() => {
            if command.as_deref().unwrap_or_default().trim().is_empty() {
                let help = "Add the command that runs the tests, as in: command = \"make test\"";
                let problem =
                    Problem::new(format!("the runner `{runner}` needs a `command`"), help);
                return Err(problem.at(at("runner")));
            }
        }
        (_, Some(_)) => {
            let message = "`command` is only for the runners `junit`, `tap` and `command`";
            let help =
                "The gate starts the other runners itself. Give them options through `args`.";
            return Err(Problem::new(message, help).at(at("command")));
        }
        (_, None) => {}
    }
    if tests.report.is_some() && runner != Some(Runner::Junit) {
        let problem = Problem::new("`report` is only for the runner `junit`", "Remove it.");
        return Err(problem.at(at("report")));
    }
    Ok(())
}
