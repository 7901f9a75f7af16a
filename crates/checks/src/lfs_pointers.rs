//! A checkout may have Git LFS's pointers in place of its files. A test that needs such a file fails before and after
//! the work alike, and must not be excused as an old failure.

use crate::run::Run;
use gate_exec::TaskSpec;
use gate_snapshot::{LFS_POINTER_START, RelPath, Tree, is_lfs_pointer};
use gate_verdict::{Checked, Code, GateError, wording};

/// Call it once the tests have passed.
pub(crate) fn check(run: &Run<'_>) -> Checked {
    if !run.warnings.borrow().iter().any(|note| note.code == Code::ToleratedFailure) {
        return Ok(());
    }
    let mut pointers = baselines_pointers(run.task_spec)?;
    if pointers.is_empty() {
        return Ok(());
    }
    let said = what_the_failures_say(run)?;
    if !said.contains(LFS_POINTER_START) {
        pointers.retain(|path| {
            run.snapshot.changes().contains_key(path) || said.contains(&*path.name())
        });
    }
    if pointers.is_empty() {
        return Ok(());
    }
    let reason = format!(
        "tests fail, and the checkout has only Git LFS's pointer for {}",
        wording::some_of(pointers)
    );
    let fix = "That is not the work's doing. Run `git lfs fetch` and `git lfs checkout`, or set `lfs: true` for \
               actions/checkout. A task that was dispatched without the files must be dispatched again.";
    Err(GateError::new(Code::EnvironmentMissing, reason, fix).into())
}

fn baselines_pointers(task_spec: &TaskSpec) -> std::io::Result<Vec<&RelPath>> {
    let (tree, checkout) = (&task_spec.baseline, task_spec.checkout());
    // Attributes above the workspace are no part of the baseline.
    let mut may_use_lfs =
        gate_snapshot::repository_root(checkout).is_some_and(|root| root != checkout);
    for path in tree.manifest().paths().filter(|path| path.name() == ".gitattributes") {
        may_use_lfs |= tree.text(path)?.is_some_and(|text| text.contains("filter=lfs"));
    }
    if !may_use_lfs {
        return Ok(Vec::new());
    }
    Ok(tree.manifest().paths().filter(|path| is_lfs_pointer(&tree.location(path))).collect())
}

/// The commands' output, and the files of the failing tests.
fn what_the_failures_say(run: &Run<'_>) -> std::io::Result<String> {
    let mut said = run.executor.logged();
    let tests = run.tests.borrow();
    let mut files: Vec<RelPath> = tests
        .iter()
        .flat_map(|tests| &tests.failing)
        .filter_map(|id| RelPath::new(id.split("::").next()?))
        .collect();
    files.dedup();
    for file in &files {
        said.extend(run.snapshot.text(file)?);
    }
    Ok(said)
}
