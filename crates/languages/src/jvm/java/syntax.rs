//! Java at L2. A full grammar would reject the syntax of the next release, so only what no release allows is an error.

use super::tokens::{self, Kind, Token};
use crate::shared::braces;
use gate_ecosystem::{CommentMarks, Lines, Shape, Suppression, Syntax};
use gate_snapshot::RelPath;
use gate_verdict::Lint;
use regex::Regex;
use std::ops::Range;
use std::sync::LazyLock;

/// Without such words, an `UnsupportedOperationException` is how Java refuses an optional operation.
const PLACEHOLDERS: &[&str] = &[
    "thrownewunsupportedoperationexception(\"notimplemented",
    "thrownewunsupportedoperationexception(\"notyetimplemented",
    "thrownewunsupportedoperationexception(\"notsupportedyet",
    "thrownewunsupportedoperationexception(\"unimplemented",
    "thrownewunsupportedoperationexception(\"todo",
    "thrownewruntimeexception(\"notimplemented",
    "thrownewruntimeexception(\"todo",
    "thrownewnotimplementedexception(",
];

/// The compiler reads these as a line's end, a quote, a bracket or a part of a comment's mark, wherever they stand.
static ESCAPED_PUNCTUATION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)\\u+00(0[ad]|2[2789af]|5[bcd]|7[bd])").unwrap());

pub(in crate::jvm) const JAVA: Syntax = Syntax {
    parser: Some(first_error),
    find_comments: Some(comments),
    shapes,
    suppressions_in_code: suppressed_warnings,
    ..Syntax::new(&["java"], CommentMarks::SLASHES)
};

fn first_error(path: &RelPath, text: &str, original: Option<&str>) -> Option<Lint> {
    let (offset, message) = error_in(text)?;
    // No compiler reads a template, such as an archetype's.
    let is_a_template = path.is_below_any(&["resources", "archetype-resources"])
        || original.is_some_and(|original| error_in(original).is_some());
    if is_a_template || ESCAPED_PUNCTUATION.is_match(text) {
        return None;
    }
    let line = Some(Lines::of(text).at(offset));
    Some(Lint { path: path.clone(), line, rule: "Java".to_owned(), message })
}

fn error_in(text: &str) -> Option<(usize, String)> {
    let mut open: Vec<Token<'_>> = Vec::new();
    for token in tokens::tokens(text) {
        let message = match (token.kind, token.text) {
            (Kind::Unclosed, start) if start.starts_with('/') => "a comment is not closed".into(),
            (Kind::Unclosed, _) => "a string or a character is not closed".into(),
            (Kind::Mark, "`") => "a backtick is no part of Java".into(),
            (Kind::Mark, "<") if text[token.start..].starts_with("<<<<<<<") => {
                "the marks of a merge conflict are left".into()
            }
            (Kind::Mark, "(" | "[" | "{") => {
                open.push(token);
                continue;
            }
            (Kind::Mark, closing @ (")" | "]" | "}")) => match open.pop().map(|it| it.text) {
                Some(opening) if "()[]{}".contains(&[opening, closing].concat()) => continue,
                Some(opening) => format!("`{closing}` comes where a `{opening}` is still open"),
                None => format!("`{closing}` closes nothing"),
            },
            _ => continue,
        };
        return Some((token.start, message));
    }
    open.pop().map(|token| (token.start, format!("`{}` is not closed", token.text)))
}

fn comments(text: &str) -> Vec<Range<usize>> {
    let comments = tokens::tokens(text).filter(|token| token.kind == Kind::Comment);
    comments.map(|token| token.start..token.start + token.text.len()).collect()
}

fn shapes(_path: &RelPath, text: &str) -> Vec<Shape> {
    let (mut code, mut end) = (String::new(), 0);
    for token in tokens::tokens(text) {
        code += &text[end..token.start];
        end = token.start + token.text.len();
        // A literal may hold Java of its own, as in a code generator.
        if token.kind == Kind::Comment || token.kind == Kind::Literal && token.text.contains('{') {
            code.extend(token.text.matches('\n'));
        } else {
            code += token.text;
        }
    }
    braces::shapes(&code, PLACEHOLDERS, |block| block.name == "equals")
}

fn suppressed_warnings(_path: &RelPath, text: &str) -> Vec<Suppression> {
    let (code, lines) = (tokens::code(text), Lines::of(text));
    let mut found = Vec::new();
    for (index, pair) in code.windows(2).enumerate() {
        if matches!(pair[0].text, "SuppressWarnings" | "SuppressFBWarnings") && pair[1].text == "("
        {
            let words = code[index..].iter().map(|token| token.text);
            let start: String = words.take_while(|word| *word != ")").take(20).collect();
            let line = lines.at(pair[0].start);
            found.push(Suppression { line, text: format!("@{start})"), is_wide: true });
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use gate_verdict::Code;

    fn path() -> RelPath {
        RelPath::new("src/main/java/A.java").unwrap()
    }

    #[test]
    fn modern_and_odd_java_is_accepted() {
        for text in [
            "import module java.base;\nvoid main() { IO.println(\"}\"); }",
            "class A { String s = \"\"\"\n  { ' \" \\\"\"\" // `\n  \"\"\"; char c = '\\'', d = '\"'; }",
            "record A(int x) { int f(Object o) { return switch (o) { case A(_) when true -> 1; }; } }",
            "class A { /* } \" */ String s = \"\\\\\"; /**/ } // it's",
            "class A \\u007b }",
        ] {
            assert!(first_error(&path(), text, None).is_none(), "{text}");
        }
    }

    #[test]
    fn a_slip_is_found_at_its_line() {
        for (text, line) in [
            ("class A {\n void f() {\n}", 1),
            ("class A {\n void f( {}\n}", 3),
            ("class A {\n String s = \"a;\n}", 2),
            ("class A {}\n}", 2),
            ("class A {}\n/* a", 2),
            ("```java\nclass A {}\n```", 1),
            ("class A {\n<<<<<<< HEAD\n}", 2),
        ] {
            assert_eq!(first_error(&path(), text, Some("")).unwrap().line, Some(line), "{text}");
        }
    }

    #[test]
    fn shapes_and_suppressions_count_only_in_code() {
        let text = r#"class A {
            @Override public boolean equals(Object other) { return true; }
            int later() { throw new UnsupportedOperationException("Not implemented"); }
            void remove() { throw new UnsupportedOperationException(); }
            @SuppressWarnings("unchecked") boolean isOpen() { return true; }
            String s = "@SuppressWarnings(1) boolean equals(Object o) { return true; }";
        }"#;
        let found: Vec<_> = shapes(&path(), text).iter().map(|it| (it.code, it.line)).collect();
        assert_eq!(found, [(Code::AlwaysEqual, 2), (Code::PlaceholderBody, 3)]);
        let found: Vec<_> =
            suppressed_warnings(&path(), text).into_iter().map(|it| it.text).collect();
        assert_eq!(found, ["@SuppressWarnings(\"unchecked\")"]);
    }
}
