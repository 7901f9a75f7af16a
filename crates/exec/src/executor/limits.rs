//! Tells a command that lacked its program, or went over a limit, from one that failed.

use super::Executor;
use crate::ends::EVIDENCE_LINES;
use gate_contract::Size;
use gate_sandbox::{End, Finished, Limit, Limits};
use gate_verdict::{Checked, Code, Rejection};

const COMMAND_NOT_FOUND: End = End::Exited(127);

impl Executor<'_> {
    /// Stops the run if one of the contract's commands lacked its program or ran out of memory.
    pub fn check_command(&self, command: &str, finished: &Finished) -> Checked {
        if finished.end == COMMAND_NOT_FOUND {
            let output = finished.output.text();
            let not_found = |program: &String| {
                output.contains(&format!("{program}: not found"))
                    || output.contains(&format!("{program}: command not found"))
            };
            if let Some(program) = self
                .toolchains
                .programs_in(command)
                .into_iter()
                .filter(not_found)
                .find(|program| self.tools().find(program).is_none())
            {
                return Err(self.tools().missing(&program).into());
            }
        }
        self.check_limits(&format!("`{command}`"), finished)
    }

    pub fn check_limits(&self, subject: &str, finished: &Finished) -> Checked {
        let (End::Over(limit), limits) = (finished.end, self.limits()) else { return Ok(()) };
        let (code, what, hint) = match limit {
            Limit::Memory => (
                Code::MemoryLimit,
                format!("used more than the memory limit of {}", Size(limits.memory)),
                "Look for a loop or a recursion that never stops allocating, or data that is loaded all at once.",
            ),
            Limit::Processes => (
                Code::ProcessLimit,
                format!("went over the limit of {} processes and threads", limits.processes),
                "Look for processes or threads that are started in a loop and never waited for.",
            ),
            Limit::Output => (
                Code::OutputLimit,
                format!("printed more than the output limit of {}", Size(limits.output)),
                "Look for printing or logging in a loop.",
            ),
            Limit::Disk => (
                Code::DiskLimit,
                format!(
                    "wrote more than the disk limit of {}, or than the disk holds",
                    Size(limits.disk)
                ),
                "Look for a file that grows without end, or temporary files that are never removed.",
            ),
        };
        Err(Rejection::new(code, format!("{subject} {what}"), hint)
            .with_evidence(finished.output.last_lines(EVIDENCE_LINES))
            .into())
    }

    pub(super) fn limits(&self) -> Limits {
        let (settings, usual) = (&self.task_spec.contract.sandbox, Limits::default());
        Limits {
            memory: settings.memory.map_or(usual.memory, |size| size.0),
            processes: settings.processes.map_or(usual.processes, |count| count.get().into()),
            output: settings.output.map_or(usual.output, |size| size.0),
            disk: settings.disk.map_or(usual.disk, |size| size.0),
        }
    }
}
