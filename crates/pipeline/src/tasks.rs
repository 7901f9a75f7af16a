//! Ties commits to the gate's tasks, such that what is verified is exactly what is committed.

use crate::checkpoint::{Checkpoint, EventKind, OpenTask};
use crate::error::{Outcome, Trouble};
use crate::gate::{Gate, gist, in_words};
use crate::git::Git;
use crate::journal::Journal;
use crate::workspace::Workspace;
use gate_api::v1::{self, GateStatus, TaskState, Wait};
use serde_json::Value;

pub(crate) struct Tasks<'a> {
    pub gate: Gate<'a>,
    git: Git,
    /// That of every task.
    pub workspace: Workspace,
}

impl<'a> Tasks<'a> {
    pub fn new(gate: Gate<'a>, git: Git, workspace: Workspace) -> Self {
        Self { gate, git, workspace }
    }

    /// Puts the worktree on the branch. One that this process has left there stays as it is.
    pub fn be_at_head(&mut self, journal: &Journal<'_>) -> Outcome {
        let run = &journal.run;
        if !self.workspace.holds(&run.head) {
            // The baseline's run has the installed packages in use.
            if let Some(task) = &run.task {
                self.gate.task_after(&task.id, Wait::Baseline)?;
            }
            self.workspace.recreate(journal, &run.head)?;
        }
        self.workspace.worktree().attach(&run.branch(), &run.head)
    }

    /// Asks the gate whether it would take `contract`. A refusal is `Trouble::Usage`.
    pub fn validate(&self, run: &Checkpoint, contract: &Value) -> Outcome {
        let request = self.request(run, contract);
        self.gate.create(v1::CreateTaskRequest { validate_only: true, ..request })?;
        Ok(())
    }

    fn request(&self, run: &Checkpoint, contract: &Value) -> v1::CreateTaskRequest {
        let mut labels = run.settings.labels.clone();
        let agent = program_name(run.settings.command_of(&run.settings.roles.coding));
        labels.entry("agent".to_owned()).or_insert_with(|| agent.unwrap_or("command").to_owned());
        labels.insert("issue".to_owned(), run.id.clone());
        labels.insert("stage".to_owned(), run.stage.to_string());
        v1::CreateTaskRequest {
            task_id: latest_id(run),
            contract: format!("{contract:#}"),
            contract_path: run.contract.1.to_string_lossy().into_owned(),
            workspace: self.workspace.worktree().path().to_string_lossy().into_owned(),
            start: true,
            submits_on_stop: true,
            labels,
            ..Default::default()
        }
    }

    /// Dispatches a task on `baseline`, and then puts `work` into the worktree.
    pub fn open(
        &mut self,
        journal: &mut Journal<'_>,
        contract: &Value,
        baseline: &str,
        work: &str,
    ) -> Outcome<OpenTask> {
        self.close_all(&mut journal.run, false)?;
        journal.run.tasks_made += 1;
        journal.save()?;
        self.workspace.check_out(journal, baseline)?;
        let created = self.gate.create(self.request(&journal.run, contract))?;
        let id = latest_id(&journal.run);
        if work != baseline {
            self.workspace.mark_as_stale();
            self.gate.task_after(&id, Wait::Baseline)?;
            self.workspace.switch_to(journal, work)?;
        }
        Ok(OpenTask { id, token: created.task_token, heeded: 0 })
    }

    /// Has a task open for the branch's work, and the worktree at its head.
    pub fn ensure_open(
        &mut self,
        journal: &mut Journal<'_>,
        contract: &Value,
    ) -> Outcome<OpenTask> {
        let task = match journal.run.task.clone() {
            Some(task) => task,
            None => {
                let (baseline, head) = (journal.run.baseline.clone(), journal.run.head.clone());
                self.open(journal, contract, &baseline, &head)?
            }
        };
        journal.run.task = Some(task.clone());
        journal.save()?;
        self.be_at_head(journal)?;
        Ok(task)
    }

    /// The earlier ones too, since the daemon may have finished making one after a crash had it taken for absent.
    pub fn close_all(&self, run: &mut Checkpoint, keeps_escalated: bool) -> Outcome {
        run.task = None;
        for number in 1..=run.tasks_made {
            self.gate.close(&nth_id(run, number), keeps_escalated)?;
        }
        Ok(())
    }

    pub fn is_escalated(&self, task: &OpenTask) -> Outcome<bool> {
        Ok(self.gate.settled_task(&task.id)?.state() == TaskState::Escalated)
    }

    pub fn is_all_committed(&self, run: &Checkpoint, task: &OpenTask) -> Outcome<bool> {
        let changed = self.gate.changes(&task.id)?.paths;
        let tree = self.workspace.worktree().tree_with(&run.baseline, &changed)?;
        Ok(tree == self.git.tree_of(&run.head)?)
    }

