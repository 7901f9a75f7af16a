//! The agents' review of the code, and the three reviews that are a person's.

use crate::agent::{Agent, repeat_turn};
use crate::answers::{Finding, Question, Review};
use crate::checkpoint::{EventKind, Pause};
use crate::error::{Outcome, Trouble};
use crate::git::Repository;
use crate::journal::Journal;
use crate::pause::pause;
use crate::prompt::Role;
use crate::settings::Mode;
use crate::stage::Stage;
use crate::tasks::Tasks;

const MOST_REVIEW_RETURNS: u32 = 1;

/// One reviewer's turn, or else the decision on all of their findings.
pub(crate) fn review(
    journal: &mut Journal<'_>,
    tasks: &mut Tasks<'_>,
    agent: &Agent<'_>,
) -> Outcome {
    let reviewers = journal.run.settings.reviewers();
    let Some(reviewer) = reviewers.get(journal.run.reviews) else { return weigh_findings(journal) };
    tasks.be_at_head(journal)?;
    let answer = agent.turn::<Review>(journal, Role::Review, reviewer);
    tasks.workspace.worktree().switch_to(&journal.run.head)?;
    let findings = match answer? {
        Ok(review) => review.findings,
        Err(problem) => return repeat_turn(journal, problem),
    };
    journal.run.reviews += 1;
    journal.run.feedback = None;
    journal.run.spent.useless_turns = 0;
    for finding in findings {
        let reviewer =
            reviewer.name.clone().unwrap_or_else(|| format!("reviewer {}", journal.run.reviews));
        let finding = Finding { reviewer, ..finding };
        journal.record(EventKind::Finding, finding.to_string());
        journal.run.findings.push(finding);
    }
    Ok(())
}

fn weigh_findings(journal: &mut Journal<'_>) -> Outcome {
    if journal.run.objections().is_none() {
        return journal.go(Stage::DeployStaging);
    }
    if journal.run.spent.review_returns >= MOST_REVIEW_RETURNS {
        return Err(Trouble::Fatal(
            "the review has a critical finding again, after one return to coding".to_owned(),
        ));
    }
    journal.run.spent.review_returns += 1;
    journal.go(Stage::Coding)
}

pub(crate) fn await_person(journal: &mut Journal<'_>, repository: &Repository) -> Outcome {
    let (stage, mode) = (journal.run.stage, journal.run.settings.mode);
    let unlocked =
        journal.run.design.as_ref().map(|design| design.unlock.join(", ")).unwrap_or_default();
    if stage == Stage::DesignReview && !unlocked.is_empty() {
        let text = format!(
            "The design changes what these tests demand, so the coder would be let edit them: {unlocked}"
        );
        pause(
            journal,
            repository,
            Pause::Review,
            Some(&Question { kind: "breaking".to_owned(), text }),
        )
    } else if mode == Mode::Manual || mode == Mode::Collaborative && stage == Stage::DesignReview {
        pause(journal, repository, Pause::Review, None)
    } else {
        pass_review(journal)
    }
}

pub(crate) fn pass_review(journal: &mut Journal<'_>) -> Outcome {
    match journal.run.stage {
        Stage::AnalysisReview => journal.go(Stage::Design),
        Stage::DesignReview => {
            journal.run.baseline = journal.run.acceptance.commit.clone();
            journal.run.sound_on = Some(journal.run.base.clone());
            journal.go(Stage::Coding)
        }
        _ => journal.go(Stage::DeployProduction),
    }
}
