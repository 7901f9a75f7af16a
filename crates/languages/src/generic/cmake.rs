//! In CMake's files, what speaks of tests or switches assertions off.

use crate::shared::statements;
use crate::shared::statements::{mentions, split_at_top_level};
use gate_ecosystem::{BuildTool, Claim, Revision, Strictness, is_named_for_tests};
use gate_snapshot::RelPath;
use regex::Regex;
use std::collections::BTreeSet;
use std::sync::LazyLock;

const STEERING_WORDS: &[&str] =
    &["test", "tests", "testing", "ctest", "gtest", "ndebug", "dndebug", "return"];
const BLOCKS: &[&str] = &["if", "foreach", "while", "function", "macro", "block"];
/// These give a target what its code depends on.
const FOR_DEPENDENCIES: &[&str] = &[
    "find_package",
    "target_link_libraries",
    "target_include_directories",
    "pkg_check_modules",
    "project",
];

static COMMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?m)("(?:[^"\\]|\\.)*")|#.*$"#).unwrap());
static COMMAND: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^\s*(\w+)\s*\(\s*([^)]*)").unwrap());

pub(super) const CMAKE: BuildTool = BuildTool { programs: &["cmake", "ctest"], claim };

fn claim(path: &RelPath, role: &str) -> Option<Claim<'static>> {
    let name = path.name();
    if matches!(&*name, "CMakePresets.json" | "CMakeUserPresets.json") || name.starts_with("CTest")
    {
        return Some(Claim::whole(Strictness::Reported, role));
    }
    let is_a_script = name == "CMakeLists.txt" || path.extension() == "cmake";
    is_a_script.then(|| Claim::sections(Strictness::Reported, role, restore))
}

fn restore(revision: &Revision<'_>) -> Option<String> {
    let (old_text, new_text) =
        (COMMENT.replace_all(revision.old, "$1"), COMMENT.replace_all(revision.new, "$1"));
    let is_among_tests = is_named_for_tests(&revision.path.to_string());
    let (old_targets, targets) =
        (test_targets(&old_text), test_targets(&format!("{old_text}\n{new_text}")));
    let steers = |text: &str| {
        let Some((command, arguments)) = commands(text).next() else { return false };
        let subject = arguments.first().copied().unwrap_or_default();
        let is_new_test = targets.contains(subject) && !old_targets.contains(subject);
        if FOR_DEPENDENCIES.contains(&command.as_str()) && !is_new_test && !is_among_tests {
            return false;
        }
        let only_adds_sources = command == "target_sources"
            && arguments.len() > 2
            && statements::are_sources(revision, &arguments[2..].join(" "));
        let is_about_tests = mentions(text, STEERING_WORDS) || text.contains("CMAKE_BUILD_TYPE");
        is_among_tests
            || is_new_test
            || !only_adds_sources && (is_about_tests || targets.contains(subject))
    };
    let heading = |text: &str| {
        commands(text)
            .next()
            .map(|(command, arguments)| format!("{command} {:?}", arguments.first()))
            .unwrap_or_default()
    };
    // The statements of an `if` that both versions have are each judged by themselves.
    let is_open = &|line: &str| {
        let is_in = |text: &str| text.lines().any(|other| other.trim() == line.trim());
        is_in(&old_text) && is_in(&new_text) && !mentions(line, STEERING_WORDS)
    };
    let revision = &Revision { old: &old_text, new: &new_text, ..*revision };
    statements::restore(
        revision,
        &split(&old_text, is_open),
        &split(&new_text, is_open),
        steers,
        heading,
    )
}

/// Each command, in lower case, with its arguments.
fn commands(text: &str) -> impl Iterator<Item = (String, Vec<&str>)> {
    COMMAND.captures_iter(text).map(|found| {
        let (_, [command, arguments]) = found.extract();
        (
            command.to_lowercase(),
            arguments.split_whitespace().map(|word| word.trim_matches('"')).collect(),
        )
    })
}

/// The programs that tests run, and those that are built from tests.
fn test_targets(text: &str) -> BTreeSet<String> {
    let mut targets = BTreeSet::new();
    for (command, arguments) in commands(text) {
        if command == "add_test" {
            targets.extend(arguments.iter().map(|argument| (*argument).to_owned()));
        } else if command == "add_executable" && mentions(&arguments.join(" "), STEERING_WORDS) {
            targets.extend(arguments.first().map(|name| (*name).to_owned()));
        }
    }
    targets
}

/// A block, such as from `foreach` to `endforeach`, is one statement, but for an `if` whose first line `is_open` picks.
fn split<'a>(text: &'a str, is_open: &dyn Fn(&str) -> bool) -> Vec<&'a str> {
    let (mut blocks, mut parentheses) = (0, 0);
    split_at_top_level(text, |line| {
        if let Some((command, _)) = commands(line).next() {
            let is_transparent = blocks == 0 && command == "if" && is_open(line);
            blocks += i32::from(BLOCKS.contains(&command.as_str()) && !is_transparent);
            blocks -= i32::from(
                blocks > 0
                    && command.strip_prefix("end").is_some_and(|block| BLOCKS.contains(&block)),
            );
        }
        parentheses += line.matches('(').count() as i32 - line.matches(')').count() as i32;
        blocks + parentheses
    })
}
