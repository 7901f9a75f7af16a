//! JavaScript and TypeScript, with Node's test runners and eslint.

mod build_output;
mod commands;
mod copies;
mod downloads;
mod eslint;
mod files;
mod manifest;
mod modules;
mod node_modules;
mod package_folders;
mod package_scripts;
pub(crate) mod runners;
mod suggestions;
mod syntax;
mod syntax_check;
mod tools;

use gate_ecosystem::{CommentMarks, Language, Layout, SuppressionComments, Syntax};
use gate_exec::{Installer, Toolchain};
use manifest::MANIFEST;

const SCRIPT: Syntax = Syntax {
    parser: Some(syntax::first_error),
    find_comments: Some(syntax::comments),
    imports: Some(syntax::local_imports),
    shapes: syntax::shapes,
    ..Syntax::new(syntax::EXTENSIONS, CommentMarks::SLASHES)
};

pub(crate) static NODE: Language = Language {
    // Node itself can read only the first.
    syntaxes: &[
        Syntax { endings: &["js", "mjs", "cjs"], tool: Some(syntax_check::TOOL), ..SCRIPT },
        SCRIPT,
    ],
    suppression_comments: SuppressionComments {
        for_a_line: &[
            "eslint-disable-line",
            "eslint-disable-next-line",
            "@ts-ignore",
            "@ts-expect-error",
            "istanbulignore",
        ],
        for_many_lines: &["eslint-disable", "@ts-nocheck"],
        settings: &["eslint", "eslint-env", "global", "globals"],
    },
    linters: &[eslint::ESLINT],
    test_runners: &[&runners::Node, &runners::Jest, &runners::Vitest, &runners::Mocha],
    toolchain: Toolchain {
        compilers: &["node"],
        launchers: &["npx", "bunx", "cross-env", "c8", "nyc"],
        how_to_install: &[("node", "Install it with `apt-get install nodejs`")],
        project_files: &[MANIFEST],
        files: files::FILES,
        installation_marks: &["include/node"],
        downloads: downloads::shown,
        watched: |folder, _| {
            if folder.ends_with("node_modules") { vec![(folder.to_owned(), 1)] } else { Vec::new() }
        },
        find: Some(tools::find),
        search_variables: &["COREPACK_HOME", "YARN_GLOBAL_FOLDER", "YARN_CACHE_FOLDER"],
        packages: Some(node_modules::PACKAGES),
        installer: Installer {
            lock_files: &[
                ".npmrc",
                ".yarnrc",
                ".yarnrc.yml",
                MANIFEST,
                "package-lock.json",
                "npm-shrinkwrap.json",
                "yarn.lock",
                "pnpm-lock.yaml",
                "pnpm-workspace.yaml",
            ],
            is_other_lock_file: |path| {
                path.extension() == "patch" && path.is_below_any(&["patches"])
            },
            registry_variables: &["NPM_CONFIG_", "YARN_", "COREPACK_"],
            ..Installer::NONE
        },
        ..Toolchain::NONE
    },
    layout: Layout {
        manifests: &[MANIFEST],
        is_entry_point: manifest::is_entry_point,
        test_script: manifest::test_script,
        ..Layout::NONE
    },
    commands: commands::COMMANDS,
    task_readers: &[|| Box::new(package_scripts::PackageScripts::default())],
    checkers: commands::CHECKERS,
    build_output: &[build_output::BUILD_OUTPUT],
    failure_signs: modules::FAILURE_SIGNS,
    suggestions: suggestions::SUGGESTIONS,
    ..Language::NONE
};
