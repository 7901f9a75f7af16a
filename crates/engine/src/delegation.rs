//! Runs that workers make. The task's own record says which run is due, so an answer to any other is refused.

use crate::folders::TaskFolder;
use crate::state::Move;
use crate::{Engine, EngineError, Log, RunId, State, Task};
use gate_checks::{
    BaselineRun, BaselineSummary, CachedRejection, Envelope, Judgement, Progress, PublicKey,
    TaskSpec, TestSummary, Variables,
};
use gate_contract::Contract;
use gate_snapshot::{Baseline, Digest, Snapshot, TreeId};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::sync::Arc;

/// All that a worker needs for one run, but the files.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub run: RunId,
    pub contract: Contract,
    pub workspace: PathBuf,
    #[serde(default)]
    pub variables: Variables,
    pub baseline: TreeId,
    pub hidden_tests: Option<TreeId>,
    pub tree_digest: String,
    pub must_change: bool,
    pub previous_tests: Option<TestSummary>,
    pub reuses_from: Option<u32>,
    /// Without one, the worker makes as much of it as the verdict needs.
    pub baseline_run: Option<BaselineRun>,
    pub memo: Option<CachedRejection>,
}

pub struct OrderWithFiles {
    pub order: Order,
    pub trees: Vec<Arc<Baseline>>,
    pub snapshot: Option<Snapshot>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct RunResult {
    /// Sealed. A baseline's run has none.
    pub judgement: Option<Envelope>,
    /// Or why there is none.
    pub baseline_run: Option<Result<BaselineRun, BaselineSummary>>,
    pub logs: Vec<Log>,
    pub memo: Option<CachedRejection>,
}

impl Task {
    pub(crate) fn run_id(&self, attempt: u32) -> RunId {
        let details = &self.details;
        let tree = (attempt > 0).then_some(&details.tree_digest);
        let subject = (
            &self.id,
            self.created,
            attempt,
            &details.contract_digest,
            &details.baseline,
            &details.hidden_tests,
            tree,
        );
        let mut subject = serde_json::json!(subject).to_string();
        if details.variables.version > 0 {
            subject += &details.variables.version.to_string();
        }
        RunId { task: self.id.clone(), attempt, digest: Digest::of(subject).hex() }
    }

    fn awaits(&self, run: &RunId) -> bool {
        let is_due = match run.attempt {
            0 => self.details.awaits_baseline_run && !self.state().is_final(),
            attempt => self.state().awaits_verdict() && self.details.attempt == attempt,
        };
        is_due && self.run_id(run.attempt) == *run
    }
}

impl Engine {
    fn task_awaiting(&self, run: &RunId) -> Result<Option<Task>, EngineError> {
        match self.store.task(&run.task) {
            Err(EngineError::NotFound(_)) => Ok(None),
            task => Ok(Some(task?).filter(|task| task.awaits(run))),
        }
    }

    pub fn awaits(&self, run: &RunId) -> Result<bool, EngineError> {
        Ok(self.task_awaiting(run)?.is_some())
    }

    /// `None` when the run is no longer due. The collector keeps the files of one that is.
    pub fn order_for(self: &Arc<Self>, run: &RunId) -> Result<Option<OrderWithFiles>, EngineError> {
        let Some(task) = self.task_awaiting(run)? else { return Ok(None) };
        if let Err(gate_error) = self.require_variables(&task.id, &task.details) {
            self.give_up(run, gate_error)?;
            return Ok(None);
        }
        let (details, folder) = (&task.details, TaskFolder::new(&self.home, &task.id));
        let (task_spec, earlier) = (
            self.task_spec(&task.id, details, self.store.contract(&task.id)?)?,
            self.attempts(&task)?,
        );
        let attempt = task.attempt_after(&earlier);
        let order = Order {
            run: run.clone(),
            workspace: TaskSpec::mount_point(&details.workspace),
            variables: self.variables(&task.id, details),
            baseline: task_spec.baseline.id().clone(),
            hidden_tests: details.hidden_tests.clone(),
            tree_digest: details.tree_digest.clone(),
            must_change: attempt.must_change,
            previous_tests: attempt.previous_tests.cloned(),
            reuses_from: attempt.reuses_from,
            baseline_run: folder.baseline_run(details).filter(|_| run.attempt > 0),
            memo: CachedRejection::latest(folder.path()),
            contract: task_spec.contract,
        };
        let snapshot =
            (run.attempt > 0).then(|| self.kept_snapshot(&task, run.attempt)).transpose()?;
        Ok(Some(OrderWithFiles {
            order,
            trees: [task_spec.baseline].into_iter().chain(task_spec.hidden_tests).collect(),
            snapshot,
        }))
    }

