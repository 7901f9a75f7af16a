//! What design and coding share: a turn of the agent under one of the gate's tasks.

use crate::agent::Agent;
use crate::checkpoint::{Checkpoint, EventKind, OpenTask};
use crate::error::Outcome;
use crate::journal::Journal;
use crate::prompt::Role;
use crate::tasks::Tasks;
use serde::de::DeserializeOwned;

/// A turn that ends in a commit, also when it fails, so that no work is lost with the worktree.
pub(super) fn work_turn<T: DeserializeOwned>(
    journal: &mut Journal<'_>,
    tasks: &mut Tasks<'_>,
    agent: &Agent<'_>,
    role: Role,
    task: &OpenTask,
) -> Outcome<Result<T, String>> {
    let (roles, is_design) = (&journal.run.settings.roles, role == Role::Design);
    let settings = if is_design { &roles.design } else { &roles.coding };
    let answer = agent.turn(journal, role, settings);
    let subject = match &answer {
        Err(_) if tasks.is_all_committed(&journal.run, task).unwrap_or(false) => return answer,
        Err(_) => "Unfinished".to_owned(),
        Ok(_) if is_design => "Acceptance tests".to_owned(),
        Ok(_) => {
            journal.run.attempts += 1;
            format!("Attempt {}", journal.run.attempts)
        }
    };
    let dropped = tasks.commit_turn(journal, task, &subject, is_design)?;
    if !dropped.is_empty() {
        let dropped = dropped.join(", ");
        journal.record(
            EventKind::Warning,
            format!("the designer's changes to what is no test are thrown away: {dropped}"),
        );
    }
    answer
}

/// If the agent has disputed its task, the gate's answer comes before anything else.
pub(super) fn is_disputed(
    run: &mut Checkpoint,
    tasks: &Tasks<'_>,
    task: &OpenTask,
) -> Outcome<bool> {
    run.awaits_verdict = tasks.is_escalated(task)?;
    Ok(run.awaits_verdict)
}
