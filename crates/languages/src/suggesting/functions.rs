//! Breaks the functions of a language that the gate has no parser for, by the look of their first lines.

use gate_ecosystem::BreakableFunction;
use regex::Regex;

/// The words that open a block which is no function.
const KEYWORDS: &[&str] =
    &["if", "for", "while", "switch", "catch", "synchronized", "try", "foreach", "return"];

/// `head` matches a function up to where its body starts, and its first group is the name.
pub(crate) fn starting_with(head: &Regex, text: &str, statement: &str) -> Vec<BreakableFunction> {
    let found = head.captures_iter(text).filter(|found| !KEYWORDS.contains(&&found[1]));
    let function = |found: regex::Captures<'_>| {
        let start = found.get_match().end();
        BreakableFunction {
            name: found[1].to_owned(),
            replaced: start..start,
            replacement: statement.to_owned(),
        }
    };
    found.map(function).collect()
}
