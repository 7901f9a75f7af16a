//! Lets each of several suites report and keep its baseline's run as if it were the only one.

use gate_exec::{Observer, Progress};
use gate_verdict::BaselineRun;
use parking_lot::Mutex;
use std::sync::{Arc, OnceLock};

/// The caller's observer, which knows of one baseline's run for all the suites.
pub(crate) struct SharedObserver<'a> {
    callers: &'a dyn Observer,
    baseline: OnceLock<Mutex<BaselineRun>>,
}

pub(crate) struct SuiteObserver<'a> {
    pub name: &'a str,
    pub shared: &'a SharedObserver<'a>,
}

impl<'a> SharedObserver<'a> {
    pub fn new(callers: &'a dyn Observer) -> Self {
        Self { callers, baseline: OnceLock::new() }
    }

    fn baseline(&self) -> &Mutex<BaselineRun> {
        self.baseline.get_or_init(|| {
            Mutex::new(self.callers.baseline_run().map(Arc::unwrap_or_clone).unwrap_or_default())
        })
    }
}

impl Observer for SuiteObserver<'_> {
    fn progress(&self, mut progress: Progress) {
        if let Progress::Step(_, step) = &mut progress {
            *step = format!("{}: {step}", self.name);
        }
        self.shared.callers.progress(progress);
    }

    fn log(&self, name: &str, text: &str) {
        self.shared.callers.log(&format!("{}: {name}", self.name), text);
    }

    fn baseline_run(&self) -> Option<Arc<BaselineRun>> {
        self.shared.baseline().lock().suites.get(self.name).cloned().map(Arc::new)
    }

    fn keep_baseline_run(&self, run: &Arc<BaselineRun>) {
        let mut all = self.shared.baseline().lock();
        all.suites.insert(self.name.to_owned(), BaselineRun::clone(run));
        self.shared.callers.keep_baseline_run(&Arc::new(all.clone()));
    }
}
