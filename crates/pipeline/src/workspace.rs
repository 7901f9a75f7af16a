//! The worktree as the agent and the gate need it: at a known commit, and with its packages installed.

use crate::error::{Outcome, Trouble};
use crate::journal::Journal;
use crate::shell::{Purpose, Shell};
use crate::worktree::{Merge, Worktree};

pub(crate) struct Workspace {
    worktree: Worktree,
    shell: Shell,
    /// The commit that this process has set the worktree up for, and that agents may have edited since.
    held_commit: Option<String>,
    setup_failure: Option<String>,
}

impl Workspace {
    pub fn new(worktree: Worktree, shell: Shell) -> Self {
        Self { worktree, shell, held_commit: None, setup_failure: None }
    }

    pub fn worktree(&self) -> &Worktree {
        &self.worktree
    }

    pub fn holds(&self, commit: &str) -> bool {
        self.held_commit.as_deref() == Some(commit)
    }

    /// The worktree's files are now those of `commit`, and it needs no new set-up.
    pub fn mark_as_holding(&mut self, commit: &str) {
        self.held_commit = Some(commit.to_owned());
    }

    /// Has the worktree made anew before its next use.
    pub fn mark_as_stale(&mut self) {
        self.held_commit = None;
    }

    /// Why the set-up command failed when it last ran, which is for the agent to mend.
    pub fn setup_failure(&self) -> Option<&str> {
        self.setup_failure.as_deref()
    }

    /// Like [`Self::recreate`], for a commit whose set-up no agent is there to mend.
    pub fn check_out(&mut self, journal: &Journal<'_>, commit: &str) -> Outcome {
        self.recreate(journal, commit)?;
        match &self.setup_failure {
            Some(failure) => Err(Trouble::Fatal(failure.clone())),
            None => Ok(()),
        }
    }

    /// A new worktree at `commit`, with its packages.
    pub fn recreate(&mut self, journal: &Journal<'_>, commit: &str) -> Outcome {
        self.mark_as_stale();
        self.worktree.recreate(commit)?;
        self.set_up_for(journal, commit)
    }

    /// Untracked files stay.
    pub fn switch_to(&mut self, journal: &Journal<'_>, commit: &str) -> Outcome {
        self.mark_as_stale();
        self.worktree.switch_to(commit)?;
        self.set_up_for(journal, commit)
    }

    pub fn merge(&mut self, ours: &str, theirs: &str) -> Outcome<Merge> {
        self.mark_as_stale();
        self.worktree.merge(ours, theirs)
    }

    fn set_up_for(&mut self, journal: &Journal<'_>, commit: &str) -> Outcome {
        self.setup_failure = match self.run_setup_command(journal) {
            Ok(()) => None,
            Err(Trouble::Fatal(failure)) => Some(failure),
            Err(trouble) => return Err(trouble),
        };
        self.mark_as_holding(commit);
        Ok(())
    }

    fn run_setup_command(&self, journal: &Journal<'_>) -> Outcome {
        let Some(script) = &journal.run.settings.setup else { return Ok(()) };
        let mut command = self.shell.command(&journal.run, script);
        // It may run the work's own install scripts.
        command.env_remove("GATE_HOME").env("GATE_TOKEN", "none");
        self.shell.run(journal, Purpose::SetUp, command)?;
        // What is judged is what is committed, so a lock file that it has rewritten is put back.
        self.worktree.git.run(&["reset", "--quiet", "--hard"])?;
        Ok(())
    }
}
