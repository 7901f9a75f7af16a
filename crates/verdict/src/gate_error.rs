use crate::Code;
use gate_sandbox::SandboxError;
use gate_snapshot::SnapshotError;
use std::{fmt, io};

/// The gate could not judge.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{reason}")]
pub struct GateError {
    pub code: Code,
    pub reason: String,
    pub fix: String,
    pub evidence: String,
}

impl GateError {
    pub fn new(code: Code, reason: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { code, reason: reason.into(), fix: fix.into(), evidence: String::new() }
    }

    pub fn internal(cause: impl fmt::Display) -> Self {
        let fix = "This is the gate's fault, not the work's. Run `gate doctor`, then submit again.";
        Self::new(Code::InternalError, cause.to_string(), fix)
    }

    pub fn with_evidence(self, evidence: impl Into<String>) -> Self {
        Self { evidence: evidence.into(), ..self }
    }
}

impl From<SandboxError> for GateError {
    fn from(error: SandboxError) -> Self {
        let error = if matches!(&error, SandboxError::Io(cause) if cause.kind() == io::ErrorKind::StorageFull)
        {
            SandboxError::DiskFull
        } else {
            error
        };
        let code = match error {
            SandboxError::NotInstalled => Code::ToolMissing,
            SandboxError::Cancelled => Code::Cancelled,
            SandboxError::DiskFull => Code::DiskFull,
            _ => Code::SandboxUnavailable,
        };
        Self::new(code, error.to_string(), error.fix())
    }
}

impl From<io::Error> for GateError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::StorageFull {
            return SandboxError::DiskFull.into();
        }
        Self::internal(format!("the gate can't use its own files: {error}"))
    }
}

impl From<SnapshotError> for GateError {
    fn from(error: SnapshotError) -> Self {
        Self::internal(error)
    }
}
