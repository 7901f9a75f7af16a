//! What a run is like wherever it happens, in the daemon or on a worker.

use crate::TaskId;
use gate_checks::{Code, GateError, Judgement};
use gate_sandbox::Cancel;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

/// Gate errors that may well be gone a moment later, and the seconds to wait before each further try.
const TRANSIENT_ERRORS: [Code; 4] =
    [Code::ToolFailed, Code::SandboxUnavailable, Code::DiskFull, Code::InternalError];
const RETRY_PAUSES: [u64; 3] = [1, 2, 4];

/// Calls `judge` again after a transient error.
pub fn patiently(
    id: &TaskId,
    attempt: u32,
    cancel: &Cancel,
    mut judge: impl FnMut() -> Judgement,
) -> Judgement {
    let mut judgement = judge();
    for seconds in RETRY_PAUSES {
        let Some(code) = judgement.verdict.code.filter(|code| TRANSIENT_ERRORS.contains(code))
        else {
            break;
        };
        tracing::warn!(task = %id, attempt, %code, "trying again in {seconds} s");
        if !pause(Duration::from_secs(seconds), cancel) {
            break;
        }
        judgement = judge();
    }
    judgement
}

/// Turns a failure or a panic into a gate error, so that no task is left without an answer.
pub fn guarded<T, E: Display>(run: impl FnOnce() -> Result<T, E>) -> Result<T, GateError> {
    let result = catch_unwind(AssertUnwindSafe(run))
        .map_err(|_| GateError::internal("a check crashed; the log has the details"))?;
    result.map_err(GateError::internal)
}

/// Returns whether the pause ran to its end.
pub(crate) fn pause(length: Duration, cancel: &Cancel) -> bool {
    let end = Instant::now() + length;
    while Instant::now() < end && !cancel.is_cancelled() {
        std::thread::sleep(Duration::from_millis(20));
    }
    !cancel.is_cancelled()
}
