//! What a verification finds, as data: codes, findings, gate errors and the reports of test runs. No I/O.

mod code;
mod failure_kind;
mod gate_error;
pub mod report;
mod verdict;

pub use code::Code;
pub use failure_kind::FailureKind;
pub use gate_error::GateError;
pub use verdict::{Finding, GateStatus, IS_FLAKY, LayerResult, Severity, TestSummary, Verdict};
