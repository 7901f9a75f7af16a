//! What the gate reads from Go's source and module files.

use gate_ecosystem::{CommentMarks, Revision, text_of};
use gate_snapshot::{RelPath, Tree};

const SYSTEMS: &[&str] = &[
    "windows", "darwin", "freebsd", "openbsd", "netbsd", "plan9", "solaris", "js", "wasm", "arm",
    "arm64", "amd64", "386",
];

/// The names of the tests, examples and fuzz targets in a file.
pub(super) fn functions(text: &str) -> Vec<String> {
    let code = CommentMarks::SLASHES.remove(text);
    let names = code
        .lines()
        .filter_map(|line| Some(line.strip_prefix("func ")?.split_once('(')?.0.to_owned()));
    names
        .filter(|name| {
            ["Test", "Example", "Fuzz"]
                .iter()
                .filter_map(|kind| name.strip_prefix(kind))
                .any(|rest| !rest.starts_with(char::is_lowercase))
        })
        .collect()
}

/// Those of them that run on any machine.
pub(super) fn sure_tests(path: &RelPath, text: &str) -> Vec<String> {
    let mut names = functions(text);
    names.retain(|name| {
        name.starts_with("Test") && name != "TestMain" && is_always_built(path, text)
    });
    names
}

/// False for a file that a build constraint, or its name or place, may leave out.
pub(super) fn is_always_built(path: &RelPath, text: &str) -> bool {
    let is_hidden =
        path.as_path().iter().any(|part| matches!(part.as_encoded_bytes(), [b'_' | b'.', ..]));
    let is_for_one_system =
        SYSTEMS.iter().any(|system| path.name().ends_with(&format!("_{system}_test.go")));
    !is_hidden && !is_for_one_system && !text.contains("//go:build") && !text.contains("// +build")
}

/// The first word of each `name WORD` line, and of each line of a `name ( … )` block.
pub(super) fn directive<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    let mut is_in_block = false;
    text.lines().filter_map(move |line| {
        let mut words = line.split_whitespace().take_while(|word| !word.starts_with("//"));
        let word = if is_in_block {
            words.next()?
        } else {
            words.next().filter(|first| *first == name).and(words.next())?
        };
        is_in_block = word == "(" || is_in_block && word != ")";
        (word != "(" && word != ")").then(|| word.trim_matches('"'))
    })
}

/// The folders of the modules that are tested.
pub(super) fn modules(tree: &dyn Tree) -> Vec<RelPath> {
    let used: Vec<RelPath> =
        directive(&text_of(tree, "go.work"), "use").filter_map(RelPath::new).collect();
    if used.is_empty() { vec![RelPath::default()] } else { used }
}

/// The folder of the package with this import path.
pub(super) fn folder_of(tree: &dyn Tree, package: &str) -> RelPath {
    let inside = |module: RelPath| {
        let manifest = text_of(tree, module.child("go.mod"));
        let rest = package
            .strip_prefix(directive(&manifest, "module").next()?)
            .filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
        Some((rest.len(), module.resolve(rest.trim_start_matches('/'))?))
    };
    modules(tree).into_iter().filter_map(inside).min().map(|(_, folder)| folder).unwrap_or_default()
}

/// A `replace` is free, unless it swaps a module that only the tests import, such as their assertions.
pub(super) fn restore_replacements(revision: &Revision<'_>) -> Option<String> {
    let is_imported_by = |module: &str, tests: bool| {
        let files =
            revision.baseline.manifest().paths().filter(|path| {
                path.extension() == "go" && path.name().ends_with("_test.go") == tests
            });
        files
            .into_iter()
            .any(|path| text_of(revision.baseline, path).contains(&format!("\"{module}")))
    };
    let swaps_test_module = |line: &&str| {
        let module = line
            .split_once("=>")
            .and_then(|(from, _)| from.split_whitespace().find(|word| *word != "replace"));
        !revision.old.lines().any(|old| old.trim() == line.trim())
            && module.is_some_and(|module| {
                is_imported_by(module, true) && !is_imported_by(module, false)
            })
    };
    revision.new.lines().find(swaps_test_module).map(|_| revision.old.to_owned())
}
