//! Runs baselines and verifications in the background, or asks workers for them.

use crate::folders::TaskFolder;
use crate::pool::Slot;
use crate::state::Move;
use crate::{Engine, EngineError, State, Task, TaskId, guarded, patiently};
use gate_checks::{BaselineRun, BaselineSummary, ExecutorSetup, GateError, Observer, Progress};
use gate_sandbox::Cancel;
use std::fs;
use std::sync::Arc;
use std::time::Duration;

impl Engine {
    /// Begins no more verifications, and waits up to `limit` for those that have begun.
    pub fn drain(&self, limit: Duration) {
        self.runs.drain(limit);
    }

    /// Ends every run without a verdict, and returns once their processes are gone. The next start takes them up.
    pub fn stop(&self) {
        self.runs.stop();
    }

    /// How many baselines' runs are queued or under way.
    pub fn baseline_runs(&self) -> usize {
        self.runs.baseline_runs()
    }

    /// Completes when the task's baseline is neither queued nor running. `None` when that is so already.
    pub fn baseline_run_ended(&self, id: &TaskId) -> Option<impl Future<Output = ()> + use<>> {
        self.runs.baseline_run_ended(id)
    }

    pub(crate) fn queue_baseline_run(self: &Arc<Self>, task: &Task) {
        if !task.details.awaits_baseline_run {
            return;
        }
        let (engine, id) = (Arc::clone(self), task.id.clone());
        self.runs.queue_baseline_run(task.run_id(0), move |slot, cancel| {
            engine.run_baseline(&id, slot, cancel)
        });
    }

    pub(crate) fn queue_verification(self: &Arc<Self>, task: &Task) {
        if !task.state().awaits_verdict() {
            return;
        }
        let (engine, id, attempt) = (Arc::clone(self), task.id.clone(), task.details.attempt);
        self.runs.queue_verification(task.run_id(attempt), move |slot, cancel| {
            engine.run_verification(&id, attempt, slot, cancel)
        });
    }

    fn run_baseline(&self, id: &TaskId, slot: &Slot, cancel: &Cancel) -> Result<(), EngineError> {
        let task = self.store.task(id)?;
        if task.state().is_final() || !task.details.awaits_baseline_run {
            return Ok(());
        }
        let result = self.with_executor_setup(&task, 0, slot, cancel, |executor_setup| {
            let task_spec = self.task_spec(id, &task.details, self.store.contract(id)?)?;
            Ok(gate_checks::run_baseline(&task_spec, executor_setup))
        });
        if cancel.is_cancelled() {
            return Ok(());
        }
        self.record_baseline_run(
            &task,
            result
                .and_then(|run| run)
                .map_err(|gate_error| BaselineSummary::unavailable(&gate_error)),
        )
    }

    fn run_verification(
        self: &Arc<Self>,
        id: &TaskId,
        attempt: u32,
        slot: &Slot,
        cancel: &Cancel,
    ) -> Result<(), EngineError> {
        // After a restart the task may be verifying already, and while it was queued it may have been cancelled.
        let is_this_attempt =
            |task: &Task, state: State| task.state() == state && task.details.attempt == attempt;
        let task = self.store.update(id, |task| {
            if is_this_attempt(task.task(), State::Submitted) {
                task.make(Move::BeginRun)
            } else {
                Ok(())
            }
        })?;
        if !is_this_attempt(&task, State::Verifying) {
            return Ok(());
        }
        let (contract, earlier) = (self.store.contract(id)?, self.attempts(&task)?);
        let verify = |executor_setup: &ExecutorSetup<'_>| {
            let (task_spec, snapshot) = (
                self.task_spec(id, &task.details, contract.clone())?,
                self.kept_snapshot(&task, attempt)?,
            );
            Ok(gate_checks::verify(
                &task.attempt_after(&earlier),
                &task_spec,
                &snapshot,
                executor_setup,
            ))
        };
        let judgement = patiently(id, attempt, cancel, || {
            let judgement = self.with_executor_setup(&task, attempt, slot, cancel, verify);
            self.forget_progress(id);
            judgement.unwrap_or_else(|gate_error| self.unjudged(&task, gate_error))
        });
        if cancel.is_cancelled() { Ok(()) } else { self.settle(&task, judgement) }
    }

    fn with_executor_setup<T>(
        &self,
        task: &Task,
        attempt: u32,
        slot: &Slot,
        cancel: &Cancel,
        run: impl FnOnce(&ExecutorSetup<'_>) -> Result<T, EngineError>,
    ) -> Result<T, GateError> {
        let folder = TaskFolder::new(&self.home, &task.id);
        // An interrupted run may have left some.
        let _ = fs::remove_dir_all(folder.logs(attempt));
        self.require_variables(&task.id, &task.details)?;
        let observer = RunObserver { engine: self, task, attempt, folder, slot, cancel };
        let executor_setup = ExecutorSetup {
            sandbox: &|| self.runs.sandboxes.get(),
            isolation: self.settings.confinement.isolation,
            cancel: cancel.clone(),
            private: [self.home.clone()]
                .into_iter()
                .chain(task.details.hidden_folder.clone())
                .chain(self.settings.private.clone())
                .collect(),
            observer: &observer,
        };
        guarded(|| run(&executor_setup))
    }
}

struct RunObserver<'a> {
    engine: &'a Engine,
    task: &'a Task,
    attempt: u32,
    folder: TaskFolder,
    slot: &'a Slot,
    cancel: &'a Cancel,
}

impl Observer for RunObserver<'_> {
    fn progress(&self, progress: Progress) {
        self.engine.announce_progress(&self.task.id, self.attempt, progress);
    }

    fn log(&self, name: &str, text: &str) {
        if let Err(error) = self.folder.add_log(self.attempt, name, text) {
            tracing::warn!(task = %self.task.id, attempt = self.attempt, %error, "a log was not kept");
        }
    }

    fn baseline_run(&self) -> Option<Arc<BaselineRun>> {
        if let Some(ended) = self.engine.baseline_run_ended(&self.task.id) {
            self.slot.give_way_until(ended, self.cancel);
        }
        self.folder.baseline_run(&self.task.details).map(Arc::new)
    }

    fn keep_baseline_run(&self, run: &Arc<BaselineRun>) {
        if let Err(error) = self.folder.keep_baseline_run(&self.task.details, run) {
            tracing::warn!(task = %self.task.id, attempt = self.attempt, %error, "the baseline's run was not kept");
        }
    }
}
