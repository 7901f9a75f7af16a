//! Finds comments by how they and strings are marked, for text that no parser can read.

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
        without_comments(text, &self.find(text))
    }

    pub fn find(self, text: &str) -> Vec<Range<usize>> {
        let mut comments = Vec::new();
        let mut start = 0;
        while let Some(first) = text[start..].chars().next() {
            let rest = &text[start..];
            if let Some(length) = self.comment_length(rest) {
                comments.push(start..start + length);
                start += length;
            } else if self.quotes.contains(first) {
                start += string_length(rest, first);
            } else {
                start += first.len_utf8();
            }
        }
        comments
    }

    /// `None` unless `text` starts with a comment.
    fn comment_length(self, text: &str) -> Option<usize> {
        if self.line.iter().any(|mark| text.starts_with(mark)) {
            return Some(text.find('\n').unwrap_or(text.len()));
        }
        let (open, close) = self.block?;
        match text.strip_prefix(open)?.find(close) {
            Some(inside) => Some(open.len() + inside + close.len()),
            None => Some(text.len()),
        }
    }
}

/// Every line keeps its number. `comments` are in the order of the text.
pub fn without_comments(text: &str, comments: &[Range<usize>]) -> String {
    let mut code = String::with_capacity(text.len());
    let mut start = 0;
    for comment in comments {
        code += &text[start..comment.start];
        code.extend(text[comment.clone()].matches('\n'));
        start = comment.end;
    }
    code + &text[start..]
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
