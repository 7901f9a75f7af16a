//! Parts Java's text into words, marks, literals and comments. These are the same in every version of the language.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Word,
    /// One character of punctuation.
    Mark,
    Literal,
    Comment,
    /// A literal or a comment without its end.
    Unclosed,
}

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
}

pub(super) fn tokens(text: &str) -> impl Iterator<Item = Token<'_>> {
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        let (kind, length) = first_token(rest, rest.chars().next()?);
        let token = Token { kind, text: &rest[..length], start: text.len() - rest.len() };
        rest = &rest[length..];
        Some(token)
    })
}

/// All but the comments.
pub(super) fn code(text: &str) -> Vec<Token<'_>> {
    tokens(text).filter(|token| token.kind != Kind::Comment).collect()
}

fn first_token(text: &str, first: char) -> (Kind, usize) {
    let is_in_a_word = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
    if text.starts_with("//") {
        (Kind::Comment, text.find(['\n', '\r']).unwrap_or(text.len()))
    } else if let Some(inside) = text.strip_prefix("/*") {
        inside.find("*/").map_or((Kind::Unclosed, text.len()), |end| (Kind::Comment, end + 4))
    } else if let Some(quote) = ["\"\"\"", "\"", "'"].iter().find(|it| text.starts_with(**it)) {
        literal(text, quote)
    } else if is_in_a_word(first) {
        (Kind::Word, text.find(|c| !is_in_a_word(c)).unwrap_or(text.len()))
    } else {
        (Kind::Mark, first.len_utf8())
    }
}

/// Only a text block may span lines.
fn literal(text: &str, quote: &str) -> (Kind, usize) {
    let mut characters = text.char_indices().skip(quote.len());
    while let Some((offset, character)) = characters.next() {
        if character == '\\' {
            characters.next();
        } else if text[offset..].starts_with(quote) {
            return (Kind::Literal, offset + quote.len());
        } else if character == '\n' && quote.len() == 1 {
            return (Kind::Unclosed, offset);
        }
    }
    (Kind::Unclosed, text.len())
}
