//! How verdicts speak of the end of a command.

use gate_contract::Timeout;
use gate_sandbox::{End, Finished};
use gate_verdict::{Code, GateError};

/// How many lines of a command's output a verdict quotes.
pub const EVIDENCE_LINES: usize = 50;

/// As in "the command exited with 1".
pub fn describe_end(end: End, limit: Timeout) -> String {
    match end {
        End::Exited(status @ 129..160) => format!("was killed by signal {}", status - 128),
        End::Exited(status) => format!("exited with {status}"),
        End::TimedOut => format!("did not finish within {limit}"),
        End::Over(limit) => format!("went over its {limit:?} limit").to_lowercase(),
        End::Stopped => "was stopped".to_owned(),
    }
}

/// For a tool that the gate runs by itself.
pub fn tool_failed(tool: &str, finished: &Finished) -> GateError {
    let reason = format!(
        "{tool} {} and gave no usable report",
        describe_end(finished.end, Timeout::DEFAULT)
    );
    let fix = format!(
        "Check that {tool} works in this project, and that its version suits the project's configuration."
    );
    GateError::new(Code::ToolFailed, reason, fix)
        .with_evidence(finished.output.last_lines(EVIDENCE_LINES))
}
