//! Creates a task, and uploads its baseline if the daemon is on another machine.

use crate::connection::{new_request_id, persistently};
use crate::error::{ClientError, ClientResult};
use crate::paths::as_text;
use crate::tasks::present;
use crate::{address, upload};
use gate_api::v1;
use gate_checks::{Host, Variables};
use gate_snapshot::RelPath;
use std::path::Path;

pub fn request(
    task_id: String,
    workspace: &Path,
    (contract, contract_path): (String, String),
) -> ClientResult<v1::CreateTaskRequest> {
    let mut request = v1::CreateTaskRequest {
        task_id,
        contract,
        workspace: as_text(workspace.to_owned())?,
        contract_path,
        request_id: new_request_id()?,
        start: true,
        ..Default::default()
    };
    add_variables(&mut request, Variables::of_this_process())?;
    Ok(request)
}

/// Gives `request` this process's tools, and as much of `offered` as its contract lets travel.
pub fn add_variables(request: &mut v1::CreateTaskRequest, offered: Variables) -> ClientResult<()> {
    let contract = gate_languages::all()
        .parse_contract(&request.contract_path, &request.contract)
        .map_err(ClientError::usage)?;
    let reserved = gate_languages::all().reserved_variables();
    let Variables { passed, withheld } = offered.narrowed_to(&contract, reserved);
    request.environment = Host::current(reserved).tool_variables().clone();
    request.environment.extend(passed);
    request.withheld_variables = withheld.into_iter().collect();
    Ok(())
}

/// Also returns the task's token.
pub async fn create(request: v1::CreateTaskRequest) -> ClientResult<(v1::Task, String)> {
    if address::is_remote()? {
        return create_uploaded(request, None).await.map(|(task, token, _)| (task, token));
    }
    let created =
        persistently(async |client| Ok(client.create_task(request.clone()).await?.into_inner()))
            .await?;
    Ok((present(created.task)?, created.task_token))
}

/// Also returns the task's token, and the ignored files that were kept back.
pub async fn create_uploaded(
    request: v1::CreateTaskRequest,
    base: Option<&str>,
) -> ClientResult<(v1::Task, String, Vec<RelPath>)> {
    persistently(async |client| {
        let mut request = request.clone();
        let unsent = upload::baseline(client, &mut request, base).await?;
        let created = client.create_task(request).await?.into_inner();
        Ok((present(created.task)?, created.task_token, unsent))
    })
    .await
}
