//! What the gate reads from any Rust file.

use crate::shared::braces;
use gate_ecosystem::{CommentMarks, Shape, Suppression, Syntax, on_deep_stack, without_comments};
use gate_snapshot::RelPath;
use gate_verdict::Lint;
use proc_macro2::{TokenStream, TokenTree};
use std::ops::Range;

/// An apostrophe also starts a lifetime.
const COMMENTS: CommentMarks = CommentMarks { quotes: "\"", ..CommentMarks::SLASHES };

pub(super) const SYNTAX: Syntax = Syntax {
    parser: Some(first_error),
    shapes,
    has_suppressions_in_comments: false,
    suppressions_in_code: allowed_lints,
    may_have_examples: true,
    ..Syntax::new(&["rs"], COMMENTS)
};

fn first_error(path: &RelPath, text: &str, _original: Option<&str>) -> Option<Lint> {
    let (line, message) = error_in(text)?;
    // A file that `include!` reads may hold a lone expression.
    error_in(&format!("fn main() {{ {text}\n}}"))?;
    let message = message.replace(
        "cannot parse string into token stream",
        "a bracket, a string or a comment is not closed",
    );
    Some(Lint { path: path.clone(), line: Some(line), rule: "Rust".to_owned(), message })
}

fn error_in(text: &str) -> Option<(u32, String)> {
    on_deep_stack(text, || {
        syn::parse_file(text)
            .err()
            .map(|error| (error.span().start().line as u32, error.to_string()))
    })?
}

/// `text` without its comments.
fn code(text: &str) -> String {
    let read = || {
        let mut literals = Vec::new();
        find_literals(text.parse().ok()?, text, &mut literals);
        Some(literals)
    };
    let Some(literals) = on_deep_stack(text, read).flatten() else { return COMMENTS.remove(text) };
    // The lexer drops comments, but between literals no mark can mislead.
    let mut comments = Vec::new();
    let mut start = 0;
    for literal in literals.into_iter().chain(std::iter::once(text.len()..text.len())) {
        let found = CommentMarks { quotes: "", ..COMMENTS }.find(&text[start..literal.start]);
        comments.extend(found.iter().map(|comment| start + comment.start..start + comment.end));
        start = literal.end;
    }
    without_comments(text, &comments)
}

fn find_literals(tokens: TokenStream, text: &str, found: &mut Vec<Range<usize>>) {
    for token in tokens {
        match token {
            TokenTree::Group(group) => find_literals(group.stream(), text, found),
            // The lexer gives a doc comment as a literal too.
            TokenTree::Literal(it) if !text[it.span().byte_range()].starts_with('/') => {
                found.push(it.span().byte_range())
            }
            _ => {}
        }
    }
}

fn shapes(_path: &RelPath, text: &str) -> Vec<Shape> {
    let code = code(text);
    braces::shapes(&code, &["todo!(", "unimplemented!("], |block| {
        block.name == "eq" && has_something_to_compare(&code, block.before)
    })
}

/// Between two values of one type without fields, an `eq` that is always true is right. `before` ends inside the `impl`.
fn has_something_to_compare(code: &str, before: &str) -> bool {
    let block = before.rsplit("impl").next().unwrap_or_default();
    let after_for = block.split(" for ").nth(1).unwrap_or_default();
    let kind =
        after_for.split(|c: char| !(c.is_alphanumeric() || c == '_')).next().unwrap_or_default();
    let definition = code.split(&format!("struct {kind}")).nth(1);
    let fields = definition.map(|rest| {
        rest.split([';', '}']).next().unwrap_or_default().trim_matches([' ', '{', '\n'])
    });
    block.contains("PartialEq<")
        || block.contains("PartialEq")
            && fields.is_none_or(|fields| !fields.is_empty() && !fields.contains("PhantomData"))
}

fn allowed_lints(_path: &RelPath, text: &str) -> Vec<Suppression> {
    let code = code(text);
    let lines = code.lines().map(str::trim).zip(1..);
    let allowing =
        lines.filter(|(line, _)| line.starts_with("#[allow(") || line.starts_with("#![allow("));
    allowing
        .map(|(text, line)| Suppression { line, text: text.to_owned(), is_wide: true })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_in_literals_start_no_comment() {
        let text = "/// é\nconst A: char = '\"'; // one\nconst B: &str = r\"\n/* \\\"; /* two */\n";
        assert_eq!(code(text), "\nconst A: char = '\"'; \nconst B: &str = r\"\n/* \\\"; \n");
    }
}
