//! Takes one run from step to step, until it ends or needs a person.

use crate::checkpoint::{Checkpoint, Pause, Stop};
use crate::driver::Driver;
use crate::error::{Outcome, Trouble};
use crate::git::reference;
use crate::report::report;
use crate::stage::Stage;
use std::fs;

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
