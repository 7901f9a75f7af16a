//! What `gate init` tries in a project of Rust's.

use super::cargo::Cargo;
use crate::suggesting::calls::{Needless, ToolCall};
use crate::suggesting::{functions, suite};
use gate_contract::{Runner, Tests};
use gate_ecosystem::{Invocation, ProjectFolder, ProjectKind, Suggestions, TestRunner};

pub(super) const SUGGESTIONS: Suggestions = Suggestions {
    kinds: &[ProjectKind {
        name: "rust",
        marks: &["Cargo.toml"],
        spans_subfolders: true,
        has_tests: |tree, path| Cargo.looks_like_tests(tree, path),
        sources: &[(&["rs"], functions::in_rust)],
        suites_for,
        usual_suites: |project| {
            Vec::from_iter(project.has("Cargo.toml").then(|| suite(Runner::Cargo, Vec::new())))
        },
        ..ProjectKind::NONE
    }],
    ..Suggestions::NONE
};

const NEEDLESS: Needless = Needless {
    flags: "test nextest run -v* --verbose -q --quiet --no-fail-fast --nocapture --no-capture --show-output",
    with_a_value: "--color --message-format --profile --target",
};

fn suites_for(_project: &ProjectFolder<'_>, call: &Invocation) -> Vec<Tests> {
    let Some(cargo) = ToolCall::of(call, "cargo") else { return Vec::new() };
    let runs_tests =
        cargo.arguments.first().is_some_and(|word| word == "test" || word == "nextest");
    if !runs_tests || cargo.has("--no-run") || cargo.has("--ignored") {
        return Vec::new();
    }
    let mut arguments = cargo.arguments_without(&NEEDLESS);
    arguments.pop_if(|word| word == "--");
    vec![suite(Runner::Cargo, arguments)]
}
