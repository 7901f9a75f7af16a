//! Submits a task's work, and waits for the verdict.

use crate::connection::{new_request_id, persistently};
use crate::error::{ClientError, ClientResult};
use crate::tasks::{get_task, present};
use crate::upload;
use gate_api::Client;
use gate_api::v1::{self, TaskState};
use std::path::Path;
use tonic::Code;

/// Is told how a submission is getting on.
pub trait Progress {
    fn say(&self, activity: &str);
    fn follow(&self, event: &v1::WatchTasksResponse);
    fn warn(&self, message: &str);
}

/// Returns the task and the attempt's number, once the work is frozen.
pub async fn without_waiting(
    id: &str,
    workspace: Option<&Path>,
    progress: &dyn Progress,
) -> ClientResult<(v1::Task, u32)> {
    let request = request(id, "")?;
    persistently(async |client| submit(client, &request, workspace, progress).await).await
}

pub async fn and_wait(
    id: &str,
    workspace: Option<&Path>,
    progress: &dyn Progress,
) -> ClientResult<v1::Verdict> {
    uploaded_and_wait(id, "", workspace, progress).await
}

/// Without `uploaded`, the work is uploaded from `workspace` if the task needs that.
pub async fn uploaded_and_wait(
    id: &str,
    uploaded: &str,
    workspace: Option<&Path>,
    progress: &dyn Progress,
) -> ClientResult<v1::Verdict> {
    let request = request(id, uploaded)?;
    // After a restart of the runner, the repeated call only tells how the task stands.
    let verdict = persistently(async |client| {
        let (task, attempt) = submit(client, &request, workspace, progress).await?;
        await_verdict(client, task, attempt, progress).await
    });
    verdict.await
}

fn request(id: &str, uploaded: &str) -> ClientResult<v1::SubmitTaskRequest> {
    Ok(v1::SubmitTaskRequest {
        task_id: id.to_owned(),
        request_id: new_request_id()?,
        uploaded_tree: uploaded.to_owned(),
    })
}

async fn submit(
    client: &mut Client,
    request: &v1::SubmitTaskRequest,
    workspace: Option<&Path>,
    progress: &dyn Progress,
) -> ClientResult<(v1::Task, u32)> {
    if let Some(named) = workspace {
        let task = get_task(client, &request.task_id, v1::Wait::Unspecified).await?;
        if !task.is_uploaded && named.canonicalize().ok() != Some(task.workspace.clone().into()) {
            return Err(ClientError::usage(format!(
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
            if let Some(why) = &reply.delay {
                progress.warn(&format!("the verdict has to wait: {why}"));
            }
            Ok((present(reply.task)?, reply.attempt))
        }
        Err(status) if status.code() == Code::FailedPrecondition => {
            let is_escalated =
                get_task(client, &request.task_id, v1::Wait::Unspecified).await?.state()
                    == TaskState::Escalated;
            if is_escalated {
                Err(ClientError::Escalated(status.message().to_owned()))
            } else {
                Err(status.into())
            }
        }
        Err(status) => Err(status.into()),
    }
}

async fn await_verdict(
    client: &mut Client,
    task: v1::Task,
    attempt: u32,
    progress: &dyn Progress,
) -> ClientResult<v1::Verdict> {
    if let Some(verdict) = task.attempts.iter().find(|verdict| verdict.attempt == attempt) {
        return Ok(verdict.clone());
    }
    let cancelled = || {
        ClientError::could_not_judge(format!(
            "the task `{}` was cancelled before it had a verdict",
            task.task_id
        ))
    };
    if task.state() == TaskState::Cancelled {
        return Err(cancelled());
    }
    progress.say("waiting for a free place in the runner");
    let request = v1::WatchTasksRequest {
        task_id: task.task_id.clone(),
        after_sequence: task.sequence,
        only_new: false,
    };
    let mut events = client.watch_tasks(request).await?.into_inner();
    while let Some(event) = events.message().await? {
        progress.follow(&event);
        match (event.state(), event.verdict) {
            (_, Some(verdict)) => return Ok(verdict),
            (TaskState::Cancelled, _) => return Err(cancelled()),
            _ => {}
        }
    }
    Err(ClientError::transient("the runner ended the stream before the verdict"))
}
