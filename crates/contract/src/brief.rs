//! The brief tells the worker every rule that the contract will hold it to.

use crate::markdown::span as code;
use crate::model::{CheckFormat, Contract, Layer, NewTests, OnEdit, Tests};
use crate::{Service, port_variable, url_variable};
use std::fmt::Display;

/// What the brief says beyond the contract's own text.
pub struct BriefFacts<'a> {
    pub task_id: &'a str,
    pub workspace: &'a str,
    /// The end of each of the worker's turns is its submission.
    pub submits_on_stop: bool,
    /// In the order of the contract's.
    pub suites: Vec<SuiteFacts>,
    /// Scripts that are locked because a command names them.
    pub locked_scripts: Vec<String>,
    /// A phrase for each linter that runs where the contract names none.
    pub default_linters: Vec<&'a str>,
}

#[derive(Default)]
pub struct SuiteFacts {
    /// The command that runs its tests by hand.
    pub command: Option<String>,
    pub locked_files: usize,
}

/// The brief, as Markdown.
pub fn brief(contract: &Contract, facts: &BriefFacts<'_>) -> String {
    let id = facts.task_id;
    let mut text = if facts.submits_on_stop {
        "# The gate\n\n".to_owned()
    } else {
        format!("# Task {id}\n\n")
    };
    if let Some(description) = &contract.description {
        text += &format!("{}\n\n", description.trim());
    }
    let workspace = code(facts.workspace);
    text += &if facts.submits_on_stop {
        format!(
            "Whenever you end a turn that changed something in {workspace}, the gate checks a frozen copy of your work, \
             and sends you back if it falls short. Don't submit it yourself. Editing the contract or the hook changes no rule.\n"
        )
    } else {
        format!(
            "Work in {workspace}. When you are done, run `gate submit {id}`. The gate checks a frozen copy of your work, \
             and only its verdict completes the task.\n"
        )
    };
    // A session outlasts its tasks, so their ids come with the rejections.
    let dispute = if facts.submits_on_stop {
        "Say so; each rejection tells you how".to_owned()
    } else {
        format!("Run `gate dispute {id} --reason TEXT`")
    };
    let mut section = |title: &str, rules: Vec<String>| {
        text += &format!("\n## {title}\n\n");
        text.extend(rules.iter().map(|rule| format!("- {rule}\n")));
    };
    section("What you deliver", delivery_rules(contract, facts));
    for layer in contract.layers() {
        let (title, mut rules) = match layer {
            Layer::L1 => ("artifacts", artifact_rules(contract)),
            Layer::L2 => ("static checks", static_rules(contract, facts)),
            Layer::L3 => ("tests", suite_rules(contract, facts)),
            Layer::L4 => ("integration", integration_rules(contract)),
        };
        rules.extend(contract.checks_at(layer).map(|check| {
            let demand = match check.format {
                CheckFormat::ExitCode => "must exit with 0",
                CheckFormat::Sarif => "must report no new finding",
            };
            format!(
                "The check {}, {}, {demand} within {}.",
                code(&check.name),
                code(check.command_from_the_top()),
                check.time_limit()
            )
        }));
        section(&format!("{layer}: {title}"), rules);
    }
    section("The sandbox", sandbox_rules(contract));
    let budgets = Layer::ALL
        .into_iter()
        .filter(|layer| *layer == Layer::L1 || contract.layers().contains(layer));
    let budgets: Vec<String> =
        budgets.map(|layer| format!("{} at {layer}", contract.retries.at(layer))).collect();
    section(
        "If you are rejected",
        vec![
            "The first layer that fails ends the run. Read its evidence and hint, fix the cause and submit again."
                .into(),
            format!("Further tries: {}. After that the task goes to a person.", budgets.join(", ")),
            format!("If the tests or the task are wrong, don't work around them. {dispute}."),
        ],
    );
    text
}

