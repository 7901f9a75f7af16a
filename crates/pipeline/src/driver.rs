//! Takes one run from step to step, until it ends or needs a person.

use crate::answers::Question;
use crate::checkpoint::{Folder, Pause, Stop, TICK};
use crate::error::Outcome;
use crate::gate::Gate;
use crate::git::{Repository, reference};
use crate::prompt::quoted;
use crate::worktree::Worktree;
use crate::{Checkpoint, Event, Stage, Trouble, github, report};
use std::collections::BTreeMap;
use std::fs::{self, File};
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
    pub fn drive(mut self) -> Outcome<Checkpoint> {
        self.set_strange_commits_aside()?;
        loop {
            let is_cancelled = self.folder.cancel_request().exists() && !self.run.stage.is_final();
            if !is_cancelled && !self.run.is_runnable() {
                return self.tidy_up().map(|()| self.run);
            }
            self.save()?;
            match if is_cancelled { Err(Trouble::Cancelled) } else { self.retrying(Self::step) } {
                Ok(()) => {}
                Err(Trouble::Cancelled) => {
                    (self.run.pause, self.run.stop) = (None, None);
                    self.go(Stage::Cancelled)?;
                }
                Err(Trouble::Question(question)) => {
                    self.pause(Pause::Question(question.clone()), Some(&question))?
                }
                Err(trouble) => self.stop(&trouble.to_string())?,
            }
        }
    }

    /// After a crash the branch may have commits that the checkpoint lacks, and those may be a person's.
    fn set_strange_commits_aside(&mut self) -> Outcome {
        let (git, branch) = (&self.repository.git, self.run.branch());
        let tip = git
            .commit_of(&reference(&branch))
            .filter(|tip| self.run.owns_branch && !git.contains(&self.run.head, tip));
        let Some(tip) = tip else { return Ok(()) };
        let aside = format!("{branch}-aside-{}", &tip[..8]);
        git.run(&["update-ref", "-m", "gate pipeline", &reference(&aside), &tip])?;
        self.record(
            "warning",
            format!(
                "{branch} has commits that the pipeline did not make. They are kept as {aside}"
            ),
        );
        Ok(())
    }

    fn step(&mut self) -> Outcome {
        match self.run.stage {
            Stage::Pending => self.begin(),
            Stage::Analysis => self.analyse(),
            Stage::Design => self.design(),
            Stage::Coding => self.code(),
            Stage::Testing => self.test(),
            Stage::CodeReview => self.review(),
            Stage::DeployStaging | Stage::DeployProduction => self.deploy(),
            _ => self.await_person(),
        }
    }

    fn retrying(&mut self, mut act: impl FnMut(&mut Self) -> Outcome) -> Outcome {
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

    fn stop(&mut self, reason: &str) -> Outcome {
        let stage = self.run.stage;
        self.run.stop = Some(Stop { stage, reason: reason.to_owned() });
        self.record("stopped", reason.split("\n\n").next().unwrap_or_default());
        self.go(if stage == Stage::Pending { Stage::Failed } else { Stage::Escalated })
    }

    /// Leaves nothing but the branch, which a person is then free to check out.
    fn tidy_up(&mut self) -> Outcome {
        let is_escalated = self.run.stage == Stage::Escalated;
        if let Err(trouble) = self.close_tasks(is_escalated) {
            self.tell(
                "warning",
                format!("the task {} may still be open: {trouble}", self.task_id()),
            );
        }
        self.worktree.remove()?;
        self.settle_branch()?;
        let _ = fs::remove_file(self.folder.cancel_request());
        fs::write(self.folder.report(), report(&self.run))?;
        self.save()
    }

    fn settle_branch(&mut self) -> Outcome {
        let (run, git, branch) = (&self.run, &self.repository.git, reference(&self.run.branch()));
        // A person may have it by now.
        if !run.owns_branch || self.repository.refuse_checked_out(&run.branch(), None).is_err() {
            return Ok(());
        }
        let is_merged = run.stage == Stage::Completed && run.settings.production.branch.is_some();
        if is_merged || run.stage == Stage::Cancelled && run.head == run.base {
            git.run(&["update-ref", "-d", &branch])?;
        } else {
            git.run(&["update-ref", "-m", "gate pipeline", &branch, &run.head])?;
        }
        self.run.owns_branch = false;
        Ok(())
    }
}
