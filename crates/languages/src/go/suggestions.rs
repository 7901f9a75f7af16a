//! What `gate init` tries in a project of Go's.

use crate::suggesting::calls::{Needless, ToolCall, line_of};
use crate::suggesting::{functions, suite, suite_by_command};
use gate_contract::{Runner, Tests};
use gate_ecosystem::{BreakableFunction, Invocation, ProjectFolder, ProjectKind, Suggestions};
use gate_snapshot::RelPath;
use regex::Regex;
use std::sync::LazyLock;

pub(super) const SUGGESTIONS: Suggestions = Suggestions {
    kinds: &[ProjectKind {
        name: "go",
        marks: &["go.mod"],
        has_tests: |_, path| super::test_files::is_test_file(path),
        sources: &[(&["go"], functions)],
        suites_for,
        usual_suites: |project| {
            if project.has("go.mod") { with_arguments(Vec::new()) } else { Vec::new() }
        },
        ..ProjectKind::NONE
    }],
    ..Suggestions::NONE
};

const NEEDLESS: Needless = Needless {
    flags: "test -v -json -cover -failfast ./...",
    with_a_value: "-cover* --cover* -count -shuffle",
};

fn suites_for(_project: &ProjectFolder<'_>, call: &Invocation) -> Vec<Tests> {
    let Some(go) = ToolCall::of(call, "go") else { return Vec::new() };
    let is_for_other_uses =
        |word: &String| word.starts_with("-bench") || word.starts_with("-fuzz") || word == "-c";
    if go.arguments.first().is_none_or(|word| word != "test")
        || go.arguments.iter().any(is_for_other_uses)
    {
        return Vec::new();
    }
    let mut arguments = go.arguments_without(&NEEDLESS);
    // Packages that are named by their import paths are among all those of the module.
    arguments.retain(|word| {
        word.starts_with(['.', '-'])
            || !word.split('/').next().is_some_and(|host| host.contains('.') && host != word)
    });
    with_arguments(arguments)
}

fn with_arguments(arguments: Vec<String>) -> Vec<Tests> {
    let names_packages = arguments.iter().any(|word| word.starts_with('.'));
    let line = line_of("go test", &arguments) + if names_packages { "" } else { " ./..." };
    vec![suite(Runner::Go, arguments), suite_by_command(Runner::Command, line)]
}

fn functions(_path: &RelPath, text: &str) -> Vec<BreakableFunction> {
    static HEAD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^func (?:\([^)]*\) )?(\w+).*? \{").unwrap());
    functions::starting_with(&HEAD, text, " if true { panic(\"broken on purpose\") };")
}