fn delivery_rules(contract: &Contract, facts: &BriefFacts<'_>) -> Vec<String> {
    let mut rules = vec![
        "Every file that git would see, committed or not. What you add or change on an ignored path is left out."
            .into(),
    ];
    rules.extend(
        (!facts.submits_on_stop)
            .then(|| "Something must change: an untouched workspace is rejected.".into()),
    );
    if let Some(environment) = &contract.environment {
        let files =
            environment.lock.as_ref().map_or("the manifests and lock files".to_owned(), list);
        rules.push(format!(
            "The gate installs the packages itself, with {}. Declare any that you add in {files}.",
            code(&environment.setup)
        ));
    } else if !contract.tests.is_empty() || contract.integration.is_some() {
        rules.push(
            "You may install or upgrade packages, but don't edit an installed package's files."
                .into(),
        );
    }
    if !facts.locked_scripts.is_empty() {
        rules.push(format!(
            "These scripts judge your work and are locked: {}.",
            list(&facts.locked_scripts)
        ));
    }
    rules
}

fn artifact_rules(contract: &Contract) -> Vec<String> {
    let Some(artifacts) = &contract.artifacts else { return Vec::new() };
    let required = contract.artifact_patterns().map(|path| match artifacts.min_lines.get(path) {
        Some(0) => format!("{} must exist.", code(path)),
        Some(lines) => format!(
            "{} must have at least {lines} lines of code, blanks and comments aside.",
            code(path)
        ),
        None => format!("{} must exist and not be empty.", code(path)),
    });
    let forbidden =
        artifacts.forbid.iter().map(|path| format!("Don't add, change or delete {}.", code(path)));
    required.chain(forbidden).collect()
}

fn static_rules(contract: &Contract, facts: &BriefFacts<'_>) -> Vec<String> {
    let settings = contract.static_analysis.clone().unwrap_or_default();
    let mut rules =
        vec!["Every source, JSON, TOML and YAML file that you change must parse.".to_owned()];
    let linters = match &settings.linters {
        None => format!("{},", facts.default_linters.join(", and ")),
        Some(linters) => linters
            .iter()
            .map(|name| format!("{name:?}").to_lowercase())
            .collect::<Vec<_>>()
            .join(" and "),
    };
    if !linters.is_empty() {
        rules.push(format!(
            "{linters} must find nothing new under today's configuration. Old findings don't count."
        ));
    }
    rules.push(
        "Don't hide a mistake behind a suppression, or write an object that equals anything."
            .to_owned(),
    );
    if !settings.exclude.is_empty() {
        rules.push(format!("Exempt from this: {}.", list(&settings.exclude)));
    }
    rules
}

/// Of several suites, each says only what does not hold for all.
fn suite_rules(contract: &Contract, facts: &BriefFacts<'_>) -> Vec<String> {
    let suites = contract.tests.iter().zip(&facts.suites);
    let mut each: Vec<Vec<String>> = suites
        .map(|(tests, facts)| test_rules(contract, &tests.with_full_paths(), facts))
        .collect();
    if each.len() < 2 {
        return each.pop().unwrap_or_default();
    }
    let mut shared = each[0].clone();
    shared.retain(|rule| each.iter().all(|rules| rules.contains(rule)));
    let mut rules = Vec::new();
    for (tests, mut own) in contract.tests.iter().zip(each) {
        own.retain(|rule| !shared.contains(rule));
        let name = code(tests.name.as_deref().unwrap_or_default());
        rules.push(format!("The suite {name}: {}", own.join(" ")));
    }
    rules.extend(shared);
    rules
}

