//! The agent writes code, and the gate alone says whether it is done.

use super::work_turn::{is_disputed, work_turn};
use crate::agent::{Agent, repeat_turn};
use crate::checkpoint::{Checkpoint, Verified};
use crate::error::Outcome;
use crate::gate::in_words;
use crate::git::Git;
use crate::journal::Journal;
use crate::prompt::Role;
use crate::stage::Stage;
use crate::tasks::Tasks;
use gate_api::v1::GateStatus;
use serde::de::IgnoredAny;

pub(crate) fn code(
    journal: &mut Journal<'_>,
    tasks: &mut Tasks<'_>,
    agent: &Agent<'_>,
    git: &Git,
) -> Outcome {
    let contract = journal.run.coding_contract();
    if !journal.run.awaits_verdict {
        let task = tasks.ensure_open(journal, &contract)?;
        if let Err(problem) = work_turn::<IgnoredAny>(journal, tasks, agent, Role::Coding, &task)? {
            return repeat_turn(journal, problem);
        }
        if is_as_sent_back(&journal.run, git)? && !is_disputed(&mut journal.run, tasks, &task)? {
            let problem = "The work is still the same that was sent back.";
            return repeat_turn(journal, problem.to_owned());
        }
    }
    journal.run.awaits_verdict = true;
    tasks.ensure_open(journal, &contract)?;
    let problem = if let Some(path) = file_with_conflict_markers(&journal.run, git) {
        format!("{path} still has the markers of a merge conflict.")
    } else if let Some(failure) = tasks.workspace.setup_failure() {
        format!("With your change, {failure}")
    } else {
        journal.run.conflicts.clear();
        return journal.go(Stage::Testing);
    };
    journal.run.awaits_verdict = false;
    repeat_turn(journal, problem)
}

fn is_as_sent_back(run: &Checkpoint, git: &Git) -> Outcome<bool> {
    let Some(sent_back) = &run.verified else { return Ok(false) };
    Ok(git.tree_of(&sent_back.commit)? == git.tree_of(&run.head)?)
}

/// The gate would miss some, since it parses only some kinds of file.
fn file_with_conflict_markers<'a>(run: &'a Checkpoint, git: &Git) -> Option<&'a String> {
    run.conflicts.iter().find(|path| {
        git.run(&["grep", "--quiet", "-E", "^(<<<<<<<|>>>>>>>) ", &run.head, "--", path]).is_ok()
    })
}

pub(crate) fn test(journal: &mut Journal<'_>, tasks: &mut Tasks<'_>) -> Outcome {
    let contract = journal.run.coding_contract();
    let Some(verdict) = tasks.verdict_on_head(journal, &contract)? else { return Ok(()) };
    if verdict.gate_status() != GateStatus::Passed {
        return journal.go(Stage::Coding);
    }
    let run = &mut journal.run;
    // A failure that was tolerated as old might be the doing of the acceptance tests' own files.
    if verdict.tests.as_ref().is_some_and(|tests| tests.failed > 0) {
        run.sound_on = None;
    }
    run.verified = Some(Verified { commit: run.head.clone(), verdict: in_words(&verdict) });
    run.findings.clear();
    run.reviews = 0;
    journal.go(Stage::CodeReview)
}
