//! `gate hook`: its arguments, and what it prints.

use crate::exit::{Exit, Outcome};
use crate::render::{self, Printer, Spinner};
use clap::{Args, Subcommand};
use gate_agents::{Agent, Presenter};
use gate_api::v1::Verdict;
use gate_client::submit::Progress;
use gate_contract::DEFAULT_CONTRACT;
use serde_json::json;
use std::path::{Path, PathBuf};

#[derive(Subcommand)]
pub enum HookCommand {
    /// Add the hook to the agent's settings in the project, and take gate.toml as it is now for the standard
    Install(HookArguments),
    /// Take the hook out of the agent's settings
    Uninstall(HookArguments),
    /// Answer one of the agent's events, which is JSON on standard input. The agent runs this
    Run { agent: Agent },
}

#[derive(Args)]
pub struct HookArguments {
    pub agent: Agent,
    /// The project's folder
    #[arg(long, default_value = ".", value_name = "DIR")]
    pub workspace: PathBuf,
}

pub fn install(agent: Agent, workspace: &Path, printer: Printer) -> Outcome {
    let installed = gate_agents::install(agent, workspace)?;
    for warning in &installed.warnings {
        printer.warning(warning);
    }
    let mut text = format!(
        "The hook is in {}. From the agent's next session on, a turn that changes something ends only once it is verified.\n\
         The standard is {DEFAULT_CONTRACT} as it is now. After you edit it, run this command again.\n",
        agent.settings_file()
    );
    if let Some(id) = &installed.unverified_task {
        text += &format!(
            "Work that is not yet verified keeps its standard, unless you `gate resume {id} --contract {DEFAULT_CONTRACT}` or cancel it.\n"
        );
    }
    let document =
        json!({ "agent": agent.name(), "settings": installed.settings_file, "installed": true });
    printer.document(&document, || text);
    Ok(Exit::Done)
}

pub async fn uninstall(agent: Agent, workspace: &Path, printer: Printer) -> Outcome {
    let uninstalled = gate_agents::uninstall(agent, workspace).await?;
    let state = if uninstalled.was_there { "is gone from" } else { "was not in" };
    let document =
        json!({ "agent": agent.name(), "settings": uninstalled.settings_file, "installed": false });
    printer.document(&document, || format!("The hook {state} {}.\n", agent.settings_file()));
    Ok(Exit::Done)
}

/// Answers one event. It always exits with 0: to an agent, 2 means "block", which would never end.
pub async fn run(agent: Agent) -> Outcome {
    let answer = gate_agents::answer(agent, std::io::stdin(), &Terminal).await;
    let printer = Printer { json: true };
    for aside in &answer.asides {
        printer.aside(&format!("{aside}\n"));
    }
    printer.line(&answer.document, String::new);
    Ok(Exit::Done)
}

struct Terminal;

impl Presenter for Terminal {
    fn start_progress(&self, activity: &str) -> Box<dyn Progress> {
        Box::new(Spinner::start(activity))
    }

    fn verdict_text(&self, verdict: &Verdict) -> String {
        console::strip_ansi_codes(&render::verdict(verdict)).into_owned()
    }
}
