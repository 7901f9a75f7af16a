use super::dispatch::default_contract;
use crate::arguments::MachineArguments;
use crate::exit::{Exit, Failure, Outcome};
use crate::local::Local;
use crate::render::{self, Printer, Spinner};
use crate::reports::{self, ReportArguments, Subject};
use clap::Args;
use gate_api::v1;
use gate_checks::{Observer, Progress, TaskSpec};
use gate_client::contract_file::{decode_contract, read_contract};
use gate_client::paths::real_folder;
use gate_client::submit::Progress as _;
use gate_contract::{Contract, DEFAULT_CONTRACT, Pattern};
use gate_server::wire;
use std::path::{Path, PathBuf};

#[derive(Args)]
pub struct CheckArguments {
    /// The contract, in TOML or JSON [default: gate.toml as the baseline has it]
    #[arg(long, value_name = "FILE")]
    pub contract: Option<PathBuf>,
    /// The folder to judge
    #[arg(long, default_value = ".", value_name = "DIR")]
    pub workspace: PathBuf,
    /// The branch or commit that the work started from. The baseline is its merge base with HEAD
    #[arg(long, default_value = "HEAD", value_name = "REF")]
    pub base: String,
    /// Approve changes to these locked files. May be repeated
    #[arg(long, value_name = "GLOB")]
    pub unlock: Vec<Pattern>,
    #[command(flatten)]
    pub reports: ReportArguments,
    #[command(flatten)]
    pub machine: MachineArguments,
}

impl Observer for Spinner {
    fn progress(&self, progress: Progress) {
        self.follow(&wire::progress(progress));
    }
}

pub fn run(arguments: &CheckArguments, printer: Printer) -> Outcome {
    let publish = |verdict: &v1::Verdict| {
        reports::publish(&Subject::new(verdict, &arguments.workspace), &arguments.reports, printer)
    };
    // Otherwise CI would show an earlier run's reports, or none.
    let verdict = judge(arguments, printer).inspect_err(|failure| {
        let unjudged = v1::Verdict {
            gate_status: v1::GateStatus::Error.into(),
            reason: failure.message.clone(),
            ..Default::default()
        };
        publish(&unjudged).unwrap_or_else(|other| printer.warning(&other.message));
    })?;
    let published = publish(&verdict);
    printer.document(&verdict, || render::verdict(&verdict));
    if let Err(failure) = published {
        Printer { json: false }.failure(&failure);
        return Ok(failure.exit);
    }
    Ok(Exit::of(&verdict))
}

fn judge(arguments: &CheckArguments, printer: Printer) -> Outcome<v1::Verdict> {
    let workspace = real_folder(&arguments.workspace)?;
    let base = gate_snapshot::merge_base(&workspace, &arguments.base)?;
    let (contract, contract_folder) = load_contract(arguments, &workspace, &base, printer)?;
    let local = Local::new(&arguments.machine)?;
    let folder = local.new_folder()?;
    let spinner = Spinner::start("freezing the baseline and the workspace");
    let task_spec =
        local.task_spec(contract, &contract_folder, &workspace, Some(&base), &folder)?;
    let task_spec = TaskSpec { approved: arguments.unlock.clone(), ..task_spec };
    let snapshot = local.snapshot(&task_spec, "snapshot")?;
    Ok(wire::verdict(local.verify(&task_spec, &snapshot, &spinner)))
}

/// The contract, and the folder that its hidden tests are relative to.
fn load_contract(
    arguments: &CheckArguments,
    workspace: &Path,
    base: &str,
    printer: Printer,
) -> Outcome<(Contract, PathBuf)> {
    // From the baseline, so that a change can't loosen its own gate.
    // One that began before there was a contract gets the branch's.
    let revisions = [base, &arguments.base].into_iter().filter(|_| arguments.contract.is_none());
    let mut committed = revisions.filter_map(|revision| {
        gate_snapshot::read_file_at(workspace, revision, DEFAULT_CONTRACT).transpose()
    });
    if let Some(bytes) = committed.next().transpose()? {
        let name = format!("{}:{DEFAULT_CONTRACT}", arguments.base);
        let contract = gate_languages::all()
            .parse_contract(&name, &decode_contract(&name, bytes)?)
            .map_err(Failure::usage)?;
        return Ok((contract, workspace.to_owned()));
    }
    let file = arguments.contract.clone().unwrap_or_else(|| default_contract(&arguments.workspace));
    let contract = gate_languages::all()
        .parse_contract(&file.to_string_lossy(), &read_contract(&file)?)
        .map_err(Failure::usage)?;
    if arguments.contract.is_none() {
        printer.warning(&format!(
            "{} has no {DEFAULT_CONTRACT}, so the one on disk is used, which the change itself controls",
            arguments.base
        ));
    }
    Ok((contract, std::path::absolute(file)?.parent().unwrap_or(workspace).to_owned()))
}
