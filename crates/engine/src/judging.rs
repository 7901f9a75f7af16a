//! What a run is like wherever it happens, in the runner or on a worker.

use crate::TaskId;
use gate_checks::{Code, GateError, Judgement};
use gate_sandbox::{Cancel, Confinement, Sandbox, SandboxError, Scratch};
use std::fmt::Display;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

/// Faults that may well be gone a moment later, and the seconds to wait before each further try.
const PASSING_FAULTS: [Code; 4] =
    [Code::ToolFailed, Code::SandboxUnavailable, Code::DiskFull, Code::InternalError];
const RETRY_PAUSES: [u64; 3] = [1, 2, 4];

/// This machine's sandbox, which is tried out when it is first needed.
pub struct Sandboxes {
    scratch: Scratch,
    confinement: Confinement,
    probed: OnceLock<Sandbox>,
}

impl Sandboxes {
    /// Clears what an earlier process has left, in `scratch` and among the cgroups.
    pub fn new(scratch: &Path, confinement: Confinement) -> io::Result<Self> {
        confinement.cgroups.iter().for_each(|parent| gate_sandbox::remove_stale_cgroups(parent));
        Ok(Self { scratch: Scratch::reclaim(scratch)?, confinement, probed: OnceLock::new() })
    }

    /// Only a success is remembered, so installing bubblewrap needs no restart.
    pub fn get(&self) -> Result<Sandbox, SandboxError> {
        match self.probed.get() {
            Some(sandbox) => Ok(sandbox.clone()),
            None => Sandbox::probe(self.scratch.path(), &self.confinement)
                .map(|sandbox| self.probed.get_or_init(|| sandbox).clone()),
        }
    }
}

/// Calls `judge` again after a fault that may pass.
pub fn patiently(
    id: &TaskId,
    attempt: u32,
    cancel: &Cancel,
    mut judge: impl FnMut() -> Judgement,
) -> Judgement {
    let mut judgement = judge();
    for seconds in RETRY_PAUSES {
        let Some(code) = judgement.verdict.code.filter(|code| PASSING_FAULTS.contains(code)) else {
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

/// Turns a failure or a panic into a fault, so that no task is left without an answer.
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
