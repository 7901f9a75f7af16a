use crate::{State, TaskId};
use gate_snapshot::SnapshotError;

#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error("{0}")]
    Invalid(String),
    #[error("there is no task `{0}`")]
    NotFound(TaskId),
    #[error("the task `{0}` exists already, and is {1}. Choose another id")]
    AlreadyExists(TaskId, State),
    #[error("can't {call} the task `{id}`: it is {state}. {}", state.advice())]
    IllegalMove { id: TaskId, state: State, call: String },
    /// The call moves no task, but needs one in another condition.
    #[error("{0}")]
    Unready(String),
    #[error("{0}")]
    OverLimit(String),
    #[error(
        "the workspace of `{0}` is on another machine. Send it with UploadTree, and name what that answers"
    )]
    NeedsUpload(TaskId),
    /// The contract needs an `[environment]`.
    #[error("the workspace's installed packages don't travel to the machine that judges")]
    PackagesLeftBehind,
    /// A file has changed while it was uploaded, or the upload broke off.
    #[error("{0}")]
    Interrupted(String),
    /// The daemon's own doing.
    #[error("{0}")]
    Internal(String),
}

impl EngineError {
    pub(crate) fn disk_full() -> Self {
        Self::OverLimit(
            "the runner's disk is full. Free some space there, or lower its --keep".to_owned(),
        )
    }
}

impl From<SnapshotError> for EngineError {
    fn from(error: SnapshotError) -> Self {
        match error {
            SnapshotError::Unusable(message) | SnapshotError::TooLarge(message) => {
                Self::Invalid(message)
            }
            SnapshotError::Io { cause, .. } if cause.kind() == std::io::ErrorKind::StorageFull => {
                Self::disk_full()
            }
            SnapshotError::Changed(_) => Self::Interrupted(error.to_string()),
            SnapshotError::Io { .. } | SnapshotError::Lacking(_) => {
                Self::Internal(error.to_string())
            }
        }
    }
}

impl From<std::io::Error> for EngineError {
    fn from(error: std::io::Error) -> Self {
        if error.kind() == std::io::ErrorKind::StorageFull {
            return Self::disk_full();
        }
        Self::Internal(format!("the runner can't use its state folder: {error}"))
    }
}

impl From<serde_json::Error> for EngineError {
    fn from(error: serde_json::Error) -> Self {
        Self::Internal(format!("a record can't be stored or read: {error}"))
    }
}
