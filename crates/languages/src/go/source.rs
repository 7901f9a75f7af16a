//! What the gate reads from Go's source and module files.

use gate_ecosystem::{CommentMarks, Revision, text_of, without_comments};
use gate_snapshot::{RelPath, Tree};
use std::ops::{ControlFlow, Range};
use tree_sitter::{ParseOptions, ParseState, Parser};

const LARGEST_PARSED: usize = 1 << 20;
const SYSTEMS: &[&str] = &[
    "windows", "darwin", "freebsd", "openbsd", "netbsd", "plan9", "solaris", "js", "wasm", "arm",
    "arm64", "amd64", "386",
];

/// `None` for a text with an error, around which the tree may lack whole functions.
fn parse(text: &str) -> Option<tree_sitter::Tree> {
    if text.len() > LARGEST_PARSED {
        return None;
    }
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_go::LANGUAGE.into()).ok()?;
    // Recovering from errors can be slow, and its result is of no use here.
    let mut stop_at_an_error = |state: &ParseState| {
        if state.has_error() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let options = ParseOptions::new().progress_callback(&mut stop_at_an_error);
    let mut read = |offset: usize, _| text.as_bytes().get(offset..).unwrap_or_default();
    let tree = parser.parse_with_options(&mut read, None, Some(options))?;
    if tree.root_node().has_error() { None } else { Some(tree) }
}

pub(super) fn comments(text: &str) -> Vec<Range<usize>> {
    // Only a raw string can mislead the marks, which take a fraction of the parser's time.
    let tree = if text.contains('`') { parse(text) } else { None };
    let Some(tree) = tree else { return CommentMarks::SLASHES.find(text) };
    let mut comments = Vec::new();
    let mut cursor = tree.walk();
    loop {
        if cursor.node().kind() == "comment" {
            comments.push(cursor.node().byte_range());
        }
        if cursor.goto_first_child() {
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return comments;
            }
        }
    }
}

/// `text` without its comments.
pub(super) fn code(text: &str) -> String {
    without_comments(text, &comments(text))
}

/// The names of the tests, examples and fuzz targets in a file.
pub(super) fn functions(text: &str) -> Vec<String> {
    let mut names = parsed_functions(text).unwrap_or_else(|| functions_by_lines(text));
    names.retain(|name| {
        let mut rests = ["Test", "Example", "Fuzz"].iter().filter_map(|it| name.strip_prefix(it));
        rests.any(|rest| !rest.starts_with(char::is_lowercase))
    });
    names
}

fn parsed_functions(text: &str) -> Option<Vec<String>> {
    let tree = parse(text)?;
    let mut names = Vec::new();
    for item in tree.root_node().children(&mut tree.walk()) {
        if item.kind() == "function_declaration" {
            names.push(text[item.child_by_field_name("name")?.byte_range()].to_owned());
        }
    }
    Some(names)
}

/// For a file that is broken, or newer than the grammar.
fn functions_by_lines(text: &str) -> Vec<String> {
    let code = CommentMarks::SLASHES.remove(text);
    let heads = code.lines().filter_map(|line| line.strip_prefix("func ")?.split_once('('));
    heads.map(|(name, _)| name.to_owned()).collect()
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

/// The folders of the modules that `go test` has in `folder`.
pub(super) fn modules(tree: &dyn Tree, folder: &RelPath) -> Vec<RelPath> {
    let text = text_of(tree, folder.child("go.work"));
    let used: Vec<RelPath> = directive(&text, "use").filter_map(|it| folder.resolve(it)).collect();
    if used.is_empty() { vec![folder.clone()] } else { used }
}

/// The folder of the package with this import path.
pub(super) fn folder_of(tree: &dyn Tree, top: &RelPath, package: &str) -> RelPath {
    let inside = |module: RelPath| {
        let manifest = text_of(tree, module.child("go.mod"));
        let rest = package
            .strip_prefix(directive(&manifest, "module").next()?)
            .filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
        Some((rest.len(), module.resolve(rest.trim_start_matches('/'))?))
    };
    let nearest = modules(tree, top).into_iter().filter_map(inside).min();
    nearest.map_or_else(|| top.clone(), |(_, folder)| folder)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_in_a_string_is_no_test() {
        let text = "package a\nconst sample = `\nfunc TestSample(t *testing.T) {}\n`\n  func TestReal (t *testing.T) {}\n";
        assert_eq!(functions(text), ["TestReal"]);
    }

    #[test]
    fn a_broken_file_still_has_its_tests_and_comments() {
        let text =
            "package a\nfunc TestA(t *testing.T) { if ( // why\nfunc TestB(t *testing.T) {}\n";
        assert_eq!(functions(text), ["TestA", "TestB"]);
        assert_eq!(comments(text).len(), 1);
    }

    #[test]
    fn a_backslash_escapes_nothing_in_a_raw_string() {
        assert_eq!(code("package a\nvar s = `\\` //nolint\n"), "package a\nvar s = `\\` \n");
    }
}
