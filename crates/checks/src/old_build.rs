//! Ignored build output that the work has outdated.
//!
//! Commands run without it, so it can't pass for the work. If they then fail, and go otherwise with it, they needed it,
//! and the work can't be judged until the contract rebuilds it.

use crate::outdated_output;
use crate::outdated_output::{change_time, is_among};
use crate::run::Run;
use gate_exec::{OldBuildView, OldOutput, TaskSpec, TreeView};
use gate_snapshot::RelPath;
use gate_verdict::{Checked, Code, GateError, Stop};

const ADD_A_BUILD: &str = "Put the command that builds it in the suite's `build`, or in the contract's `sandbox.prepare`.";

fn is_rebuilt(run: &Run<'_>, output: &OldOutput) -> bool {
    let mut generated = run.task_spec.installed.iter().flat_map(|installed| installed.generated());
    generated.any(|(path, _)| path.is_within(&output.path))
        || run.executor.has_rebuilt(&output.path)
}

fn is_native_module(run: &Run<'_>, output: &OldOutput) -> bool {
    run.languages.all(|it| it.build_output).any(|build| (build.is_native_module)(&output.path))
}

fn depends_on(run: &Run<'_>, output: &OldOutput) -> GateError {
    stale_build(&output.path.to_string(), &output.source, run.task_spec)
}

fn stale_build(output: &str, source: &RelPath, task_spec: &TaskSpec) -> GateError {
    let reason = format!(
        "the work changes {source}, and the checks depend on an earlier build of it: {output}"
    );
    let build = task_spec.suite.as_ref().and_then(|suite| suite.build.as_ref());
    let fix = match (build, &task_spec.contract.sandbox.prepare) {
        (Some(command), _) => format!(
            "The suite's `build` is `{command}`, which does not make {output} anew. Add that build to it."
        ),
        (None, Some(command)) => format!(
            "`sandbox.prepare` is `{command}`, which does not make {output} anew. Add that build to it."
        ),
        (None, None) => ADD_A_BUILD.to_owned(),
    };
    GateError::new(
        Code::StaleBuild,
        reason,
        format!("Nothing is known to be wrong with the work. {fix}"),
    )
}

/// Runs `layer`, and turns what it says into an error where old build output is the reason.
pub(crate) fn judge(run: &Run<'_>, layer: impl Fn() -> Checked<String>) -> Checked<String> {
    let result = layer();
    if !run.executor.has_run_the_project() {
        return result;
    }
    let left = run.executor.old_build().iter().filter(|output| !is_rebuilt(run, output));
    let (withheld, shown): (Vec<&OldOutput>, Vec<&OldOutput>) =
        left.partition(|output| output.is_withheld_from(&TreeView::delivery(), run.task_spec));
    let summary = result.map_err(|stop| explain_failure(run, stop, &withheld, &layer))?;
    if run.tests.borrow().is_none() {
        return Ok(summary);
    }
    let native = withheld
        .iter()
        .find(|output| is_native_module(run, output))
        .map(|output| depends_on(run, output));
    if let Some(error) = native.or_else(|| installed_native_module(run)) {
        forget_what_was_noticed(run);
        return Err(error.into());
    }
    // The baseline's tests ran on the work's build, so their failures are old ones only if they don't depend on it.
    let has_excused = run.warnings.borrow().iter().any(|note| note.code == Code::ToleratedFailure);
    if has_excused
        && let Some(output) = shown.first()
        && again(run, OldBuildView::Withheld, &layer).ok().as_ref() != Some(&summary)
    {
        let reason = format!(
            "tests fail, and the baseline's could only be run on a build of the work: {}",
            output.path
        );
        return Err(GateError::new(Code::StaleBuild, reason, ADD_A_BUILD).into());
    }
    Ok(summary)
}

/// Runs `layer` once more for comparison, and keeps nothing of what it notices.
fn again(
    run: &Run<'_>,
    old_build: OldBuildView,
    layer: &impl Fn() -> Checked<String>,
) -> Checked<String> {
    let (warnings, tests) = (run.warnings.take(), run.tests.take());
    let result = run.executor.with_old_build(old_build, layer);
    run.warnings.replace(warnings);
    run.tests.replace(tests);
    result
}

fn explain_failure(
    run: &Run<'_>,
    stop: Stop,
    withheld: &[&OldOutput],
    layer: &impl Fn() -> Checked<String>,
) -> Stop {
    let Some(((reason, evidence), first)) = may_be_for_want_of_a_build(&stop).zip(withheld.first())
    else {
        return stop;
    };
    let named = withheld.iter().find(|output| evidence.contains(&output.path.to_string()));
    let with_it = again(run, OldBuildView::Shown, layer);
    if let Some((its_reason, its_evidence)) =
        with_it.as_ref().err().and_then(may_be_for_want_of_a_build)
        && its_reason == reason
        && named.is_none_or(|output| its_evidence.contains(&output.path.to_string()))
    {
        return stop;
    }
    forget_what_was_noticed(run);
    depends_on(run, named.unwrap_or(first)).into()
}

/// What a run without the build has noticed says nothing about the work.
fn forget_what_was_noticed(run: &Run<'_>) {
    run.warnings.take();
    run.tests.take();
}

/// The reason and the evidence.
fn may_be_for_want_of_a_build(stop: &Stop) -> Option<(&str, &str)> {
    match stop {
        Stop::Rejected(rejection) => Some((&rejection.reason, &rejection.evidence)),
        Stop::GateError(gate_error) if gate_error.code == Code::EnvironmentMissing => {
            Some((&gate_error.reason, &gate_error.evidence))
        }
        Stop::GateError(_) => None,
    }
}

/// Some builds put the project's native modules among the installed packages.
fn installed_native_module(run: &Run<'_>) -> Option<GateError> {
    let (task_spec, languages) = (run.task_spec, run.languages);
    let source = run
        .snapshot
        .changes()
        .keys()
        .find(|path| is_among(languages, path, |build| build.native_sources))?;
    if task_spec.installed.is_some() || task_spec.has_a_build() {
        return None;
    }
    let last_edit = outdated_output::last_edit(task_spec, languages, run.snapshot);
    let mut modules = languages
        .all(|it| it.build_output)
        .flat_map(|build| (build.installed_native_modules)(run.project()));
    let (module, _) =
        modules.find(|(_, place)| last_edit.is_none() || change_time(place) <= last_edit)?;
    Some(stale_build(&format!("the installed {module}"), source, task_spec))
}
