//! Makes one run on a worker's machine, from files that it fetches and keeps.

use crate::bus::Bus;
use crate::{Outcome, WorkerSettings, packs, unusable};
use gate_checks::{
    Attempt, BaselineRun, BaselineSummary, CachedRejection, Code, ExecutorSetup, GateError, Host,
    Judgement, Observer, Progress, SecretKey, TaskSpec, Verdict,
};
use gate_engine::{
    Log, Order, RunKind, RunResult, Sweep, TaskSpecParts, Workspace, guarded, patiently,
};
use gate_sandbox::{Cancel, LazySandbox};
use gate_snapshot::{Baseline, Snapshot, TreeId, TreeStore};
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use std::collections::HashMap;
use std::io::{BufRead, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tempfile::TempDir;
use tokio::runtime::Handle;

pub(crate) struct Machine {
    folder: PathBuf,
    trees: TreeStore,
    sandbox: LazySandbox,
    private: Vec<PathBuf>,
    keep: u64,
    /// Each run holds it, so that no cache is trimmed under it.
    caches_in_use: RwLock<()>,
    /// When each tree was last used, with a pin that its runs share. Holding it makes fetches take turns.
    used: Mutex<HashMap<TreeId, (Instant, Arc<()>)>>,
    collected: Mutex<Instant>,
}

pub(crate) struct Files<'a> {
    task_spec: TaskSpec,
    snapshot: Option<Snapshot>,
    _place: TempDir,
    _pins: Vec<Arc<()>>,
    _in_use: RwLockReadGuard<'a, ()>,
}

impl Machine {
    pub fn open(settings: &WorkerSettings) -> Outcome<Self> {
        let mut trees = TreeStore::open_durable(
            &settings.folder.join("trees"),
            gate_languages::all().known_files(),
        )?;
        // The daemon has held each tree to its own limits.
        trees.limits = gate_snapshot::TreeLimits::NONE;
        let sandbox =
            LazySandbox::reclaim(&settings.folder.join("scratch"), settings.confinement.clone())?;
        // One that can't judge would take runs from those that can.
        sandbox.get().map_err(|error| unusable(format!("{error}. {}", error.fix())))?;
        Ok(Self {
            folder: settings.folder.clone(),
            trees,
            sandbox,
            private: settings.private.clone(),
            keep: settings.keep,
            caches_in_use: RwLock::default(),
            used: Mutex::default(),
            collected: Mutex::new(Instant::now()),
        })
    }

