//! What ruff finds in the baseline, looked up while the work is under way, so that no attempt has to wait for it.

use super::lint::{BATCH, Linter, Suppressions};
use super::ruff;
use crate::environment_fingerprint;
use crate::new_findings::Lint;
use crate::outcome::Checked;
use crate::run::Run;
use crate::tree_view::TreeView;
use gate_snapshot::{Digest, RelPath, Tree};
use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

/// Beyond this, linting the changed files again is quicker than reading the list.
const MOST_KEPT: usize = 5000;

/// What goes wrong here shows when an attempt lints the baseline itself.
pub(crate) fn look_ahead(run: &Run<'_>) -> Checked {
    let settings = run.task_spec.contract.static_analysis.as_ref();
    if settings
        .and_then(|settings| settings.linters.as_ref())
        .is_some_and(|all| !all.contains(&gate_contract::Linter::Ruff))
    {
        return Ok(());
    }
    let files: Vec<&RelPath> = run.task_spec.baseline.manifest().paths().collect();
    for (ruff, group) in ruff::groups(run, &files)? {
        let Some(file) = file(run, &ruff).filter(|file| group.len() <= BATCH && !file.exists())
        else {
            continue;
        };
        let found = ruff.lint(run, &TreeView::baseline(), &group, Suppressions::Honoured)?;
        if found.len() <= MOST_KEPT && !run.executor.environment()?.has_changed() {
            fs::write(
                file,
                serde_json::to_vec(&(group, found)).map_err(crate::GateError::internal)?,
            )?;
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
    let key = (environment_fingerprint::shared_key(&run.executor).ok()??, linter.by_hand());
    Some(
        run.task_spec
            .cache
            .folder()
            .join(format!("findings-{}", Digest::of(format!("{key:?}")).hex())),
    )
}
