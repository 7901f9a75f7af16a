//! What the gate can read from one kind of file, without running any of it.

use crate::comments::CommentMarks;
use crate::project::Project;
use crate::source_text::Lines;
use gate_exec::Plan;
use gate_sandbox::Finished;
use gate_snapshot::{RelPath, Tree};
use gate_verdict::{Code, GateError, Lint};
use std::ops::Range;

/// Takes a file's path, its text and the baseline's, and gives the first error. Its `rule` names who can't read it.
pub type Parser = fn(&RelPath, &str, Option<&str>) -> Option<Lint>;

/// Gives the places of the comments in a text.
pub type FindComments = fn(&str) -> Vec<Range<usize>>;

/// Gives other files of the tree that one of them leads to.
pub type FindFiles = fn(&dyn Tree, &RelPath) -> Vec<RelPath>;

pub struct Syntax {
    /// In lower case. For a file without an ending, its name counts.
    pub endings: &'static [&'static str],
    pub comments: CommentMarks,
    /// It holds settings or data, and no code.
    pub is_data: bool,
    /// L2 holds a file to its syntax if there is a parser, a tool or both. The tool sees only what the parser accepts.
    pub parser: Option<Parser>,
    pub tool: Option<SyntaxTool>,
    /// For a language whose comments the marks alone can't find.
    pub find_comments: Option<FindComments>,
    /// For a language with prose other than comments. `None` when the text can't be read.
    pub count_lines_of_code: fn(&str) -> Option<usize>,
    /// The project's own files that a file imports. `None` where its text doesn't tell.
    pub imports: Option<FindFiles>,
    /// The files that are loaded with a test file, though it does not import them.
    pub loaded_with_tests: fn(&RelPath) -> Vec<RelPath>,
    pub shapes: fn(&RelPath, &str) -> Vec<Shape>,
    /// Whether tools take orders from its comments.
    pub has_suppressions_in_comments: bool,
    pub suppressions_in_code: fn(&RelPath, &str) -> Vec<Suppression>,
    /// Its documentation can have examples that run as tests.
    pub may_have_examples: bool,
}

/// The language's own program that says whether files parse.
pub struct SyntaxTool {
    /// How many files one call is given.
    pub batch: usize,
    /// What a rejection calls the run. With `None`, going over a limit is the tool's failure.
    pub subject: Option<&'static str>,
    pub plan: fn(Project<'_>, &[&RelPath]) -> Result<Plan, GateError>,
    pub parse: ParseSyntaxErrors,
}

/// Gives one error at most for each of the files.
pub type ParseSyntaxErrors =
    fn(Project<'_>, &[&RelPath], &Finished) -> Result<Vec<Lint>, GateError>;

/// Code whose shape gives it away, under a name by which the baseline's like of it is recognised.
pub struct Shape {
    /// [`Code::PlaceholderBody`] or [`Code::AlwaysEqual`].
    pub code: Code,
    pub name: String,
    pub line: u32,
}

/// Something in a file that silences a tool.
pub struct Suppression {
    pub line: u32,
    pub text: String,
    /// It holds for more than its own line or the next.
    pub is_wide: bool,
}

/// The comments that silence a language's tools.
pub struct SuppressionComments {
    /// How one starts, without white space and in lower case, that holds for its own line or the next.
    pub for_a_line: &'static [&'static str],
    pub for_many_lines: &'static [&'static str],
    /// The first words of block comments that configure a tool.
    pub settings: &'static [&'static str],
}

impl SuppressionComments {
    pub const NONE: Self = Self { for_a_line: &[], for_many_lines: &[], settings: &[] };
}

impl Syntax {
    /// A kind of file of which only the comments are known.
    pub const fn new(endings: &'static [&'static str], comments: CommentMarks) -> Self {
        Self {
            endings,
            comments,
            is_data: false,
            parser: None,
            tool: None,
            find_comments: None,
            count_lines_of_code: |_| None,
            imports: None,
            loaded_with_tests: |_| Vec::new(),
            shapes: |_, _| Vec::new(),
            has_suppressions_in_comments: true,
            suppressions_in_code: |_, _| Vec::new(),
            may_have_examples: false,
        }
    }

    pub fn is_checked(&self) -> bool {
        self.parser.is_some() || self.tool.is_some()
    }

    /// Each comment, with the line on which it starts.
    pub fn comments_in<'t>(&self, text: &'t str) -> Vec<(u32, &'t str)> {
        let ranges = self.find_comments.map_or_else(|| self.comments.find(text), |find| find(text));
        let lines = Lines::of(text);
        ranges.into_iter().map(|range| (lines.at(range.start), &text[range])).collect()
    }

    /// The lines of `text` that hold more than white space and comments.
    pub fn lines_of_code(&self, text: &str) -> usize {
        let count_by_marks =
            || self.comments.remove(text).lines().filter(|line| !line.trim().is_empty()).count();
        (self.count_lines_of_code)(text).unwrap_or_else(count_by_marks)
    }
}
