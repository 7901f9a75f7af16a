//! Keeps a baseline's run, and what it built, for every task that has the same task spec and environment fingerprint.

use super::suite::Suite;
use gate_exec::Executor;
use gate_verdict::{BaselineRun, GateError};
use std::fs;

const RUN: &str = "run.json";
const LOG: &str = "log";

/// The run that another task made, and its log.
pub(super) fn find(executor: &Executor<'_>) -> Result<Option<(BaselineRun, String)>, GateError> {
    let read = |name: String| {
        let folder = executor.task_spec.cache.builds().join(name);
        let run = serde_json::from_slice(&fs::read(folder.join(RUN)).ok()?).ok()?;
        Some((run, fs::read_to_string(folder.join(LOG)).ok()?))
    };
    Ok(executor.shared_key()?.and_then(read))
}

/// Keeps what `suite` built, and names it in `run`. A failure to do so only costs time.
pub(super) fn keep(executor: &Executor<'_>, run: &mut BaselineRun, suite: &Suite) {
    run.built = try_to_keep(executor, run, suite).ok();
}

pub(super) fn build_on(executor: &Executor<'_>, run: &BaselineRun) {
    if let Some(name) = &run.built {
        executor.build_on(name);
    }
}

fn try_to_keep(
    executor: &Executor<'_>,
    run: &BaselineRun,
    suite: &Suite,
) -> Result<String, GateError> {
    let cache = &executor.task_spec.cache;
    let draft = cache.draft()?;
    let has_loaded = !suite.report.failures().any(|case| case.test.is_whole_file());
    executor.keep_build(&suite.finished, suite.report.is_whole() && has_loaded, draft.path())?;
    // One bad moment must not excuse a failure in every later task.
    let excuses_failures = executor
        .task_spec
        .suite
        .as_ref()
        .is_some_and(|tests| tests.must_pass.is_some() || !tests.known_failures.is_empty())
        && (run.report.failures().next().is_some() || suite.end() != gate_sandbox::End::Exited(0));
    let is_settled =
        run.is_complete() && run.report.is_whole() && !excuses_failures && !executor.was_cut_off();
    let name = match executor.shared_key()? {
        Some(name) if is_settled => {
            let mut shared = run.clone();
            shared.built = Some(name.clone());
            fs::write(
                draft.path().join(RUN),
                serde_json::to_vec(&shared).map_err(GateError::internal)?,
            )?;
            fs::write(draft.path().join(LOG), suite.finished.output.text())?;
            name
        }
        _ => format!("own-{:016x}", getrandom::u64().map_err(GateError::internal)?),
    };
    cache.keep_build(draft, &name)?;
    Ok(name)
}
