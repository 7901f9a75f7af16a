//! A verification has one [`Run`] for each suite, and for each other folder whose tools it needs.

use crate::build_inputs;
use crate::run::Run;
use crate::suite_observer::{SharedObserver, SuiteObserver};
use gate_contract::Folder;
use gate_ecosystem::Languages;
use gate_exec::{ExecutorSetup, Observer, TaskSpec};
use gate_snapshot::{RelPath, Snapshot};
use gate_verdict::TestSummary;
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::num::NonZero;
use std::{panic, thread};

pub(crate) struct ProjectRuns<'a> {
    /// The suites in the contract's order, and then the other folders. The top of the workspace always has one.
    runs: Vec<Run<'a>>,
}

impl<'a> ProjectRuns<'a> {
    /// Makes the runs, and lends them to `work`.
    pub fn with<T>(
        task_spec: &TaskSpec,
        languages: &'static Languages,
        snapshot: &Snapshot,
        previous_tests: Option<&TestSummary>,
        setup: &ExecutorSetup<'_>,
        work: impl FnOnce(&mut ProjectRuns<'_>) -> T,
    ) -> T {
        let contract = &task_spec.contract;
        let mut folders: BTreeSet<Folder> =
            contract.checks.iter().filter_map(|check| check.dir.clone()).collect();
        folders.insert(Folder::default());
        folders.retain(|folder| contract.tests.iter().all(|tests| tests.folder() != *folder));
        let mut task_specs = task_spec.suites();
        task_specs.extend(folders.iter().map(|folder| task_spec.in_folder(folder)));

        let shared = SharedObserver::new(setup.observer);
        let names = contract.tests.iter().filter_map(|tests| tests.name.as_deref());
        let mut observers: Vec<_> =
            names.map(|name| SuiteObserver { name, shared: &shared }).collect();
        if contract.tests.len() == 1 {
            observers.clear();
        }
        let setup_for = |index: usize| ExecutorSetup {
            observer: observers.get(index).map_or(setup.observer, |it| it as &dyn Observer),
            cancel: setup.cancel.clone(),
            private: setup.private.clone(),
            ..*setup
        };
        let setups: Vec<ExecutorSetup<'_>> = (0..task_specs.len()).map(setup_for).collect();

        let preparer = Run::new(task_spec, languages, snapshot, setup).executor;
        let preparer = (task_specs.len() > 1).then_some(&preparer);
        let runs = task_specs.iter().zip(&setups).map(|(task_spec, setup)| {
            let run = Run::new(task_spec, languages, snapshot, setup);
            let executor =
                run.executor.prepared_by(preparer).rebuilding_when(move |changed, output| {
                    build_inputs::are_among(task_spec, languages, changed, output)
                });
            Run { executor, previous_tests, ..run }
        });
        work(&mut ProjectRuns { runs: runs.collect() })
    }

    pub fn all(&self) -> &[Run<'a>] {
        &self.runs
    }

    /// That of the workspace as a whole.
    pub fn top(&self) -> &Run<'a> {
        self.nearest(&RelPath::default())
    }

    /// That of the innermost folder which is `path` or holds it.
    pub fn nearest(&self, path: &RelPath) -> &Run<'a> {
        let around = self.runs.iter().filter(|run| path.is_within(&run.task_spec.project_folder));
        // Of two in one folder the first counts, and `max_by_key` takes the last.
        let nearest = around.rev().max_by_key(|run| run.task_spec.project_folder.as_bytes().len());
        nearest.expect("the top of the workspace has a run")
    }

    /// `files`, each with the run that it is nearest to.
    pub fn sort_out<'f>(&self, files: &[&'f RelPath]) -> Vec<(&Run<'a>, Vec<&'f RelPath>)> {
        let own_files = |run| {
            let own = files.iter().filter(|path| std::ptr::eq(self.nearest(path), run));
            own.copied().collect::<Vec<_>>()
        };
        let groups = self.runs.iter().map(|run| (run, own_files(run)));
        groups.filter(|(_, files)| !files.is_empty()).collect()
    }

    /// Runs `work` for the suites side by side, and gives its results in their order.
    pub fn for_each_suite<T: Send>(&mut self, work: impl Fn(&Run<'_>) -> T + Sync) -> Vec<T> {
        let suites: Vec<&mut Run<'a>> =
            self.runs.iter_mut().filter(|run| run.task_spec.suite.is_some()).collect();
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let threads = suites.len().min(cores.max(2));
        let waiting = Mutex::new(suites.into_iter().enumerate());
        let take_turns = || {
            let next = || waiting.lock().next();
            std::iter::from_fn(next).map(|(index, run)| (index, work(run))).collect::<Vec<_>>()
        };
        let mut results = thread::scope(|scope| {
            let others: Vec<_> = (1..threads).map(|_| scope.spawn(take_turns)).collect();
            let mut results = take_turns();
            for other in others {
                results.extend(other.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
            }
            results
        });
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }
}
