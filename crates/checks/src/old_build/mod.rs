//! Ignored build output that the work has outdated.
//!
//! Commands run without it, so it can't pass for the work. If they then fail, and go otherwise with it, they needed it,
//! and the work can't be judged until the contract rebuilds it.

mod origins;

use crate::outcome::{Checked, Stop};
use crate::run::Run;
use crate::tree_view::TreeView;
use crate::{Code, GateError, TaskSpec};
use gate_snapshot::{RelPath, Snapshot};
use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

pub(crate) struct Output {
    /// A file or a folder.
    pub path: RelPath,
    /// A changed file that it was built from.
    source: RelPath,
    /// It was built from the work, as in a CI job that builds and then calls `gate check`.
    is_of_the_work: bool,
}

pub(crate) fn find(task_spec: &TaskSpec, snapshot: &Snapshot) -> Vec<Output> {
    let changed: Vec<&RelPath> = snapshot.changes().keys().collect();
    let outputs = origins::outputs_of(&task_spec.baseline, &changed).into_iter();
    let changed_stems: BTreeSet<String> = changed.iter().map(|path| origins::stem(path)).collect();
    let changed_at = |path: &RelPath| change_time(&task_spec.checkout().join(path));
    let last_edit = last_edit(task_spec, snapshot);
    let output = |(path, source): (RelPath, &RelPath)| {
        let is_new = |file: &&RelPath| last_edit.is_some() && changed_at(file) > last_edit;
        let code =
            task_spec.baseline.ignored().below(&path).filter(|file| gate_snapshot::is_code(file));
        // An incremental build writes only what has changed, and a bundler writes files of other names.
        let (namesakes, others): (Vec<_>, Vec<_>) =
            code.partition(|file| changed_stems.contains(&origins::stem(file)));
        let is_of_the_work = match (&namesakes[..], &others[..]) {
            ([], []) => is_new(&&path),
            ([], others) => others.iter().any(is_new),
            (namesakes, _) => namesakes.iter().all(is_new),
        };
        Output { is_of_the_work, source: source.clone(), path }
    };
    outputs.map(output).collect()
}

fn change_time(path: &Path) -> Option<(i64, i64)> {
    path.metadata().map(|found| (found.ctime(), found.ctime_nsec())).ok()
}

/// Output that is newer was built from the work. `None` for a task, whose ignored files are frozen before the work.
fn last_edit(task_spec: &TaskSpec, snapshot: &Snapshot) -> Option<(i64, i64)> {
    let sources = snapshot
        .changes()
        .keys()
        .filter(|path| task_spec.has_committed_baseline && origins::is_source(path));
    sources.filter_map(|path| change_time(&task_spec.checkout().join(path))).max()
}

impl Output {
    /// Whether commands on `tree_view` go without it.
    pub fn is_withheld_from(&self, tree_view: &TreeView, task_spec: &TaskSpec) -> bool {
        if self.is_of_the_work && task_spec.contract.sandbox.prepare.is_none() {
            return false;
        }
        // Beside a commit, nothing says which state of the work it was built from.
        let has_the_change = !tree_view.baseline_only && !tree_view.reverted.contains(&self.source);
        has_the_change || task_spec.has_committed_baseline
    }

    fn is_rebuilt(&self, run: &Run<'_>) -> bool {
        let mut generated =
            run.task_spec.installed.iter().flat_map(|installed| installed.generated());
        generated.any(|(path, _)| path.is_within(&self.path))
            || run.executor.has_rebuilt(&self.path)
    }

    /// Programs often fall back on other code when such a module is missing, so going without it shows nothing.
    fn is_native_module(&self) -> bool {
        let name = self.path.name();
        self.path.extension() == "node"
            || name.ends_with(".so") && (name.contains(".cpython-") || name.contains(".abi3."))
    }

    fn error(&self, task_spec: &TaskSpec) -> GateError {
        stale_build(&self.path.to_string(), &self.source, task_spec)
    }
}

