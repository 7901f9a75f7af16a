//! What a language can provide to the checks, and the values that the two exchange.
//!
//! [`Language`] is the table of all of it. The checks are handed [`Languages`], and name none of them.

mod build_output;
mod claim;
mod comments;
mod failure_signs;
mod invocation;
mod language;
mod languages;
mod linter;
mod names;
mod project;
mod request;
mod source_text;
mod suggestions;
mod syntax;
mod test_runner;
mod tools;

pub use build_output::{
    BuildOutput, IgnoredFile, IgnoredFiles, OUTPUT_FOLDERS, is_named_generated, stem,
};
pub use claim::{Claim, Restore, RestoreSections, Revision, Strictness};
pub use comments::{CommentMarks, without_comments};
pub use failure_signs::{FailureSigns, LocateModule, ModuleOrigin, SignKind};
pub use invocation::{CommandRules, Invocation, spell_out};
pub use language::{Language, Layout};
pub use languages::Languages;
pub use linter::{FindLintGroups, LintGroup, Linter, LinterKind, LinterSettings, Suppressions};
pub use names::{SAMPLE_FOLDERS, TEST_FOLDERS, is_named_for_tests, words_of};
pub use project::Project;
pub use request::{Request, Scope, Selection};
pub use source_text::{Lines, defined_names, identifiers, on_deep_stack, text_of};
pub use suggestions::{
    BreakableFunction, FindFunctions, ProjectFolder, ProjectKind, SuggestedBuild, SuggestedCheck,
    Suggestions, TestScript,
};
pub use syntax::{
    FindComments, FindFiles, ParseSyntaxErrors, Parser, Shape, Suppression, SuppressionComments,
    Syntax, SyntaxTool,
};
pub use test_runner::{Declared, Example, InlineReview, Parsed, Rest, Steering, TestRunner};
pub use tools::{BuildTool, Checkers, CommandReach, TaskReader, TaskStep, is_named_as_settings};
