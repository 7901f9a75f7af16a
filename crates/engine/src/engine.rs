//! The front of the engine. It puts the parts together, and hands each call to the part that does it.
//! Calls block, since they copy files and wait for the disk.

use crate::announcer::Announcer;
use crate::audit::Audits;
use crate::calls::Calls;
use crate::collect::Collector;
use crate::decisions::Decisions;
use crate::delegation::Delegation;
use crate::files::Files;
use crate::health::Health;
use crate::lifecycle::Lifecycle;
use crate::notice::Notices;
use crate::results::Results;
use crate::run_queue::RunQueue;
use crate::runs::Runs;
use crate::store::Store;
use crate::task_specs::TaskSpecs;
use crate::unclaimed::Unclaimed;
use crate::uploads::Uploads;
use crate::{
    AttemptRecord, Call, Changes, Diff, EngineError, Event, FailingChecker, History, Log, NewTask,
    OrderWithFiles, Page, Resumption, RunId, RunKind, RunResult, Selection, Sender, Settings,
    State, Subscription, Task, TaskFiles, TaskId, archive, changes, diff, history, report,
};
use gate_checks::{GateError, Progress, PublicKey};
use gate_sandbox::{Isolation, LazySandbox};
use gate_snapshot::{Digest, TreeId, TreeLimits};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch;

pub struct Engine {
    store: Arc<Store>,
    files: Arc<Files>,
    announcer: Arc<Announcer>,
    health: Arc<Health>,
    task_specs: Arc<TaskSpecs>,
    queue: Arc<RunQueue>,
    notices: Arc<Notices>,
    runs: Arc<Runs>,
    collector: Arc<Collector>,
    lifecycle: Lifecycle,
    decisions: Decisions,
    audits: Audits,
    uploads: Uploads,
    delegation: Delegation,
}

impl Engine {
    /// Opens the state in `home`, of which the caller has sole use, and takes up the runs that were interrupted.
    /// Call it inside a tokio runtime.
    pub fn open(home: &Path, settings: Settings) -> Result<Arc<Self>, EngineError> {
        let engine = Self::assemble(home, settings)?;
        for task in engine.store.unfinished()? {
            tracing::info!(task = %task.id, attempt = task.details.attempt, "taking up interrupted work");
            engine.runs.queue_baseline_run(&task);
            engine.runs.queue_verification(&task);
            engine.notices.give(&task);
        }
        engine.collector.keep_collecting();
        Ok(Arc::new(engine))
    }

    /// Each part is given only parts that were made before it.
    fn assemble(home: &Path, settings: Settings) -> Result<Self, EngineError> {
        let announcer = Arc::new(Announcer::new());
        let store = Arc::new(Store::open(&home.join("store"), {
            let announcer = announcer.clone();
            move |change| announcer.announce_change(change)
        })?);
        let files = Arc::new(Files::open(home, settings.tree_limits)?);
        let health = Arc::new(Health::default());
        let unclaimed = Arc::new(Unclaimed::default());
        let queue = Arc::new(RunQueue::new(&settings));
        let calls = Arc::new(Calls::new(store.clone(), files.clone()));
        let notices = Arc::new(Notices { store: store.clone(), command: settings.on_escalate });
        let task_specs = Arc::new(TaskSpecs {
            store: store.clone(),
            files: files.clone(),
            has_workers: settings.workers.is_some(),
        });
        let results = Arc::new(Results {
            store: store.clone(),
            files: files.clone(),
            announcer: announcer.clone(),
            health: health.clone(),
            notices: notices.clone(),
            isolation: settings.confinement.isolation,
        });
        let runs = Arc::new(Runs {
            store: store.clone(),
            files: files.clone(),
            announcer: announcer.clone(),
            task_specs: task_specs.clone(),
            queue: queue.clone(),
            results: results.clone(),
            sandbox: LazySandbox::reclaim(&files.scratch(), settings.confinement)?,
            private: settings.private,
        });
        Ok(Self {
            lifecycle: Lifecycle {
                store: store.clone(),
                files: files.clone(),
                calls: calls.clone(),
                task_specs: task_specs.clone(),
                queue: queue.clone(),
                runs: runs.clone(),
            },
            decisions: Decisions {
                store: store.clone(),
                files: files.clone(),
                calls: calls.clone(),
                task_specs: task_specs.clone(),
                queue: queue.clone(),
                runs: runs.clone(),
                notices: notices.clone(),
            },
            audits: Audits {
                store: store.clone(),
                files: files.clone(),
                announcer: announcer.clone(),
                calls: calls.clone(),
                task_specs: task_specs.clone(),
            },
            uploads: Uploads {
                store: store.clone(),
                files: files.clone(),
                calls: calls.clone(),
                unclaimed: unclaimed.clone(),
            },
            delegation: Delegation {
                store: store.clone(),
                files: files.clone(),
                announcer: announcer.clone(),
                calls,
                task_specs: task_specs.clone(),
                queue: queue.clone(),
                results,
            },
            collector: Arc::new(Collector {
                store: store.clone(),
                files: files.clone(),
                unclaimed,
                keep: settings.keep,
            }),
            store,
            files,
            announcer,
            health,
            task_specs,
            queue,
            notices,
            runs,
        })
    }
}

