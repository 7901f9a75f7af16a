//! What a file's place says, in Maven's usual layout.

use gate_ecosystem::{TEST_FOLDERS, stem};
use gate_snapshot::RelPath;

const SOURCES: &[&str] = &["java", "kt", "scala", "groovy"];

/// The folder below the outermost `src`, such as `main` or `test`, and the one below that.
fn source_set(path: &RelPath) -> (&str, &str) {
    let names = path.as_path().iter().map(|name| name.to_str().unwrap_or_default());
    let mut below = names.skip_while(|name| *name != "src").skip(1);
    (below.next().unwrap_or_default(), below.next().unwrap_or_default())
}

pub(super) fn is_in_src(path: &RelPath) -> bool {
    path.is_below_any(&["src"])
}

pub(super) fn is_build_output(path: &RelPath) -> bool {
    path.as_path().iter().take_while(|name| *name != "src").any(|name| name == "target")
}

pub(super) fn is_source_file(path: &RelPath) -> bool {
    SOURCES.contains(&path.extension()) && !is_build_output(path)
}

/// Surefire's default names.
pub(super) fn is_test_class(name: &str) -> bool {
    name.starts_with("Test") || ["Test", "Tests", "TestCase"].iter().any(|end| name.ends_with(end))
}

/// Whether it is compiled with the tests.
pub(super) fn is_test_source(path: &RelPath) -> bool {
    is_source_file(path)
        && match source_set(path) {
            ("test", folder) => folder != "resources",
            ("main" | "it", _) => false,
            _ => path.is_below_any(TEST_FOLDERS),
        }
}

pub(super) fn is_test_file(path: &RelPath) -> bool {
    is_test_source(path) && is_test_class(&stem(path))
}

/// `None` leaves it to the contract.
pub(super) fn belongs_to_the_tests(path: &RelPath) -> Option<bool> {
    match source_set(path) {
        ("test", _) => Some(true),
        // A package of the product may be called `test`.
        ("main", _) if path.is_below_any(TEST_FOLDERS) => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_among_the_tests_makes_a_test_file() {
        for (path, is_test, belongs) in [
            ("core/src/test/java/a/CartTest.java", true, Some(true)),
            ("src/test/java/target/CartTest.java", true, Some(true)),
            ("src/test/java/a/CartIT.java", false, Some(true)),
            ("src/test/resources/CartTest.java", false, Some(true)),
            ("src/main/java/a/test/AbTest.java", false, Some(false)),
            ("test/a/CartTest.java", true, None),
            ("target/test/CartTest.java", false, None),
        ] {
            let path = RelPath::new(path).unwrap();
            assert_eq!(
                (is_test_file(&path), belongs_to_the_tests(&path)),
                (is_test, belongs),
                "{path}"
            );
        }
    }
}
