//! Tells a person of an escalation, through the runner's `--on-escalate` command. It is told at least once.

use crate::{Engine, Task, TaskId};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

/// The seconds to wait before each try. One that still fails is tried again at the runner's next start.
const PAUSES: [u64; 5] = [0, 1, 10, 60, 600];
const TIME_LIMIT: &str = "60";

impl Engine {
    pub(crate) fn give_notice(self: &Arc<Self>, task: &Task) {
        // Without a command the notice stays due, for a later runner that has one.
        let Some(command) =
            self.settings.on_escalate.clone().filter(|_| task.details.awaits_notice)
        else {
            return;
        };
        let (engine, id, attempt, escalation) =
            (Arc::clone(self), task.id.clone(), task.details.attempt, task.sequence);
        std::thread::spawn(move || {
            for seconds in PAUSES {
                std::thread::sleep(Duration::from_secs(seconds));
                // Someone may have dealt with it meanwhile.
                if !engine.store.task(&id).is_ok_and(|task| task.sequence == escalation) {
                    return;
                }
                if let Err(error) = engine.send_report(&command, &id) {
                    tracing::error!(task = %id, attempt, %error, "the --on-escalate command failed");
                    continue;
                }
                let _ = engine.store.update(&id, |task| {
                    let is_another = task.task().sequence != escalation;
                    task.details().awaits_notice &= is_another;
                    Ok(())
                });
                return;
            }
        });
    }

    fn send_report(&self, command: &str, id: &TaskId) -> io::Result<()> {
        let report = self.report(id).map_err(io::Error::other)?;
        let mut shell = Command::new("timeout");
        shell
            .args(["--kill-after=5", TIME_LIMIT, "/bin/sh", "-c", command])
            .env("GATE_TASK_ID", id.as_str());
        let mut shell = shell.process_group(0).stdin(Stdio::piped()).spawn()?;
        // A command that only rings a bell need not read it.
        let _ = shell.stdin.take().map(|mut input| input.write_all(report.as_bytes()));
        let status = shell.wait()?;
        if status.success() { Ok(()) } else { Err(io::Error::other(status.to_string())) }
    }
}
