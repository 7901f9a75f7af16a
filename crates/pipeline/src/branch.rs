//! Who has the run's branch: the pipeline while it drives the run, and a person while the run stands still.

use crate::checkpoint::{Checkpoint, EventKind};
use crate::error::{Outcome, Trouble};
use crate::git::{Git, Repository, reference};
use crate::journal::Journal;
use crate::stage::Stage;

/// After a crash the branch may have commits that the checkpoint lacks, and those may be a person's.
pub(crate) fn set_strange_commits_aside(journal: &mut Journal<'_>, git: &Git) -> Outcome {
    let branch = journal.run.branch();
    let Some(tip) = git.commit_of(&reference(&branch)) else { return Ok(()) };
    if !journal.run.owns_branch || git.contains(&journal.run.head, &tip) {
        return Ok(());
    }
    let aside = format!("{branch}-aside-{}", &tip[..8]);
    git.run(&["update-ref", "-m", "gate pipeline", &reference(&aside), &tip])?;
    journal.record(
        EventKind::Warning,
        format!("{branch} has commits that the pipeline did not make. They are kept as {aside}"),
    );
    Ok(())
}

/// Leaves the branch at the run's head, or deletes it if it has nothing that a person could want.
pub(crate) fn release(run: &mut Checkpoint, repository: &Repository) -> Outcome {
    let (git, branch) = (&repository.git, reference(&run.branch()));
    // A person may have it by now.
    if !run.owns_branch || repository.refuse_checked_out(&run.branch(), None).is_err() {
        return Ok(());
    }
    let is_merged = run.stage == Stage::Completed && run.settings.production.branch.is_some();
    if is_merged || run.stage == Stage::Cancelled && run.head == run.base {
        git.run(&["update-ref", "-d", &branch])?;
    } else {
        git.run(&["update-ref", "-m", "gate pipeline", &branch, &run.head])?;
    }
    run.owns_branch = false;
    Ok(())
}

/// Returns whether a person has committed to the branch while the run stood still.
pub(crate) fn take_back(journal: &mut Journal<'_>, repository: &Repository) -> Outcome<bool> {
    let run = &mut journal.run;
    if run.owns_branch || run.head.is_empty() || run.stage.is_final() {
        return Ok(false);
    }
    let branch = run.branch();
    repository.refuse_checked_out(&branch, Some(&journal.folder.worktree()))?;
    run.owns_branch = true;
    let Some(tip) = repository.git.commit_of(&reference(&branch)) else { return Ok(false) };
    if tip == run.head {
        return Ok(false);
    }
    if run.design.is_none() {
        return Err(Trouble::Usage(format!(
            "{branch} has been changed before it has a design. Put that in a note, and run `git branch --force {branch} {}`",
            &run.head[..8]
        )));
    }
    run.head = tip;
    run.sound_on = None;
    Ok(true)
}
