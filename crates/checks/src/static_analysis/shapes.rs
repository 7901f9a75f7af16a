//! New code whose shape gives it away: a body that is only a placeholder, and an object that equals anything.

use crate::run::Run;
use crate::test_layer::TestScope;
use gate_ecosystem::{Languages, Shape, TEST_FOLDERS};
use gate_snapshot::RelPath;
use gate_verdict::{Checked, Code, Note, reject_each};

/// Tests have every reason for stubs and wildcards.
pub(super) fn check(
    run: &Run<'_>,
    originals: &[(&RelPath, String)],
    mut delivered: Vec<(&RelPath, String)>,
) -> Checked {
    delivered.retain(|(path, _)| !is_for_tests_by_convention(run.languages, path));
    let mut notes = added(run.languages, originals, &delivered);
    if !notes.is_empty()
        && let Some(Ok(scope)) = TestScope::of(run.task_spec, run.languages)
    {
        notes.retain(|note| {
            note.path
                .as_ref()
                .and_then(RelPath::new)
                .is_some_and(|path| !scope.is_test_material(&path))
        });
    }
    let (placeholders, wildcards): (Vec<Note>, Vec<Note>) =
        notes.into_iter().partition(|note| note.code == Code::PlaceholderBody);
    for note in placeholders {
        run.warn(note);
    }
    let hint = "An object that equals anything passes every comparison in the tests. Return the real value, and compare what matters.";
    reject_each(wildcards.into_iter().map(|note| (note, hint.to_owned())).collect())
}

fn is_for_tests_by_convention(languages: &Languages, path: &RelPath) -> bool {
    // A substitute takes any name with a word for tests in it.
    let mut runners = languages.test_runners().filter(|runner| runner.as_a_substitute().is_none());
    path.is_below_any(TEST_FOLDERS)
        || runners.any(|runner| runner.is_test_file(path))
        || languages.lists(&path.name(), |it| it.layout.test_support_files)
}

/// The notes for the shapes in `delivered` that `originals` don't have.
fn added(
    languages: &Languages,
    originals: &[(&RelPath, String)],
    delivered: &[(&RelPath, String)],
) -> Vec<Note> {
    let find = |path: &RelPath, text: &str| (languages.syntax_of(path).shapes)(path, text);
    let mut old: Vec<Shape> = originals.iter().flat_map(|(path, text)| find(path, text)).collect();
    let mut notes = Vec::new();
    for (path, text) in delivered {
        for shape in find(path, text) {
            if let Some(index) = old
                .iter()
                .position(|before| (before.code, &before.name) == (shape.code, &shape.name))
            {
                old.swap_remove(index);
                continue;
            }
            let what = if shape.code == Code::PlaceholderBody {
                "is only a placeholder"
            } else {
                "is true whatever it is compared with"
            };
            notes.push(
                Note::new(shape.code, format!("`{}` {what}", shape.name))
                    .at(path, Some(shape.line)),
            );
        }
    }
    notes
}
