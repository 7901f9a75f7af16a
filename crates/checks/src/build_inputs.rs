//! Which changes call for a suite's `build` to run again.

use crate::test_layer::TestScope;
use gate_contract::any_match;
use gate_ecosystem::{Languages, is_named_for_tests};
use gate_exec::TaskSpec;
use gate_snapshot::RelPath;

/// Whether one of `changed` is an input of the build that wrote `output`.
pub(crate) fn are_among(
    task_spec: &TaskSpec,
    languages: &'static Languages,
    changed: &[&RelPath],
    output: &[RelPath],
) -> bool {
    let Some(Ok(scope)) = TestScope::of(task_spec, languages) else { return true };
    let listed = &scope.settings.build_inputs;
    let compiles_tests = output.iter().any(|path| is_named_for_tests(&path.to_string()));
    changed.iter().any(|path| {
        let is_input = if !listed.is_empty() {
            any_match(listed, path.as_path())
        } else if scope.is_test_material(path) {
            compiles_tests || scope.runner.steering(path).is_some()
        } else {
            !is_documentation(path, &task_spec.project_folder)
        };
        // Whatever the list says, since a stale build would let wrong work pass.
        is_input || !scope.is_test_material(path) && has_a_namesake(path, output)
    })
}

fn is_documentation(path: &RelPath, project_folder: &RelPath) -> bool {
    let is_at_the_top = path.parent().is_some_and(|folder| project_folder.is_within(&folder));
    matches!(path.extension(), "md" | "rst")
        && (is_at_the_top || path.is_below_any(&["docs", "doc"]))
}

/// As `fast.cpython-311.so` is of `fast.py`.
fn has_a_namesake(source: &RelPath, output: &[RelPath]) -> bool {
    let stem = source.as_path().file_stem().unwrap_or_default().to_string_lossy();
    output.iter().any(|path| {
        path.name()
            .strip_prefix(&*stem)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    })
}