    /// `parcel` is what follows the order.
    pub fn fetch(
        &self,
        bus: &Bus,
        runtime: &Handle,
        order: &Order,
        mut parcel: impl BufRead,
    ) -> Outcome<Files<'_>> {
        let in_use = self.caches_in_use.read();
        let mut pins = Vec::new();
        let mut tree = |id: &TreeId| -> Outcome<Arc<Baseline>> {
            let mut used = self.used.lock();
            let latest = || self.trees.load(used.iter().max_by_key(|(_, (when, _))| *when)?.0).ok();
            let tree = self
                .trees
                .load(id)
                .or_else(|_| packs::fetch(bus, runtime, &self.trees, id, latest()))?;
            let (when, pin) =
                used.entry(id.clone()).or_insert_with(|| (Instant::now(), Arc::default()));
            *when = Instant::now();
            pins.push(Arc::clone(pin));
            Ok(tree)
        };
        let hidden_tests = match &order.hidden_tests {
            Some(id) => Some(tree(id)?),
            None => None,
        };
        let baseline = tree(&order.baseline)?;
        let place = self.trees.cache().draft()?;
        let mut snapshot = None;
        if !order.run.is_baseline_run() {
            let (mut length, mut encoded) = ([0; 8], Vec::new());
            parcel.read_exact(&mut length).map_err(unusable)?;
            parcel.by_ref().take(u64::from_be_bytes(length)).read_to_end(&mut encoded)?;
            let mut arrival = self.trees.expect_snapshot(
                Arc::clone(&baseline),
                postcard::from_bytes(&encoded).map_err(unusable)?,
                None,
            )?;
            if arrival.outline().manifest.digest().to_string() != order.tree_digest {
                return Err(unusable("its files are not those that the runner has signed for"));
            }
            arrival.take_all(parcel)?;
            snapshot = Some(arrival.into_snapshot(&place.path().join("snapshot"))?);
        }
        let parts = TaskSpecParts {
            contract: order.contract.clone(),
            workspace: Workspace::Remote { mount_point: order.workspace.clone() },
            baseline,
            hidden_tests,
            host: Host::current(gate_languages::all().reserved_variables())
                .passing(order.variables.clone()),
            folder: place.path().to_owned(),
            cache: self.trees.cache(),
        };
        Ok(Files {
            task_spec: parts.assemble(),
            snapshot,
            _place: place,
            _pins: pins,
            _in_use: in_use,
        })
    }

    pub fn execute(
        &self,
        mut order: Order,
        files: Result<Files<'_>, GateError>,
        cancel: &Cancel,
        tell: &(dyn Fn(Progress) + Sync),
        key: &SecretKey,
    ) -> Outcome<RunResult> {
        let observer = RunObserver {
            tell,
            known: order.baseline_run.take().map(Arc::new),
            result: Mutex::default(),
        };
        let executor_setup = ExecutorSetup {
            sandbox: &|| self.sandbox.get(),
            isolation: self.sandbox.isolation(),
            cancel: cancel.clone(),
            private: self.private.clone(),
            observer: &observer,
        };
        let (run, files) = (&order.run, files.as_ref().map_err(GateError::clone));
        let unfit = |lack: String| {
            GateError::new(
                Code::ToolMissing,
                format!("on the worker, {lack}"),
                "Put it on every worker's machine.",
            )
        };
        let files = files
            .and_then(|files| files.task_spec.lack().map_or(Ok(files), |lack| Err(unfit(lack))));
        let RunKind::Attempt(number) = run.kind else {
            let made = files.and_then(|files| {
                guarded(|| {
                    Ok::<_, GateError>(gate_checks::run_baseline(
                        &files.task_spec,
                        gate_languages::all(),
                        &executor_setup,
                    ))
                })?
            });
            let baseline_run =
                Some(made.map_err(|gate_error| BaselineSummary::unavailable(&gate_error)));
            return Ok(RunResult { baseline_run, ..std::mem::take(&mut *observer.result.lock()) });
        };
        let attempt = Attempt {
            task_id: run.task.as_str(),
            number,
            must_change: order.must_change,
            previous_tests: order.previous_tests.as_ref(),
            reuses_from: order.reuses_from,
        };
        let verify = |files: &Files<'_>| {
            if let Some(rejection) = &order.cached_rejection {
                rejection.keep(&files.task_spec.folder);
            }
            let snapshot = files.snapshot.as_ref().ok_or("the run has no snapshot");
            guarded(|| {
                snapshot.map(|snapshot| {
                    gate_checks::verify(
                        &attempt,
                        &files.task_spec,
                        gate_languages::all(),
                        snapshot,
                        &executor_setup,
                    )
                })
            })
        };
        let judgement = patiently(&run.task, number, cancel, || {
            observer.result.lock().logs.clear();
            files.clone().and_then(verify).unwrap_or_else(|gate_error| Judgement {
                verdict: Verdict::error(
                    gate_error,
                    order.tree_digest.clone(),
                    order.contract.digest(),
                    self.sandbox.isolation(),
                ),
                proof: None,
            })
        });
        let cached_rejection =
            files.ok().and_then(|files| CachedRejection::latest(&files.task_spec.folder));
        Ok(RunResult {
            judgement: Some(judgement.seal(&run.digest, key)?),
            cached_rejection,
            ..std::mem::take(&mut *observer.result.lock())
        })
    }

    /// Removes what was used longest ago, until the rest fits. All of it can be fetched or made again.
    pub fn collect(&self) {
        let Some(mut collected) = self.collected.try_lock() else { return };
        if collected.elapsed() <= Sweep::INTERVAL {
            return;
        }
        if let Some(mut sweep) = Sweep::begin(&self.trees, &[self.folder.join("trees")], self.keep)
        {
            let mut used = self.used.lock();
            let mut baselines = self.trees.baselines();
            baselines.sort_by_key(|(id, _)| used.get(id).map(|(when, _)| *when));
            for (id, folder) in baselines {
                if sweep.has_freed_enough() {
                    break;
                }
                let is_pinned = used.get(&id).is_some_and(|(_, pin)| Arc::strong_count(pin) > 1);
                if !is_pinned && sweep.discard_baseline(&id, &folder).is_some() {
                    used.remove(&id);
                }
            }
            self.trees.trim_pool();
            if let Some(_no_runs) = self.caches_in_use.try_write() {
                self.trees.trim_caches();
            }
            sweep.discard_builds(Duration::ZERO);
        }
        *collected = Instant::now();
    }
}

struct RunObserver<'a> {
    tell: &'a (dyn Fn(Progress) + Sync),
    known: Option<Arc<BaselineRun>>,
    result: Mutex<RunResult>,
}

impl Observer for RunObserver<'_> {
    fn progress(&self, progress: Progress) {
        (self.tell)(progress);
    }

    fn log(&self, name: &str, text: &str) {
        self.result.lock().logs.push(Log { name: name.to_owned(), text: text.to_owned() });
    }

    fn baseline_run(&self) -> Option<Arc<BaselineRun>> {
        self.known.clone()
    }

    fn keep_baseline_run(&self, run: &Arc<BaselineRun>) {
        self.result.lock().baseline_run = Some(Ok(BaselineRun::clone(run)));
    }
}
