//! The agents' review of the code, and the three reviews that are a person's.

use crate::answers::{Finding, Question, Review};
use crate::checkpoint::Pause;
use crate::driver::Driver;
use crate::error::{Outcome, Trouble};
use crate::prompt::Role;
use crate::settings::Mode;
use crate::stage::Stage;

const MOST_REVIEW_RETURNS: u32 = 1;

impl Driver<'_> {
    /// One reviewer's turn, or else the decision on all of their findings.
    pub(crate) fn review(&mut self) -> Outcome {
        let reviewers = self.run.settings.reviewers();
        let Some(reviewer) = reviewers.get(self.run.reviews) else { return self.weigh_findings() };
        self.be_at_head()?;
        let answer = self.turn::<Review>(Role::Review, reviewer);
        self.worktree.switch_to(&self.run.head)?;
        let findings = match answer? {
            Ok(review) => review.findings,
            Err(problem) => return self.repeat_turn(problem),
        };
        (self.run.reviews, self.run.feedback, self.run.spent.useless_turns) =
            (self.run.reviews + 1, None, 0);
        for finding in findings {
            let reviewer =
                reviewer.name.clone().unwrap_or_else(|| format!("reviewer {}", self.run.reviews));
            let finding = Finding { reviewer, ..finding };
            self.record("finding", finding.to_string());
            self.run.findings.push(finding);
        }
        Ok(())
    }

    fn weigh_findings(&mut self) -> Outcome {
        if self.run.objections().is_none() {
            return self.go(Stage::DeployStaging);
        }
        if self.run.spent.review_returns >= MOST_REVIEW_RETURNS {
            return Err(Trouble::Fatal(
                "the review has a critical finding again, after one return to coding".to_owned(),
            ));
        }
        self.run.spent.review_returns += 1;
        self.go(Stage::Coding)
    }

    pub(crate) fn await_person(&mut self) -> Outcome {
        let (stage, mode) = (self.run.stage, self.run.settings.mode);
        let unlocked =
            self.run.design.as_ref().map(|design| design.unlock.join(", ")).unwrap_or_default();
        if stage == Stage::DesignReview && !unlocked.is_empty() {
            let text = format!(
                "The design changes what these tests demand, so the coder would be let edit them: {unlocked}"
            );
            self.pause(Pause::Review, Some(&Question { kind: "breaking".to_owned(), text }))
        } else if mode == Mode::Manual
            || mode == Mode::Collaborative && stage == Stage::DesignReview
        {
            self.pause(Pause::Review, None)
        } else {
            self.pass_review()
        }
    }

    pub(crate) fn pass_review(&mut self) -> Outcome {
        match self.run.stage {
            Stage::AnalysisReview => self.go(Stage::Design),
            Stage::DesignReview => {
                (self.run.baseline, self.run.sound_on) =
                    (self.run.acceptance.commit.clone(), Some(self.run.base.clone()));
                self.go(Stage::Coding)
            }
            _ => self.go(Stage::DeployProduction),
        }
    }
}
