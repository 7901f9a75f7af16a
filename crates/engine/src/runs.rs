//! Runs baselines and verifications in the background, or asks workers for them.

use crate::folders::TaskFolder;
use crate::judging::pause;
use crate::pool::{Pool, Slot};
use crate::state::Move;
use crate::{
    Engine, EngineError, Request, RunId, Sandboxes, Settings, State, Task, TaskId, guarded,
    patiently,
};
use gate_checks::{BaselineRun, BaselineSummary, ExecutorSetup, GateError, Observer, Progress};
use gate_sandbox::Cancel;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fs, io};
use tokio::sync::{mpsc, watch};

const RECORDING_PAUSE: Duration = Duration::from_secs(2);

pub(crate) struct Runs {
    // Two pools, so that slow baselines can't hold up a quick rejection.
    baselines: Pool,
    verifications: Pool,
    sandboxes: Sandboxes,
    workers: Option<mpsc::UnboundedSender<Request>>,
    activity: Mutex<Activity>,
    run_ended: Condvar,
}

#[derive(Default)]
struct Activity {
    /// One entry for each run that has a thread.
    running: Vec<(TaskId, Cancel)>,
    /// For each baseline that is queued or running. A message, or the end of the channel, says that it no longer is.
    baselines: HashMap<TaskId, watch::Sender<()>>,
    /// The submissions that are being frozen, are queued or have a thread.
    submissions: usize,
    /// Beside those, the tasks whose submission is with the workers.
    delegated: HashSet<TaskId>,
    /// The submissions that have a thread.
    verifying: usize,
    is_stopping: bool,
}

impl Runs {
    pub fn new(scratch: &Path, settings: &Settings) -> io::Result<Self> {
        Ok(Self {
            baselines: Pool::new(settings.jobs),
            verifications: Pool::new(settings.jobs),
            sandboxes: Sandboxes::new(scratch, settings.confinement.clone())?,
            workers: settings.workers.clone(),
            activity: Mutex::default(),
            run_ended: Condvar::new(),
        })
    }

    /// Returns whether it is up to workers. Should nobody be listening, the next start asks again.
    fn delegate(&self, request: Request) -> bool {
        self.workers.as_ref().map(|workers| workers.send(request)).is_some()
    }

    pub fn end_delegated(&self, run: &RunId) {
        let mut activity = self.activity();
        if run.attempt == 0 {
            activity.baselines.remove(&run.task).inspect(|ended| ended.send_replace(()));
        } else {
            activity.delegated.remove(&run.task);
        }
    }

    fn activity(&self) -> MutexGuard<'_, Activity> {
        self.activity.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Holds a place in the queue until the result is dropped.
    pub fn reserve(&self, most: usize) -> Result<Reservation<'_>, EngineError> {
        let mut activity = self.activity();
        if activity.submissions + activity.delegated.len() >= most {
            return Err(EngineError::OverLimit(format!(
                "the queue is at its limit of {most} submissions. Submit again later, or raise the runner's --max-queue"
            )));
        }
        activity.submissions += 1;
        Ok(Reservation(self))
    }

    /// Calls `run` in such a way that it can be cancelled and waited for. A run whose result could not be recorded, as
    /// on a full disk, is repeated, since its task would otherwise wait for ever.
    fn track(&self, id: &TaskId, attempt: u32, run: impl Fn(&Cancel) -> Result<(), EngineError>) {
        let cancel = Cancel::default();
        let mut activity = self.activity();
        if activity.is_stopping {
            return;
        }
        activity.running.push((id.clone(), cancel.clone()));
        drop(activity);
        while let Err(error) = run(&cancel) {
            tracing::error!(task = %id, attempt, %error, "a run's result was not recorded");
            if !pause(RECORDING_PAUSE, &cancel) {
                break;
            }
        }
        self.activity().running.retain(|(_, other)| *other != cancel);
        self.run_ended.notify_all();
    }

    pub fn cancel(&self, id: &TaskId) {
        self.activity().baselines.remove(id).inspect(|ended| ended.send_replace(()));
        self.activity().delegated.remove(id);
        self.delegate(Request::Withdraw(id.clone()));
        self.end_runs(|running| running == id);
    }

    fn end_runs(&self, select: impl Fn(&TaskId) -> bool) {
        let any_left = |activity: &mut Activity| {
            let selected = activity.running.iter().filter(|(id, _)| select(id));
            selected.inspect(|(_, cancel)| cancel.cancel()).count() > 0
        };
        drop(self.run_ended.wait_while(self.activity(), any_left));
    }
}

pub(crate) struct Reservation<'a>(&'a Runs);

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.0.activity().submissions -= 1;
    }
}

impl Engine {
    /// Begins no more verifications, and waits up to `limit` for those that have begun.
    pub fn drain(&self, limit: Duration) {
        self.runs.verifications.close();
        drop(self.runs.run_ended.wait_timeout_while(self.runs.activity(), limit, |activity| {
            activity.verifying > 0 && !activity.is_stopping
        }));
    }

    /// Ends every run without a verdict, and returns once their processes are gone. The next start takes them up.
    pub fn stop(&self) {
        let mut activity = self.runs.activity();
        activity.is_stopping = true;
        activity.baselines.drain().for_each(|(_, ended)| ended.send_replace(()));
        drop(activity);
        self.runs.run_ended.notify_all();
        self.runs.baselines.close();
        self.runs.verifications.close();
        self.runs.end_runs(|_| true);
    }

    /// How many baselines' runs are queued or under way.
    pub fn baseline_runs(&self) -> usize {
        self.runs.activity().baselines.len()
    }

    /// Completes when the task's baseline is neither queued nor running. `None` when that is so already.
    pub fn baseline_run_ended(&self, id: &TaskId) -> Option<impl Future<Output = ()> + use<>> {
        let mut ended = self.runs.activity().baselines.get(id)?.subscribe();
        Some(async move { drop(ended.changed().await) })
    }

    pub(crate) fn queue_baseline_run(self: &Arc<Self>, task: &Task) {
        if !task.details.awaits_baseline_run {
            return;
        }
        let (engine, id) = (Arc::clone(self), task.id.clone());
        let ended = watch::Sender::new(());
        self.runs.activity().baselines.insert(id.clone(), ended.clone());
        if self.runs.delegate(Request::Hand(task.run_id(0))) {
            return;
        }
        self.runs.baselines.spawn(move |slot| {
            engine.runs.track(&id, 0, |cancel| engine.run_baseline(&id, slot, cancel));
            // A resumed task may have queued another meanwhile.
            engine.runs.activity().baselines.retain(|_, queued| !queued.same_channel(&ended));
        });
    }

    pub(crate) fn queue_verification(self: &Arc<Self>, task: &Task) {
        if !task.state().awaits_verdict() {
            return;
        }
        let (engine, id, attempt) = (Arc::clone(self), task.id.clone(), task.details.attempt);
        self.runs.activity().delegated.extend(self.runs.workers.as_ref().map(|_| id.clone()));
        if self.runs.delegate(Request::Hand(task.run_id(attempt))) {
            return;
        }
        self.runs.activity().submissions += 1;
        self.runs.verifications.spawn(move |slot| {
            engine.runs.activity().verifying += 1;
            engine
                .runs
                .track(&id, attempt, |cancel| engine.run_verification(&id, attempt, slot, cancel));
            let mut activity = engine.runs.activity();
            (activity.submissions, activity.verifying) =
                (activity.submissions - 1, activity.verifying - 1);
            engine.runs.run_ended.notify_all();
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
