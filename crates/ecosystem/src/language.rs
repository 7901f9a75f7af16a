//! All that a language can provide. It is mostly a table, and each part is optional.

use crate::build_output::BuildOutput;
use crate::failure_signs::FailureSigns;
use crate::invocation::CommandRules;
use crate::linter::LinterKind;
use crate::project::Project;
use crate::suggestions::Suggestions;
use crate::syntax::{SuppressionComments, Syntax};
use crate::test_runner::TestRunner;
use crate::tools::{BuildTool, Checkers, CommandReach, TaskReader};
use gate_exec::Toolchain;
use gate_snapshot::{RelPath, Tree};

/// Start from [`Language::NONE`], and fill in what the language has.
pub struct Language {
    pub syntaxes: &'static [Syntax],
    pub suppression_comments: SuppressionComments,
    pub linters: &'static [LinterKind],
    pub test_runners: &'static [&'static dyn TestRunner],
    pub toolchain: Toolchain,
    pub layout: Layout,
    pub commands: CommandRules,
    pub task_readers: &'static [fn() -> Box<dyn TaskReader>],
    pub build_tools: &'static [BuildTool],
    pub checkers: Checkers,
    pub build_output: &'static [BuildOutput],
    pub failure_signs: FailureSigns,
    pub suggestions: Suggestions,
}

/// What the names and places of a project's files say.
pub struct Layout {
    /// A folder with one of these, and with a `src`, is a package.
    pub manifests: &'static [&'static str],
    /// The file that makes a folder a module of the product.
    pub module_marker: Option<&'static str>,
    /// Files whose name is their whole message.
    pub marker_files: &'static [&'static str],
    /// Files that belong to the tests wherever they lie, and hold none.
    pub test_support_files: &'static [&'static str],
    /// A script with one of these names, before its ending, is the product's.
    pub product_names: &'static [&'static str],
    /// The endings of code that never counts as generated.
    pub script_endings: &'static [&'static str],
    /// Whether the project offers this file to its users.
    pub is_entry_point: fn(&dyn Tree, &RelPath) -> bool,
    /// The text of the script for the tests of the project in this folder.
    pub test_script: fn(&dyn Tree, &RelPath) -> String,
    /// Whether a command would load this new file in place of a standard or an installed module.
    pub shadows_a_module: fn(Project<'_>, &CommandReach<'_>, &RelPath) -> bool,
}

impl Layout {
    pub const NONE: Self = Self {
        manifests: &[],
        module_marker: None,
        marker_files: &[],
        test_support_files: &[],
        product_names: &[],
        script_endings: &[],
        is_entry_point: |_, _| false,
        test_script: |_, _| String::new(),
        shadows_a_module: |_, _, _| false,
    };
}

impl Language {
    pub const NONE: Self = Self {
        syntaxes: &[],
        suppression_comments: SuppressionComments::NONE,
        linters: &[],
        test_runners: &[],
        toolchain: Toolchain::NONE,
        layout: Layout::NONE,
        commands: CommandRules::NONE,
        task_readers: &[],
        build_tools: &[],
        checkers: Checkers::NONE,
        build_output: &[],
        failure_signs: FailureSigns::NONE,
        suggestions: Suggestions::NONE,
    };
}