fn stale_build(output: &str, source: &RelPath, task_spec: &TaskSpec) -> GateError {
    let reason = format!(
        "the work changes {source}, and the checks depend on an earlier build of it: {output}"
    );
    let fix = match &task_spec.contract.sandbox.prepare {
        Some(command) => {
            format!(
                "`sandbox.prepare` is `{command}`, which does not make {output} anew. Add that build to it."
            )
        }
        None => "Put the command that builds it in the contract's `sandbox.prepare`.".to_owned(),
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
    let left = run.executor.old_build().iter().filter(|output| !output.is_rebuilt(run));
    let (withheld, shown): (Vec<&Output>, Vec<&Output>) =
        left.partition(|output| output.is_withheld_from(&TreeView::delivery(), run.task_spec));
    let summary = result.map_err(|stop| explain_failure(run, stop, &withheld, &layer))?;
    if run.tests.borrow().is_none() {
        return Ok(summary);
    }
    let native = withheld
        .iter()
        .find(|output| output.is_native_module())
        .map(|output| output.error(run.task_spec));
    if let Some(error) = native.or_else(|| installed_native_module(run)) {
        forget_what_was_noticed(run);
        return Err(error.into());
    }
    // The baseline's tests ran on the work's build, so their failures are old ones only if they don't depend on it.
    let has_excused = run.warnings.borrow().iter().any(|note| note.code == Code::ToleratedFailure);
    if let Some(output) = shown.first().filter(|_| has_excused)
        && again(run, OldBuild::Withheld, &layer).ok().as_ref() != Some(&summary)
    {
        let reason = format!(
            "tests fail, and the baseline's could only be run on a build of the work: {}",
            output.path
        );
        let fix = "Put the command that builds it in the contract's `sandbox.prepare`.";
        return Err(GateError::new(Code::StaleBuild, reason, fix).into());
    }
    Ok(summary)
}

/// What commands see of the old build output.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum OldBuild {
    /// Only what was built from the work.
    #[default]
    AsUsual,
    Shown,
    Withheld,
}

/// Runs `layer` once more for comparison, and keeps nothing of what it notices.
fn again(
    run: &Run<'_>,
    old_build: OldBuild,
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
    withheld: &[&Output],
    layer: &impl Fn() -> Checked<String>,
) -> Stop {
    let Some(((reason, evidence), first)) = may_be_for_want_of_a_build(&stop).zip(withheld.first())
    else {
        return stop;
    };
    let named = withheld.iter().find(|output| evidence.contains(&output.path.to_string()));
    let with_it = again(run, OldBuild::Shown, layer);
    if let Some((its_reason, its_evidence)) =
        with_it.as_ref().err().and_then(may_be_for_want_of_a_build)
        && its_reason == reason
        && named.is_none_or(|output| its_evidence.contains(&output.path.to_string()))
    {
        return stop;
    }
    forget_what_was_noticed(run);
    named.unwrap_or(first).error(run.task_spec).into()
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

/// Some builds put the project's native modules among the installed packages, even for an editable install.
fn installed_native_module(run: &Run<'_>) -> Option<GateError> {
    let (task_spec, snapshot) = (run.task_spec, run.snapshot);
    let source = snapshot.changes().keys().find(|path| origins::is_compiled_natively(path))?;
    if task_spec.installed.is_some() || task_spec.contract.sandbox.prepare.is_some() {
        return None;
    }
    let last_edit = last_edit(task_spec, snapshot);
    let from_here = format!("\"file://{}", task_spec.workspace.display());
    for site in &run.executor.tools().python().ok()?.site_folders {
        for metadata in fs::read_dir(site).into_iter().flatten().flatten().map(|entry| entry.path())
        {
            let text = |name: &str| {
                Some(metadata.join(name))
                    .filter(|file| file.is_file())
                    .and_then(|file| fs::read_to_string(file).ok())
            };
            if text("direct_url.json").is_none_or(|origin| !origin.contains(&from_here)) {
                continue;
            }
            let record = text("RECORD").unwrap_or_default();
            let mut modules = record
                .lines()
                .filter_map(|row| row.split(',').next())
                .filter(|file| file.ends_with(".so"));
            if let Some(module) = modules
                .find(|file| last_edit.is_none() || change_time(&site.join(file)) <= last_edit)
            {
                return Some(stale_build(&format!("the installed {module}"), source, task_spec));
            }
        }
    }
    None
}