fn test_rules(contract: &Contract, tests: &Tests, facts: &SuiteFacts) -> Vec<String> {
    let mut rules = Vec::new();
    if let Some(command) = &facts.command {
        rules.push(format!(
            "Run the tests with {}. They must finish within {}.",
            code(command),
            tests.time_limit()
        ));
    }
    if let Some(build) = &tests.build {
        rules.push(format!("{} builds what they load, and must succeed.", code(build)));
    }
    rules.extend(contract.services_for(tests).into_iter().map(service_rule));
    if let Some(before) = &tests.before {
        rules.push(format!("{} runs before them, and must succeed.", code(before)));
    }
    if !tests.env.is_empty() {
        rules.push(format!("They get these variables: {}.", list(tests.env.keys())));
    }
    rules.push(match tests.must_pass.as_deref() {
        None => "No test may fail.".to_owned(),
        Some([]) => "No test that passes today may fail.".to_owned(),
        Some(named) => {
            format!("These must pass: {}. No test that passes today may fail.", list(named))
        }
    });
    rules.push("Every test must still run. Don't skip tests, end the run early or patch the test framework.".into());
    let place =
        if tests.paths.is_empty() { String::new() } else { format!(" in {}", list(&tests.paths)) };
    let locked = format!(
        "Today's tests and their data{place} (files: {}) and the runner's settings",
        facts.locked_files
    );
    rules.push(match (facts.locked_files, tests.on_edit) {
        (0, _) => format!("There are no test files{place} yet, so write them."),
        (_, OnEdit::Reject) => {
            format!(
                "{locked} are locked. Don't edit, delete or rename them, or add settings or hooks."
            )
        }
        (_, OnEdit::Restore) => {
            format!(
                "{locked} judge your work as they are now. You may extend them, but no test may go."
            )
        }
    });
    rules.push(
        "The same goes for tests and runnable examples inside source files. The code beside them is free.".into(),
    );
    if !tests.unlock.is_empty() {
        rules.push(format!("You may change {}.", list(&tests.unlock)));
    }
    rules.push(match tests.new {
        NewTests::MustPass => "Tests that you add run separately, and must pass too.".into(),
        NewTests::MustFail => {
            "Your task is to add tests. Each of them must fail on today's code.".into()
        }
    });
    if tests.hidden.is_some() {
        rules.push("Hidden tests must pass as well, so solve the general problem.".into());
    }
    rules
}

fn service_rule((name, service): (&str, &Service)) -> String {
    let (port, url, name) = (port_variable(name), url_variable(name), code(name));
    if let Some(preset) = service.preset {
        return format!(
            "The service {name} is a {preset} server at `${url}`, empty at the start of each run."
        );
    }
    let ready =
        service.ready.as_ref().map_or(String::new(), |path| format!(", and answer {}", code(path)));
    let command = code(&service.command);
    format!("The service {name}, {command}, must listen on localhost at `${port}`{ready}.")
}

fn integration_rules(contract: &Contract) -> Vec<String> {
    let Some(integration) = &contract.integration else { return Vec::new() };
    let mut rules: Vec<String> = contract.all_services().into_iter().map(service_rule).collect();
    rules.push(format!(
        "{} must exit with 0 within {}.",
        code(&integration.command),
        integration.time_limit()
    ));
    if !integration.lock.is_empty() {
        rules.push(format!("Don't change {}.", list(&integration.lock)));
    }
    rules
}

fn sandbox_rules(contract: &Contract) -> Vec<String> {
    let sandbox = &contract.sandbox;
    let network = if sandbox.network { "the network" } else { "no network" };
    let mut rules = vec![format!(
        "Checks run with {network}, an empty home folder and none of your variables."
    )];
    rules.extend(
        sandbox
            .prepare
            .iter()
            .map(|command| format!("{} runs first and must succeed.", code(command))),
    );
    rules.extend(
        sandbox.memory.iter().map(|memory| format!("A command may use {memory} of memory.")),
    );
    rules.extend(
        sandbox
            .processes
            .iter()
            .map(|count| format!("A command may have {count} processes and threads.")),
    );
    rules.extend(sandbox.output.iter().map(|size| format!("A command may print {size}.")));
    rules.extend(sandbox.disk.iter().map(|size| format!("A command may write {size} to files.")));
    if !sandbox.env.is_empty() {
        // Names only: a value may be a secret.
        rules.push(format!("These variables are set: {}.", list(sandbox.env.keys())));
    }
    if !sandbox.pass_env.is_empty() {
        rules.push(format!(
            "These variables have the values that they had at dispatch, which the gate's output masks: {}.",
            list(&sandbox.pass_env)
        ));
    }
    if !sandbox.read.is_empty() {
        rules.push(format!(
            "Readable besides: {}.",
            list(sandbox.read.iter().map(|path| path.display()))
        ));
    }
    rules
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(code).collect::<Vec<_>>().join(", ")
}
