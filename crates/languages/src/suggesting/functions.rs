//! Breaks the functions of a language by the look of their first lines.

use gate_ecosystem::BreakableFunction;
use gate_snapshot::RelPath;
use regex::Regex;
use std::sync::LazyLock;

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

pub(crate) fn in_c(_path: &RelPath, text: &str) -> Vec<BreakableFunction> {
    static HEAD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^(?:\w[\w:<>*&() ]*[ *&:])?(\w+)\([\w\s,*&:<>\[\]./]*\)(?: const)?\s*\{")
            .unwrap()
    });
    // As a declaration, since old C allows no statement before one.
    starting_with(
        &HEAD,
        text,
        " int broken_on_purpose __attribute__((unused)) = (__builtin_trap(), 0);",
    )
}

/// Without those among the tests at the end of the file, and those that may run while it compiles.
pub(crate) fn in_rust(_path: &RelPath, text: &str) -> Vec<BreakableFunction> {
    static HEAD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^ *(?:pub(?:\(\w+\))? )?(?:async |unsafe )*fn (\w+)[^{};]*\{").unwrap()
    });
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
    let code = code.split("#[test]").next().unwrap_or_default();
    starting_with(&HEAD, code, " if true { panic!(\"broken on purpose\") }")
}
