use crate::exit::{Exit, Failure, Outcome};
use crate::render::{self, Printer, Spinner};
use clap::Args;
use gate_api::v1;
use gate_client::contract_file::{decode_contract, load_contract};
use gate_client::dispatch::{create, create_uploaded, request};
use gate_client::paths::{as_text, real_folder};
use gate_client::submit::Progress;
use gate_client::tasks::get_task;
use gate_client::{address, connection};
use gate_contract::DEFAULT_CONTRACT;
use serde::Serialize;
use std::path::{Path, PathBuf};

const MOST_NAMED_FILES: usize = 10;

#[derive(Args)]
pub struct DispatchArguments {
    /// Letters, digits, `.`, `_` and `-`
    pub id: String,
    /// The contract, in TOML or JSON [default: gate.toml, in the workspace or else here]
    #[arg(long, value_name = "FILE")]
    pub contract: Option<PathBuf>,
    /// The folder in which the work is done
    #[arg(long, default_value = ".", value_name = "DIR")]
    pub workspace: PathBuf,
    /// Also wait for the baseline's run of the tests, and say what it found
    #[arg(long)]
    pub wait: bool,
    /// For a runner on another machine: take the baseline from the merge base with this branch or commit, as `gate check` does
    #[arg(long, value_name = "REF")]
    pub base: Option<String>,
    /// A label for `gate stats` to filter by, such as agent=claude or model=NAME. May be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub label: Vec<String>,
}

#[derive(Serialize)]
struct Dispatched<'a> {
    #[serde(flatten)]
    task: &'a v1::Task,
    task_token: &'a str,
}

pub async fn run(arguments: DispatchArguments, printer: Printer) -> Outcome {
    let workspace = real_folder(&arguments.workspace)?;
    if arguments.base.is_some() && !address::is_remote()? {
        return Err(Failure::usage(
            "--base is for a runner on another machine, which GATE_ADDR names. Here, `gate check --base` does that",
        ));
    }
    let base = arguments
        .base
        .as_ref()
        .map(|base| gate_snapshot::merge_base(&workspace, base))
        .transpose()?;
    // From the baseline, so that a change can't loosen its own gate.
    let committed = base
        .as_ref()
        .filter(|_| arguments.contract.is_none())
        .map(|base| gate_snapshot::read_file_at(&workspace, base, DEFAULT_CONTRACT))
        .transpose()?;
    let file = arguments.contract.unwrap_or_else(|| default_contract(&arguments.workspace));
    let terms = match committed {
        Some(Some(bytes)) => {
            (decode_contract(DEFAULT_CONTRACT, bytes)?, as_text(workspace.join(DEFAULT_CONTRACT))?)
        }
        Some(None) => {
            return Err(Failure::usage(format!(
                "the baseline has no {DEFAULT_CONTRACT}. Name a contract with --contract"
            )));
        }
        None => load_contract(&file)?,
    };
    let request = request(arguments.id, &workspace, terms)?;
    let request =
        v1::CreateTaskRequest { labels: crate::arguments::labels(&arguments.label)?, ..request };
    let spinner = Spinner::start("freezing the baseline");
    let (mut task, task_token, unsent) = if address::is_remote()? {
        create_uploaded(request, base.as_deref()).await?
    } else {
        create(request).await.map(|(task, token)| (task, token, Vec::new()))?
    };
    if arguments.wait {
        spinner.say("running the tests on the baseline");
        task = connection::persistently(async |client| {
            get_task(client, &task.task_id, v1::Wait::Baseline).await
        })
        .await?;
    }
    drop(spinner);
    if !unsent.is_empty() {
        let names: Vec<String> =
            unsent.iter().take(MOST_NAMED_FILES).map(ToString::to_string).collect();
        printer.warning(&format!(
            "these ignored files may hold secrets and were not sent, so the checks won't have them: {}",
            names.join(", ")
        ));
    }
    printer.document(&Dispatched { task: &task, task_token: &task_token }, || {
        render::plain(&task.brief)
    });
    printer.aside(&render::task_warnings(&task));
    if let Some(baseline) = task.baseline.as_ref().filter(|_| arguments.wait) {
        printer.aside(&format!("\n{}", render::baseline(baseline)));
    }
    Ok(Exit::Done)
}

/// The workspace's own, or else the current folder's.
pub fn default_contract(workspace: &Path) -> PathBuf {
    let own = workspace.join(DEFAULT_CONTRACT);
    if own.exists() && workspace != Path::new(".") { own } else { PathBuf::from(DEFAULT_CONTRACT) }
}
