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
    let output = |(path, source): (RelPath, &RelPath)| {
        let files = standard.baseline.ignored().below(&path).chain([&path]).map(|file| standard.checkout().join(file));
        let is_of_the_work =
            files.filter(|file| file.is_file()).any(|file| is_newer_than_the_work(&file, standard, snapshot));
        Output { is_of_the_work, source: source.clone(), path }
    };
    outputs.map(output).collect()
}

/// A task's ignored files are frozen before the work, however new they are now.
fn is_newer_than_the_work(file: &Path, standard: &Standard, snapshot: &Snapshot) -> bool {
    let changed_at = |path: &Path| path.metadata().map(|found| (found.ctime(), found.ctime_nsec())).ok();
    let sources = snapshot.changes().keys().filter(|path| origins::is_source(path));
    let last_edit = sources.filter_map(|path| changed_at(&standard.checkout().join(path))).max();
    standard.has_committed_baseline && last_edit.is_some() && changed_at(file) > last_edit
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
        let mut generated = run.standard.installed.iter().flat_map(|installed| installed.generated());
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
    let reason = format!("the work changes {source}, and the checks depend on an earlier build of it: {output}");
    let fix = match &standard.contract.sandbox.prepare {
        Some(command) => {
            format!("`sandbox.prepare` is `{command}`, which does not make {output} anew. Add that build to it.")
        }
        None => "Put the command that builds it in the contract's `sandbox.prepare`.".to_owned(),
    };
    Fault::new(Code::StaleBuild, reason, format!("Nothing is known to be wrong with the work. {fix}"))
}

/// Runs `layer`, and turns what it says into an error where old build output is the reason.
pub(crate) fn judge(run: &Run<'_>, layer: impl Fn() -> Checked<String>) -> Checked<String> {
    let result = layer();
    if !run.bench.has_run_the_project() {
        return result;
    }
    let (standard, outputs) = (run.standard, run.bench.old_build());
    let left: Vec<&Output> = outputs.iter().filter(|output| !output.is_rebuilt(run)).collect();
    let (withheld, shown): (Vec<&Output>, Vec<&Output>) =
        left.into_iter().partition(|output| output.is_withheld_from(&Variant::delivery(), standard));
    let stop = match result {
        Ok(summary) => {
            // The baseline's tests ran on the work's build, so their failures may be the work's.
            let has_excused = run.warnings.borrow().iter().any(|note| note.code == Code::ToleratedFailure);
            let has_tested = run.tests.borrow().is_some();
            let misleading =
                shown.iter().find(|_| has_excused).or(withheld.iter().find(|it| has_tested && it.is_native_module()));
            let error = misleading
                .map(|output| output.error(standard))
                .or_else(|| installed_native_module(run).filter(|_| has_tested));
            return error.map_or(Ok(summary), |error| Err(error.into()));
        }
        Err(stop) => stop,
    };
    let Some((reason, evidence)) = may_be_for_want_of_a_build(&stop).filter(|_| !withheld.is_empty()) else {
        return Err(stop);
    };
    let stem = |output: &Output| output.path.name().split('.').next().unwrap_or_default().to_owned();
    let named = withheld.iter().find(|output| evidence.contains(&output.path.to_string()));
    let likeliest = named.or(withheld.iter().find(|output| evidence.contains(&stem(output)))).unwrap_or(&withheld[0]);
    let (warnings, tests) = (run.warnings.take(), run.tests.take());
    let with_it = run.bench.with_old_build(&layer);
    let is_the_same =
        with_it.as_ref().err().and_then(may_be_for_want_of_a_build).is_some_and(|(other, its_evidence)| {
            other == reason && named.is_none_or(|output| its_evidence.contains(&output.path.to_string()))
        });
    // What either run has noticed says nothing about the work, unless the build makes no difference.
    run.warnings.replace(if is_the_same { warnings } else { Vec::new() });
    run.tests.replace(tests.filter(|_| is_the_same));
    Err(if is_the_same { stop } else { likeliest.error(standard).into() })
}

/// The reason and the evidence.
fn may_be_for_want_of_a_build(stop: &Stop) -> Option<(&str, &str)> {
    match stop {
        Stop::Rejected(rejection) => Some((&rejection.reason, &rejection.evidence)),
        Stop::Fault(fault) if fault.code == Code::EnvironmentMissing => Some((&fault.reason, &fault.evidence)),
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
    let from_here = format!("\"file://{}", standard.workspace.display());
    for site in &run.bench.tools().python().ok()?.site_folders {
        for metadata in fs::read_dir(site).into_iter().flatten().flatten().map(|entry| entry.path()) {
            let text = |name: &str| {
                Some(metadata.join(name)).filter(|file| file.is_file()).and_then(|file| fs::read_to_string(file).ok())
            };
            if text("direct_url.json").is_none_or(|origin| !origin.contains(&from_here)) {
                continue;
            }
            let record = text("RECORD").unwrap_or_default();
            let mut modules =
                record.lines().filter_map(|row| row.split(',').next()).filter(|file| file.ends_with(".so"));
            if let Some(module) = modules.find(|file| !is_newer_than_the_work(&site.join(file), standard, snapshot)) {
                return Some(stale_build(&format!("the installed {module}"), source, standard));
            }
        }
    }
    None
}
