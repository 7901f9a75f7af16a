use super::{get_task, present};
use crate::connection::{new_request_id, persistently};
use crate::exit::{Exit, Failure, Outcome};
use crate::render::{self, Printer, Spinner};
use crate::upload;
use gate_api::Client;
use gate_api::v1::{self, TaskState};
use std::path::Path;
use tonic::Code;

pub async fn run(id: String, no_wait: bool, workspace: Option<&Path>, printer: Printer) -> Outcome {
    let spinner = Spinner::start("freezing the workspace");
    if no_wait {
        let request = v1::SubmitTaskRequest {
            task_id: id.clone(),
            request_id: new_request_id()?,
            uploaded_tree: String::new(),
        };
        let (task, attempt) =
            persistently(async |client| submit(client, &request, workspace).await).await?;
        drop(spinner);
        printer.document(&task, || {
            format!("{id}: attempt {attempt} submitted. `gate watch {id}` follows it.\n")
        });
        return Ok(Exit::Done);
    }
    let verdict = uploaded_and_wait(&id, "", workspace, &spinner).await?;
    drop(spinner);
    printer.document(&verdict, || render::verdict(&verdict));
    Ok(Exit::of(&verdict))
}

pub async fn and_wait(id: &str, spinner: &Spinner) -> Outcome<v1::Verdict> {
    uploaded_and_wait(id, "", None, spinner).await
}

/// Without `uploaded`, the work is uploaded from `workspace` if the task needs that.
pub async fn uploaded_and_wait(
    id: &str,
    uploaded: &str,
    workspace: Option<&Path>,
    spinner: &Spinner,
) -> Outcome<v1::Verdict> {
    let request = v1::SubmitTaskRequest {
        task_id: id.to_owned(),
        request_id: new_request_id()?,
        uploaded_tree: uploaded.to_owned(),
    };
    // After a restart of the runner, the repeated call only tells how the task stands.
    let verdict = persistently(async |client| {
        let (task, attempt) = submit(client, &request, workspace).await?;
        await_verdict(client, task, attempt, spinner).await
    });
    verdict.await
}

async fn submit(
    client: &mut Client,
    request: &v1::SubmitTaskRequest,
    workspace: Option<&Path>,
) -> Outcome<(v1::Task, u32)> {
    if let Some(named) = workspace {
        let task = get_task(client, &request.task_id, v1::Wait::Unspecified).await?;
        if !task.is_uploaded && named.canonicalize().ok() != Some(task.workspace.clone().into()) {
            return Err(Failure::usage(format!(
                "the task's work is read from {}, and no other folder can take its place",
                task.workspace
            )));
        }
    }
    let call = async |client: &mut Client, uploaded: String| {
        let uploaded_tree =
            if uploaded.is_empty() { request.uploaded_tree.clone() } else { uploaded };
        client.submit_task(v1::SubmitTaskRequest { uploaded_tree, ..request.clone() }).await
    };
    match upload::with_work(client, &request.task_id, workspace, call)
        .await?
        .map(tonic::Response::into_inner)
    {
        Ok(reply) => {
            reply.delay.iter().for_each(|why| {
                Printer { json: true }.warning(&format!("the verdict has to wait: {why}"))
            });
            Ok((present(reply.task)?, reply.attempt))
        }
        Err(status) if status.code() == Code::FailedPrecondition => {
            let is_escalated =
                get_task(client, &request.task_id, v1::Wait::Unspecified).await?.state()
                    == TaskState::Escalated;
            Err(Failure {
                exit: if is_escalated { Exit::Escalated } else { Exit::Usage },
                ..status.into()
            })
        }
        Err(status) => Err(status.into()),
    }
}

async fn await_verdict(
    client: &mut Client,
    task: v1::Task,
    attempt: u32,
    spinner: &Spinner,
) -> Outcome<v1::Verdict> {
    if let Some(verdict) = task.attempts.iter().find(|verdict| verdict.attempt == attempt) {
        return Ok(verdict.clone());
    }
    let cancelled = || {
        Failure::could_not_judge(format!(
            "the task `{}` was cancelled before it had a verdict",
            task.task_id
        ))
    };
    if task.state() == TaskState::Cancelled {
        return Err(cancelled());
    }
    spinner.say("waiting for a free place in the runner");
    let request = v1::WatchTasksRequest {
        task_id: task.task_id.clone(),
        after_sequence: task.sequence,
        only_new: false,
    };
    let mut events = client.watch_tasks(request).await?.into_inner();
    while let Some(event) = events.message().await? {
        spinner.follow(&event);
        match (event.state(), event.verdict) {
            (_, Some(verdict)) => return Ok(verdict),
            (TaskState::Cancelled, _) => return Err(cancelled()),
            _ => {}
        }
    }
    Err(Failure::transient("the runner ended the stream before the verdict"))
}