    /// With no progress, a worker has taken the run up.
    pub fn note_progress(
        &self,
        run: &RunId,
        progress: Option<Progress>,
    ) -> Result<(), EngineError> {
        let _turn = self.take_turn(&run.task);
        let Some(task) = self.task_awaiting(run)? else { return Ok(()) };
        if run.attempt > 0 && task.state() == State::Submitted {
            self.store.update(&run.task, |task| task.make(Move::BeginRun))?;
        }
        match progress {
            Some(progress) => self.announce_progress(&run.task, run.attempt, progress),
            None if run.attempt > 0 => self.forget_progress(&run.task),
            None => {}
        }
        Ok(())
    }

    /// Records the result of a worker whom the runner knows by `key`. `Unready` is a refusal, after which nothing has changed.
    pub fn accept(
        self: &Arc<Self>,
        run: &RunId,
        result: RunResult,
        worker: &str,
        key: &PublicKey,
    ) -> Result<(), EngineError> {
        let _turn = self.take_turn(&run.task);
        let task = self
            .task_awaiting(run)?
            .ok_or_else(|| EngineError::Unready("no such run awaits a result".to_owned()))?;
        let judgement = result
            .judgement
            .map(|sealed| Judgement::unseal(&sealed, &run.digest, key))
            .transpose()
            .map_err(EngineError::Unready)?;
        if judgement.is_some() != (run.attempt > 0)
            || judgement.is_none() && result.baseline_run.is_none()
        {
            return Err(EngineError::Unready("it is not of the run's kind".to_owned()));
        }
        let folder = TaskFolder::new(&self.home, &task.id);
        let _ = std::fs::remove_dir_all(folder.logs(run.attempt));
        result.logs.iter().try_for_each(|log| folder.add_log(run.attempt, &log.name, &log.text))?;
        result.memo.inspect(|memo| memo.keep(folder.path()));
        match (judgement, result.baseline_run) {
            (Some(mut judgement), baseline_run) => {
                baseline_run
                    .iter()
                    .flatten()
                    .try_for_each(|made| folder.keep_baseline_run(&task.details, made))?;
                judgement.verdict.worker = Some(worker.to_owned());
                self.settle(&task, judgement)?;
            }
            (None, baseline_run) => {
                baseline_run.map_or(Ok(()), |made| self.record_baseline_run(&task, made))?
            }
        }
        self.runs.end_delegated(run);
        Ok(())
    }

    /// Ends a run that can't be handed to any worker.
    pub fn give_up(
        self: &Arc<Self>,
        run: &RunId,
        gate_error: gate_checks::GateError,
    ) -> Result<(), EngineError> {
        let _turn = self.take_turn(&run.task);
        let Some(task) = self.task_awaiting(run)? else { return Ok(()) };
        match run.attempt {
            0 => self.record_baseline_run(&task, Err(BaselineSummary::unavailable(&gate_error)))?,
            _ => self.settle(&task, self.unjudged(&task, gate_error))?,
        }
        self.runs.end_delegated(run);
        Ok(())
    }
}
