//! One run while it is driven, and what every step needs: to save, to tell, to wait and to move on.

use crate::answers::Question;
use crate::checkpoint::{Checkpoint, Event, Folder, Pause, TICK};
use crate::error::{Outcome, Trouble};
use crate::gate::Gate;
use crate::git::Repository;
use crate::github;
use crate::prompt::quoted;
use crate::stage::Stage;
use crate::worktree::Worktree;
use std::collections::BTreeMap;
use std::fs::File;
use std::time::{Duration, Instant};

/// The seconds to wait before each further try after a passing error.
const RETRY_PAUSES: [u64; 3] = [1, 2, 4];

pub(crate) type Listener<'a> = &'a (dyn Fn(&Event) + Sync);

pub(crate) struct Driver<'a> {
    pub run: Checkpoint,
    pub folder: Folder,
    pub repository: Repository,
    pub worktree: Worktree,
    pub gate: Gate<'a>,
    pub listener: Listener<'a>,
    /// The commit that this process has set the worktree up for, and that agents may have edited since.
    pub holds: Option<String>,
    /// Why the set-up command fails there, which is for the agent to mend.
    pub setup_fault: Option<String>,
    /// By branch, the turn to land. Work that goes back to coding keeps it, so that no other issue gets in its way again.
    pub landing_turns: BTreeMap<String, File>,
}

impl Driver<'_> {
    pub fn retrying(&mut self, mut act: impl FnMut(&mut Self) -> Outcome) -> Outcome {
        for seconds in RETRY_PAUSES {
            let message = match act(self) {
                Err(Trouble::Passing(message)) => message,
                result => return result,
            };
            self.record("retry", format!("trying again in {seconds} s: {message}"));
            let end = Instant::now() + Duration::from_secs(seconds);
            self.wait_until(|| Ok((Instant::now() >= end).then_some(())))?;
        }
        act(self)
    }

    pub fn wait_until<T>(&self, mut poll: impl FnMut() -> Outcome<Option<T>>) -> Outcome<T> {
        while !self.folder.cancel_request().exists() {
            if let Some(result) = poll()? {
                return Ok(result);
            }
            std::thread::sleep(TICK);
        }
        Err(Trouble::Cancelled)
    }

    pub fn save(&self) -> Outcome {
        Ok(self.folder.write(&self.run)?)
    }

    pub fn go(&mut self, next: Stage) -> Outcome {
        if !self.run.stage.leads_to(next) {
            return Err(Trouble::Fatal(format!("no move leads from {} to {next}", self.run.stage)));
        }
        (self.run.stage, self.run.spent.useless_turns) = (next, 0);
        let event = self.run.event("stage", next.to_string());
        self.run.history.push(event.clone());
        self.save().inspect(|()| (self.listener)(&event))
    }

    /// Like [`Self::tell`], and kept in the history.
    pub fn record(&mut self, kind: &str, message: impl Into<String>) {
        let event = self.run.event(kind, message);
        (self.listener)(&event);
        self.run.history.push(event);
    }

    pub fn tell(&self, kind: &str, message: impl Into<String>) {
        (self.listener)(&self.run.event(kind, message));
    }

    /// `question` is also posted on the issue, if that is on GitHub.
    pub fn pause(&mut self, pause: Pause, question: Option<&Question>) -> Outcome {
        if let Some((question, url)) = question.zip(self.run.issue.url.clone()) {
            let key = format!(
                "{} question {}",
                self.run.nonce,
                self.run.history.iter().filter(|it| it.event == "paused").count()
            );
            let verb = if matches!(pause, Pause::Review) { "approve" } else { "answer" };
            let body = format!(
                "The work on this waits for a person:\n\n{}\nA maintainer goes on with `gate pipeline {verb} {}`.",
                quoted(&question.text),
                self.run.id
            );
            if let Err(trouble) =
                self.retrying(|driver| github::comment_once(&driver.repository, &url, &key, &body))
            {
                self.record("warning", format!("the question was not posted: {trouble}"));
            }
        }
        self.run.pause = Some(pause);
        self.record(
            "paused",
            question.map_or("it waits for a person's review", |question| &question.text),
        );
        self.save()
    }
}
