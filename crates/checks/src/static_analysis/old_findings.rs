//! What a quick linter finds in the baseline, looked up while the work is under way, so that no attempt has to wait for it.

use super::linting::{BATCH, Linting, wanted_kinds};
use crate::project_runs::ProjectRuns;
use crate::run::Run;
use gate_ecosystem::{Linter, Suppressions};
use gate_exec::TreeView;
use gate_snapshot::{Digest, RelPath, Tree};
use gate_verdict::{Checked, GateError, Lint};
use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

/// Beyond this, linting the changed files again is quicker than reading the list.
const MOST_KEPT: usize = 5000;

/// What goes wrong here shows when an attempt lints the baseline itself.
pub(crate) fn look_ahead(runs: &ProjectRuns<'_>) -> Checked {
    let run = runs.top();
    let files: Vec<&RelPath> = run.task_spec.baseline.manifest().paths().collect();
    for kind in wanted_kinds(run).filter(|kind| kind.runs_ahead) {
        for linting in Linting::all(runs, kind, &files)? {
            let run = linting.run;
            let Some(file) = file(run, &*linting.linter) else { continue };
            if linting.files.len() > BATCH || file.exists() {
                continue;
            }
            let found =
                linting.lint(&TreeView::baseline(), &linting.files, Suppressions::Honoured)?;
            if found.len() <= MOST_KEPT && !run.executor.environment()?.has_changed() {
                fs::write(
                    file,
                    serde_json::to_vec(&(linting.files, found)).map_err(GateError::internal)?,
                )?;
            }
        }
    }
    Ok(())
}

/// `None` unless all of `files` were looked at.
pub(super) fn recall(run: &Run<'_>, linter: &dyn Linter, files: &[&RelPath]) -> Option<Vec<Lint>> {
    let (linted, mut found): (HashSet<RelPath>, Vec<Lint>) =
        serde_json::from_slice(&fs::read(file(run, linter)?).ok()?).ok()?;
    let wanted: HashSet<&RelPath> = files.iter().copied().collect();
    found.retain(|lint| wanted.contains(&lint.path));
    files.iter().all(|path| linted.contains(path)).then_some(found)
}

fn file(run: &Run<'_>, linter: &dyn Linter) -> Option<PathBuf> {
    let key = (run.executor.shared_key().ok()??, linter.by_hand());
    Some(
        run.task_spec
            .cache
            .folder()
            .join(format!("findings-{}", Digest::of(format!("{key:?}")).hex())),
    )
}
