//! What the name of a file or a folder says about tests. Only whole words count, so `checkout` is no check.

/// Folders whose every file belongs to the tests.
pub const TEST_FOLDERS: &[&str] =
    &["tests", "test", "__tests__", "__mocks__", "__snapshots__", "__fixtures__", "testdata"];
/// Where projects keep files that are broken on purpose.
pub const SAMPLE_FOLDERS: &[&str] =
    &["fixtures", "__fixtures__", "testdata", "test_data", "templates"];

const TEST_WORDS: &[&str] = &[
    "test",
    "tests",
    "spec",
    "specs",
    "e2e",
    "fixture",
    "fixtures",
    "testdata",
    "testsuite",
    "testcases",
    "unittest",
    "unittests",
    "testutil",
    "testutils",
    "testhelpers",
    "conftest",
    "runtests",
    "selftest",
    "selftests",
];
/// Products use these words too, as in `unit-converter` or `src/checks`, so they count only alone and outside the code.
const AMBIGUOUS_WORDS: &[&str] =
    &["check", "checks", "integration", "unit", "acceptance", "suite", "suites", "testing"];
const CODE_FOLDERS: &[&str] =
    &["src", "lib", "app", "apps", "packages", "crates", "pkg", "internal"];

/// In lower case, and also parted where a capital follows a small letter.
pub fn words_of(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for character in text.chars() {
        if previous.is_lowercase() && character.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(character);
        previous = character;
    }
    spaced
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

/// Whether the file or folder at `path`, or a folder around it, is named for tests.
pub fn is_named_for_tests(path: &str) -> bool {
    let mut is_in_code = false;
    for name in path.split('/') {
        let stem = name.split('.').next().unwrap_or_default().to_lowercase();
        let has_test_word = words_of(name).iter().any(|word| TEST_WORDS.contains(&word.as_str()));
        if has_test_word || !is_in_code && AMBIGUOUS_WORDS.contains(&stem.as_str()) {
            return true;
        }
        is_in_code |= CODE_FOLDERS.contains(&name);
    }
    false
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_whole_words_name_tests() {
        for name in [
            "tests",
            "api_tests/a.py",
            "src/__tests__",
            "src/integrationTest",
            "e2e-web",
            "checks",
            "ci/check.sh",
        ] {
            assert!(super::is_named_for_tests(name), "{name}");
        }
        let others = "packages/checkout community inspector contest latest.js attestation special integrations \
                      unit-converter health-check src/checks packages/unit";
        for name in others.split_whitespace() {
            assert!(!super::is_named_for_tests(name), "{name}");
        }
    }
}
