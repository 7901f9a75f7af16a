//! Which runs are queued, under way or with the workers. What a run does is up to the caller.

use crate::judging::pause;
use crate::pool::{Pool, Slot};
use crate::{EngineError, Request, RunId, RunKind, Settings, TaskId};
use gate_sandbox::Cancel;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tokio::sync::{mpsc, watch};

const RECORDING_PAUSE: Duration = Duration::from_secs(2);

pub(crate) struct RunQueue {
    // Two pools, so that slow baselines can't hold up a quick rejection.
    baselines: Pool,
    verifications: Pool,
    /// The most submissions that may await a verdict.
    most_submissions: usize,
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

impl Activity {
    fn end_baseline_run(&mut self, id: &TaskId) {
        if let Some(ended) = self.baselines.remove(id) {
            ended.send_replace(());
        }
    }
}

impl RunQueue {
    pub fn new(settings: &Settings) -> Self {
        Self {
            baselines: Pool::new(settings.jobs),
            verifications: Pool::new(settings.jobs),
            most_submissions: settings.queue,
            workers: settings.workers.clone(),
            activity: Mutex::default(),
            run_ended: Condvar::new(),
        }
    }

    pub fn drain(&self, limit: Duration) {
        self.verifications.close();
        drop(self.run_ended.wait_timeout_while(self.activity(), limit, |activity| {
            activity.verifying > 0 && !activity.is_stopping
        }));
    }

    pub fn stop(&self) {
        let mut activity = self.activity();
        activity.is_stopping = true;
        activity.baselines.drain().for_each(|(_, ended)| ended.send_replace(()));
        drop(activity);
        self.run_ended.notify_all();
        self.baselines.close();
        self.verifications.close();
        self.end_runs(|_| true);
    }

    pub fn baseline_runs(&self) -> usize {
        self.activity().baselines.len()
    }

    pub fn baseline_run_ended(&self, id: &TaskId) -> Option<impl Future<Output = ()> + use<>> {
        let mut ended = self.activity().baselines.get(id)?.subscribe();
        Some(async move { drop(ended.changed().await) })
    }

    /// Calls `make` when there is a free slot, unless `run` is up to workers.
    pub fn queue_baseline_run(
        self: &Arc<Self>,
        run: RunId,
        make: impl Fn(&Slot, &Cancel) -> Result<(), EngineError> + Send + 'static,
    ) {
        let (queue, id) = (Arc::clone(self), run.task.clone());
        let ended = watch::Sender::new(());
        self.activity().baselines.insert(id.clone(), ended.clone());
        if self.delegate(Request::Hand(run)) {
            return;
        }
        self.baselines.spawn(move |slot| {
            queue.track(&id, RunKind::Baseline, |cancel| make(slot, cancel));
            // A resumed task may have queued another meanwhile.
            queue.activity().baselines.retain(|_, queued| !queued.same_channel(&ended));
        });
    }

    /// Like [`Self::queue_baseline_run`].
    pub fn queue_verification(
        self: &Arc<Self>,
        run: RunId,
        make: impl Fn(&Slot, &Cancel) -> Result<(), EngineError> + Send + 'static,
    ) {
        let (queue, id, kind) = (Arc::clone(self), run.task.clone(), run.kind);
        if self.workers.is_some() {
            self.activity().delegated.insert(id.clone());
        }
        if self.delegate(Request::Hand(run)) {
            return;
        }
        self.activity().submissions += 1;
        self.verifications.spawn(move |slot| {
            queue.activity().verifying += 1;
            queue.track(&id, kind, |cancel| make(slot, cancel));
            let mut activity = queue.activity();
            activity.submissions -= 1;
            activity.verifying -= 1;
            queue.run_ended.notify_all();
        });
    }

    /// Returns whether it is up to workers. Should nobody be listening, the next start asks again.
    fn delegate(&self, request: Request) -> bool {
        let Some(workers) = &self.workers else { return false };
        let _ = workers.send(request);
        true
    }

    pub fn end_delegated(&self, run: &RunId) {
        let mut activity = self.activity();
        if run.is_baseline_run() {
            activity.end_baseline_run(&run.task);
        } else {
            activity.delegated.remove(&run.task);
        }
    }

    fn activity(&self) -> MutexGuard<'_, Activity> {
        self.activity.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Holds a place in the queue until the result is dropped.
    pub fn reserve(&self) -> Result<Reservation<'_>, EngineError> {
        let most = self.most_submissions;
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
    fn track(&self, id: &TaskId, kind: RunKind, run: impl Fn(&Cancel) -> Result<(), EngineError>) {
        let cancel = Cancel::default();
        let mut activity = self.activity();
        if activity.is_stopping {
            return;
        }
        activity.running.push((id.clone(), cancel.clone()));
        drop(activity);
        while let Err(error) = run(&cancel) {
            tracing::error!(task = %id, attempt = kind.number(), %error, "a run's result was not recorded");
            if !pause(RECORDING_PAUSE, &cancel) {
                break;
            }
        }
        self.activity().running.retain(|(_, other)| *other != cancel);
        self.run_ended.notify_all();
    }

    pub fn cancel(&self, id: &TaskId) {
        self.activity().end_baseline_run(id);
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

pub(crate) struct Reservation<'a>(&'a RunQueue);

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.0.activity().submissions -= 1;
    }
}
