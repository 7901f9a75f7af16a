//! Commits what a run has found, wherever it was made.

use crate::announcer::Announcer;
use crate::files::Files;
use crate::health::Health;
use crate::notice::Notices;
use crate::state::Move;
use crate::store::Store;
use crate::{EngineError, State, Task, budget};
use gate_checks::{BaselineRun, BaselineSummary, GateError, Judgement, Verdict};
use gate_sandbox::Isolation;
use gate_snapshot::Tree;
use std::sync::Arc;

const MOST_LISTED_CHANGES: usize = 8;

pub(crate) struct Results {
    pub store: Arc<Store>,
    pub files: Arc<Files>,
    pub announcer: Arc<Announcer>,
    pub health: Arc<Health>,
    pub notices: Arc<Notices>,
    /// For the verdict of a run that could not begin.
    pub isolation: Isolation,
}

impl Results {
    pub fn record_baseline_run(
        &self,
        task: &Task,
        run: Result<BaselineRun, BaselineSummary>,
    ) -> Result<(), EngineError> {
        let summary = match run {
            Ok(run) => {
                self.files.folder(&task.id).keep_baseline_run(&task.details, &run)?;
                run.summary
            }
            Err(unavailable) => unavailable,
        };
        self.store.update(&task.id, |transaction| {
            transaction.details().awaits_baseline_run = false;
            transaction.details().baseline_summary = Some(summary);
            Ok(())
        })?;
        Ok(())
    }

    pub fn unjudged(&self, task: &Task, gate_error: GateError) -> Judgement {
        let (tree, contract) =
            (task.details.tree_digest.clone(), task.details.contract_digest.clone());
        Judgement {
            verdict: Verdict::error(gate_error, tree, contract, self.isolation),
            proof: None,
        }
    }

    /// Gives the task's latest submission its verdict.
    pub fn settle(&self, task: &Task, judgement: Judgement) -> Result<(), EngineError> {
        let (id, attempt, verdict) = (&task.id, task.details.attempt, &judgement.verdict);
        if let Some(code) = verdict.code {
            let layer = verdict.failed_layer.map(tracing::field::display);
            tracing::info!(task = %id, attempt, layer, %code, status = %verdict.gate_status, "the run did not pass");
        }
        self.health.note(verdict);
        self.announcer.forget_progress(id);
        let contract = self.store.contract(id)?;
        let earlier = self.store.judged_attempts(task)?;
        let changed = self.changed_by(task);
        let settled = self.store.update(id, |transaction| {
            match transaction.task().state() {
                State::Cancelled => return Ok(()),
                // A worker's word that it has begun may be lost.
                State::Submitted => transaction.make(Move::BeginRun)?,
                _ => {}
            }
            budget::settle(transaction, judgement, &contract.retries, &earlier, changed)
        })?;
        self.notices.give(&settled);
        Ok(())
    }

    /// The first few files in which the latest submission differs from the one before, or else from the baseline.
    fn changed_by(&self, task: &Task) -> Vec<String> {
        let attempt = task.details.attempt;
        let Ok(now) = self.files.kept_snapshot(task, attempt) else { return Vec::new() };
        let changes = match self.files.kept_snapshot(task, attempt - 1) {
            Ok(before) => before.manifest().diff(now.manifest()),
            Err(_) => now.changes().clone(),
        };
        let mut listed: Vec<String> =
            changes.keys().take(MOST_LISTED_CHANGES).map(ToString::to_string).collect();
        if changes.len() > listed.len() {
            listed.push(format!("{} more", changes.len() - listed.len()));
        }
        listed
    }
}
