use super::{get_task, present};
use crate::arguments::DispatchArguments;
use crate::exit::{Exit, Failure, Outcome};
use crate::render::{self, Printer, Spinner};
use crate::{connection, local, upload};
use gate_api::v1;
use gate_checks::{Host, Variables};
use gate_contract::{Contract, DEFAULT_CONTRACT};
use gate_snapshot::RelPath;
use serde::Serialize;
use std::path::{Path, PathBuf};

const MOST_NAMED_FILES: usize = 10;

#[derive(Serialize)]
struct Dispatched<'a> {
    #[serde(flatten)]
    task: &'a v1::Task,
    task_token: &'a str,
}

pub async fn run(arguments: DispatchArguments, printer: Printer) -> Outcome {
    let workspace = local::real_folder(&arguments.workspace)?;
    if arguments.base.is_some() && !connection::is_remote()? {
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
        Some(Some(bytes)) => (
            local::decode_contract(DEFAULT_CONTRACT, bytes)?,
            as_text(workspace.join(DEFAULT_CONTRACT))?,
        ),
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
    let (mut task, task_token, unsent) = if connection::is_remote()? {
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

pub fn request(
    task_id: String,
    workspace: &Path,
    (contract, contract_path): (String, String),
) -> Outcome<v1::CreateTaskRequest> {
    let mut request = v1::CreateTaskRequest {
        task_id,
        contract,
        workspace: as_text(workspace.to_owned())?,
        contract_path,
        request_id: connection::new_request_id()?,
        start: true,
        ..Default::default()
    };
    add_variables(&mut request, Variables::of_this_process())?;
    Ok(request)
}

/// Gives `request` this process's tools, and as much of `offered` as its contract lets travel.
pub fn add_variables(request: &mut v1::CreateTaskRequest, offered: Variables) -> Outcome<()> {
    let contract =
        Contract::parse(&request.contract_path, &request.contract).map_err(Failure::usage)?;
    let Variables { passed, withheld } = offered.narrowed_to(&contract);
    request.environment = Host::current().tool_variables().clone();
    request.environment.extend(passed);
    request.withheld_variables = withheld.into_iter().collect();
    Ok(())
}

/// Also returns the task's token.
pub async fn create(request: v1::CreateTaskRequest) -> Outcome<(v1::Task, String)> {
    if connection::is_remote()? {
        return create_uploaded(request, None).await.map(|(task, token, _)| (task, token));
    }
    let created = connection::persistently(async |client| {
        Ok(client.create_task(request.clone()).await?.into_inner())
    })
    .await?;
    Ok((present(created.task)?, created.task_token))
}

/// Also returns the task's token, and the ignored files that were kept back.
pub async fn create_uploaded(
    request: v1::CreateTaskRequest,
    base: Option<&str>,
) -> Outcome<(v1::Task, String, Vec<RelPath>)> {
    connection::persistently(async |client| {
        let mut request = request.clone();
        let unsent = upload::baseline(client, &mut request, base).await?;
        let created = client.create_task(request).await?.into_inner();
        Ok((present(created.task)?, created.task_token, unsent))
    })
    .await
}

/// The workspace's own, or else the current folder's.
pub fn default_contract(workspace: &Path) -> PathBuf {
    let own = workspace.join(DEFAULT_CONTRACT);
    if own.exists() && workspace != Path::new(".") { own } else { PathBuf::from(DEFAULT_CONTRACT) }
}

/// A contract's text and its absolute path. The runner would find any slip in it too, but that shouldn't start one.
pub fn load_contract(file: &Path) -> Outcome<(String, String)> {
    let text = local::read_contract(file)?;
    Contract::parse(&file.to_string_lossy(), &text).map_err(Failure::usage)?;
    Ok((text, as_text(std::path::absolute(file)?)?))
}

pub fn as_text(path: PathBuf) -> Outcome<String> {
    path.into_os_string()
        .into_string()
        .map_err(|path| Failure::usage(format!("the path {path:?} is not UTF-8")))
}
