//! The contract's `[environment]`: packages that the gate installs itself, and keeps for every tree with the same inputs.
//!
//! The command sees the baseline, with only those of the delivery's changes that it depends on. So whatever has shaped
//! a kept environment is in every tree that uses it.

mod install;
mod kept;
mod registries;

pub use kept::SetupContext;
pub use registries::registry_variables;

use crate::environment::{inside_the_workspace, record_installations};
use crate::task_spec::TaskSpec;
use gate_snapshot::{DependencyFolder, RelPath, Snapshot, Tree};
use gate_verdict::{Checked, Code, GateError, Rejection, Stop, wording};
use kept::Setup;
use std::collections::BTreeSet;
use std::fs::{self, File};

/// `task_spec`, with the packages that the baseline's lock files ask for.
pub fn for_baseline(
    task_spec: &TaskSpec,
    context: SetupContext<'_>,
) -> Result<TaskSpec, GateError> {
    let Some(settings) = &task_spec.contract.environment else { return Ok(task_spec.clone()) };
    let setup = Setup { task_spec, settings, context, snapshot: None, laid_over: BTreeSet::new() };
    let provided = setup.provide(None).map_err(|stop| match stop {
        Stop::GateError(gate_error) => gate_error,
        Stop::Rejected(rejection) => failure_at_the_baseline(task_spec, context, *rejection),
    })?;
    // What a changed lock file installs is compared with this. The baseline's run and an attempt may both be here.
    let note = task_spec.folder.join("environment");
    let key = provided.packages_root().into_os_string().into_encoded_bytes();
    let lock = File::create(note.with_extension("lock"))?;
    lock.lock()?;
    if fs::read(&note).ok() != Some(key.clone()) {
        let installations =
            inside_the_workspace(&provided, context.toolchains, &provided.dependencies)?;
        record_installations(&provided, &installations)?;
        fs::write(note, key)?;
    }
    Ok(provided)
}

fn failure_at_the_baseline(
    task_spec: &TaskSpec,
    context: SetupContext<'_>,
    rejection: Rejection,
) -> GateError {
    let mut fix = "It fails with the baseline's files, so that is not the work's doing. Correct `environment.setup`, or install what it needs.".to_owned();
    let has_crlf = |script: &&RelPath| task_spec.baseline.text_or_empty(script).contains("\r\n");
    if let Some(script) = context.scripts.iter().find(has_crlf) {
        fix += &format!(" {script} has CRLF line endings, which `sh` can't read.");
    }
    GateError::new(Code::SetupFailed, rejection.reason, fix).with_evidence(rejection.evidence)
}

/// `task_spec`, with the packages that the delivery declares.
pub fn for_delivery(
    task_spec: &TaskSpec,
    snapshot: &Snapshot,
    context: SetupContext<'_>,
) -> Checked<TaskSpec> {
    let Some(settings) = &task_spec.contract.environment else { return Ok(task_spec.clone()) };
    let changes: BTreeSet<&RelPath> = snapshot.changes().keys().collect();
    let setup = |snapshot, laid_over| Setup { task_spec, settings, context, snapshot, laid_over };
    let (unchanged, whole) = (setup(None, BTreeSet::new()), setup(Some(snapshot), changes.clone()));
    let package_markers = whole.package_markers();
    let inputs_among = |provided: Option<&TaskSpec>| -> BTreeSet<&RelPath> {
        let inputs =
            provided.and_then(|provided| provided.installed.as_ref()).map(|it| &it.record.inputs);
        let news = inputs
            .map(|inputs| &unchanged.marks(inputs) ^ &whole.marks(inputs))
            .unwrap_or_default();
        let is_used = |path: &RelPath| {
            inputs.is_some_and(|it| {
                it.include(path)
                    || it.mark(path, &package_markers).is_some_and(|mark| news.contains(&mark))
            })
        };
        changes.iter().copied().filter(|path| whole.is_lock(path) || is_used(path)).collect()
    };
    let baseline = for_baseline(task_spec, context);
    let mut inputs = inputs_among(baseline.as_ref().ok());
    inputs.extend(context.scripts.iter().filter_map(|script| changes.get(script).copied()));
    let before = match baseline {
        provided if inputs.is_empty() => return Ok(provided?),
        // Mending that may be the task.
        Err(gate_error) if gate_error.code == Code::SetupFailed => None,
        provided => provided?.installed,
    };
    let provide = |laid_over| setup(Some(snapshot), laid_over).provide(before.as_deref());
    // A new manifest may need, or read, other changes too.
    let provided = match provide(inputs.clone()) {
        Ok(provided) if !inputs_among(Some(&provided)).is_subset(&inputs) => {
            provide(changes.clone())
        }
        Err(Stop::Rejected(_)) if inputs != changes => provide(changes.clone()),
        provided => provided,
    };
    if matches!(provided, Err(Stop::Rejected(_))) && before.is_some() {
        unchanged.confirm_registries()?;
    }
    provided.map_err(|stop| {
        stop.with_more_advice(&format!(" You changed {}.", wording::some_of(inputs)))
    })
}

/// The dependency folders that the gate has installed for `task_spec`.
pub fn dependencies(task_spec: &TaskSpec) -> Vec<DependencyFolder> {
    task_spec.installed.iter().flat_map(|installed| installed.record.dependencies.clone()).collect()
}
