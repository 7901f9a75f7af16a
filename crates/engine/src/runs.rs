//! Runs baselines and verifications in the background, and commits what they find.

use crate::folders::TaskFolder;
use crate::pool::{Pool, Slot};
use crate::state::Move;
use crate::store::Transaction;
use crate::{AttemptRecord, Engine, EngineError, State, Task, TaskId, budget};
use gate_checks::{
    Attempt, BaselineRun, BaselineSummary, Code, Facilities, Fault, Judgement, Observer, Progress, Verdict,
};
use gate_contract::Contract;
use gate_sandbox::{Cancel, Confinement, Sandbox, SandboxError, Scratch};
use gate_snapshot::Tree;
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, io};
use tokio::sync::watch;

/// Faults that may well be gone a moment later, and the seconds to wait before each further try.
const PASSING_FAULTS: [Code; 4] = [Code::ToolFailed, Code::SandboxUnavailable, Code::DiskFull, Code::InternalError];
const RETRY_PAUSES: [u64; 3] = [1, 2, 4];
const RECORDING_PAUSE: Duration = Duration::from_secs(2);
const MOST_LISTED_CHANGES: usize = 8;

pub(crate) struct Runs {
    // Two pools, so that slow baselines can't hold up a quick rejection.
    baselines: Pool,
    verifications: Pool,
    scratch: Scratch,
    sandbox: OnceLock<Sandbox>,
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
    /// Of those, the ones that have a thread.
    verifying: usize,
    is_stopping: bool,
}

impl Runs {
    pub fn new(scratch: &Path, jobs: usize) -> io::Result<Self> {
        let (sandbox, activity, run_ended) = Default::default();
        Ok(Self {
            baselines: Pool::new(jobs),
            verifications: Pool::new(jobs),
            scratch: Scratch::reclaim(scratch)?,
            sandbox,
            activity,
            run_ended,
        })
    }

    /// Only a success is remembered, so installing bubblewrap needs no restart.
    fn sandbox(&self, confinement: &Confinement) -> Result<Sandbox, SandboxError> {
        match self.sandbox.get() {
            Some(sandbox) => Ok(sandbox.clone()),
            None => Sandbox::probe(self.scratch.path(), confinement)
                .map(|sandbox| self.sandbox.get_or_init(|| sandbox).clone()),
        }
    }