/// Changing a task.
impl Engine {
    pub fn create(&self, call: &Call, new: NewTask) -> Result<Task, EngineError> {
        self.lifecycle.create(call, new)
    }

    pub fn start(&self, call: &Call) -> Result<Task, EngineError> {
        self.lifecycle.start(call)
    }

    /// Also returns the submission's number, which for a repeated call may not be the task's latest.
    pub fn submit(&self, call: &Call, uploaded: &str) -> Result<(Task, u32), EngineError> {
        self.lifecycle.submit(call, uploaded)
    }

    pub fn dispute(&self, call: &Call, reason: &str) -> Result<Task, EngineError> {
        self.decisions.dispute(call, reason)
    }

    pub fn resume(&self, call: &Call, resumption: Resumption) -> Result<Task, EngineError> {
        self.decisions.resume(call, &resumption)
    }

    /// Returns once the task's processes have ended.
    pub fn cancel(&self, call: &Call, by: &str) -> Result<Task, EngineError> {
        self.decisions.cancel(call, by)
    }

    pub fn audit(
        &self,
        call: &Call,
        escaped: bool,
        by: &str,
        note: &str,
    ) -> Result<Task, EngineError> {
        self.audits.record(call, escaped, by, note)
    }

    /// `name` says which earlier upload this is likely to resemble.
    pub fn receive_baseline(
        &self,
        name: &str,
        sender: &mut dyn Sender,
    ) -> Result<TreeId, EngineError> {
        self.uploads.receive_baseline(name, sender)
    }

    /// Keeps the task's work for the next call that names the digest which this returns.
    pub fn receive_work(
        &self,
        id: &TaskId,
        sender: &mut dyn Sender,
    ) -> Result<Digest, EngineError> {
        self.uploads.receive_work(id, sender)
    }
}

/// Reading tasks.
impl Engine {
    pub fn task(&self, id: &TaskId) -> Result<Task, EngineError> {
        self.store.task(id)
    }

    pub fn brief(&self, id: &TaskId) -> Result<Option<String>, EngineError> {
        self.store.brief(id)
    }

    /// The verdicts that `task` had when it was read, though it may have moved on since.
    pub fn attempts(&self, task: &Task) -> Result<Vec<AttemptRecord>, EngineError> {
        self.store.judged_attempts(task)
    }

    pub fn latest_verdict(&self, id: &TaskId) -> Result<Option<AttemptRecord>, EngineError> {
        self.store.latest_verdict(id)
    }

    pub fn logs(&self, id: &TaskId, run: RunKind) -> Vec<Log> {
        self.files.folder(id).read_logs(run)
    }

    /// How many tasks are in each state.
    pub fn counts(&self) -> Result<Vec<(State, u64)>, EngineError> {
        self.store.counts()
    }

    /// Up to `size` tasks, newest first.
    pub fn list(
        &self,
        state: Option<State>,
        size: usize,
        before: Option<u64>,
    ) -> Result<Page, EngineError> {
        self.store.page(state, size, before)
    }

    pub fn changes(&self, id: &TaskId, uploaded: &str) -> Result<Changes, EngineError> {
        let _no_collection = self.files.hold();
        changes::of(&self.store.task(id)?, uploaded, &self.files, &self.task_specs)
    }

    /// By default that of the latest attempt.
    pub fn diff(&self, id: &TaskId, attempt: Option<u32>) -> Result<Diff, EngineError> {
        let _no_collection = self.files.hold();
        diff::of(&self.store.task(id)?, attempt, &self.files, &self.task_specs)
    }

