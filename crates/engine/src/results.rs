//! Commits what a run has found, wherever it was made.

use crate::folders::TaskFolder;
use crate::state::Move;
use crate::{AttemptRecord, Engine, EngineError, State, Task, budget};
use gate_checks::{Attempt, BaselineRun, BaselineSummary, GateError, Judgement, Verdict};
use gate_snapshot::Tree;
use std::sync::Arc;

const MOST_LISTED_CHANGES: usize = 8;

impl Task {
    /// Its latest submission.
    pub(crate) fn attempt_after<'a>(&'a self, earlier: &'a [AttemptRecord]) -> Attempt<'a> {
        Attempt {
            task_id: self.id.as_str(),
            number: self.details.attempt,
            must_change: !self.details.allows_no_change,
            previous_tests: earlier.iter().rev().find_map(|record| record.verdict.tests.as_ref()),
            // A person who resumes a task wants it judged afresh.
            reuses_from: Some(
                self.details.decisions.last().map_or(1, |decision| decision.after_attempt + 1),
            ),
        }
    }
}

impl Engine {
    pub(crate) fn record_baseline_run(
        &self,
        task: &Task,
        run: Result<BaselineRun, BaselineSummary>,
    ) -> Result<(), EngineError> {
        let summary = match run {
            Ok(run) => TaskFolder::new(&self.home, &task.id)
                .keep_baseline_run(&task.details, &run)
                .map(|()| run.summary)?,
            Err(unavailable) => unavailable,
        };
        let recorded = self.store.update(&task.id, |task| {
            (task.details().awaits_baseline_run, task.details().baseline_summary) =
                (false, Some(summary));
            Ok(())
        });
        recorded.map(drop)
    }

    pub(crate) fn unjudged(&self, task: &Task, gate_error: GateError) -> Judgement {
        let (tree, contract) =
            (task.details.tree_digest.clone(), task.details.contract_digest.clone());
        Judgement {
            verdict: Verdict::error(gate_error, tree, contract, self.isolation()),
            proof: None,
        }
    }

    /// Gives the task's latest submission its verdict.
    pub(crate) fn settle(
        self: &Arc<Self>,
        task: &Task,
        judgement: Judgement,
    ) -> Result<(), EngineError> {
        let (id, attempt, verdict) = (&task.id, task.details.attempt, &judgement.verdict);
        if let Some(code) = verdict.code {
            let layer = verdict.failed_layer.map(tracing::field::display);
            tracing::info!(task = %id, attempt, layer, %code, status = %verdict.gate_status, "the run did not pass");
        }
        self.health.note(verdict);
        self.forget_progress(id);
        let (contract, earlier, changed) =
            (self.store.contract(id)?, self.attempts(task)?, self.changed_by(task));
        let settled = self.store.update(id, |transaction| match transaction.task().state() {
            State::Cancelled => Ok(()),
            state => {
                // A worker's word that it has begun may be lost.
                (state == State::Submitted)
                    .then(|| transaction.make(Move::BeginRun))
                    .transpose()?;
                budget::settle(transaction, judgement, &contract.retries, &earlier, changed)
            }
        });
        settled.map(|task| self.give_notice(&task))
    }

    /// The first few files in which the latest submission differs from the one before, or else from the baseline.
    fn changed_by(&self, task: &Task) -> Vec<String> {
        let Ok(now) = self.kept_snapshot(task, task.details.attempt) else { return Vec::new() };
        let before = self.kept_snapshot(task, task.details.attempt - 1);
        let changes = before.map_or_else(
            |_| now.changes().clone(),
            |before| before.manifest().diff(now.manifest()),
        );
        let rest = changes
            .len()
            .checked_sub(MOST_LISTED_CHANGES + 1)
            .map(|rest| format!("{} more", rest + 1));
        changes.keys().take(MOST_LISTED_CHANGES).map(ToString::to_string).chain(rest).collect()
    }
}
