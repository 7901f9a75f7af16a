//! What a verification finds, as data: codes, findings, gate errors and the reports of test runs. No I/O.

mod baseline_run;
mod code;
mod ending;
mod failure_kind;
mod gate_error;
mod outcome;
pub mod report;
mod verdict;
pub mod wording;

pub use baseline_run::{BaselineRun, BaselineSummary, Extent, SuiteCounts};
pub use code::Code;
pub use ending::Ending;
pub use failure_kind::FailureKind;
pub use gate_error::GateError;
pub use outcome::{Checked, Lint, LockedEdit, Note, Rejection, Stop, Violations, reject_each};
pub use verdict::{Finding, GateStatus, LayerResult, Severity, SuiteResult, TestSummary, Verdict};