    pub fn report(&self, id: &TaskId) -> Result<String, EngineError> {
        report::of(id, &self.store)
    }

    /// Hands each task with a selected verdict to `take`.
    pub fn each_history(
        &self,
        selection: &Selection,
        take: impl FnMut(History),
    ) -> Result<(), EngineError> {
        history::each(&self.store, selection, take)
    }

    /// Up to `count` tasks to audit, and how many there were to draw from.
    pub fn sample(
        &self,
        selection: &Selection,
        count: usize,
        seed: u64,
    ) -> Result<(Vec<Task>, usize), EngineError> {
        self.audits.sample(selection, count, seed)
    }

    pub fn escaped_files(&self, id: &TaskId) -> Result<TaskFiles, EngineError> {
        self.audits.escaped_files(id)
    }

    /// Writes the new file `destination`. Runs go on meanwhile, and one that is under way is repeated after an import.
    pub fn export(&self, destination: &Path) -> Result<(), EngineError> {
        archive::export(&self.store, &self.files, destination)
    }
}

/// Watching.
impl Engine {
    /// The events of one task, or of all, after the change numbered `after`. With `None`, only new ones.
    pub fn subscribe(
        &self,
        task_id: Option<TaskId>,
        after: Option<u64>,
    ) -> Result<Subscription, EngineError> {
        Subscription::new(self.store.clone(), &self.announcer, task_id, after)
    }

    /// What the task's verification has done so far, if one is under way.
    pub fn progress_of(&self, id: &TaskId) -> Vec<Event> {
        self.announcer.progress_of(id)
    }

    /// Has a message whenever anything has happened, which is all that it tells.
    pub fn watch_activity(&self) -> watch::Receiver<()> {
        self.announcer.watch_activity()
    }

    pub fn announce_activity(&self) {
        self.announcer.announce_activity();
    }

    pub fn failing_checkers(&self) -> Vec<FailingChecker> {
        self.health.failing_checkers()
    }

    /// Changes whenever the failing checkers may have.
    pub fn watch_health(&self) -> watch::Receiver<impl Send + Sync + use<>> {
        self.health.watch()
    }

    /// How many baselines' runs are queued or under way.
    pub fn baseline_runs(&self) -> usize {
        self.queue.baseline_runs()
    }

    /// Completes when the task's baseline is neither queued nor running. `None` when that is so already.
    pub fn baseline_run_ended(&self, id: &TaskId) -> Option<impl Future<Output = ()> + use<>> {
        self.queue.baseline_run_ended(id)
    }
}

/// Runs that workers make.
impl Engine {
    pub fn awaits(&self, run: &RunId) -> Result<bool, EngineError> {
        self.delegation.awaits(run)
    }

    /// `None` when the run is no longer due. The collector keeps the files of one that is.
    pub fn order_for(&self, run: &RunId) -> Result<Option<OrderWithFiles>, EngineError> {
        self.delegation.order_for(run)
    }

    /// With no progress, a worker has taken the run up.
    pub fn note_progress(
        &self,
        run: &RunId,
        progress: Option<Progress>,
    ) -> Result<(), EngineError> {
        self.delegation.note_progress(run, progress)
    }

    /// Records the result of a worker whom the daemon knows by `key`. `Unready` is a refusal, after which nothing has changed.
    pub fn accept(
        &self,
        run: &RunId,
        result: RunResult,
        worker: &str,
        key: &PublicKey,
    ) -> Result<(), EngineError> {
        self.delegation.accept(run, result, worker, key)
    }

    /// Ends a run that can't be handed to any worker.
    pub fn give_up(&self, run: &RunId, gate_error: GateError) -> Result<(), EngineError> {
        self.delegation.give_up(run, gate_error)
    }
}

/// The daemon itself.
impl Engine {
    pub fn isolation(&self) -> Isolation {
        self.runs.sandbox.isolation()
    }

    pub fn tree_limits(&self) -> TreeLimits {
        self.files.trees.limits
    }

    /// For temporary files, which each start clears.
    pub fn scratch(&self) -> PathBuf {
        self.files.scratch()
    }

    /// Begins no more verifications, and waits up to `limit` for those that have begun.
    pub fn drain(&self, limit: Duration) {
        self.queue.drain(limit);
    }

    /// Ends every run without a verdict, and returns once their processes are gone. The next start takes them up.
    pub fn stop(&self) {
        self.queue.stop();
    }
}
