//! Tells a person of an escalation, through the daemon's `--on-escalate` command. It is told at least once.

use crate::store::Store;
use crate::{Task, TaskId, report};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

/// The seconds to wait before each try. One that still fails is tried again at the daemon's next start.
const PAUSES: [u64; 5] = [0, 1, 10, 60, 600];
const TIME_LIMIT: &str = "60";

pub(crate) struct Notices {
    pub store: Arc<Store>,
    pub command: Option<String>,
}

impl Notices {
    /// Does nothing unless the task awaits a notice.
    pub fn give(&self, task: &Task) {
        // Without a command the notice stays due, for a later daemon that has one.
        let Some(command) = self.command.clone() else { return };
        if !task.details.awaits_notice {
            return;
        }
        let store = Arc::clone(&self.store);
        let (id, attempt, escalation) = (task.id.clone(), task.details.attempt, task.sequence);
        std::thread::spawn(move || {
            for seconds in PAUSES {
                std::thread::sleep(Duration::from_secs(seconds));
                // Someone may have dealt with it meanwhile.
                if !store.task(&id).is_ok_and(|task| task.sequence == escalation) {
                    return;
                }
                if let Err(error) = send_report(&store, &command, &id) {
                    tracing::error!(task = %id, attempt, %error, "the --on-escalate command failed");
                    continue;
                }
                let _ = store.update(&id, |task| {
                    let is_another = task.task().sequence != escalation;
                    task.details().awaits_notice &= is_another;
                    Ok(())
                });
                return;
            }
        });
    }
}

fn send_report(store: &Store, command: &str, id: &TaskId) -> io::Result<()> {
    let report = report::of(id, store).map_err(io::Error::other)?;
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
