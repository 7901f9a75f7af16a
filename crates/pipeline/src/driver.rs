//! Takes one run from step to step, until it ends or needs a person. Each step is given only the parts that it needs.

use crate::agent::Agent;
use crate::branch;
use crate::checkpoint::{Checkpoint, EventKind, Pause, Stop};
use crate::decisions::{self, Decision};
use crate::error::{Outcome, Trouble};
use crate::gate::{Gate, Runner};
use crate::git::Repository;
use crate::journal::Journal;
use crate::pause::pause;
use crate::report::report;
use crate::shell::Shell;
use crate::stage::Stage;
use crate::stages::deploy::Deployer;
use crate::stages::{coding, planning, review};
use crate::tasks::{self, Tasks};
use crate::workspace::Workspace;
use crate::worktree::Worktree;
use std::fs;

pub(crate) struct Driver<'a> {
    pub journal: Journal<'a>,
    repository: Repository,
    tasks: Tasks<'a>,
    agent: Agent<'a>,
    deployer: Deployer,
}

impl<'a> Driver<'a> {
    /// `repository` must hold the run's lock.
    pub fn new(journal: Journal<'a>, repository: Repository, runner: &'a Runner) -> Self {
        let worktree = Worktree::new(&repository, &journal.folder.worktree());
        let gate = Gate { runner, cancel_request: Some(journal.folder.cancel_request()) };
        let shell = Shell::new(&repository, worktree.path());
        let workspace = Workspace::new(worktree.clone(), shell.clone());
        Self {
            journal,
            tasks: Tasks::new(gate.clone(), repository.git.clone(), workspace),
            agent: Agent::new(gate, worktree, shell.clone()),
            deployer: Deployer::new(repository.clone(), shell),
            repository,
        }
    }

    pub fn take(&mut self, decision: Decision, by: &str) -> Outcome {
        decisions::take(&mut self.journal, &self.repository, decision, by)
    }

    pub fn drive(mut self) -> Outcome<Checkpoint> {
        branch::set_strange_commits_aside(&mut self.journal, &self.repository.git)?;
        loop {
            let run = &self.journal.run;
            let is_cancelled = self.journal.is_cancel_requested() && !run.stage.is_final();
            if !is_cancelled && !run.is_runnable() {
                self.tidy_up()?;
                return Ok(self.journal.run);
            }
            self.journal.save()?;
            let stepped = if is_cancelled { Err(Trouble::Cancelled) } else { self.step() };
            if let Err(trouble) = stepped {
                self.halt(trouble)?;
            }
        }
    }

    fn step(&mut self) -> Outcome {
        let Self { journal, repository, tasks, agent, deployer } = self;
        journal.retrying(|journal| match journal.run.stage {
            Stage::Pending => planning::begin(journal, repository, &mut tasks.workspace),
            Stage::Analysis => planning::analyse(journal, tasks, agent),
            Stage::Design => planning::design(journal, tasks, agent),
            Stage::Coding => coding::code(journal, tasks, agent, &repository.git),
            Stage::Testing => coding::test(journal, tasks),
            Stage::CodeReview => review::review(journal, tasks, agent),
            Stage::DeployStaging | Stage::DeployProduction => deployer.deploy(journal, tasks),
            _ => review::await_person(journal, repository),
        })
    }

    fn halt(&mut self, trouble: Trouble) -> Outcome {
        let journal = &mut self.journal;
        match trouble {
            Trouble::Cancelled => {
                journal.run.pause = None;
                journal.run.stop = None;
                journal.go(Stage::Cancelled)
            }
            Trouble::Question(question) => {
                pause(journal, &self.repository, Pause::Question(question.clone()), Some(&question))
            }
            trouble => {
                let stage = journal.run.stage;
                let stop = Stop { stage, reason: trouble.to_string() };
                journal.record(EventKind::Stopped, stop.first_paragraph());
                journal.run.stop = Some(stop);
                journal.go(if stage == Stage::Pending { Stage::Failed } else { Stage::Escalated })
            }
        }
    }

    /// Leaves nothing but the branch, which a person is then free to check out.
    fn tidy_up(&mut self) -> Outcome {
        let journal = &mut self.journal;
        let is_escalated = journal.run.stage == Stage::Escalated;
        if let Err(trouble) = self.tasks.close_all(&mut journal.run, is_escalated) {
            let id = tasks::latest_id(&journal.run);
            journal.tell(EventKind::Warning, format!("the task {id} may still be open: {trouble}"));
        }
        self.tasks.workspace.worktree().remove()?;
        branch::release(&mut journal.run, &self.repository)?;
        let _ = fs::remove_file(journal.folder.cancel_request());
        fs::write(journal.folder.report(), report(&journal.run))?;
        journal.save()
    }
}