    fn activity(&self) -> MutexGuard<'_, Activity> {
        self.activity.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Holds a place in the queue until the result is dropped.
    pub fn reserve(&self, most: usize) -> Result<Reservation<'_>, EngineError> {
        let mut activity = self.activity();
        if activity.submissions >= most {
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

/// Returns whether the pause ran to its end.
fn pause(length: Duration, cancel: &Cancel) -> bool {
    let end = Instant::now() + length;
    while Instant::now() < end && !cancel.is_cancelled() {
        std::thread::sleep(Duration::from_millis(20));
    }
    !cancel.is_cancelled()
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
        self.runs.activity().submissions += 1;
        self.runs.verifications.spawn(move |slot| {
            engine.runs.activity().verifying += 1;
            engine.runs.track(&id, attempt, |cancel| engine.run_verification(&id, attempt, slot, cancel));
            let mut activity = engine.runs.activity();
            (activity.submissions, activity.verifying) = (activity.submissions - 1, activity.verifying - 1);
            engine.runs.run_ended.notify_all();
        });
    }

    fn run_baseline(&self, id: &TaskId, slot: &Slot, cancel: &Cancel) -> Result<(), EngineError> {
        let task = self.store.task(id)?;
        if task.state().is_final() || !task.details.awaits_baseline_run {
            return Ok(());
        }
        let result = self.with_facilities(&task, 0, slot, cancel, |facilities| {
            let standard = self.standard(id, &task.details, self.store.contract(id)?)?;
            Ok(gate_checks::run_baseline(&standard, facilities))
        });
        if cancel.is_cancelled() {
            return Ok(());
        }
        let summary = match result.and_then(|run| run) {
            Ok(run) => TaskFolder::new(&self.home, id).keep_baseline_run(&task.details, &run).map(|()| run.summary)?,
            Err(fault) => BaselineSummary::unavailable(&fault),
        };
        let recorded = self.store.update(id, |task| {
            (task.details().awaits_baseline_run, task.details().baseline_summary) = (false, Some(summary));
            Ok(())
        });
        recorded.map(drop)
    }

    fn run_verification(
        self: &Arc<Self>,
        id: &TaskId,
        attempt: u32,
        slot: &Slot,
        cancel: &Cancel,
    ) -> Result<(), EngineError> {
        // After a restart the task may be verifying already, and while it was queued it may have been cancelled.
        let is_this_attempt = |task: &Task, state: State| task.state() == state && task.details.attempt == attempt;
        let task = self.store.update(id, |task| {
            if is_this_attempt(task.task(), State::Submitted) { task.make(Move::BeginRun) } else { Ok(()) }
        })?;
        if !is_this_attempt(&task, State::Verifying) {
            return Ok(());
        }
        let (contract, earlier) = (self.store.contract(id)?, self.attempts(&task)?);
        let (mut judgement, mut changed) = self.judge(&task, &contract, &earlier, slot, cancel);
        for seconds in RETRY_PAUSES {
            let code = judgement.verdict.code.filter(|code| PASSING_FAULTS.contains(code));
            if code.inspect(|code| tracing::warn!(task = %id, attempt, %code, "trying again in {seconds} s")).is_none()
                || !pause(Duration::from_secs(seconds), cancel)
            {
                break;
            }
            (judgement, changed) = self.judge(&task, &contract, &earlier, slot, cancel);
        }
        if cancel.is_cancelled() {
            return Ok(());
        }
        if let Some(code) = judgement.verdict.code {
            let layer = judgement.verdict.failed_layer.map(tracing::field::display);
            tracing::info!(task = %id, attempt, layer, %code, status = %judgement.verdict.gate_status, "the run did not pass");
        }
        self.health.note(&judgement.verdict);
        let settle = |task: &mut Transaction| {
            if task.task().state() == State::Cancelled {
                Ok(())
            } else {
                budget::settle(task, judgement, &contract.retries, &earlier, changed)
            }
        };
        self.store.update(id, settle).map(|task| self.give_notice(&task))
    }

    /// Also returns what the attempt changed.
    fn judge(
        &self,
        task: &Task,
        contract: &Contract,
        earlier: &[AttemptRecord],
        slot: &Slot,
        cancel: &Cancel,
    ) -> (Judgement, Vec<String>) {
        let details = &task.details;
        let result = self.with_facilities(task, details.attempt, slot, cancel, |facilities| {
            let standard = self.standard(&task.id, details, contract.clone())?;
            let load = |attempt: u32| self.kept_snapshot(task, attempt);
            let (snapshot, before) = (load(details.attempt)?, load(details.attempt - 1).ok());
            let changes =
                before.map_or_else(|| snapshot.changes().clone(), |before| before.manifest().diff(snapshot.manifest()));
            let rest = changes
                .len()
                .checked_sub(MOST_LISTED_CHANGES)
                .filter(|rest| *rest > 0)
                .map(|rest| format!("{rest} more"));
            let changed = changes.keys().take(MOST_LISTED_CHANGES).map(ToString::to_string).chain(rest).collect();
            let previous_tests = earlier.iter().rev().find_map(|record| record.verdict.tests.as_ref());
            // A person who resumes a task wants it judged afresh.
            let reuses_from = Some(details.decisions.last().map_or(1, |decision| decision.after_attempt + 1));
            let attempt = Attempt {
                task_id: task.id.as_str(),
                number: details.attempt,
                must_change: true,
                previous_tests,
                reuses_from,
            };
            Ok((gate_checks::verify(&attempt, &standard, &snapshot, facilities), changed))
        });
        self.forget_progress(&task.id);
        result.unwrap_or_else(|fault| {
            let verdict = Verdict::error(
                fault,
                details.tree_digest.clone(),
                details.contract_digest.clone(),
                self.settings.confinement.isolation,
            );
            (Judgement { verdict, proof: None }, Vec::new())
        })
    }

    /// Calls `run`, and turns a failure or a panic into a fault, so that no task is left without an answer.
    fn with_facilities<T>(
        &self,
        task: &Task,
        attempt: u32,
        slot: &Slot,
        cancel: &Cancel,
        run: impl FnOnce(&Facilities<'_>) -> Result<T, EngineError>,
    ) -> Result<T, Fault> {
        let folder = TaskFolder::new(&self.home, &task.id);
        // An interrupted run may have left some.
        let _ = fs::remove_dir_all(folder.logs(attempt));
        let observer = RunObserver { engine: self, task, attempt, folder, slot, cancel };
        let facilities = Facilities {
            sandbox: &|| self.runs.sandbox(&self.settings.confinement),
            isolation: self.settings.confinement.isolation,
            cancel: cancel.clone(),
            private: [self.home.clone()].into_iter().chain(task.details.hidden_folder.clone()).collect(),
            observer: &observer,
        };
        let result = catch_unwind(AssertUnwindSafe(|| run(&facilities)));
        result
            .map_err(|_| Fault::internal("a check crashed; the runner's log has the details"))?
            .map_err(Fault::internal)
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
