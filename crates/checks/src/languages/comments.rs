//! Removes comments, knowing of each language only how its comments and strings are marked.

use gate_snapshot::RelPath;
use std::ops::Range;

struct Marks {
    line: &'static [&'static str],
    block: Option<(&'static str, &'static str)>,
    quotes: &'static str,
}

fn marks(path: &RelPath) -> Marks {
    let slashes = |quotes| Marks { line: &["//"], block: Some(("/*", "*/")), quotes };
    let extension = path.extension().to_lowercase();
    match if extension.is_empty() { path.name().to_lowercase() } else { extension }.as_str() {
        // An apostrophe also starts a lifetime.
        "rs" => slashes("\""),
        "js" | "mjs" | "cjs" | "jsx" | "ts" | "mts" | "cts" | "tsx" | "go" | "c" | "h" | "cc"
        | "cpp" | "hpp" | "cs" | "java" | "kt" | "scala" | "swift" | "dart" | "php" | "proto"
        | "scss" | "jsonc" => slashes("\"'`"),
        "css" => Marks { line: &[], ..slashes("\"'") },
        "sql" => Marks { line: &["--"], ..slashes("\"'") },
        "lua" | "hs" => Marks { line: &["--"], block: None, quotes: "" },
        "ini" | "cfg" => Marks { line: &["#", ";"], block: None, quotes: "" },
        "py" | "pyi" | "sh" | "bash" | "rb" | "pl" | "r" | "toml" | "yaml" | "yml" | "tf"
        | "mk" | "makefile" | "dockerfile" => Marks { line: &["#"], block: None, quotes: "" },
        "md" | "html" | "xml" | "svg" | "vue" | "svelte" => {
            Marks { line: &[], block: Some(("<!--", "-->")), quotes: "" }
        }
        _ => Marks { line: &[], block: None, quotes: "" },
    }
}

/// `text` without its comments, in which every line keeps its number, and where those were.
pub(super) fn separate(path: &RelPath, text: &str) -> (String, Vec<Range<usize>>) {
    let mut comments = Vec::new();
    let marks = marks(path);
    let mut code = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let (start, kept) = (text.len() - rest.len(), code.len());
        let length = if marks.line.iter().any(|mark| rest.starts_with(mark)) {
            rest.find('\n').unwrap_or(rest.len())
        } else if let Some((open, close)) = marks.block.filter(|(open, _)| rest.starts_with(open)) {
            let length = rest[open.len()..]
                .find(close)
                .map_or(rest.len(), |end| open.len() + end + close.len());
            code.extend(rest[..length].matches('\n'));
            length
        } else {
            let length = if marks.quotes.contains(first) {
                string_length(rest, first)
            } else {
                first.len_utf8()
            };
            code += &rest[..length];
            length
        };
        comments.extend((code.len() - kept < length).then_some(start..start + length));
        rest = &rest[length..];
    }
    (code, comments)
}

/// Only a backtick string may span lines, so that a stray quote misleads for no more than one.
fn string_length(text: &str, quote: char) -> usize {
    let mut escaped = false;
    let closes = |(_, character): &(usize, char)| {
        let closes = !escaped && (*character == quote || *character == '\n' && quote != '`');
        escaped = !escaped && *character == '\\';
        closes
    };
    text.char_indices().skip(1).find(closes).map_or(text.len(), |(offset, _)| offset + 1)
}
