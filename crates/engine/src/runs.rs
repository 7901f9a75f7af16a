//! Runs baselines and verifications in the background, or asks workers for them.

use crate::announcer::Announcer;
use crate::files::Files;
use crate::folders::TaskFolder;
use crate::pool::Slot;
use crate::results::Results;
use crate::run_queue::RunQueue;
use crate::state::Move;
use crate::store::Store;
use crate::task_specs::TaskSpecs;
use crate::{EngineError, RunId, RunKind, State, Task, TaskId, guarded, patiently, variables};
use gate_checks::{BaselineRun, BaselineSummary, ExecutorSetup, GateError, Observer, Progress};
use gate_sandbox::{Cancel, LazySandbox};
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

pub(crate) struct Runs {
    pub store: Arc<Store>,
    pub files: Arc<Files>,
    pub announcer: Arc<Announcer>,
    pub task_specs: Arc<TaskSpecs>,
    pub queue: Arc<RunQueue>,
    pub results: Arc<Results>,
    pub sandbox: LazySandbox,
    /// Secrets outside the state folder, which no command may see.
    pub private: Vec<PathBuf>,
}

impl Runs {
    pub fn queue_baseline_run(self: &Arc<Self>, task: &Task) {
        if !task.details.awaits_baseline_run {
            return;
        }
        let (runs, id) = (Arc::clone(self), task.id.clone());
        self.queue.queue_baseline_run(RunId::of(task, RunKind::Baseline), move |slot, cancel| {
            runs.run_baseline(&id, slot, cancel)
        });
    }

    pub fn queue_verification(self: &Arc<Self>, task: &Task) {
        if !task.state().awaits_verdict() {
            return;
        }
        let (runs, id, attempt) = (Arc::clone(self), task.id.clone(), task.details.attempt);
        let run = RunId::of(task, RunKind::Attempt(attempt));
        self.queue.queue_verification(run, move |slot, cancel| {
            runs.run_verification(&id, attempt, slot, cancel)
        });
    }

    fn run_baseline(&self, id: &TaskId, slot: &Slot, cancel: &Cancel) -> Result<(), EngineError> {
        let task = self.store.task(id)?;
        if task.state().is_final() || !task.details.awaits_baseline_run {
            return Ok(());
        }
        let result =
            self.with_executor_setup(&task, RunKind::Baseline, slot, cancel, |executor_setup| {
                let task_spec = self.task_specs.load(&task)?;
                Ok(gate_checks::run_baseline(&task_spec, gate_languages::all(), executor_setup))
            });
        if cancel.is_cancelled() {
            return Ok(());
        }
        let run = result.flatten().map_err(|gate_error| BaselineSummary::unavailable(&gate_error));
        self.results.record_baseline_run(&task, run)
    }

    fn run_verification(
        &self,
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
        let (contract, earlier) = (self.store.contract(id)?, self.store.judged_attempts(&task)?);
        let verify = |executor_setup: &ExecutorSetup<'_>| {
            let task_spec = self.task_specs.assemble(id, &task.details, contract.clone())?;
            let snapshot = self.files.kept_snapshot(&task, attempt)?;
            Ok(gate_checks::verify(
                &task.attempt_after(&earlier),
                &task_spec,
                gate_languages::all(),
                &snapshot,
                executor_setup,
            ))
        };
        let judgement = patiently(id, attempt, cancel, || {
            let judgement =
                self.with_executor_setup(&task, RunKind::Attempt(attempt), slot, cancel, verify);
            self.announcer.forget_progress(id);
            judgement.unwrap_or_else(|gate_error| self.results.unjudged(&task, gate_error))
        });
        if cancel.is_cancelled() { Ok(()) } else { self.results.settle(&task, judgement) }
    }

    fn with_executor_setup<T>(
        &self,
        task: &Task,
        kind: RunKind,
        slot: &Slot,
        cancel: &Cancel,
        run: impl FnOnce(&ExecutorSetup<'_>) -> Result<T, EngineError>,
    ) -> Result<T, GateError> {
        let folder = self.files.folder(&task.id);
        // An interrupted run may have left some.
        let _ = fs::remove_dir_all(folder.logs(kind));
        variables::require(&folder, task)?;
        let observer = RunObserver {
            announcer: &self.announcer,
            queue: &self.queue,
            task,
            kind,
            folder,
            slot,
            cancel,
        };
        let executor_setup = ExecutorSetup {
            sandbox: &|| self.sandbox.get(),
            isolation: self.sandbox.isolation(),
            cancel: cancel.clone(),
            private: [self.files.home().to_owned()]
                .into_iter()
                .chain(task.details.hidden_folder.clone())
                .chain(self.private.clone())
                .collect(),
            observer: &observer,
        };
        guarded(|| run(&executor_setup))
    }
}

struct RunObserver<'a> {
    announcer: &'a Announcer,
    queue: &'a RunQueue,
    task: &'a Task,
    kind: RunKind,
    folder: TaskFolder,
    slot: &'a Slot,
    cancel: &'a Cancel,
}

impl Observer for RunObserver<'_> {
    fn progress(&self, progress: Progress) {
        self.announcer.announce_progress(&self.task.id, self.kind, progress);
    }

    fn log(&self, name: &str, text: &str) {
        if let Err(error) = self.folder.add_log(self.kind, name, text) {
            tracing::warn!(task = %self.task.id, attempt = self.kind.number(), %error, "a log was not kept");
        }
    }

    fn baseline_run(&self) -> Option<Arc<BaselineRun>> {
        if let Some(ended) = self.queue.baseline_run_ended(&self.task.id) {
            self.slot.give_way_until(ended, self.cancel);
        }
        self.folder.baseline_run(&self.task.details).map(Arc::new)
    }

    fn keep_baseline_run(&self, run: &Arc<BaselineRun>) {
        if let Err(error) = self.folder.keep_baseline_run(&self.task.details, run) {
            tracing::warn!(task = %self.task.id, attempt = self.kind.number(), %error, "the baseline's run was not kept");
        }
    }
}
