//! A started command: waiting for it, ending it and collecting what it wrote.

use crate::backend::Launch;
use crate::capture::{Drain, KEPT_HEAD, KEPT_TAIL};
use crate::cgroup::Cgroups;
use crate::limits::{Breach, Meter};
use crate::path_map::PathMap;
use crate::status::read_status;
use crate::{
    Cancel, Job, Limit, Output, ReportChannel, SandboxError, Scratch, Stack, Writes, spawn,
};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde::{Deserialize, Serialize};
use std::io::{self, BufReader, PipeReader};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The largest report that a command may send.
pub const MAX_REPORT_BYTES: usize = 32 << 20;
/// How often cancellation and limits are looked at. An exit is noticed at once.
const TICK: Duration = Duration::from_millis(50);
/// A killed process ends at once, unless it is stuck in the kernel.
const DEATH_LIMIT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    /// With this status. As in a shell, a signal is 128 plus its number.
    Exited(i32),
    TimedOut,
    Over(Limit),
    /// By [`Running::stop`], while it was still running.
    Stopped,
}

/// A command that has ended, and all of whose processes are gone.
#[derive(Debug)]
pub struct Finished {
    pub end: End,
    pub output: Output,
    /// `None` when it was larger than [`MAX_REPORT_BYTES`].
    pub report: Option<Vec<u8>>,
    /// One for each stack that keeps its writes, in the view's order.
    pub writes: Vec<Writes>,
}

pub struct Running {
    /// The supervisor.
    outermost: Child,
    exited: OwnedFd,
    /// The process from which all others descend, with the signal that makes it take them along.
    root: Option<(Pid, OwnedFd, Signal)>,
    status: Option<BufReader<PipeReader>>,
    output: Drain,
    report: Option<Drain>,
    meter: Meter,
    breach: Option<Breach>,
    paths: Option<PathMap>,
    writes: Vec<Writes>,
    cgroups: Cgroups,
    _scratch: Arc<Scratch>,
    /// Their layers must last, though the job may not.
    _stacks: Vec<Stack>,
}

impl Running {
    pub(crate) fn start(
        launch: Launch<'_>,
        job: &Job<'_>,
        scratch: Arc<Scratch>,
        cgroups: Cgroups,
    ) -> Result<Self, SandboxError> {
        let Launch { mut command, complete, writes, paths, in_memory } = launch;
        let (output, output_end) = io::pipe()?;
        // A group of its own, so that Ctrl-C reaches the gate and the gate decides.
        command
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(output_end.try_clone()?)
            .stderr(output_end);
        let (mut report, mut descriptor) = (None, None);
        if job.report != ReportChannel::None {
            let (pipe, end) = io::pipe()?;
            report = Some(Drain::start(pipe, MAX_REPORT_BYTES, 0)?);
            if job.report == ReportChannel::StandardOutput {
                command.stdout(end);
            } else {
                descriptor = Some(end.as_raw_fd());
                spawn::inherit(&mut command, vec![end.into()]);
            }
        }
        spawn::limit(&mut command, cgroups.entrances()?, job.limits.disk);
        let mut status = complete(&mut command, descriptor)?.map(BufReader::new);
        let (output, meter) = (
            Drain::start(output, KEPT_HEAD, KEPT_TAIL)?,
            Meter::new(job.limits, &scratch, in_memory),
        );
        let mut outermost = command.spawn().map_err(|error| match status {
            Some(_) => {
                SandboxError::Setup(format!("its namespaces or overlays were refused: {error}"))
            }
            None => error.into(),
        })?;
        drop(command);

        let pid = Pid::from_child(&outermost);
        let exited = pidfd_open(pid, PidfdFlags::empty())
            .inspect_err(|_| drop(outermost.kill().and_then(|()| outermost.wait())));
        let exited = exited.map_err(io::Error::from)?;
        // When the first process of a namespace dies, the kernel kills all the others.
        let root = match &mut status {
            Some(status) => {
                read_status(status, "child-pid").and_then(Pid::from_raw).zip(Some(Signal::KILL))
            }
            None => Some((pid, Signal::TERM)),
        };
        let root = root.and_then(|(pid, signal)| {
            Some((pid, pidfd_open(pid, PidfdFlags::empty()).ok()?, signal))
        });
        if let Some((pid, ..)) = root.as_ref().filter(|_| status.is_some()) {
            scratch.hold_mounts_of(pid.as_raw_pid());
        }
        Ok(Self {
            outermost,
            exited,
            root,
            status,
            output,
            report,
            meter,
            breach: None,
            paths,
            writes,
            cgroups,
            _scratch: scratch,
            _stacks: job.view.stacks.clone(),
        })
    }

