use gate_snapshot::SnapshotError;
use std::fmt::Display;
use tonic::{Code, Status};

/// Why a call did not get its answer. Each message is ready for a person to read.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// What was given or asked for can't be used.
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    CouldNotJudge(String),
    /// The daemon went away, so the same call may well succeed later.
    #[error("{0}")]
    Transient(String),
    /// The task waits for a person, and takes no work until then.
    #[error("{0}")]
    Escalated(String),
}

pub type ClientResult<T> = Result<T, ClientError>;

impl ClientError {
    pub fn usage(message: impl Display) -> Self {
        Self::Usage(message.to_string())
    }

    pub fn could_not_judge(message: impl Display) -> Self {
        Self::CouldNotJudge(message.to_string())
    }

    pub fn transient(message: impl Display) -> Self {
        Self::Transient(message.to_string())
    }
}

impl From<Status> for ClientError {
    fn from(status: Status) -> Self {
        match status.code() {
            Code::InvalidArgument
            | Code::NotFound
            | Code::AlreadyExists
            | Code::FailedPrecondition
            | Code::PermissionDenied
            | Code::Unauthenticated => Self::usage(status.message()),
            // A broken connection also shows as Internal, but then it has a cause on this side.
            Code::Internal | Code::ResourceExhausted
                if std::error::Error::source(&status).is_none() =>
            {
                Self::could_not_judge(status.message())
            }
            Code::OutOfRange => Self::usage(status.message()),
            _ => {
                let is_plain =
                    std::env::var("GATE_ADDR").is_ok_and(|address| address.starts_with("http://"));
                let tls =
                    if is_plain { ". If it has TLS, write https:// in GATE_ADDR" } else { "" };
                Self::transient(format!(
                    "lost the runner: {}. What it acknowledged is kept; `gate status` shows it{tls}",
                    status.message()
                ))
            }
        }
    }
}

impl From<SnapshotError> for ClientError {
    fn from(error: SnapshotError) -> Self {
        if matches!(error, SnapshotError::Unusable(_) | SnapshotError::TooLarge(_)) {
            Self::usage(error)
        } else {
            Self::could_not_judge(error)
        }
    }
}

impl From<std::io::Error> for ClientError {
    fn from(error: std::io::Error) -> Self {
        Self::could_not_judge(error)
    }
}
