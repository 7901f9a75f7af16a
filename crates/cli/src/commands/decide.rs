//! Disputing, resuming and cancelling.

use crate::exit::{Exit, Failure, Outcome};
use crate::render::{self, Printer};
use gate_api::Client;
use gate_api::v1::{self, TaskState};
use gate_checks::Variables;
use gate_client::connection::{new_request_id, persistently};
use gate_client::contract_file::load_contract;
use gate_client::tasks::{cancel_task, get_task, present};
use gate_client::upload;
use std::path::Path;

pub async fn dispute(task_id: String, reason: String, printer: Printer) -> Outcome {
    let request = v1::DisputeTaskRequest { task_id, reason, request_id: new_request_id()? };
    show(
        persistently(async |client| {
            present(client.dispute_task(request.clone()).await?.into_inner().task)
        })
        .await?,
        printer,
    )
}

pub async fn resume(
    task_id: String,
    contract: Option<&Path>,
    relock: bool,
    workspace: Option<&Path>,
    by: String,
    printer: Printer,
) -> Outcome {
    let (contract, path) = contract.map(load_contract).transpose()?.unzip();
    let Variables { passed, withheld } = match &contract {
        Some(text) => {
            let languages = gate_languages::all();
            let contract = languages.parse_contract("", text).map_err(Failure::usage)?;
            Variables::of_this_process().narrowed_to(&contract, languages.reserved_variables())
        }
        None => Variables::default(),
    };
    let request = v1::ResumeTaskRequest {
        environment: passed,
        withheld_variables: withheld.into_iter().collect(),
        task_id,
        by,
        contract,
        contract_path: path.unwrap_or_default(),
        relock,
        request_id: new_request_id()?,
        ..Default::default()
    };
    let resumed = persistently(async |client| {
        let (task, mut request) =
            (get_task(client, &request.task_id, v1::Wait::Unspecified).await?, request.clone());
        if let Some(contract) = request.contract.as_ref().filter(|_| task.is_uploaded) {
            (request.uploaded_hidden_tests, request.hidden_tests_warning) = upload::hidden_tests(
                client,
                contract,
                &request.contract_path,
                task.workspace.as_ref(),
            )
            .await?;
        }
        let call = async |client: &mut Client, uploaded_tree| {
            client.resume_task(v1::ResumeTaskRequest { uploaded_tree, ..request.clone() }).await
        };
        present(upload::with_work(client, &task.task_id, workspace, call).await??.into_inner().task)
    });
    let task = resumed.await?;
    printer.aside(&render::task_warnings(&task));
    show(task, printer)
}

pub async fn cancel(task_id: String, by: String, printer: Printer) -> Outcome {
    show(cancel_task(task_id, by).await?, printer)
}

fn show(task: v1::Task, printer: Printer) -> Outcome {
    let is_escalated = task.state() == TaskState::Escalated;
    let decision = task.decisions.last().filter(|_| !is_escalated).map(render::decision);
    printer.document(&task, || render::headline(&task) + &decision.unwrap_or_default());
    Ok(if is_escalated { Exit::Escalated } else { Exit::Done })
}
