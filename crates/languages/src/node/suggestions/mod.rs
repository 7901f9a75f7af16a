//! What `gate init` tries in a project of Node's.

mod functions;
mod scripts;
mod suites;

use super::manifest::MANIFEST;
use super::syntax::EXTENSIONS;
use gate_ecosystem::{ProjectFolder, ProjectKind, SuggestedCheck, Suggestions};

pub(super) const SUGGESTIONS: Suggestions = Suggestions {
    kinds: &[ProjectKind {
        name: "node",
        marks: &[MANIFEST],
        has_tests: suites::has_tests,
        sources: &[(EXTENSIONS, functions::find)],
        suites_for: suites::for_call,
        usual_suites: suites::usual,
        builds: scripts::builds,
        migrations: scripts::migrations,
        checks,
        ..ProjectKind::NONE
    }],
    scripts: scripts::find,
    ..Suggestions::NONE
};

fn checks(project: &ProjectFolder<'_>) -> Vec<SuggestedCheck> {
    if !project.has("tsconfig.json") || !project.has_installed("node_modules/.bin/tsc") {
        return Vec::new();
    }
    let compiler =
        if project.has_installed("node_modules/.bin/vue-tsc") { "vue-tsc" } else { "tsc" };
    // Such a file only lists other projects, which a plain run does not look at.
    let options = if project.text("tsconfig.json").contains("\"references\"") {
        "--build"
    } else {
        "--noEmit"
    };
    vec![SuggestedCheck { name: "types", command: format!("{compiler} {options}") }]
}
