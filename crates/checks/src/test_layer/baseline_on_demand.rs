//! Where no run of the baseline is at hand, as for `gate check`, it is made only as far as the verdict needs it.
//!
//! Its tests are first only listed. Each that no mark skips is taken to have passed, which excuses nothing. So work that
//! passes against the list passes against the run too, as long as every listed case is there.

use super::scope::TestScope;
use super::suite::Suite;
use super::{baseline, baseline_cache};
use crate::rules::listing;
use crate::run::Run;
use gate_contract::Layer;
use gate_verdict::report::Case;
use gate_verdict::{BaselineRun, Extent, GateError};
use std::sync::Arc;

/// The run to judge this attempt against. It is not complete where the attempt has to make it.
pub(super) fn for_attempt(
    run: &Run<'_>,
    scope: &TestScope<'_>,
) -> Result<Arc<BaselineRun>, GateError> {
    run.step(Layer::L3, "waiting for the baseline's run");
    let Some(earlier) = run.observer.baseline_run() else {
        return list(run, scope);
    };
    // What failed or was skipped for want of a package says nothing about the code once that is installed.
    let is_green = earlier.report.is_whole() && earlier.report.cases.iter().all(Case::passed);
    if is_green || earlier.environment == run.executor.packages_fingerprint() {
        return Ok(earlier);
    }
    run.step(Layer::L3, "running the tests on the baseline");
    let mut fresh = baseline::execute(&run.executor, scope, Extent::Complete)?;
    fresh.keep_results_of(&earlier);
    let fresh = Arc::new(fresh);
    run.observer.keep_baseline_run(&fresh);
    Ok(fresh)
}

fn list(run: &Run<'_>, scope: &TestScope<'_>) -> Result<Arc<BaselineRun>, GateError> {
    if scope.runner.can_list(scope) {
        run.step(Layer::L3, "listing the baseline's tests");
        let listed = baseline::execute(&run.executor, scope, Extent::Listed)?;
        if listing::is_usable(&listed.report) {
            return Ok(Arc::new(listed));
        }
        baseline_cache::build_on(&run.executor, &listed);
    }
    complete(run, scope)
}

pub(super) fn complete(
    run: &Run<'_>,
    scope: &TestScope<'_>,
) -> Result<Arc<BaselineRun>, GateError> {
    run.step(Layer::L3, "running the tests on the baseline");
    let complete = Arc::new(baseline::execute(&run.executor, scope, Extent::Complete)?);
    run.observer.keep_baseline_run(&complete);
    Ok(complete)
}

/// As much of the baseline's run as it takes to judge `locked`, the run of its tests on the delivery.
pub(super) fn enough_for(
    run: &Run<'_>,
    scope: &TestScope<'_>,
    listed: Arc<BaselineRun>,
    locked: &Suite,
) -> Result<Arc<BaselineRun>, GateError> {
    if listed.is_complete() || listing::is_enough_for(&listed.report, &locked.report, locked.end())
    {
        Ok(listed)
    } else {
        complete(run, scope)
    }
}
