//! `gate selftest`: known good and known bad deliveries, through the real checks.

mod case;
mod export;
mod gate;
mod in_process;
mod remote;
mod result;
mod scenario;
mod shell;
mod trial;

pub use export::export;

use crate::arguments::MachineArguments;
use crate::exit::{Exit, Failure, Outcome};
use crate::local::Local;
use crate::render::{self, Printer};
use case::Case;
use clap::Args;
use gate_api::v1::GateStatus;
use gate_client::paths::real_folder;
use include_dir::{Dir, include_dir};
use result::{CaseResult, describe, judge};
use scenario::Expansion;
use serde_json::json;
use std::path::PathBuf;
use std::sync::Mutex;

static BUILT_IN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../gate-selftests");

#[derive(Args)]
pub struct SelftestArguments {
    /// A folder of cases, or one case [default: the cases that are built in]
    #[arg(value_name = "DIR")]
    pub folder: Option<PathBuf>,
    /// Only the cases whose name has this text. May be repeated
    #[arg(long, value_name = "TEXT")]
    pub filter: Vec<String>,
    /// Use copies in place of overlays, as on a system that refuses overlays
    #[arg(long)]
    pub copies: bool,
    /// Upload each case to the runner, which must have this machine's tools and temporary folder, and have it judged there
    #[arg(long, conflicts_with = "copies")]
    pub remote: bool,
    /// Print every verdict, and not only those of missed cases
    #[arg(long, short)]
    pub verbose: bool,
    #[command(flatten)]
    pub machine: MachineArguments,
}

pub fn run(arguments: &SelftestArguments, printer: Printer) -> Outcome {
    let mut local = Local::new(&arguments.machine)?;
    local.use_copies = arguments.copies;
    if !arguments.remote {
        local
            .sandbox()
            .map_err(|error| Failure::could_not_judge(format!("{error}. {}", error.fix())))?;
    }
    let unpacked = local.new_folder()?;
    let root = match &arguments.folder {
        Some(folder) => real_folder(folder)?,
        None => BUILT_IN.extract(unpacked.path()).map(|()| unpacked.path().to_owned())?,
    };
    let is_wanted = |name: &str| {
        arguments.filter.is_empty() || arguments.filter.iter().any(|text| name.contains(text))
    };
    let Expansion { mut cases, mut left_out } = scenario::expand(&root, is_wanted)?;
    cases.extend(Case::find_all(&root)?.into_iter().filter(|case| is_wanted(&case.name)));
    cases.sort_by(|a, b| a.name.cmp(&b.name));
    for case in &cases {
        if let Some(reason) = reason_to_leave_out(case, &local, arguments.remote) {
            left_out.insert(case.name.clone(), reason.clone());
        }
    }
    cases.retain(|case| !left_out.contains_key(&case.name));
    for (name, reason) in &left_out {
        let (name, reason) = (render::one_line(name), render::one_line(reason));
        printer.text(&format!("n/a  {name:<58} {reason}\n"));
    }
    if cases.is_empty() {
        return Err(Failure::usage(
            "no case was found. A case is a folder with a case.toml, and a filter is a part of its name",
        ));
    }

    let (queue, results) = (Mutex::new(cases.iter()), Mutex::new(Vec::new()));
    let next =
        || queue.lock().expect("no holder panics").next().filter(|_| !local.cancel.is_cancelled());
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(case) = next() {
                    let result = judge(case, &local, arguments.remote);
                    printer.text(&describe(&result, arguments.verbose));
                    results.lock().expect("no holder panics").push(result);
                }
            });
        }
    });
    if local.cancel.is_cancelled() {
        return Err(Failure::could_not_judge("interrupted"));
    }
    Ok(summarise(results.into_inner().expect("no holder panics"), printer))
}

fn reason_to_leave_out<'a>(case: &'a Case, local: &Local, is_remote: bool) -> Option<&'a String> {
    let has_namespaces = local.confinement.isolation != gate_sandbox::Isolation::Process;
    if !has_namespaces && case.plan.needs_namespaces.is_some() {
        case.plan.needs_namespaces.as_ref()
    } else if is_remote {
        case.plan.needs_workspace.as_ref()
    } else {
        None
    }
}

fn summarise(mut results: Vec<CaseResult>, printer: Printer) -> Exit {
    results.sort_by(|a, b| a.name.cmp(&b.name));
    let (held, missed): (Vec<&CaseResult>, Vec<&CaseResult>) =
        results.iter().partition(|result| result.misses.is_empty());
    let count = |status| {
        held.iter()
            .flat_map(|result| &result.verdict)
            .filter(|verdict| verdict.gate_status() == status)
            .count()
    };
    let [stopped, verified, errors] =
        [GateStatus::Failed, GateStatus::Passed, GateStatus::Error].map(count);
    let document = json!({ "stopped": stopped, "verified": verified, "errors": errors, "missed": missed.len(), "cases": results });
    printer.document(&document, || {
        let names: String =
            missed.iter().map(|result| format!("missed: {}\n", render::one_line(&result.name))).collect();
        let counts = format!(
            "{stopped} stopped, {verified} verified and {errors} not judged, as expected; {} missed",
            missed.len()
        );
        format!("\n{names}{counts}\nselftest: {} passed, {} failed\n", held.len(), missed.len())
    });
    if missed.is_empty() { Exit::Done } else { Exit::Rejected }
}
