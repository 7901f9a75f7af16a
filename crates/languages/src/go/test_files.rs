//! The test files that a run has, and the canary test that is put among them.

use super::source;
use gate_ecosystem::{Request, text_of};
use gate_snapshot::{RelPath, Tree};
use std::collections::BTreeMap;

pub(super) struct TestFiles {
    pub texts: BTreeMap<RelPath, String>,
    /// The canary's name, which sorts after those of the real tests.
    pub canary: String,
    /// The folder of each package that gets it, with the package's name.
    pub canary_in: BTreeMap<RelPath, String>,
}

pub(super) fn is_test_file(path: &RelPath) -> bool {
    path.name().ends_with("_test.go") && !path.is_below_any(&["testdata", "vendor"])
}

impl TestFiles {
    pub fn of(request: &Request<'_>) -> Self {
        let task_spec = request.project.task_spec;
        let under_hidden =
            request.tree_view.with_hidden_tests.then_some::<&dyn Tree>(&*task_spec.baseline);
        let mut texts = BTreeMap::new();
        for tree in under_hidden.into_iter().chain([request.tests_from]) {
            let paths = tree.manifest().paths().filter(|path| is_test_file(path));
            texts.extend(paths.map(|path| (path.clone(), text_of(tree, path))));
        }
        texts
            .retain(|path, _| !task_spec.unlocks(path) || request.tree().manifest().contains(path));
        let package = |(path, text): (&RelPath, &String)| {
            let name = source::directive(text, "package").next()?.trim_end_matches("_test");
            Some((path.parent()?, name.to_owned()))
        };
        let built = texts.iter().filter(|(path, text)| source::is_always_built(path, text));
        Self {
            canary_in: built.filter_map(package).collect(),
            texts,
            canary: format!("TestZ{}", request.secret),
        }
    }
}