    /// Commits the files that the gate sees as changed, so that no cache and no installed package is among them.
    /// Returns the others, which are thrown away if `only_tests`.
    pub fn commit_turn(
        &mut self,
        journal: &mut Journal<'_>,
        task: &OpenTask,
        subject: &str,
        only_tests: bool,
    ) -> Outcome<Vec<String>> {
        let run = &journal.run;
        let v1::ListChangesResponse { paths, test_paths, left_out, .. } =
            self.gate.changes(&task.id)?;
        let kept = if only_tests { &test_paths } else { &paths };
        let tree = self.workspace.worktree().tree_with(&run.baseline, kept)?;
        let message = format!("{subject}: {}\n\nGate-Task: {}", run.issue.title, task.id);
        let commit = self.git.commit(&tree, &[&run.head], &message)?;
        let dropped: Vec<String> =
            paths.iter().filter(|path| kept.binary_search(path).is_err()).cloned().collect();
        // Packages that the agent has installed by hand go too, if the set-up command is there to put back the declared ones.
        if dropped.is_empty() && run.settings.setup.is_none() {
            self.workspace.mark_as_holding(&commit);
        } else {
            self.workspace.mark_as_stale();
        }
        journal.record(EventKind::Commit, format!("{} {subject}", &commit[..8]));
        journal.run.head = commit;
        journal.run.left_out = left_out;
        Ok(dropped)
    }

    /// The verdict on what the worktree has now. `None` when the task has ended without one.
    pub fn verdict(
        &self,
        journal: &mut Journal<'_>,
        open: &OpenTask,
    ) -> Outcome<Option<v1::Verdict>> {
        let digest = self.gate.changes(&open.id)?.tree_digest;
        let mut task = self.gate.settled_task(&open.id)?;
        // It may have one from before a crash, or because the agent has submitted by itself.
        let is_news =
            |verdict: &&v1::Verdict| verdict.attempt > open.heeded && verdict.tree_digest == digest;
        let is_judged = task
            .attempts
            .last()
            .filter(is_news)
            .is_some_and(|verdict| verdict.gate_status() != GateStatus::Error);
        if !is_judged && matches!(task.state(), TaskState::Running | TaskState::Rejected) {
            journal.tell(EventKind::Step, "waiting for the gate");
            self.gate.submit(&open.id)?;
            task = self.gate.settled_task(&open.id)?;
        }
        let verdict = task.attempts.last().filter(is_news).cloned();
        if let Some(verdict) = &verdict {
            journal.record(EventKind::Verdict, gist(verdict));
        }
        let last_words = task.attempts.last().map(in_words).unwrap_or_default();
        match task.state() {
            TaskState::Escalated => {
                let rejection =
                    verdict.filter(|verdict| verdict.gate_status() == GateStatus::Failed);
                journal.run.feedback = rejection.as_ref().map(in_words);
                journal.run.awaits_verdict = rejection.is_none();
                Err(Trouble::Fatal(format!(
                    "the gate has escalated {}: {}\n\n{last_words}",
                    open.id,
                    task.escalation()
                )))
            }
            TaskState::Cancelled => {
                Err(Trouble::Fatal(format!("the task {} was cancelled", open.id)))
            }
            TaskState::Running => {
                Err(Trouble::Transient(format!("the gate could not judge {last_words}")))
            }
            _ => Ok(verdict),
        }
    }

    /// The verdict on `head`. `None` when a new task must give it.
    pub fn verdict_on_head(
        &mut self,
        journal: &mut Journal<'_>,
        contract: &Value,
    ) -> Outcome<Option<v1::Verdict>> {
        let task = self.ensure_open(journal, contract)?;
        let Some(verdict) = self.verdict(journal, &task)? else {
            journal.run.task = None;
            return Ok(None);
        };
        let run = &mut journal.run;
        if verdict.gate_status() == GateStatus::Passed {
            self.confirm_judged(&verdict, &run.baseline, &run.head)?;
            run.task = None;
        } else {
            run.task = Some(OpenTask { heeded: verdict.attempt, ..task });
        }
        run.feedback =
            if verdict.code.is_some() { Some(feedback_on(&verdict, &run.left_out)) } else { None };
        run.awaits_verdict = false;
        Ok(Some(verdict))
    }

    pub fn confirm_judged(&self, verdict: &v1::Verdict, baseline: &str, commit: &str) -> Outcome {
        let now = self.gate.changes(&verdict.task_id)?;
        let judged = self.workspace.worktree().tree_with(baseline, &now.paths)?;
        let committed = self.git.tree_of(commit)?;
        if now.tree_digest == verdict.tree_digest && judged == committed {
            return Ok(());
        }
        let files =
            self.git.paths(&["diff-tree", "-r", "--name-only", "-z", &judged, &committed])?;
        Err(Trouble::Fatal(format!(
            "what the gate has verified is not what is committed. Something else writes to the worktree, or the set-up \
             command makes files that git does not ignore: {}",
            files.join(", ")
        )))
    }
}

/// That of the latest task, which a crash may have kept from being made or recorded.
pub(crate) fn latest_id(run: &Checkpoint) -> String {
    nth_id(run, run.tasks_made)
}

fn nth_id(run: &Checkpoint, number: u32) -> String {
    format!("{}-{}-{number}", run.id, &run.nonce[..6])
}

/// That of a shell command's program, or of a preset.
fn program_name(command: &str) -> Option<&str> {
    let program = command.split_whitespace().find(|word| !word.contains('='))?;
    program.trim_matches(['@', '\'', '"']).rsplit('/').find(|name| !name.is_empty())
}

fn feedback_on(rejection: &v1::Verdict, left_out: &[String]) -> String {
    let mut feedback = format!("The gate rejected it.\n\n{}", in_words(rejection));
    if !left_out.is_empty() {
        feedback += "\n\nGit ignores these files of yours, so they are no part of the work: ";
        feedback += &left_out.join(", ");
    }
    feedback
}
