//! What `gate init` tries in a project of Node's.

mod functions;
mod scripts;
mod suites;

use super::manifest::MANIFEST;
use super::syntax::{EXTENSIONS, is_script};
use gate_ecosystem::{ProjectFolder, ProjectKind, SuggestedCheck, Suggestions, words_of};
use gate_snapshot::{RelPath, Tree};

pub(super) const SUGGESTIONS: Suggestions = Suggestions {
    kinds: &[ProjectKind {
        name: "node",
        marks: &[MANIFEST],
        has_tests,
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

/// Tests that drive a browser need the running application, which is a job for `[integration]`.
fn has_tests(tree: &dyn Tree, path: &RelPath) -> bool {
    let is_named =
        words_of(&path.name()).iter().any(|word| matches!(&**word, "test" | "tests" | "spec"));
    if !is_script(path) || !is_named && !path.is_below_any(&["test", "tests", "__tests__", "spec"])
    {
        return false;
    }
    let text = tree.text_or_empty(path);
    let drives_a_browser =
        text.contains("@playwright/test") || path.is_below_any(&["cypress", "e2e"]);
    !drives_a_browser
        && ["test(", "it(", "describe(", "assert", "expect("].iter().any(|call| text.contains(call))
}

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
