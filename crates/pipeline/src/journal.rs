//! The record of a run that is being driven: it saves the checkpoint, moves it from stage to stage and tells the listener.

use crate::checkpoint::{Checkpoint, Event, EventKind, Folder, TICK};
use crate::error::{Outcome, Trouble};
use crate::stage::Stage;
use std::time::{Duration, Instant};

/// The seconds to wait before each further try after a transient error.
const RETRY_PAUSES: [u64; 3] = [1, 2, 4];

pub(crate) type Listener<'a> = &'a (dyn Fn(&Event) + Sync);

pub(crate) struct Journal<'a> {
    pub run: Checkpoint,
    pub folder: Folder,
    listener: Listener<'a>,
}

impl<'a> Journal<'a> {
    pub fn new(run: Checkpoint, folder: Folder, listener: Listener<'a>) -> Self {
        Self { run, folder, listener }
    }

    pub fn save(&self) -> Outcome {
        Ok(self.folder.write(&self.run)?)
    }

    pub fn go(&mut self, next: Stage) -> Outcome {
        if !self.run.stage.leads_to(next) {
            return Err(Trouble::Fatal(format!("no move leads from {} to {next}", self.run.stage)));
        }
        self.run.stage = next;
        self.run.spent.useless_turns = 0;
        let event = self.run.event(EventKind::Stage, next.to_string());
        self.run.history.push(event.clone());
        self.save()?;
        (self.listener)(&event);
        Ok(())
    }

    /// Like [`Self::tell`], and kept in the history.
    pub fn record(&mut self, kind: EventKind, message: impl Into<String>) {
        let event = self.run.event(kind, message);
        (self.listener)(&event);
        self.run.history.push(event);
    }

    pub fn tell(&self, kind: EventKind, message: impl Into<String>) {
        (self.listener)(&self.run.event(kind, message));
    }

    /// Calls `act` again after a transient error, and records each further try.
    pub fn retrying(&mut self, mut act: impl FnMut(&mut Self) -> Outcome) -> Outcome {
        for seconds in RETRY_PAUSES {
            let message = match act(self) {
                Err(Trouble::Transient(message)) => message,
                result => return result,
            };
            self.record(EventKind::Retry, format!("trying again in {seconds} s: {message}"));
            let end = Instant::now() + Duration::from_secs(seconds);
            self.wait_until(|| Instant::now() >= end)?;
        }
        act(self)
    }

    pub fn is_cancel_requested(&self) -> bool {
        self.folder.cancel_request().exists()
    }

    pub fn stop_if_cancelled(&self) -> Outcome {
        if self.is_cancel_requested() { Err(Trouble::Cancelled) } else { Ok(()) }
    }

    /// A request to cancel the run ends the wait.
    pub fn wait_for<T>(&self, mut poll: impl FnMut() -> Outcome<Option<T>>) -> Outcome<T> {
        loop {
            self.stop_if_cancelled()?;
            if let Some(result) = poll()? {
                return Ok(result);
            }
            std::thread::sleep(TICK);
        }
    }

    pub fn wait_until(&self, is_met: impl Fn() -> bool) -> Outcome {
        self.wait_for(|| Ok(if is_met() { Some(()) } else { None }))
    }
}
