//! Who is calling. Tokens are compared by digest, so timing tells nothing about them, and a task's is stored only so.

use gate_engine::{Call, Engine, TaskId};
use gate_snapshot::Digest;
use std::io;
use tonic::Status;
use tonic::metadata::MetadataMap;

const TASK_PREFIX: &str = "gate_task_";

pub(crate) enum Caller {
    Admin,
    Agent(TaskId),
}

pub(crate) fn secret() -> io::Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(io::Error::other)?;
    Ok(hex::encode(bytes))
}

/// The token in an `authorization` header.
pub(crate) fn bearer(header: &str) -> Option<&str> {
    header
        .split_once(' ')
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.trim())
}

/// With a request id, the same call gives the same token again, though the token itself is never stored.
pub(crate) fn new_task_token(call: &Call, admin_token: &str) -> io::Result<String> {
    let Call { id, request_id } = call;
    let secret = if request_id.is_empty() {
        secret()?
    } else {
        digest(&digest(&format!("{admin_token} {id} {request_id}")))
    };
    Ok(format!("{TASK_PREFIX}{secret}_{id}"))
}

pub(crate) fn digest(token: &str) -> String {
    Digest::of(token).hex()
}

impl Caller {
    pub fn identify(
        metadata: &MetadataMap,
        admin_digest: &str,
        engine: &Engine,
    ) -> Result<Self, Status> {
        let Some(token) =
            metadata.get("authorization").and_then(|value| bearer(value.to_str().ok()?))
        else {
            return Err(Status::unauthenticated(
                "send the metadata `authorization: Bearer TOKEN`; the admin's token is in admin.token in GATE_HOME",
            ));
        };
        let presented = digest(token);
        if presented == admin_digest {
            return Ok(Self::Admin);
        }
        let id =
            token.strip_prefix(TASK_PREFIX).and_then(|rest| rest.split_once('_')?.1.parse().ok());
        let task = id
            .and_then(|id| engine.task(&id).ok())
            .filter(|task| task.details.token_digest == presented);
        task.map(|task| Self::Agent(task.id))
            .ok_or_else(|| Status::unauthenticated("this runner does not know the token"))
    }

    pub fn require_admin(&self) -> Result<(), Status> {
        match self {
            Self::Admin => Ok(()),
            Self::Agent(id) => Err(Status::permission_denied(format!(
                "this token can only submit, dispute and read the task `{id}`"
            ))),
        }
    }

    pub fn require_access(&self, id: &TaskId) -> Result<(), Status> {
        if matches!(self, Self::Agent(own) if own == id) { Ok(()) } else { self.require_admin() }
    }
}
