//! Removes comments, knowing of each language only how its comments and strings are marked.

use std::ops::Range;

#[derive(Clone, Copy)]
pub struct CommentMarks {
    pub line: &'static [&'static str],
    pub block: Option<(&'static str, &'static str)>,
    /// The characters that start a string.
    pub quotes: &'static str,
}

impl CommentMarks {
    pub const NONE: Self = Self { line: &[], block: None, quotes: "" };
    pub const HASH: Self = Self { line: &["#"], ..Self::NONE };
    pub const SLASHES: Self = Self { line: &["//"], block: Some(("/*", "*/")), quotes: "\"'`" };

    /// Every line keeps its number.
    pub fn remove(self, text: &str) -> String {
        separate(self, text).0
    }

    pub fn find(self, text: &str) -> Vec<Range<usize>> {
        separate(self, text).1
    }
}

/// `text` without its comments, in which every line keeps its number, and where those were.
fn separate(marks: CommentMarks, text: &str) -> (String, Vec<Range<usize>>) {
    let mut comments = Vec::new();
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
