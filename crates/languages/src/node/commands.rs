//! What a command line says that runs Node or one of its test runners.

use super::manifest::MANIFEST;
use super::runners::{Jest, Node};
use super::syntax;
use crate::shared::sections::restore_json;
use gate_ecosystem::TestRunner;
use gate_ecosystem::{Checkers, CommandRules, Invocation, RestoreSections};

/// Programs that take the files and folders of tests to run.
const TEST_PROGRAMS: &[&str] = &["jest", "vitest", "mocha", "_mocha", "ava", "tap", "tape"];

pub(super) const COMMANDS: CommandRules = CommandRules {
    is_interpreter: |program| matches!(program, "node" | "tsx" | "ts-node" | "deno" | "bun"),
    tool: packaged_program,
    test_targets,
    is_test_file: |path| Node.is_test_file(path) || Jest.is_test_file(path),
    loading_options: &[
        "--require",
        "-r",
        "--import",
        "--loader",
        "--project",
        "-p",
        "--ignore-path",
        "--setupFiles",
        "--setupFilesAfterEnv",
        "--globalSetup",
    ],
    options_with_a_value: &[
        "--test-reporter",
        "--test-reporter-destination",
        "--reporter",
        "-R",
        "--ui",
        "--grep",
        "--extension",
        "--exclude",
    ],
    usual_test_commands: &["npm test"],
    ..CommandRules::NONE
};

pub(super) const CHECKERS: Checkers = Checkers {
    names: "ava biome commitlint cspell cypress eslint knip markdownlint mocha oxlint playwright prettier stylelint tsc xo",
    other_commands: &[("vue-tsc", "tsc"), ("tsgo", "tsc"), ("markdownlint-cli2", "markdownlint")],
    is_settings_file: |checker, name| match checker {
        "tsc" => Some(name.starts_with("tsconfig") && name.ends_with(".json")),
        "prettier" if name == ".editorconfig" => Some(true),
        _ => None,
    },
    shared_files: &[MANIFEST],
    sections,
    imports_of_settings: syntax::local_imports,
};

/// A package's program that node is given.
fn packaged_program(invocation: &Invocation) -> Option<&str> {
    if invocation.name() != "node" {
        return None;
    }
    let script = invocation.operands().next().filter(|script| script.contains("node_modules/"))?;
    script.rsplit('/').next()?.split('.').next()
}

fn test_targets(invocation: &Invocation) -> Option<Vec<String>> {
    if !TEST_PROGRAMS.contains(&invocation.tool()) && !Node.is_started_by(invocation) {
        return None;
    }
    Some(
        invocation
            .operands_as_tests()
            .into_iter()
            .filter(|target| !target.contains("node_modules/"))
            .collect(),
    )
}

fn sections(checker: &'static str, name: &str) -> Option<RestoreSections<'static>> {
    if name != MANIFEST {
        return None;
    }
    Some(Box::new(move |file| {
        restore_json(
            file,
            &[&[checker], &[&format!("{checker}Config")], &[&format!("{checker}Ignore")]],
        )
    }))
}