    /// Waits up to `limit` for the command to end. One that is over a limit is ended.
    pub fn has_ended_within(&mut self, limit: Duration) -> bool {
        if self.breach.is_some() || is_ready(&self.exited, limit) {
            return true;
        }
        let root = self.root.as_ref().map(|(pid, ..)| pid.as_raw_pid());
        self.breach = self.counted_breach().or_else(|| self.meter.sample(root?));
        if self.breach.is_some() {
            self.kill();
        }
        self.breach.is_some()
    }

    fn counted_breach(&self) -> Option<Breach> {
        let printed = self.output.total() + self.report.as_ref().map_or(0, Drain::total);
        self.cgroups
            .breach()
            .or((printed > self.meter.limits.output).then_some(Limit::Output))
            .map(Breach::Over)
    }

    pub fn wait(self, limit: Duration, cancel: &Cancel) -> Result<Finished, SandboxError> {
        self.wait_while(limit, cancel, || ())
    }

    /// Like [`Self::wait`], calling `tick` every so often.
    pub fn wait_while(
        mut self,
        limit: Duration,
        cancel: &Cancel,
        mut tick: impl FnMut(),
    ) -> Result<Finished, SandboxError> {
        let deadline = Instant::now() + limit;
        while !self.has_ended_within(TICK.min(deadline.saturating_duration_since(Instant::now()))) {
            if cancel.is_cancelled() {
                return Err(SandboxError::Cancelled);
            }
            if Instant::now() >= deadline {
                return self.finish(Some(End::TimedOut));
            }
            tick();
        }
        self.finish(None)
    }

    /// Ends the command now, if it has not ended by itself.
    pub fn stop(mut self) -> Result<Finished, SandboxError> {
        let still_running = !self.has_ended_within(Duration::ZERO);
        self.finish(still_running.then_some(End::Stopped))
    }

    /// `forced` is settled before any signal is sent, so nothing that the command does next can change it.
    fn finish(mut self, forced: Option<End>) -> Result<Finished, SandboxError> {
        let own_status = self.kill();
        let (output, report) = (self.output.collect(), self.report.as_ref().map(Drain::collect));
        // A command may go over and end between two samples.
        let forced = match self
            .breach
            .take()
            .or_else(|| self.counted_breach())
            .or_else(|| self.meter.sample_disk(0, true))
        {
            Some(Breach::DiskFull) => return Err(SandboxError::DiskFull),
            Some(Breach::Over(limit)) => Some(End::Over(limit)),
            None => forced,
        };
        // Bubblewrap exits with 1 for its own faults too, but reports an exit code only for the command.
        let status =
            self.status.as_mut().map_or(own_status, |status| read_status(status, "exit-code"));
        let end = forced
            .or(status.map(End::Exited))
            .ok_or_else(|| SandboxError::Setup(output.last_lines(5)))?;
        let report = report.map_or(Some(Vec::new()), Output::into_whole);
        let writes = std::mem::take(&mut self.writes);
        let Some(paths) = &self.paths else {
            return Ok(Finished { end, output, report, writes });
        };
        let mut translated = Output::default();
        translated.push(&paths.outwards(output.text().as_bytes()));
        Ok(Finished {
            end,
            output: translated,
            report: report.map(|report| paths.outwards(&report)),
            writes,
        })
    }

    /// Returns the outermost process's own exit code.
    fn kill(&mut self) -> Option<i32> {
        if let Some((_, root, signal)) = self.root.take() {
            let _ = pidfd_send_signal(&root, signal);
            is_ready(&root, DEATH_LIMIT);
            // Left to itself, bubblewrap reaps its child.
            is_ready(&self.exited, DEATH_LIMIT);
        }
        let _ = self.outermost.kill();
        self.outermost.wait().ok()?.code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill();
    }
}

fn is_ready(descriptor: &OwnedFd, limit: Duration) -> bool {
    let timeout = Timespec::try_from(limit).ok();
    let poll =
        || rustix::event::poll(&mut [PollFd::new(descriptor, PollFlags::IN)], timeout.as_ref());
    rustix::io::retry_on_intr(poll).is_ok_and(|ready| ready > 0)
}
