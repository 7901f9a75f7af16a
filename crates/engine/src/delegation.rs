//! Runs that workers make. The task's own record says which run is due, so an answer to any other is refused.

use crate::announcer::Announcer;
use crate::calls::Calls;
use crate::files::Files;
use crate::results::Results;
use crate::run_queue::RunQueue;
use crate::state::Move;
use crate::store::Store;
use crate::task_specs::TaskSpecs;
use crate::{EngineError, Log, RunId, RunKind, State, Task, variables};
use gate_checks::{
    BaselineRun, BaselineSummary, CachedRejection, Envelope, GateError, Judgement, Progress,
    PublicKey, TaskSpec, TestSummary, Variables,
};
use gate_contract::Contract;
use gate_snapshot::{Baseline, Snapshot, TreeId};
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
    #[serde(rename = "memo")]
    pub cached_rejection: Option<CachedRejection>,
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
    #[serde(rename = "memo")]
    pub cached_rejection: Option<CachedRejection>,
}

pub(crate) struct Delegation {
    pub store: Arc<Store>,
    pub files: Arc<Files>,
    pub announcer: Arc<Announcer>,
    pub calls: Arc<Calls>,
    pub task_specs: Arc<TaskSpecs>,
    pub queue: Arc<RunQueue>,
    pub results: Arc<Results>,
}

impl Delegation {
    fn task_awaiting(&self, run: &RunId) -> Result<Option<Task>, EngineError> {
        match self.store.task(&run.task) {
            Ok(task) if run.is_awaited_by(&task) => Ok(Some(task)),
            Ok(_) | Err(EngineError::NotFound(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub fn awaits(&self, run: &RunId) -> Result<bool, EngineError> {
        Ok(self.task_awaiting(run)?.is_some())
    }

    pub fn order_for(&self, run: &RunId) -> Result<Option<OrderWithFiles>, EngineError> {
        let Some(task) = self.task_awaiting(run)? else { return Ok(None) };
        let (details, folder) = (&task.details, self.files.folder(&task.id));
        if let Err(gate_error) = variables::require(&folder, &task) {
            self.give_up(run, gate_error)?;
            return Ok(None);
        }
        let task_spec = self.task_specs.load(&task)?;
        let earlier = self.store.judged_attempts(&task)?;
        let attempt = task.attempt_after(&earlier);
        let (baseline_run, snapshot) = match run.kind {
            RunKind::Baseline => (None, None),
            RunKind::Attempt(number) => {
                (folder.baseline_run(details), Some(self.files.kept_snapshot(&task, number)?))
            }
        };
        let order = Order {
            run: run.clone(),
            workspace: TaskSpec::mount_point(&details.workspace),
            variables: variables::read(&folder, details),
            baseline: task_spec.baseline.id().clone(),
            hidden_tests: details.hidden_tests.clone(),
            tree_digest: details.tree_digest.clone(),
            must_change: attempt.must_change,
            previous_tests: attempt.previous_tests.cloned(),
            reuses_from: attempt.reuses_from,
            baseline_run,
            cached_rejection: CachedRejection::latest(folder.path()),
            contract: task_spec.contract,
        };
        let trees = [task_spec.baseline].into_iter().chain(task_spec.hidden_tests).collect();
        Ok(Some(OrderWithFiles { order, trees, snapshot }))
    }

    pub fn note_progress(
        &self,
        run: &RunId,
        progress: Option<Progress>,
    ) -> Result<(), EngineError> {
        let _turn = self.calls.take_turn(&run.task);
        let Some(task) = self.task_awaiting(run)? else { return Ok(()) };
        if !run.is_baseline_run() && task.state() == State::Submitted {
            self.store.update(&run.task, |task| task.make(Move::BeginRun))?;
        }
        match progress {
            Some(progress) => self.announcer.announce_progress(&run.task, run.kind, progress),
            None if !run.is_baseline_run() => self.announcer.forget_progress(&run.task),
            None => {}
        }
        Ok(())
    }

    pub fn accept(
        &self,
        run: &RunId,
        result: RunResult,
        worker: &str,
        key: &PublicKey,
    ) -> Result<(), EngineError> {
        let _turn = self.calls.take_turn(&run.task);
        let Some(task) = self.task_awaiting(run)? else {
            return Err(EngineError::Unready("no such run awaits a result".to_owned()));
        };
        let judgement = match &result.judgement {
            Some(sealed) => {
                Some(Judgement::unseal(sealed, &run.digest, key).map_err(EngineError::Unready)?)
            }
            None => None,
        };
        let is_of_its_kind = if run.is_baseline_run() {
            judgement.is_none() && result.baseline_run.is_some()
        } else {
            judgement.is_some()
        };
        if !is_of_its_kind {
            return Err(EngineError::Unready("it is not of the run's kind".to_owned()));
        }
        let folder = self.files.folder(&task.id);
        let _ = std::fs::remove_dir_all(folder.logs(run.kind));
        for log in &result.logs {
            folder.add_log(run.kind, &log.name, &log.text)?;
        }
        if let Some(rejection) = &result.cached_rejection {
            rejection.keep(folder.path());
        }
        if let Some(mut judgement) = judgement {
            if let Some(Ok(baseline_run)) = &result.baseline_run {
                folder.keep_baseline_run(&task.details, baseline_run)?;
            }
            judgement.verdict.worker = Some(worker.to_owned());
            self.results.settle(&task, judgement)?;
        } else if let Some(baseline_run) = result.baseline_run {
            self.results.record_baseline_run(&task, baseline_run)?;
        }
        self.queue.end_delegated(run);
        Ok(())
    }

    pub fn give_up(&self, run: &RunId, gate_error: GateError) -> Result<(), EngineError> {
        let _turn = self.calls.take_turn(&run.task);
        let Some(task) = self.task_awaiting(run)? else { return Ok(()) };
        if run.is_baseline_run() {
            let summary = BaselineSummary::unavailable(&gate_error);
            self.results.record_baseline_run(&task, Err(summary))?;
        } else {
            self.results.settle(&task, self.results.unjudged(&task, gate_error))?;
        }
        self.queue.end_delegated(run);
        Ok(())
    }
}
