//! In Gradle's scripts, what speaks of tests, checks or tasks that exist already.

use crate::shared::statements;
use crate::shared::statements::{mentions, split_at_top_level};
use gate_ecosystem::{BuildTool, Claim, Revision, Strictness};
use gate_snapshot::RelPath;

const STEERING_WORDS: &[&str] = &[
    "test",
    "tests",
    "testing",
    "junit",
    "check",
    "sets",
    "enabled",
    "failures",
    "excluded",
    "parameter",
    "from",
    "evaluate",
    "graph",
    "checkstyle",
    "spotless",
    "spotbugs",
    "detekt",
    "pmd",
    "jacoco",
    "ktlint",
    "lint",
];
const FOR_DEPENDENCIES: &[&str] =
    &["dependencies", "repositories", "plugins", "buildscript", "import", "ext"];
/// Blocks that hold the statements of other projects.
const FOR_PROJECTS: &[&str] = &["subprojects", "allprojects", "project", "configure"];

pub(super) const GRADLE: BuildTool = BuildTool { programs: &["gradle", "gradlew"], claim };

fn claim(path: &RelPath, role: &str) -> Option<Claim<'static>> {
    let name = path.name();
    if path.is_below_any(&["buildSrc", "build-logic"]) || name == "gradle-wrapper.jar" {
        return Some(Claim::whole(Strictness::Reported, role));
    }
    let is_a_script =
        name.ends_with(".gradle") || name.ends_with(".gradle.kts") || name == "gradle.properties";
    is_a_script.then(|| Claim::sections(Strictness::Reported, role, restore))
}

fn restore(revision: &Revision<'_>) -> Option<String> {
    let steers = |text: &str| {
        let is_version =
            heading(text).to_lowercase().contains("version") && text.lines().count() == 1;
        let is_comment =
            ["//", "/*", "*", "#"].iter().any(|start| text.trim_start().starts_with(start));
        let is_free = FOR_DEPENDENCIES.contains(&first_word(text)) || is_version || is_comment;
        !is_free && mentions(text, STEERING_WORDS)
    };
    statements::restore(revision, &split(revision.old), &split(revision.new), steers, heading)
}

fn first_word(text: &str) -> &str {
    text.trim_start().split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default()
}

fn heading(text: &str) -> String {
    text.split(['{', '=', '\n']).next().unwrap_or_default().trim().to_owned()
}

fn split(text: &str) -> Vec<&str> {
    let mut depth = 0;
    split_at_top_level(text, |line| {
        if depth > 0 || !FOR_PROJECTS.contains(&first_word(line)) {
            depth +=
                line.matches(['{', '(']).count() as i32 - line.matches(['}', ')']).count() as i32;
            depth = depth.max(0);
        }
        depth
    })
}
