//! The commands that read tasks.

use crate::exit::{Exit, Failure, Outcome};
use crate::render::{self, Printer};
use clap::ValueEnum;
use gate_api::Client;
use gate_api::v1::{self, TaskState, Wait};
use gate_client::tasks::get_task;
use serde_json::json;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum State {
    Pending,
    Running,
    Submitted,
    Verifying,
    Verified,
    Rejected,
    Escalated,
    Cancelled,
}

pub async fn status(mut client: Client, id: String, printer: Printer) -> Outcome {
    let task = get_task(&mut client, &id, Wait::Unspecified).await?;
    printer.document(&task, || render::task(&task));
    Ok(Exit::Done)
}

pub async fn brief(mut client: Client, id: String, printer: Printer) -> Outcome {
    let task = get_task(&mut client, &id, Wait::Unspecified).await?;
    if task.brief.is_empty() {
        return Err(Failure::usage(format!(
            "the task `{id}` has no brief, since it was never started"
        )));
    }
    printer.document(&json!({ "task_id": id, "brief": task.brief }), || render::plain(&task.brief));
    Ok(Exit::Done)
}

pub async fn report(mut client: Client, id: String, printer: Printer) -> Outcome {
    let markdown = client
        .get_report(v1::GetReportRequest { task_id: id.clone() })
        .await?
        .into_inner()
        .markdown;
    printer.document(&json!({ "task_id": id, "report": markdown }), || render::plain(&markdown));
    Ok(Exit::Done)
}

pub async fn diff(
    mut client: Client,
    id: String,
    attempt: Option<u32>,
    printer: Printer,
) -> Outcome {
    let diff = client.get_diff(v1::GetDiffRequest { task_id: id, attempt }).await?.into_inner();
    printer.document(&diff, || render::diff(&diff.files));
    Ok(Exit::Done)
}

pub async fn list(
    mut client: Client,
    state: Option<State>,
    limit: u32,
    printer: Printer,
) -> Outcome {
    let state = state
        .and_then(|state| TaskState::from_str_name(&format!("TASK_STATE_{state:?}").to_uppercase()))
        .unwrap_or_default();
    let (mut tasks, mut page_token) = (Vec::new(), String::new());
    let has_more = loop {
        let request = v1::ListTasksRequest {
            state: state.into(),
            page_size: limit - tasks.len() as u32,
            page_token,
        };
        let page = client.list_tasks(request).await?.into_inner();
        tasks.extend(page.tasks);
        page_token = page.next_page_token;
        if page_token.is_empty() || tasks.len() >= limit as usize {
            break !page_token.is_empty();
        }
    };
    printer
        .document(&json!({ "tasks": tasks, "has_more": has_more }), || render::task_table(&tasks));
    if has_more {
        printer.aside("There are older tasks. Raise --limit to see them.\n");
    }
    Ok(Exit::Done)
}

pub async fn watch(
    mut client: Client,
    id: Option<String>,
    after: Option<u64>,
    printer: Printer,
) -> Outcome {
    let only_new = id.is_none() && after.is_none();
    let request = v1::WatchTasksRequest {
        task_id: id.unwrap_or_default(),
        after_sequence: after.unwrap_or(0),
        only_new,
    };
    let mut events = client.watch_tasks(request).await?.into_inner();
    while let Some(event) = events.message().await? {
        if !printer.line(&event, || render::event(&event)) {
            break;
        }
    }
    Ok(Exit::Done)
}

pub async fn logs(
    mut client: Client,
    id: String,
    attempt: Option<u32>,
    printer: Printer,
) -> Outcome {
    let mut stream =
        client.read_logs(v1::ReadLogsRequest { task_id: id.clone(), attempt }).await?.into_inner();
    let mut logs = Vec::new();
    while let Some(log) = stream.message().await? {
        logs.push(log);
    }
    printer.document(&json!({ "task_id": id, "logs": logs }), || {
        logs.iter().map(render::log).collect()
    });
    if logs.is_empty() {
        printer.aside(&format!(
            "No test or command has finished in that attempt, or its logs were collected. `gate status {id}` shows its verdict.\n"
        ));
    }
    Ok(Exit::Done)
}
