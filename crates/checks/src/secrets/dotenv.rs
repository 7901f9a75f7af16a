//! Finds ignored `.env` files, and reads their values.
//!
//! Each library has its own dialect, and refuses or expands what another takes as it is. A value must be masked however
//! the project reads it, so this gives every likely reading and never fails.

use gate_exec::TaskSpec;
use gate_snapshot::{RelPath, Snapshot, open_file};
use std::io::Read;
use std::path::Path;

const LARGEST_FILE: u64 = 256 << 10;

/// The text of each.
pub(super) fn ignored_files(task_spec: &TaskSpec, snapshot: Option<&Snapshot>) -> Vec<String> {
    let (frozen, mut texts) = (task_spec.baseline.files(), Vec::new());
    for path in task_spec.baseline.ignored().paths().filter(|path| is_dotenv(path)) {
        texts.extend(read_inside(&frozen, path));
    }
    // No command sees these, but the agent does, and may have pasted from them.
    for path in
        snapshot.iter().flat_map(|snapshot| snapshot.left_out()).filter(|path| is_dotenv(path))
    {
        texts.extend(read_inside(task_spec.checkout(), path));
    }
    texts
}

fn is_dotenv(path: &RelPath) -> bool {
    let name = path.name();
    name.ends_with(".env")
        || [".env.", ".env-", ".env_"].iter().any(|start| name.starts_with(start))
        || name == ".envrc"
        || name.starts_with(".envrc.")
}

/// Follows links only as far as they stay below `root`.
fn read_inside(root: &Path, path: &RelPath) -> Option<String> {
    let (root, real) = (root.canonicalize().ok()?, root.join(path).canonicalize().ok()?);
    let file = open_file(&root, &RelPath::new(real.strip_prefix(&root).ok()?)?).ok()?;
    let mut bytes = Vec::new();
    file.take(LARGEST_FILE).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// Each name with each reading of its value.
pub(super) fn assignments(text: &str) -> Vec<(String, String)> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let (mut found, mut line_start) = (Vec::new(), 0);
    // Lines inside a quoted value are read too, so that a stray quote hides nothing after it.
    for line in text.split_inclusive('\n') {
        let mut rest = &text[line_start..];
        line_start += line.len();
        while let Some((name, value)) = split_name(rest) {
            let (readings, after) = read_value(value);
            found.extend(readings.into_iter().map(|reading| (name.to_owned(), reading)));
            rest = after;
        }
    }
    found
}

/// The name that `text` begins with, and all after its `=`. A line that is commented out may still hold a secret.
fn split_name(text: &str) -> Option<(&str, &str)> {
    let is_comment = text.trim_start_matches(BLANKS).starts_with('#');
    let text = text.trim_start_matches([' ', '\t', '#', ';']);
    let text = text.strip_prefix("export").filter(|rest| rest.starts_with(BLANKS)).unwrap_or(text);
    let text = text.trim_start_matches(BLANKS);
    let (name, rest) =
        text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && !"_.-".contains(c))?);
    let rest = rest.trim_start_matches(BLANKS);
    let value = rest.strip_prefix('=').or(rest.strip_prefix(": ").filter(|_| !is_comment))?;
    if name.is_empty() { None } else { Some((name, value.trim_start_matches(BLANKS))) }
}

const BLANKS: [char; 2] = [' ', '\t'];

/// The readings of the value that `text` begins with, and what a shell would find after it.
fn read_value(text: &str) -> (Vec<String>, &str) {
    if let Some((inside, after)) = split_quoted(text) {
        return (vec![inside.to_owned(), unescaped(inside)], after);
    }
    let line = text.split('\n').next().unwrap_or_default();
    let before = |mark: &str| line.split(mark).next().unwrap_or_default().trim().to_owned();
    let mut readings = vec![before(" #"), before("#")];
    let (word, after) = text.split_at(line.find(BLANKS).unwrap_or(line.len()));
    if split_name(after).is_some() {
        readings.push(word.to_owned());
    }
    (readings, after)
}

fn split_quoted(text: &str) -> Option<(&str, &str)> {
    let quote = text.chars().next().filter(|first| "\"'`".contains(*first))?;
    let mut is_escaped = false;
    for (index, character) in text.char_indices().skip(1) {
        if character == quote && !is_escaped {
            return Some((&text[1..index], &text[index + 1..]));
        }
        is_escaped = character == '\\' && !is_escaped;
    }
    None
}

fn unescaped(text: &str) -> String {
    let (mut plain, mut characters) = (String::new(), text.chars());
    while let Some(character) = characters.next() {
        if character != '\\' {
            plain.push(character);
            continue;
        }
        match characters.next() {
            Some('n') => plain.push('\n'),
            Some('r') => plain.push('\r'),
            Some('t') => plain.push('\t'),
            other => plain.extend(other),
        }
    }
    plain
}
