use gate_api::v1::{GateStatus, TaskState, Verdict};
use gate_snapshot::SnapshotError;
use std::fmt::Display;
use tonic::{Code, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Rejected = 1,
    Usage = 2,
    CouldNotJudge = 3,
    Escalated = 4,
}

impl Exit {
    pub fn of(verdict: &Verdict) -> Self {
        match (verdict.state(), verdict.gate_status()) {
            (TaskState::Escalated, _) => Self::Escalated,
            (_, GateStatus::Passed) => Self::Done,
            (_, GateStatus::Failed) => Self::Rejected,
            (_, GateStatus::Error | GateStatus::Unspecified) => Self::CouldNotJudge,
        }
    }
}

/// Why a command could not do its job.
#[derive(Debug)]
pub struct Failure {
    pub exit: Exit,
    pub message: String,
    /// The runner was not reached, or went away, so the same call may well succeed later.
    pub is_transient: bool,
}

pub type Outcome<T = Exit> = Result<T, Failure>;

impl Failure {
    pub fn usage(message: impl Display) -> Self {
        Self { exit: Exit::Usage, message: message.to_string(), is_transient: false }
    }

    pub fn could_not_judge(message: impl Display) -> Self {
        Self { exit: Exit::CouldNotJudge, message: message.to_string(), is_transient: false }
    }

    pub fn transient(message: impl Display) -> Self {
        Self { is_transient: true, ..Self::could_not_judge(message) }
    }
}

impl From<Status> for Failure {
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

impl From<SnapshotError> for Failure {
    fn from(error: SnapshotError) -> Self {
        if matches!(error, SnapshotError::Unusable(_) | SnapshotError::TooLarge(_)) {
            Self::usage(error)
        } else {
            Self::could_not_judge(error)
        }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::could_not_judge(error)
    }
}
