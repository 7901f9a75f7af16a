//! What `gate init` tries in a project that Maven or Gradle builds.

use crate::suggesting::{functions, suite, suite_by_command};
use gate_contract::{Runner, Tests};
use gate_ecosystem::{BreakableFunction, ProjectFolder, ProjectKind, Suggestions};
use gate_snapshot::{RelPath, Tree};
use regex::Regex;
use std::sync::LazyLock;

pub(super) const SUGGESTIONS: Suggestions = Suggestions {
    kinds: &[ProjectKind {
        name: "jvm",
        marks: &[
            "pom.xml",
            "build.gradle",
            "build.gradle.kts",
            "settings.gradle",
            "settings.gradle.kts",
        ],
        spans_subfolders: true,
        has_tests,
        sources: &[(&["java", "kt"], functions)],
        usual_suites,
        ..ProjectKind::NONE
    }],
    ..Suggestions::NONE
};

fn has_tests(_tree: &dyn Tree, path: &RelPath) -> bool {
    matches!(path.extension(), "java" | "kt" | "groovy" | "scala") && path.is_below_any(&["test"])
}

fn usual_suites(project: &ProjectFolder<'_>) -> Vec<Tests> {
    let mut suites = Vec::new();
    if project.has("pom.xml") {
        suites.push(suite(Runner::Maven, Vec::new()));
    }
    if project.files().any(|path| path.name().starts_with("build.gradle")) {
        let programs = project.has("gradlew").then_some("./gradlew").into_iter().chain(["gradle"]);
        let report = "**/build/test-results/**/*.xml".parse().ok();
        suites.extend(programs.map(|program| Tests {
            report: report.clone(),
            ..suite_by_command(
                Runner::Junit,
                format!("{program} --offline --no-daemon --continue cleanTest test"),
            )
        }));
    }
    suites
}

fn functions(path: &RelPath, text: &str) -> Vec<BreakableFunction> {
    // A constructor has no return type, and must call its parent's first.
    static JAVA: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^\s*(?:public|protected|private|static) [\w<>\[\],.? ]+ ([a-z]\w*)\([^{};]*\)[\w ,.]*\s*\{").unwrap()
    });
    static KOTLIN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\bfun (\w+)\([^{}=]*\{").unwrap());
    if path.extension() == "kt" {
        return functions::starting_with(&KOTLIN, text, " if (true) error(\"broken on purpose\");");
    }
    functions::starting_with(
        &JAVA,
        text,
        " if (true) throw new IllegalStateException(\"broken on purpose\");",
    )
}
