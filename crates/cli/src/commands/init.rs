//! `gate init`: writes a contract for everyday work, and says what it found.

use crate::arguments::MachineArguments;
use crate::exit::{Exit, Failure, Outcome};
use crate::init::{self, Findings, Trials};
use crate::local::Local;
use crate::render::{self, Printer};
use clap::Args;
use gate_checks::Code;
use gate_client::contract_file::read_contract;
use gate_client::paths::real_folder;
use gate_contract::DEFAULT_CONTRACT;
use gate_server::wire;
use serde_json::json;
use std::fs;
use std::path::PathBuf;

const MOST_SHOWN_LINES: usize = 15;
const NEXT_STEPS: &str = "\nCommit it. Then:\n  gate check                 judges your changes since HEAD\n  \
    gate hook install claude   judges each turn of an agent (or codex, gemini, cursor)\n";

#[derive(Args)]
pub struct InitArguments {
    /// The project's folder
    #[arg(long, default_value = ".", value_name = "DIR")]
    pub workspace: PathBuf,
    /// Replace a gate.toml that exists
    #[arg(long)]
    pub force: bool,
    /// List the tests that fail in the sandbox under known_failures, so that work is judged without them
    #[arg(long)]
    pub accept_failures: bool,
    #[command(flatten)]
    pub machine: MachineArguments,
}

pub fn run(arguments: &InitArguments, printer: Printer) -> Outcome {
    let workspace = real_folder(&arguments.workspace)?;
    let file = workspace.join(DEFAULT_CONTRACT);
    let keeps_the_file = file.symlink_metadata().is_ok() && !arguments.force;
    if keeps_the_file && !arguments.accept_failures {
        return Err(Failure::usage(format!(
            "{} exists already. `gate check` uses it, and --force replaces it",
            file.display()
        )));
    }

    let trials = Trials::new(Local::new(&arguments.machine)?, &workspace);
    let Findings { contract, suites, mut tests, mut notes, obstacles } = if keeps_the_file {
        init::accept_failures(&trials, &read_contract(&file)?)?
    } else {
        init::find_contract(&trials, arguments.accept_failures)?
    };
    drop(trials);
    fs::write(&file, contract).map_err(|error| {
        Failure::could_not_judge(format!("can't write {}: {error}", file.display()))
    })?;

    if let Some(tests) = &mut tests {
        // It is for a task with a target, which this contract has none of.
        tests.warnings.retain(|warning| warning.code != Code::AlreadyPassing);
    }
    if gate_snapshot::git_own_folder(&workspace).is_none() {
        notes.push(
            "This is no git repository. The hook works without one, and `gate check` needs `git init` and a commit."
                .into(),
        );
    }
    notes.extend(obstacles.iter().map(|obstacle| obstacle.message.clone()));
    let first_error = obstacles.iter().map(|it| it.output.trim()).find(|output| !output.is_empty());
    let baseline = tests.map(wire::baseline_run);
    let runner = suites.first().and_then(|tests| tests.named_runner());
    let document = json!({
        "contract": file,
        "runner": runner,
        "suites": suites.iter().map(|it| json!({ "name": it.name, "dir": it.folder(), "runner": it.named_runner() })).collect::<Vec<_>>(),
        "baseline": baseline,
        "notes": notes,
        "first_error": first_error,
    });
    printer.document(&document, || {
        let mut runners: Vec<String> =
            suites.iter().filter_map(|it| it.named_runner()).map(|it| it.to_string()).collect();
        runners.sort();
        runners.dedup();
        let purpose = if runners.is_empty() {
            String::new()
        } else {
            format!(", for {}", runners.join(", "))
        };
        let mut text = format!("Wrote {DEFAULT_CONTRACT}{purpose}.\n");
        text.extend(baseline.iter().map(render::baseline));
        text.extend(notes.iter().map(|note| format!("{}\n", render::one_line(note))));
        if let Some(output) = first_error {
            text += "\nThe first error:\n";
            text.extend(
                output
                    .lines()
                    .take(MOST_SHOWN_LINES)
                    .map(|line| format!("  {}\n", render::plain(line))),
            );
        }
        if obstacles.is_empty() { text + NEXT_STEPS } else { text }
    });
    Ok(if obstacles.is_empty() { Exit::Done } else { Exit::CouldNotJudge })
}
