//! Ignored build output that the work has outdated.
//!
//! Commands run without it, so it can't pass for the work. If they then fail, and go otherwise with it, they needed it,
//! and the work can't be judged until the contract rebuilds it.

mod origins;

use crate::outcome::{Checked, Stop};
use crate::run::Run;
use crate::variant::Variant;
use crate::{Code, Fault, Standard};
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

pub(crate) fn find(standard: &Standard, snapshot: &Snapshot) -> Vec<Output> {
    let changed: Vec<&RelPath> = snapshot.changes().keys().collect();
    let outputs = origins::outputs_of(&standard.baseline, &changed).into_iter();
    let changed_stems: BTreeSet<String> = changed.iter().map(|path| origins::stem(path)).collect();
    let changed_at = |path: &RelPath| change_time(&standard.checkout().join(path));
    let last_edit = last_edit(standard, snapshot);
    let output = |(path, source): (RelPath, &RelPath)| {
        let is_new = |file: &&RelPath| last_edit.is_some() && changed_at(file) > last_edit;
        let code =
            standard.baseline.ignored().below(&path).filter(|file| gate_snapshot::is_code(file));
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
fn last_edit(standard: &Standard, snapshot: &Snapshot) -> Option<(i64, i64)> {
    let sources = snapshot
        .changes()
        .keys()
        .filter(|path| standard.has_committed_baseline && origins::is_source(path));
    sources.filter_map(|path| change_time(&standard.checkout().join(path))).max()
}

impl Output {
    /// Whether commands on `variant` go without it.
    pub fn is_withheld_from(&self, variant: &Variant, standard: &Standard) -> bool {
        if self.is_of_the_work && standard.contract.sandbox.prepare.is_none() {
            return false;
        }
        // Beside a commit, nothing says which state of the work it was built from.
        let has_the_change = !variant.baseline_only && !variant.reverted.contains(&self.source);
        has_the_change || standard.has_committed_baseline
    }

    fn is_rebuilt(&self, run: &Run<'_>) -> bool {
        let mut generated =
            run.standard.installed.iter().flat_map(|installed| installed.generated());
        generated.any(|(path, _)| path.is_within(&self.path)) || run.bench.has_rebuilt(&self.path)
    }

    /// Programs often fall back on other code when such a module is missing, so going without it shows nothing.
    fn is_native_module(&self) -> bool {
        let name = self.path.name();
        self.path.extension() == "node"
            || name.ends_with(".so") && (name.contains(".cpython-") || name.contains(".abi3."))
    }

    fn error(&self, standard: &Standard) -> Fault {
        stale_build(&self.path.to_string(), &self.source, standard)
    }
}

fn stale_build(output: &str, source: &RelPath, standard: &Standard) -> Fault {
    let reason = format!(
        "the work changes {source}, and the checks depend on an earlier build of it: {output}"
    );
    let fix = match &standard.contract.sandbox.prepare {
        Some(command) => {
            format!(
                "`sandbox.prepare` is `{command}`, which does not make {output} anew. Add that build to it."
            )
        }
        None => "Put the command that builds it in the contract's `sandbox.prepare`.".to_owned(),
    };
    Fault::new(
        Code::StaleBuild,
        reason,
        format!("Nothing is known to be wrong with the work. {fix}"),
    )
}

/// Runs `layer`, and turns what it says into an error where old build output is the reason.
pub(crate) fn judge(run: &Run<'_>, layer: impl Fn() -> Checked<String>) -> Checked<String> {
    let result = layer();
    if !run.bench.has_run_the_project() {
        return result;
    }
    let left = run.bench.old_build().iter().filter(|output| !output.is_rebuilt(run));
    let (withheld, shown): (Vec<&Output>, Vec<&Output>) =
        left.partition(|output| output.is_withheld_from(&Variant::delivery(), run.standard));
    let summary = result.map_err(|stop| explain_failure(run, stop, &withheld, &layer))?;
    if run.tests.borrow().is_none() {
        return Ok(summary);
    }
    let native = withheld
        .iter()
        .find(|output| output.is_native_module())
        .map(|output| output.error(run.standard));
    if let Some(error) = native.or_else(|| installed_native_module(run)) {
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
        return Err(Fault::new(Code::StaleBuild, reason, fix).into());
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
    let result = run.bench.with_old_build(old_build, layer);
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
    // What a run without the build has noticed says nothing about the work.
    run.warnings.take();
    run.tests.take();
    named.unwrap_or(first).error(run.standard).into()
}

/// The reason and the evidence.
fn may_be_for_want_of_a_build(stop: &Stop) -> Option<(&str, &str)> {
    match stop {
        Stop::Rejected(rejection) => Some((&rejection.reason, &rejection.evidence)),
        Stop::Fault(fault) if fault.code == Code::EnvironmentMissing => {
            Some((&fault.reason, &fault.evidence))
        }
        Stop::Fault(_) => None,
    }
}

/// Some builds put the project's native modules among the installed packages, even for an editable install.
fn installed_native_module(run: &Run<'_>) -> Option<Fault> {
    let (standard, snapshot) = (run.standard, run.snapshot);
    let source = snapshot.changes().keys().find(|path| origins::is_compiled_natively(path))?;
    if standard.installed.is_some() || standard.contract.sandbox.prepare.is_some() {
        return None;
    }
    let last_edit = last_edit(standard, snapshot);
    let from_here = format!("\"file://{}", standard.workspace.display());
    for site in &run.bench.tools().python().ok()?.site_folders {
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
                return Some(stale_build(&format!("the installed {module}"), source, standard));
            }
        }
    }
    None
}
