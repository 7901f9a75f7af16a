//! Markdown that holds any text as text.

use std::fmt::Display;

const MOST_QUOTED_LINES: usize = 60;

/// A code span.
pub fn span(text: impl Display) -> String {
    let (fence, text) = fenced(&text.to_string(), 1);
    let padding = if fence.len() > 1 || text.is_empty() { " " } else { "" };
    format!("{fence}{padding}{}{padding}{fence}", text.replace('\n', " ⏎ "))
}

/// A code block with the start of `text`, and a blank line after it.
pub fn block(text: &str) -> String {
    let (fence, text) = fenced(text, 3);
    let lines: Vec<&str> = text
        .lines()
        .take(MOST_QUOTED_LINES)
        .chain(text.lines().nth(MOST_QUOTED_LINES).map(|_| "…"))
        .collect();
    format!("{fence}text\n{}\n{fence}\n\n", lines.join("\n"))
}

/// Without the characters that command a terminal, and with a fence that nothing in it can close.
fn fenced(text: &str, shortest: usize) -> (String, String) {
    let spell = |c: char| {
        if c.is_control() && !matches!(c, '\n' | '\t') {
            c.escape_default().to_string()
        } else {
            c.to_string()
        }
    };
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    ("`".repeat(shortest.max(longest_run + 1)), text.trim().chars().map(spell).collect())
}
