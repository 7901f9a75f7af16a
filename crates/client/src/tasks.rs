//! Reading and cancelling a task.

use crate::connection::{new_request_id, persistently};
use crate::error::{ClientError, ClientResult};
use gate_api::v1;

/// The task of a reply, which protobuf makes optional.
pub fn present(task: Option<v1::Task>) -> ClientResult<v1::Task> {
    task.ok_or_else(|| ClientError::could_not_judge("the runner's reply has no task"))
}

pub async fn get_task(
    client: &mut gate_api::Client,
    id: &str,
    wait: v1::Wait,
) -> ClientResult<v1::Task> {
    present(
        client
            .get_task(v1::GetTaskRequest { task_id: id.to_owned(), wait: wait.into() })
            .await?
            .into_inner()
            .task,
    )
}

pub async fn cancel_task(task_id: String, by: String) -> ClientResult<v1::Task> {
    let request = v1::CancelTaskRequest { task_id, by, request_id: new_request_id()? };
    persistently(async |client| {
        present(client.cancel_task(request.clone()).await?.into_inner().task)
    })
    .await
}
