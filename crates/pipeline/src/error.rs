use crate::answers::Question;
use std::io;
use tonic::{Code, Status};

/// Why a step did not get to its end.
#[derive(Debug, thiserror::Error)]
pub enum Trouble {
    /// It may well be gone a moment later, as a rate limit or a network outage is.
    #[error("{0}")]
    Transient(String),
    #[error("{}", .0.text)]
    Question(Question),
    #[error("{0}")]
    Fatal(String),
    /// What a person gave or asked for can't be used.
    #[error("{0}")]
    Usage(String),
    #[error("it was cancelled")]
    Cancelled,
}

pub(crate) type Outcome<T = ()> = Result<T, Trouble>;

impl From<io::Error> for Trouble {
    fn from(error: io::Error) -> Self {
        Self::Fatal(format!("the pipeline can't use its files: {error}"))
    }
}

impl From<Status> for Trouble {
    fn from(status: Status) -> Self {
        let is_connection = std::error::Error::source(&status).is_some();
        match status.code() {
            Code::InvalidArgument => Self::Usage(status.message().to_owned()),
            code if is_connection
                || matches!(
                    code,
                    Code::Unavailable | Code::ResourceExhausted | Code::Cancelled
                ) =>
            {
                Self::Transient(format!("the runner did not take a call: {}", status.message()))
            }
            _ => Self::Fatal(format!("the runner refused a call: {}", status.message())),
        }
    }
}
