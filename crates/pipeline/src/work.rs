//! Ties commits to the gate's tasks, such that what is verified is exactly what is committed.

use crate::checkpoint::OpenTask;
use crate::driver::Driver;
use crate::error::{Outcome, Trouble};
use crate::gate::{gist, in_words};
use gate_api::v1::{self, GateStatus, TaskState, Wait};
use serde_json::Value;

impl Driver<'_> {
    /// A new worktree at `commit`, with its dependencies.
    pub(crate) fn check_out(&mut self, commit: &str) -> Outcome {
        self.holds = None;
        self.worktree.recreate(commit)?;
        self.set_up_for(commit)?;
        self.setup_fault.clone().map_or(Ok(()), |fault| Err(Trouble::Fatal(fault)))
    }

    fn set_up_for(&mut self, commit: &str) -> Outcome {
        self.setup_fault = match self.set_up() {
            Err(Trouble::Fatal(fault)) => Some(fault),
            other => other.map(|()| None)?,
        };
        self.holds = Some(commit.to_owned());
        Ok(())
    }

    /// Puts the worktree on the branch. One that this process has left there stays as it is.
    pub(crate) fn be_at_head(&mut self) -> Outcome {
        let head = self.run.head.clone();
        if self.holds.as_ref() != Some(&head) {
            // The baseline's run has the installed packages in use.
            self.run
                .task
                .as_ref()
                .map(|task| self.gate.task_after(&task.id, Wait::Baseline))
                .transpose()?;
            self.holds = None;
            self.worktree.recreate(&head)?;
            self.set_up_for(&head)?;
        }
        self.worktree.attach(&self.run.branch(), &head)
    }

    pub(crate) fn task_request(&self, contract: &Value) -> v1::CreateTaskRequest {
        let (run, mut labels) = (&self.run, self.run.settings.labels.clone());
        let agent = run
            .settings
            .command_of(&run.settings.roles.coding)
            .split_whitespace()
            .find(|word| !word.contains('='));
        let agent = agent.and_then(|word| {
            word.trim_matches(['@', '\'', '"']).rsplit('/').find(|name| !name.is_empty())
        });
        labels.entry("agent".to_owned()).or_insert_with(|| agent.unwrap_or("command").to_owned());
        labels.extend([
            ("issue".to_owned(), run.id.clone()),
            ("stage".to_owned(), run.stage.to_string()),
        ]);
        v1::CreateTaskRequest {
            task_id: self.task_id(),
            contract: format!("{contract:#}"),
            contract_path: run.contract.1.to_string_lossy().into_owned(),
            workspace: self.worktree.path().to_string_lossy().into_owned(),
            start: true,
            submits_on_stop: true,
            labels,
            ..Default::default()
        }
    }

    /// That of the latest task, which a crash may have kept from being made or recorded.
    pub(crate) fn task_id(&self) -> String {
        self.nth_task_id(self.run.tasks_made)
    }

    fn nth_task_id(&self, number: u32) -> String {
        format!("{}-{}-{number}", self.run.id, &self.run.nonce[..6])
    }

    /// Dispatches a task on `baseline`, and then puts `work` into the worktree.
    pub(crate) fn open_task(
        &mut self,
        contract: &Value,
        baseline: &str,
        work: &str,
    ) -> Outcome<OpenTask> {
        self.close_tasks(false)?;
        self.run.tasks_made += 1;
        self.save()?;
        self.check_out(baseline)?;
        let created = self.gate.create(self.task_request(contract))?;
        if work != baseline {
            self.holds = None;
            self.gate.task_after(&self.task_id(), Wait::Baseline)?;
            self.worktree.switch_to(work)?;
            self.set_up_for(work)?;
        }
        Ok(OpenTask { id: self.task_id(), token: created.task_token, heeded: 0 })
    }

    /// Has a task open for the branch's work, and the worktree at its head.
    pub(crate) fn ensure_task(&mut self, contract: &Value) -> Outcome<OpenTask> {
        let task = match self.run.task.clone() {
            Some(task) => task,
            None => self.open_task(contract, &self.run.baseline.clone(), &self.run.head.clone())?,
        };
        self.run.task = Some(task.clone());
        self.save()?;
        self.be_at_head().map(|()| task)
    }

    /// The earlier ones too, since the runner may have finished making one after a crash had it taken for absent.
    pub(crate) fn close_tasks(&mut self, keeps_escalated: bool) -> Outcome {
        self.run.task = None;
        (1..=self.run.tasks_made)
            .try_for_each(|number| self.gate.close(&self.nth_task_id(number), keeps_escalated))
    }

    /// Commits the files that the gate sees as changed, so that no cache and no installed package is among them.
    /// Returns the others, which are thrown away if `only_tests`.
    pub(crate) fn commit_turn(
        &mut self,
        task: &OpenTask,
        subject: &str,
        only_tests: bool,
    ) -> Outcome<Vec<String>> {
        let v1::ListChangesResponse { paths, test_paths, left_out, .. } =
            self.gate.changes(&task.id)?;
        let kept = if only_tests { &test_paths } else { &paths };
        let tree = self.worktree.tree_with(&self.run.baseline, kept)?;
        let message = format!("{subject}: {}\n\nGate-Task: {}", self.run.issue.title, task.id);
        let commit = self.repository.git.commit(&tree, &[&self.run.head], &message)?;
        let dropped: Vec<String> =
            paths.iter().filter(|path| kept.binary_search(path).is_err()).cloned().collect();
        // Packages that the agent has installed by hand go too, if the set-up command is there to put back the declared ones.
        self.holds =
            (dropped.is_empty() && self.run.settings.setup.is_none()).then(|| commit.clone());
        self.record("commit", format!("{} {subject}", &commit[..8]));
        (self.run.head, self.run.left_out) = (commit, left_out);
        Ok(dropped)
    }

    /// The verdict on what the worktree has now. `None` when the task has ended without one.
    pub(crate) fn verdict(&mut self, open: &OpenTask) -> Outcome<Option<v1::Verdict>> {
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
            self.tell("step", "waiting for the gate");
            self.gate.submit(&open.id)?;
            task = self.gate.settled_task(&open.id)?;
        }
        let verdict = task.attempts.last().filter(is_news).cloned();
        verdict.iter().for_each(|verdict| self.record("verdict", gist(verdict)));
        let last_words = task.attempts.last().map(in_words).unwrap_or_default();
        match (task.state(), verdict) {
            (TaskState::Escalated, verdict) => {
                self.run.feedback = verdict
                    .filter(|verdict| verdict.gate_status() == GateStatus::Failed)
                    .as_ref()
                    .map(in_words);
                self.run.awaits_verdict = self.run.feedback.is_none();
                Err(Trouble::Fatal(format!(
                    "the gate has escalated {}: {}\n\n{last_words}",
                    open.id,
                    task.escalation()
                )))
            }
            (TaskState::Cancelled, _) => {
                Err(Trouble::Fatal(format!("the task {} was cancelled", open.id)))
            }
            (TaskState::Running, _) => {
                Err(Trouble::Passing(format!("the gate could not judge {last_words}")))
            }
            (_, verdict) => Ok(verdict),
        }
    }

    /// The verdict on `head`. `None` when a new task must give it.
    pub(crate) fn verdict_on_head(&mut self, contract: &Value) -> Outcome<Option<v1::Verdict>> {
        let task = self.ensure_task(contract)?;
        let Some(verdict) = self.verdict(&task)? else {
            self.run.task = None;
            return Ok(None);
        };
        if verdict.gate_status() == GateStatus::Passed {
            self.confirm_judged(&verdict, &self.run.baseline, &self.run.head)?;
            self.run.task = None;
        } else {
            self.run.task = Some(OpenTask { heeded: verdict.attempt, ..task });
        }
        let ignored = match self.run.left_out.join(", ") {
            names if names.is_empty() => names,
            names => format!(
                "\n\nGit ignores these files of yours, so they are no part of the work: {names}"
            ),
        };
        self.run.feedback = verdict
            .code
            .is_some()
            .then(|| format!("The gate rejected it.\n\n{}{ignored}", in_words(&verdict)));
        self.run.awaits_verdict = false;
        Ok(Some(verdict))
    }

    pub(crate) fn confirm_judged(
        &self,
        verdict: &v1::Verdict,
        baseline: &str,
        commit: &str,
    ) -> Outcome {
        let now = self.gate.changes(&verdict.task_id)?;
        let (judged, committed) =
            (self.worktree.tree_with(baseline, &now.paths)?, self.repository.git.tree_of(commit)?);
        if now.tree_digest == verdict.tree_digest && judged == committed {
            return Ok(());
        }
        let files = self.repository.git.paths(&[
            "diff-tree",
            "-r",
            "--name-only",
            "-z",
            &judged,
            &committed,
        ])?;
        Err(Trouble::Fatal(format!(
            "what the gate has verified is not what is committed. Something else writes to the worktree, or the set-up \
             command makes files that git does not ignore: {}",
            files.join(", ")
        )))
    }
}
