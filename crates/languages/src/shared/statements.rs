//! Merges two versions of a build file, statement by statement.

use gate_ecosystem::{Revision, is_named_for_tests, words_of};
use gate_snapshot::{Change, RelPath};
use regex::{Match, Regex};
use similar::{Algorithm, DiffTag, capture_diff_slices};
use std::path::Path;
use std::sync::LazyLock;

const SOURCE_ENDINGS: &[&str] = &[
    "c", "cc", "cpp", "cxx", "h", "hh", "hpp", "hxx", "m", "mm", "s", "S", "cu", "f90", "go",
    "java", "rs", "o",
];

static WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?:\$\([\w.]+\)|[^\s\\(),])+").unwrap());

/// The delivered statements, with those that `steers` picks as they were but for the source files that they list.
/// Statements with the same `heading` are versions of one another. `None` when nothing is held back.
pub(crate) fn restore(
    revision: &Revision<'_>,
    old: &[&str],
    new: &[&str],
    steers: impl Fn(&str) -> bool,
    heading: impl Fn(&str) -> String,
) -> Option<String> {
    // A file that is new has an effect only through a statement in another.
    if revision.old.is_empty()
        && revision.path.name() != "gradle.properties"
        && revision.path.extension() != "mk"
    {
        return None;
    }
    let headings =
        |statements: &[&str]| statements.iter().map(|text| heading(text)).collect::<Vec<_>>();
    let mut kept: Vec<String> = Vec::new();
    for step in capture_diff_slices(Algorithm::Myers, &headings(old), &headings(new)) {
        let (tag, before, after) = step.as_tag_tuple();
        if tag == DiffTag::Equal {
            for (before, after) in old[before].iter().zip(&new[after]) {
                let is_free = !steers(before) && !steers(after);
                kept.push(if is_free {
                    (*after).to_owned()
                } else {
                    with_new_sources(revision, before, after)
                });
            }
        } else {
            kept.extend(
                old[before].iter().filter(|text| steers(text)).map(|text| (*text).to_owned()),
            );
            kept.extend(
                new[after].iter().filter(|text| !steers(text)).map(|text| (*text).to_owned()),
            );
        }
    }
    let restored: String = kept
        .into_iter()
        .map(|text| if text.ends_with('\n') { text } else { text + "\n" })
        .collect();
    (significant_text(&restored) != significant_text(revision.new)).then_some(restored)
}

/// Without comments and white space.
fn significant_text(text: &str) -> String {
    let code = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.starts_with('#') && !line.starts_with("//"));
    code.flat_map(|line| line.split_whitespace()).filter(|word| *word != "\\").collect()
}

/// `before`, with the source files that `after` has gained or lost.
fn with_new_sources(revision: &Revision<'_>, before: &str, after: &str) -> String {
    let (old, new): (Vec<Match>, Vec<Match>) =
        (WORD.find_iter(before).collect(), WORD.find_iter(after).collect());
    let texts =
        |words: &[Match<'_>]| words.iter().map(|word| word.as_str().to_owned()).collect::<Vec<_>>();
    let mut merged = before.to_owned();
    for step in capture_diff_slices(Algorithm::Myers, &texts(&old), &texts(&new)).iter().rev() {
        let (tag, lost, gained) = step.as_tag_tuple();
        let mut words = old[lost.clone()].iter().chain(&new[gained.clone()]);
        let is_about_files = words
            .all(|word| is_library(word.as_str()) || file_named(revision, word.as_str()).is_some());
        if tag == DiffTag::Equal || lost.start == 0 || !is_about_files {
            continue;
        }
        // New tests are held back, and so must their names be.
        let sources =
            new[gained].iter().map(Match::as_str).filter(|word| are_sources(revision, word));
        let (start, end) = (old[lost.start - 1].end(), old[lost.end - 1].end());
        if old[lost].iter().all(|word| are_sources(revision, word.as_str())) {
            merged.replace_range(
                start..end,
                &sources.map(|word| format!(" {word}")).collect::<String>(),
            );
        }
    }
    merged
}

/// Whether each word names a library, or a source file that the work adds or deletes.
pub(crate) fn are_sources(revision: &Revision<'_>, text: &str) -> bool {
    WORD.find_iter(text).all(|word| {
        let file = file_named(revision, word.as_str());
        is_library(word.as_str()) || file.is_some_and(|file| !is_named_for_tests(&file.to_string()))
    })
}

/// Or a folder in which libraries or their headers are looked for.
fn is_library(word: &str) -> bool {
    ["-l", "-L", "-I"].iter().any(|option| word.starts_with(option)) && word.len() > 2
}

/// The added or deleted file that `word` names, or whose object file it names.
fn file_named<'a>(revision: &Revision<'a>, word: &str) -> Option<&'a RelPath> {
    let named = Path::new(word.trim_matches(['"', '\'']));
    if !SOURCE_ENDINGS.contains(&named.extension()?.to_str()?) {
        return None;
    }
    let come_or_gone = revision
        .changes
        .iter()
        .filter(|(_, change)| **change != Change::Modified)
        .map(|(path, _)| path);
    come_or_gone
        .filter(|path| SOURCE_ENDINGS.contains(&path.extension()))
        .find(|path| path.as_path().file_stem() == named.file_stem())
}

/// Cuts `text` after each line at whose end `depth_after` gives 0. It is handed the lines in order.
pub(crate) fn split_at_top_level(
    text: &str,
    mut depth_after: impl FnMut(&str) -> i32,
) -> Vec<&str> {
    let (mut statements, mut start, mut end) = (Vec::new(), 0, 0);
    for line in text.split_inclusive('\n') {
        end += line.len();
        if depth_after(line) <= 0 || end == text.len() {
            statements.push(&text[start..end]);
            start = end;
        }
    }
    statements
}

/// Whether `text` has one of `words` as a word of its own, or as a part of a name such as `enableTesting`.
pub(crate) fn mentions(text: &str, words: &[&str]) -> bool {
    words_of(text).iter().any(|word| words.contains(&word.as_str()))
}
