use gate_api::v1::{GateStatus, TaskState, Verdict};
use gate_client::ClientError;
use gate_snapshot::SnapshotError;
use std::fmt::Display;
use tonic::Status;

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
}

pub type Outcome<T = Exit> = Result<T, Failure>;

impl Failure {
    pub fn usage(message: impl Display) -> Self {
        Self { exit: Exit::Usage, message: message.to_string() }
    }

    pub fn could_not_judge(message: impl Display) -> Self {
        Self { exit: Exit::CouldNotJudge, message: message.to_string() }
    }
}

impl From<ClientError> for Failure {
    fn from(error: ClientError) -> Self {
        let exit = match error {
            ClientError::Usage(_) => Exit::Usage,
            ClientError::CouldNotJudge(_) | ClientError::Transient(_) => Exit::CouldNotJudge,
            ClientError::Escalated(_) => Exit::Escalated,
        };
        Self { exit, message: error.to_string() }
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        ClientError::from(status).into()
    }
}

impl From<SnapshotError> for Failure {
    fn from(error: SnapshotError) -> Self {
        ClientError::from(error).into()
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        ClientError::from(error).into()
    }
}
