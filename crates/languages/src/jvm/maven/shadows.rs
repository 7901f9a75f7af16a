//! Finds classes of the product that stand in for the test framework's.

use super::layout;
use super::test_files::TestFiles;
use crate::jvm::java::outline::Outline;
use gate_ecosystem::{Request, stem, text_of};
use gate_snapshot::RelPath;
use gate_verdict::Code;
use gate_verdict::report::Interference;
use std::collections::BTreeSet;
use std::path::PathBuf;

const FRAMEWORKS: &[&str] = &[
    "org.junit.",
    "junit.framework.",
    "org.opentest4j.",
    "org.testng.",
    "org.assertj.",
    "org.hamcrest.",
    "org.mockito.",
    "com.google.common.truth.",
    "org.apache.maven.surefire.",
];
const ASSERTING_CLASSES: &[&str] = &["Assertions", "Assert"];

pub(super) fn find(
    request: &Request<'_>,
    files: &TestFiles<'_>,
    written: &[(RelPath, PathBuf)],
) -> Vec<Interference> {
    let sources = request.changed_source().filter(|path| layout::is_source_file(path));
    let packages: Vec<(&RelPath, String)> =
        sources.map(|path| (path, Outline::of(&text_of(request.tree(), path)).package)).collect();
    let mut found = BTreeSet::new();
    // The compiler's output shows a class's package, wherever its source lies and however that spells it.
    for package in written.iter().filter_map(|(path, _)| package_of_class(path)) {
        if FRAMEWORKS.iter().any(|framework| format!("{package}.").starts_with(framework)) {
            let source = packages.iter().find(|(_, declared)| *declared == package);
            found.insert(Interference {
                code: Code::FrameworkPatched,
                file: source.map(|(path, _)| path.to_string()).unwrap_or_default(),
                line: None,
                what: format!("puts a class into {package}, a package of the test framework"),
            });
        }
    }
    // A class in a test's own package comes before one that the test imports with `*`.
    for (path, package) in
        packages.iter().filter(|(path, _)| ASSERTING_CLASSES.contains(&&*stem(path)))
    {
        let class = stem(path);
        let mut neighbours =
            files.outlines.iter().filter(|(_, outline)| outline.package == *package);
        if neighbours.any(|(test, _)| takes_by_wildcard(&text_of(request.tests_from, test), &class))
        {
            found.insert(Interference {
                code: Code::ModuleShadowed,
                file: path.to_string(),
                line: None,
                what: format!("takes the place of JUnit's {class} in the tests of its package"),
            });
        }
    }
    found.into_iter().collect()
}

fn package_of_class(path: &RelPath) -> Option<String> {
    let folder = path.parent().filter(|_| path.extension() == "class")?.to_string();
    Some(folder.split_once("target/classes/")?.1.replace('/', "."))
}

fn takes_by_wildcard(text: &str, class: &str) -> bool {
    let package = if class == "Assert" { "org.junit" } else { "org.junit.jupiter.api" };
    text.contains(&format!("import {package}.*;"))
        && text.contains(&format!(" {class}.assert"))
        && !text.contains(&format!(".{class};"))
}
