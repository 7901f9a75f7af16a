//! Finds the projects in a workspace: each folder and language that has tests of its own.

use gate_ecosystem::{ProjectKind, is_named_for_tests};
use gate_snapshot::{Baseline, DependencyFolder, RelPath, Tree};
use std::collections::BTreeSet;

/// What lies in such a folder is neither the product nor its tests.
const APART: &str = "3rdparty bench benches benchmark benchmarks demo demos deps doc docs documentation example examples external fixtures \
     __fixtures__ fuzz node_modules playground playgrounds sample samples templates test_data testdata third_party \
     thirdparty vendor vendored";
/// A manifest in such a folder serves the tests of the project around it.
const FOR_TESTS: &str = "__tests__ e2e integration integration-tests integration_tests spec test test-projects testing tests";
/// Each folder in one of these is a member of the workspace.
const FOR_MEMBERS: &str = "apps crates libs packages services";
/// Code in such a folder is generated, or only serves the developers.
const BESIDE_THE_PRODUCT: &str = "alembic build ci cjs dist esm migrations out scripts tools umd";

pub struct Project {
    pub folder: RelPath,
    pub kind: &'static ProjectKind,
    /// Its folder has the kind's manifest.
    pub is_marked: bool,
    /// Without those of the projects further down.
    pub test_files: Vec<RelPath>,
}

/// Those with and without tests, the outer before the inner. Each kind has one at the top.
pub fn find(baseline: &Baseline, dependencies: &[DependencyFolder]) -> Vec<Project> {
    let mut projects = Vec::new();
    for kind in gate_languages::all().all(|it| it.suggestions.kinds) {
        let paths = baseline.manifest().paths().chain(dependencies.iter().map(|it| &it.path));
        let marks = paths.filter(|path| kind.marks.contains(&&*path.name()));
        let marks = marks.filter(|path| !is_apart(path) && !is_below(path, FOR_TESTS));
        let mut marked: BTreeSet<RelPath> = marks.filter_map(RelPath::parent).collect();
        if kind.spans_subfolders {
            let all = marked.clone();
            marked.retain(|folder| !folder.folders().any(|outer| all.contains(&outer)));
        }
        let folders: BTreeSet<RelPath> =
            marked.iter().cloned().chain([RelPath::default()]).collect();
        let mut own: Vec<Project> = folders
            .into_iter()
            .map(|folder| Project {
                is_marked: marked.contains(&folder),
                folder,
                kind,
                test_files: Vec::new(),
            })
            .collect();
        for path in baseline
            .manifest()
            .paths()
            .filter(|path| !is_apart(path) && (kind.has_tests)(baseline, path))
        {
            if let Some(project) = own.iter_mut().rfind(|project| path.is_within(&project.folder)) {
                project.test_files.push(path.clone());
            }
        }
        projects.extend(own);
    }
    projects.sort_by_key(|project| project.folder.folders().count());
    projects
}

impl Project {
    /// The files of its product that have one of `endings`.
    pub fn sources<'a>(&self, baseline: &'a Baseline, endings: &[&str]) -> Vec<&'a RelPath> {
        let is_product = |path: &&RelPath| {
            let inside = path
                .as_path()
                .strip_prefix(&self.folder)
                .ok()
                .and_then(RelPath::new)
                .unwrap_or_default();
            let name = path.name();
            endings.contains(&path.extension())
                && !is_apart(&inside)
                && !is_below(&inside, BESIDE_THE_PRODUCT)
                && !is_named_for_tests(&inside.to_string())
                && !name.starts_with('.')
                && ![".config.", ".d.", ".min."].iter().any(|part| name.contains(part))
                && !gate_languages::all().steers_a_test_runner(path)
        };
        let mut sources: Vec<&RelPath> =
            baseline.manifest().below(&self.folder).filter(is_product).collect();
        // What lies beside `src` may have been built from it.
        let source_folder = self.folder.child("src");
        if sources.iter().any(|path| path.is_within(&source_folder)) {
            sources.retain(|path| path.is_below_any(&["src"]));
        }
        sources
    }

    /// As in "the python tests in backend".
    pub fn tests_in_words(&self) -> String {
        let place =
            if self.folder.is_root() { String::new() } else { format!(" in {}", self.folder) };
        match self.kind.name {
            "tests" => format!("the tests{place}"),
            name => format!("the {name} tests{place}"),
        }
    }
}

pub fn is_apart(path: &RelPath) -> bool {
    // Inside the source, and among a workspace's members, these are names like any other.
    let is_a_member = |folder: &RelPath| {
        folder.parent().is_some_and(|outer| is_among(FOR_MEMBERS, &outer.name()))
    };
    let mut outer =
        path.folders().filter(|folder| !folder.is_below_any(&["src"]) && !is_a_member(folder));
    outer.any(|folder| folder.name().starts_with('.') || is_among(APART, &folder.name()))
}

fn is_below(path: &RelPath, names: &str) -> bool {
    path.folders().any(|folder| is_among(names, &folder.name()))
}

fn is_among(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|listed| listed == name)
}
