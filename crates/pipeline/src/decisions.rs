//! What a person's word does to a run. One that is refused changes nothing.

use crate::checkpoint::Pause;
use crate::driver::Driver;
use crate::error::{Outcome, Trouble};
use crate::git::reference;
use crate::settings::{Options, Settings};
use crate::stage::Stage;

pub enum Decision {
    Approve,
    Reject(String),
    Answer(String),
    /// With a note for the agent, and settings to go on with.
    Resume(Option<String>, Options),
    Cancel,
}

impl Driver<'_> {
    pub(crate) fn take(&mut self, decision: Decision, by: &str) -> Outcome {
        self.check(&decision)?;
        let (verb, words) = match &decision {
            Decision::Approve => ("approved", None),
            Decision::Reject(note) => ("rejected", Some(note.clone())),
            Decision::Answer(text) => ("answered", Some(text.clone())),
            Decision::Resume(note, options) => {
                self.adopt_options(options).map(|()| ("resumed", note.clone()))?
            }
            Decision::Cancel => ("cancelled", None),
        };
        let has_commits = !matches!(decision, Decision::Cancel) && self.take_branch_back()?;
        let by = if by.is_empty() { "a person" } else { by };
        self.record(
            "decision",
            format!(
                "{by} {verb} it{}",
                words.as_ref().map(|words| format!(": {words}")).unwrap_or_default()
            ),
        );
        if matches!(decision, Decision::Cancel) {
            return Ok(());
        }
        let (pause, was_held, was_escalated) =
            (self.run.pause.take(), self.run.is_held_by_review(), self.run.stop.is_some());
        let question = if let Some(Pause::Question(question)) = &pause {
            format!("To \"{}\": ", question.text)
        } else {
            String::new()
        };
        self.run.remarks.extend(words.map(|words| format!("{question}{words}")));
        if pause.is_some() || was_escalated {
            self.run.spent = Default::default();
        }

        let stage = self.run.stop.take().map_or(self.run.stage, |stop| stop.stage);
        let writing = if stage <= Stage::DesignReview { Stage::Design } else { Stage::Coding };
        let next = match decision {
            Decision::Reject(note) => {
                self.run.feedback = Some(format!("A person has rejected it: {note}"));
                match stage {
                    Stage::AnalysisReview => Stage::Analysis,
                    _ if was_escalated => self.undo_coding().map(|()| Stage::Design)?,
                    _ => writing,
                }
            }
            // What a person commits goes through the gate like anything else.
            _ if has_commits => {
                self.run.awaits_verdict = true;
                writing
            }
            Decision::Approve if was_held => Stage::DeployStaging,
            Decision::Approve => return self.pass_review(),
            _ if was_held || stage == Stage::Testing && !self.run.awaits_verdict => Stage::Coding,
            _ => stage,
        };
        if next == self.run.stage { self.save() } else { self.go(next) }
    }

    fn check(&self, decision: &Decision) -> Outcome {
        let run = &self.run;
        let (is_allowed, words) = match decision {
            Decision::Approve => {
                (matches!(run.pause, Some(Pause::Review)) || run.is_held_by_review(), None)
            }
            Decision::Reject(note) => {
                (matches!(run.pause, Some(Pause::Review)) || run.can_be_redesigned(), Some(note))
            }
            Decision::Answer(text) => (matches!(run.pause, Some(Pause::Question(_))), Some(text)),
            // For one that has ended, it only finishes the tidying.
            Decision::Resume(..) => (run.pause.is_none(), None),
            Decision::Cancel => (!run.stage.is_final(), None),
        };
        if words.is_some_and(|words| words.trim().is_empty()) {
            return Err(Trouble::Usage(
                "the agent needs your words, and these are empty".to_owned(),
            ));
        }
        if is_allowed {
            return Ok(());
        }
        let status = run.clone().status(&self.folder, false);
        Err(Trouble::Usage(
            format!(
                "`{}` does not wait for that: it is in {}. {}",
                run.id,
                run.stage,
                status.next.join(" ")
            )
            .trim()
            .to_owned(),
        ))
    }

    pub(crate) fn adopt_options(&mut self, options: &Options) -> Outcome {
        self.run.options.extend(options.values.clone());
        let settings = options
            .file
            .as_deref()
            .map_or_else(|| Ok(self.run.settings.clone()), Settings::read)?;
        self.run.settings = settings.with(&self.run.options)?;
        Ok(())
    }

    /// Returns whether a person has committed to the branch while the run stood still.
    fn take_branch_back(&mut self) -> Outcome<bool> {
        if self.run.owns_branch || self.run.head.is_empty() || self.run.stage.is_final() {
            return Ok(false);
        }
        let branch = self.run.branch();
        self.repository.refuse_checked_out(&branch, Some(self.worktree.path()))?;
        self.run.owns_branch = true;
        let Some(tip) =
            self.repository.git.commit_of(&reference(&branch)).filter(|tip| *tip != self.run.head)
        else {
            return Ok(false);
        };
        if self.run.design.is_none() {
            return Err(Trouble::Usage(format!(
                "{branch} has been changed before it has a design. Put that in a note, and run `git branch --force {branch} {}`",
                &self.run.head[..8]
            )));
        }
        (self.run.head, self.run.sound_on) = (tip, None);
        Ok(true)
    }
}
