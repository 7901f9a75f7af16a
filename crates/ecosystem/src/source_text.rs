//! What is the same for the source text of every language.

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
pub fn on_deep_stack<T: Send>(text: &str, parse: impl FnOnce() -> T + Send) -> Option<T> {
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
pub fn defined_names(text: &str) -> impl Iterator<Item = &str> {
    let words =
        text.split(|c: char| !(c.is_alphanumeric() || c == '_')).filter(|word| !word.is_empty());
    words
        .clone()
        .zip(words.skip(1))
        .filter(|(word, name)| DEFINING_WORDS.contains(word) && !DEFINING_WORDS.contains(name))
        .map(|(_, name)| name)
}

/// Turns byte offsets into line numbers, which start at 1.
pub struct Lines(Vec<usize>);

impl Lines {
    pub fn of(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    pub fn at(&self, offset: usize) -> u32 {
        self.0.partition_point(|&line_end| line_end < offset) as u32 + 1
    }
}

/// The text of `path`. A file that can't be read has nothing to tell.
pub fn text_of(tree: &dyn Tree, path: impl AsRef<std::path::Path>) -> String {
    RelPath::new(path).and_then(|path| tree.text(&path).ok()?).unwrap_or_default()
}

pub fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !(c.is_ascii_alphanumeric() || c == '_')).filter(|word| !word.is_empty())
}
