//! What the gate reads from source text itself, without running anything.

mod comments;
pub(crate) mod javascript;
pub(crate) mod python;

use gate_snapshot::{RelPath, Tree};

const LARGEST_PARSED: usize = 1 << 20;
const DEEPEST_PARSED: usize = 500;
/// A tree can be as deep as its text is long, and building or dropping it recurses. Untouched stack costs nothing.
const STACK_PER_BYTE: usize = 2048;
const DEFINING_WORDS: &[&str] = &[
    "def",
    "class",
    "fn",
    "struct",
    "enum",
    "trait",
    "type",
    "mod",
    "const",
    "static",
    "macro_rules",
    "function",
    "func",
];

/// Calls a parser of `text` with stack enough for it. `None` when the text is larger or more nested than any real one.
pub(crate) fn on_deep_stack<T: Send>(text: &str, parse: impl FnOnce() -> T + Send) -> Option<T> {
    let mut depths = text.bytes().scan(0_usize, |depth, byte| {
        *depth = (*depth + usize::from(b"([{".contains(&byte)))
            .saturating_sub(usize::from(b")]}".contains(&byte)));
        Some(*depth)
    });
    let has_long_run = text
        .split(|c: char| !"!&*+-~<|".contains(c))
        .any(|operators| operators.len() > DEEPEST_PARSED);
    if text.len() > LARGEST_PARSED || has_long_run || depths.any(|depth| depth > DEEPEST_PARSED) {
        return None;
    }
    let thread = std::thread::Builder::new().stack_size((64 << 20) + text.len() * STACK_PER_BYTE);
    std::thread::scope(|scope| thread.spawn_scoped(scope, parse).ok()?.join().ok())
}

/// The names that follow a word such as `def` or `fn`, in any of the languages.
pub(crate) fn defined_names(text: &str) -> impl Iterator<Item = &str> {
    let words =
        text.split(|c: char| !(c.is_alphanumeric() || c == '_')).filter(|word| !word.is_empty());
    words
        .clone()
        .zip(words.skip(1))
        .filter(|(word, name)| DEFINING_WORDS.contains(word) && !DEFINING_WORDS.contains(name))
        .map(|(_, name)| name)
}

/// The project's own files that `path` imports, for the languages in which its text tells.
pub(crate) fn local_imports(tree: &dyn Tree, path: &RelPath) -> Vec<RelPath> {
    if python::is_python(path) {
        python::local_imports(tree, path)
    } else if javascript::is_script(path) {
        javascript::local_imports(tree, path)
    } else {
        Vec::new()
    }
}

/// Every line keeps its number.
pub(crate) fn without_comments(path: &RelPath, text: &str) -> String {
    comments::separate(path, text).0
}

/// Each comment, with the line on which it starts.
pub(crate) fn comments(path: &RelPath, text: &str) -> Vec<(u32, String)> {
    let ranges = if python::is_python(path) {
        python::comments(text)
    } else {
        comments::separate(path, text).1
    };
    let lines = Lines::of(text);
    ranges.into_iter().map(|range| (lines.at(range.start), text[range].to_owned())).collect()
}

/// The lines of `text` that hold more than white space and comments.
pub(crate) fn lines_of_code(path: &RelPath, text: &str) -> usize {
    let parsed = python::is_python(path).then(|| python::lines_of_code(text)).flatten();
    parsed.unwrap_or_else(|| {
        without_comments(path, text).lines().filter(|line| !line.trim().is_empty()).count()
    })
}

/// Turns byte offsets into line numbers, which start at 1.
pub(crate) struct Lines(Vec<usize>);

impl Lines {
    pub fn of(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    pub fn at(&self, offset: usize) -> u32 {
        self.0.partition_point(|&line_end| line_end < offset) as u32 + 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blank_lines_and_comments_are_not_code() {
        for (name, text, expected) in [
            (
                "a.py",
                "\"\"\"Doc\nstring\"\"\"\n# comment\n\ndef f():  # trailing\n    'doc'\n    pass\n",
                2,
            ),
            ("a.py", "QUERY = '''\n# not a comment\n\nselect'''\r\n", 3),
            ("a.py", "def broken(:\n# comment\n    x = 1\n", 2),
            (
                "a.rs",
                "/* one\n two */\n// three\nfn f<'a>() {} /* four */\nlet s = \"/*\";\nlet t = 1;\n",
                3,
            ),
            ("a.ts", "const a = '/*';\nconst b = `\n// text\n`;\n/** doc */\n", 4),
            ("a.sql", "-- comment\nselect 1;\n", 1),
            ("run.sh", "#!/bin/sh\n# comment\nls *.c /*.h\necho\n", 2),
            ("README.md", "# Title\n\n<!-- padding\npadding -->\nDon't \"quote\n", 2),
            ("notes.txt", "# counted\n \n// counted\n", 2),
        ] {
            assert_eq!(
                lines_of_code(&RelPath::new(name).unwrap(), text),
                expected,
                "{name}: {text}"
            );
        }
    }

    #[test]
    fn deeply_nested_python_does_not_overflow_the_stack() {
        for text in [
            "(".repeat(300_000),
            "-".repeat(300_000) + "1",
            "1+".repeat(300_000) + "1",
            "a".to_owned() + &".b".repeat(300_000),
        ] {
            assert_eq!(lines_of_code(&RelPath::new("a.py").unwrap(), &text), 1);
        }
    }
}
