//! Finds telling shapes in the languages whose blocks are in braces.

use gate_ecosystem::{Lines, Shape, defined_names};
use gate_verdict::Code;

/// A block that has no other inside it.
pub(crate) struct Block<'a> {
    /// All the code before its head.
    pub before: &'a str,
    /// What stands before its brace.
    head: &'a str,
    pub name: &'a str,
    /// Without white space and its last semicolon, in lower case.
    body: String,
    line: u32,
}

/// `code` has no comments. `placeholders` are bodies as [`Block`] has them, or their starts.
pub(crate) fn shapes(
    code: &str,
    placeholders: &[&str],
    is_a_comparison: impl Fn(&Block<'_>) -> bool,
) -> Vec<Shape> {
    let mut shapes = Vec::new();
    for block in innermost_blocks(code) {
        let code = if is_true(block.body.trim_start_matches("return")) && is_a_comparison(&block) {
            Code::AlwaysEqual
        } else if block.is_a_function()
            && !block.body.contains(';')
            && placeholders.iter().any(|start| block.body.starts_with(start))
        {
            Code::PlaceholderBody
        } else {
            continue;
        };
        shapes.push(Shape { code, name: block.name.to_owned(), line: block.line });
    }
    shapes
}

pub(crate) fn is_true(expression: &str) -> bool {
    matches!(expression, "true" | "!0" | "1" | "!false")
}

fn innermost_blocks(code: &str) -> impl Iterator<Item = Block<'_>> {
    let lines = Lines::of(code);
    code.match_indices('{').filter_map(move |(open, _)| {
        let rest = &code[open + 1..];
        let length = rest.find(['{', '}']).filter(|length| rest[*length..].starts_with('}'))?;
        let body = rest[..length].split_whitespace().collect::<String>().to_lowercase();
        let start = code[..open].rfind(['{', '}', ';']).map_or(0, |end| end + 1);
        let head = code[start..open].trim().rsplit("\n\n").next()?;
        let last_word = || head.split('(').next()?.rsplit([' ', '\n']).next();
        Some(Block {
            before: &code[..start],
            head,
            name: defined_names(head).next().or_else(last_word)?,
            body: body.trim_end_matches(';').to_owned(),
            line: lines.at(open),
        })
    })
}

impl Block<'_> {
    fn is_a_function(&self) -> bool {
        let first_word =
            self.head.split(|c: char| !c.is_alphanumeric()).find(|word| !word.is_empty());
        let is_branch = matches!(
            first_word,
            Some("if" | "else" | "for" | "while" | "match" | "case" | "default" | "catch")
        );
        !is_branch && self.head.contains('(') && !self.head.ends_with("=>")
    }
}
