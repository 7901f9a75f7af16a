//! What steers the tools that a command of the contract runs: task runners, build tools and checkers.

use crate::claim::{Claim, RestoreSections};
use crate::invocation::Invocation;
use crate::syntax::FindFiles;
use gate_snapshot::{RelPath, Tree};
use std::collections::BTreeSet;
use std::path::Path;

/// Reads the tasks of one task runner, as the calls of one command come to them.
pub trait TaskReader {
    /// What `invocation` leads to, if it calls this task runner. `workspace` is where `tree` is mounted.
    fn follow(
        &mut self,
        invocation: &Invocation,
        tree: &dyn Tree,
        workspace: &Path,
    ) -> Vec<TaskStep>;

    /// What the tasks that were followed claim of `path`.
    fn claims(&self, path: &RelPath, role: &str) -> Vec<Claim<'_>>;

    /// Whether `path` is a file of its own language that it has read, and so a script.
    fn has_read(&self, _path: &RelPath) -> bool {
        false
    }
}

pub enum TaskStep {
    /// A shell line, with the call whose folder and variables it has.
    Line(String, Invocation),
    /// A program that the task runner only starts.
    Program(Invocation),
    /// Text that is not read as commands. Any word in it may be a program that is run.
    Text(String),
}

/// A build tool's files say both what the product is made of and how it is checked. Only the second is claimed.
pub struct BuildTool {
    pub programs: &'static [&'static str],
    /// Takes a path and the claim's role.
    pub claim: fn(&RelPath, &str) -> Option<Claim<'static>>,
}

/// Tools that judge code. A bundler's or a compiler's settings are a part of the product, and stay free.
pub struct Checkers {
    /// Parted by white space. Most name their files of settings after themselves.
    pub names: &'static str,
    /// The commands that stand for a checker of another name.
    pub other_commands: &'static [(&'static str, &'static str)],
    /// Whether a checker has its settings in a file of this lower-case name. `None` leaves it to the usual names.
    pub is_settings_file: fn(&str, &str) -> Option<bool>,
    /// Files in which any tool may have a section.
    pub shared_files: &'static [&'static str],
    /// Restores a checker's sections, if the file of this name can have some.
    pub sections: fn(&'static str, &str) -> Option<RestoreSections<'static>>,
    /// The files that a file of settings imports, where that is a program.
    pub imports_of_settings: FindFiles,
}

impl Checkers {
    pub const NONE: Self = Self {
        names: "",
        other_commands: &[],
        is_settings_file: |_, _| None,
        shared_files: &[],
        sections: |_, _| None,
        imports_of_settings: |_, _| Vec::new(),
    };
}

/// All that a command is known to run.
pub struct CommandReach<'a> {
    pub invocations: &'a [Invocation],
    pub scripts: &'a BTreeSet<RelPath>,
    pub tests: &'a BTreeSet<RelPath>,
}

const SETTINGS_ENDINGS: &[&str] = &[
    "",
    "toml",
    "ini",
    "cfg",
    "conf",
    "json",
    "jsonc",
    "json5",
    "yml",
    "yaml",
    "xml",
    "xml.dist",
    "neon",
    "neon.dist",
];

/// Whether a lower-case name is that of a tool's settings, as `.tool`, `tool.ini`, `toolrc` or `tool.config.js`.
pub fn is_named_as_settings(tool: &str, name: &str) -> bool {
    let Some(rest) = name.trim_start_matches(['.', '_']).strip_prefix(tool) else { return false };
    let (suffix, ending) = rest.split_once('.').unwrap_or((rest, ""));
    match suffix {
        "rc" | "ignore" | "config" | "-config" | "-suppressions" => true,
        "" => ending.starts_with("config.") || SETTINGS_ENDINGS.contains(&ending) && name != tool,
        _ => false,
    }
}
