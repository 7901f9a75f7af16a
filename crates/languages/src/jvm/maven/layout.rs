//! What a file's place says, in Maven's usual layout.

use gate_ecosystem::{TEST_FOLDERS, stem};
use gate_snapshot::RelPath;

const SOURCES: &[&str] = &["java", "kt", "scala", "groovy"];

const SOURCE_SETS: &[&str] = &["main", "test", "it"];
/// How the names of what Maven puts in `target` start.
const IN_TARGET: &[&str] = &["classes", "test-", "generated-", "maven-", "surefire", "failsafe"];

/// The names of the folders above a module's `src`, and the names below it. Modules may themselves be in a `src`.
fn split_at_src(path: &RelPath) -> (Vec<&str>, Vec<&str>) {
    let mut above: Vec<&str> = path.as_path().iter().filter_map(|name| name.to_str()).collect();
    let src = above.windows(2).position(|it| it[0] == "src" && SOURCE_SETS.contains(&it[1]));
    let below = src.map(|index| above.drain(index..).skip(1).collect());
    (above, below.unwrap_or_default())
}

/// The folder below a module's `src`, such as `main` or `test`, and the one below that.
fn source_set(path: &RelPath) -> (&str, &str) {
    let mut below = split_at_src(path).1.into_iter();
    (below.next().unwrap_or_default(), below.next().unwrap_or_default())
}

pub(super) fn is_in_a_source_set(path: &RelPath) -> bool {
    !source_set(path).0.is_empty()
}

pub(super) fn is_build_output(path: &RelPath) -> bool {
    let above = split_at_src(path).0;
    let Some(target) = above.iter().position(|name| *name == "target") else { return false };
    // Where the sources are right in `src`, it may be a package's name.
    let is_mavens = |name: &&str| IN_TARGET.iter().any(|start| name.starts_with(start));
    !above[..target].contains(&"src") || above.get(target + 1).is_some_and(is_mavens)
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
            ("src/app/src/test/java/a/CartTest.java", true, Some(true)),
            ("src/app/src/main/java/a/test/AbTest.java", false, Some(false)),
            ("src/app/target/test-classes/test/CartTest.java", false, None),
            ("src/a/target/test/CartTest.java", true, None),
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
