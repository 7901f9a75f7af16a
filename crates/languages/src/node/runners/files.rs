//! What JavaScript's runners have in common in how they name and configure their files.

use super::events;
use crate::node::syntax::is_script;
use crate::node::{manifest, syntax};
use crate::shared::sections::restore_json;
use gate_ecosystem::{Declared, Steering, is_named_for_tests, text_of};
use gate_snapshot::{RelPath, Tree};
use regex::Regex;
use std::sync::LazyLock;

/// Settings whose values are files that run with the tests.
const HOOK_SETTINGS: &[&str] = &[
    "setupFiles",
    "setupFilesAfterEnv",
    "globalSetup",
    "globalTeardown",
    "testEnvironment",
    "snapshotSerializers",
    "snapshotResolver",
    "resolver",
    "testSequencer",
    "preset",
];
pub(super) const TEST_SCRIPTS: [&[&str]; 3] =
    [&["scripts", "test"], &["scripts", "pretest"], &["scripts", "posttest"]];

pub(super) fn is_named_as_test(path: &RelPath) -> bool {
    is_script(path)
        && matches!(path.name().rsplit('.').nth(1), Some("test" | "spec"))
        && path.name().matches('.').count() > 1
}

/// Tests sit beside the code, and mocks and snapshots beside them.
pub(super) fn claims(path: &RelPath) -> Option<bool> {
    (is_named_as_test(path) || path.is_below_any(&["__tests__", "__mocks__", "__snapshots__"]))
        .then_some(true)
}

/// Not so source with tests inside it, nor source that is reported because a linter runs under jest.
pub(super) fn has_only_tests(tree: &dyn Tree, path: &RelPath) -> bool {
    let text = text_of(tree, path);
    !text.contains("import.meta.vitest")
        && (calls_a_test_function(&text) || is_named_for_tests(&path.to_string()))
}

pub(super) fn calls_a_test_function(text: &str) -> bool {
    static CALL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(^|[^.\w])(test|it|describe|expect)[.(]").unwrap());
    CALL.is_match(text)
}

/// Whether the package in `folder`, or a workspace around it, does.
pub(in crate::node) fn depends_on(tree: &dyn Tree, folder: &RelPath, package: &str) -> bool {
    [folder.clone()].into_iter().chain(folder.folders()).any(|folder| {
        let fields = manifest::read(tree, &folder);
        ["devDependencies", "dependencies"].iter().any(|kind| !fields[kind][package].is_null())
    })
}

/// Whether the file is `STEM.EXTENSION`, for one of `stems` and any extension that a configuration can have.
pub(super) fn is_configuration(path: &RelPath, stems: &[&str]) -> bool {
    let name = path.name();
    stems.iter().any(|stem| {
        name == *stem
            || name.strip_suffix(path.extension()) == Some(&format!("{stem}."))
                && (is_script(path) || path.extension() == "json")
    })
}

/// For a command of the project's own, which may start any test runner, also one that the gate can't start itself.
pub(crate) fn steering_of_any_runner(path: &RelPath) -> Option<Steering> {
    const KEYS: &[&[&str]] =
        &[&["jest"], &["babel"], &["mocha"], &["ava"], &["tap"], &["nyc"], &["c8"]];
    const SETTINGS: &[&str] =
        &["ava.config", ".taprc", ".nycrc", "nyc.config", ".c8rc", "karma.conf"];
    let settings = Steering::below("configures the test runner");
    if path.name() == manifest::MANIFEST {
        return settings.only_in(|file| restore_json(file, &[&TEST_SCRIPTS[..], KEYS].concat()));
    }
    is_configuration(path, SETTINGS).then_some(settings)
}

/// The set-up files that the runner's configurations name, and the modules that those configurations import.
pub(super) fn configured_files(
    tree: &dyn Tree,
    steering: impl Fn(&RelPath) -> Option<Steering>,
) -> Vec<RelPath> {
    let mut files = Vec::new();
    let is_in_force = |path: &&RelPath| {
        steering(path)
            .is_some_and(|steering| steering.unless.is_none_or(|unless| !unless(tree, path)))
    };
    for configuration in tree.manifest().paths().filter(is_in_force) {
        let text = text_of(tree, configuration);
        let values = HOOK_SETTINGS
            .iter()
            .flat_map(|setting| {
                text.match_indices(setting).map(|(at, _)| &text[at + setting.len()..])
            })
            .filter_map(|rest| {
                let value =
                    rest.trim_start_matches(['"', '\'', ' ']).strip_prefix(':')?.trim_start();
                value.split(if value.starts_with('[') { ']' } else { '\n' }).next()
            });
        let named = values.flat_map(|value| value.split(['"', '\'', '`']).skip(1).step_by(2));
        files.extend(named.filter_map(|name| {
            syntax::resolve(tree, configuration, name.trim_start_matches("<rootDir>/"))
        }));
        // A configuration may take a constant from the project's own code, which the task must stay free to change.
        let imported = syntax::local_imports(tree, configuration);
        files.extend(imported.into_iter().filter(|path| !path.is_below_any(&["src", "lib"])));
    }
    // What those import may be the code under test, so only its name or its place can tell.
    let is_for_tests = |path: &RelPath| {
        is_named_for_tests(&path.to_string())
            || ["mock", "setup", "stub"]
                .iter()
                .any(|word| path.to_string().to_lowercase().contains(word))
                && !path.is_below_any(&["src", "lib"])
    };
    let imported: Vec<RelPath> = files
        .iter()
        .flat_map(|file| {
            let is_beside = move |path: &RelPath| {
                path.parent() == file.parent()
                    && path.folders().count() > 1
                    && !path.is_below_any(&["src", "lib"])
            };
            syntax::local_imports(tree, file)
                .into_iter()
                .filter(move |path| is_for_tests(path) || is_beside(path))
        })
        .collect();
    files.extend(imported);
    files.retain(|path| is_script(path) && steering(path).is_none());
    files
}

pub(super) fn declared_tests(tree: &dyn Tree, path: &RelPath) -> Vec<Declared> {
    let text = text_of(tree, path);
    let declared = syntax::declared_tests(path, &text).into_iter();
    declared
        .map(|(titles, may_skip)| Declared { name: events::identity(&titles, &text), may_skip })
        .collect()
}
