//! What is learnt of the baseline at dispatch, while the work is under way.

use crate::project_runs::ProjectRuns;
use crate::run::Run;
use crate::secrets::{MaskingObserver, Secrets};
use crate::task_rules::TaskRules;
use crate::test_layer::TestScope;
use crate::{static_analysis, test_layer};
use gate_ecosystem::Languages;
use gate_exec::{ExecutorSetup, TaskSpec, setup};
use gate_snapshot::Snapshot;
use gate_verdict::{BaselineRun, BaselineSummary, GateError};
use std::sync::Arc;

/// Runs the tests on the baseline. Only the summaries are masked, and fit to be shown.
pub fn run_baseline(
    task_spec: &TaskSpec,
    languages: &'static Languages,
    executor_setup: &ExecutorSetup<'_>,
) -> Result<BaselineRun, GateError> {
    let secrets = Secrets::of(task_spec, languages, None);
    let observer = MaskingObserver { secrets: &secrets, callers: executor_setup };
    let mut result = run_baseline_unmasked(task_spec, languages, &observer.executor_setup());
    match &mut result {
        Ok(run) => {
            secrets.mask_baseline(&mut run.summary);
            run.suites.values_mut().for_each(|suite| secrets.mask_baseline(&mut suite.summary));
        }
        Err(gate_error) => secrets.mask_gate_error(gate_error),
    }
    result
}

fn run_baseline_unmasked(
    task_spec: &TaskSpec,
    languages: &'static Languages,
    executor_setup: &ExecutorSetup<'_>,
) -> Result<BaselineRun, GateError> {
    let task_spec = &TaskRules::of(task_spec, languages)
        .with_setup_context(executor_setup, |context| setup::for_baseline(task_spec, context))?;
    if task_spec.contract.tests.is_empty() {
        return Ok(BaselineRun::default());
    }
    let unchanged =
        Snapshot::unchanged(Arc::clone(&task_spec.baseline), task_spec.dependencies.clone());
    let mut results =
        ProjectRuns::with(task_spec, languages, &unchanged, None, executor_setup, |runs| {
            let _ = static_analysis::look_ahead(runs);
            runs.for_each_suite(run_suite)
        });
    if results.len() == 1 {
        return results.remove(0);
    }

    let mut all = BaselineRun::default();
    for (tests, result) in task_spec.contract.tests.iter().zip(results) {
        let name = tests.name.clone().unwrap_or_default();
        match result {
            Ok(run) => {
                all.summary.add_suite(&name, &run.summary);
                all.suites.insert(name, run);
            }
            // Each attempt then tries that suite again.
            Err(gate_error) => {
                all.summary.add_suite(&name, &BaselineSummary::unavailable(&gate_error))
            }
        }
    }
    Ok(all)
}

fn run_suite(without_work: &Run<'_>) -> Result<BaselineRun, GateError> {
    match TestScope::of(without_work.task_spec, without_work.languages).transpose()? {
        Some(scope) => test_layer::run_baseline(&without_work.executor, scope, without_work),
        None => Ok(BaselineRun::default()),
    }
}
