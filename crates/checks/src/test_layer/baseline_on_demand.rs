//! Where no run of the baseline is at hand, as for `gate check`, it is made only as far as the verdict needs it.
//!
//! Its tests are first only listed. Each that no mark skips is taken to have passed, which excuses nothing. So work that
//! passes against the list passes against the run too, as long as every listed case is there.

use super::baseline;
use super::scope::TestScope;
use super::suite::Suite;
use crate::run::Run;
use gate_contract::Layer;
use gate_sandbox::End;
use gate_verdict::report::Case;
use gate_verdict::{BaselineRun, Extent, GateError};
use std::collections::HashSet;
use std::sync::Arc;

pub(super) fn list(run: &Run<'_>, scope: &TestScope<'_>) -> Result<Arc<BaselineRun>, GateError> {
    if scope.runner.can_list(scope) {
        run.step(Layer::L3, "listing the baseline's tests");
        let listed = baseline::execute(&run.executor, scope, Extent::Listed)?;
        if listed.report.is_whole()
            && !listed
                .report
                .cases
                .iter()
                .any(|case| case.test.is_whole_file() && case.skip().is_none())
        {
            return Ok(Arc::new(listed));
        }
        super::baseline_cache::build_on(&run.executor, &listed);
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
    if listed.is_complete() {
        return Ok(listed);
    }
    let ids = |cases: &[Case], is_picked: fn(&Case) -> bool| -> HashSet<String> {
        cases.iter().filter(|case| is_picked(case)).map(|case| case.id.clone()).collect()
    };
    let (before, now) = (&listed.report.cases, &locked.report.cases);
    let has_lost_cases =
        now.len() < before.len() || !ids(before, |_| true).is_subset(&ids(now, |_| true));
    // Whether it was skipped before may depend on any test that ran ahead of it.
    let has_other_skips = !ids(now, |case| case.skip().is_some())
        .is_subset(&ids(before, |case| case.skip().is_some()));
    let is_green = locked.end() == End::Exited(0) && locked.report.failures().next().is_none();
    if is_green && !has_lost_cases && !has_other_skips { Ok(listed) } else { complete(run, scope) }
}
