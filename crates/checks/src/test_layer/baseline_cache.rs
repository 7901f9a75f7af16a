//! Keeps a baseline's run, and what it built, for every task that has the same task spec and environment fingerprint.

use super::baseline::BaselineRun;
use super::suite::Suite;
use crate::GateError;
use crate::built::{Built, Keeper};
use crate::environment_fingerprint::shared_key;
use crate::executor::{Executor, GATE_FOLDER, written_paths};
use crate::tree_view::TreeView;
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
    Ok(shared_key(executor)?.and_then(read))
}

/// Keeps what `suite` built, and names it in `run`. A failure to do so only costs time.
pub(super) fn keep(executor: &Executor<'_>, run: &mut BaselineRun, suite: &Suite) {
    run.built = try_to_keep(executor, run, suite).ok();
}

pub(super) fn build_on(executor: &Executor<'_>, run: &BaselineRun) {
    // Without namespaces each run has another path, which compilers write into their output.
    let name = run.built.as_ref().filter(|_| executor.capabilities().mounts_tree_in_place);
    executor
        .build_on(name.and_then(|name| Built::open(&executor.task_spec.cache.builds().join(name))));
}

fn try_to_keep(
    executor: &Executor<'_>,
    run: &BaselineRun,
    suite: &Suite,
) -> Result<String, GateError> {
    let cache = &executor.task_spec.cache;
    let draft = cache.draft()?;
    if executor.capabilities().mounts_tree_in_place {
        keep_output(executor, suite, &Keeper(draft.path()))?;
    }
    // One bad moment must not excuse a failure in every later task.
    let excuses_failures = executor
        .task_spec
        .contract
        .tests
        .as_ref()
        .is_some_and(|tests| tests.must_pass.is_some() || !tests.known_failures.is_empty())
        && (run.report.failures().next().is_some() || suite.end() != gate_sandbox::End::Exited(0));
    let is_settled =
        run.is_complete() && run.report.whole && !excuses_failures && !executor.was_cut_off();
    let name = match shared_key(executor)?.filter(|_| is_settled) {
        Some(name) => {
            let mut shared = run.clone();
            shared.built = Some(name.clone());
            fs::write(
                draft.path().join(RUN),
                serde_json::to_vec(&shared).map_err(GateError::internal)?,
            )?;
            fs::write(draft.path().join(LOG), suite.finished.output.text())?;
            name
        }
        None => format!("own-{:016x}", getrandom::u64().map_err(GateError::internal)?),
    };
    cache.keep_build(draft, &name)?;
    Ok(name)
}

fn keep_output(
    executor: &Executor<'_>,
    suite: &Suite,
    keeper: &Keeper<'_>,
) -> Result<(), GateError> {
    let (task_spec, installations) = (executor.task_spec, &executor.environment()?.installations);
    for stack in suite.finished.writes.iter().map(|writes| writes.stack()) {
        if stack.at == task_spec.workspace {
            let prepared = executor
                .prepared(&TreeView::baseline())
                .map_err(|_| GateError::internal("nothing was prepared"))?;
            let changed = [written_paths(&suite.finished)?, prepared.prepared.clone()].concat();
            let has_loaded = !suite.report.failures().any(|case| case.test.is_whole_file());
            keeper.workspace(task_spec, stack, &changed, suite.report.whole && has_loaded)?;
        } else if let Some(installation) =
            installations.iter().find(|installation| installation.at == stack.at)
        {
            keeper.packages(stack, &installation.location, installation.content)?;
        } else if stack.at.starts_with(GATE_FOLDER) {
            keeper.cache(stack)?;
        }
    }
    Ok(())
}
