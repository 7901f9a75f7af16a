//! What belongs to no one language: data files, make and its like, and the test runners that run a project's own command.

mod build_output;
mod cmake;
mod command;
mod data;
mod downloads;
mod junit;
mod junit_places;
mod make;
mod makefile;
mod own_command;
mod rake;
mod suggestions;
mod tap;
mod variables;

use crate::shared::task_files;
use crate::shared::task_files::TaskFiles;
use gate_ecosystem::{
    Checkers, Claim, CommandRules, CommentMarks, FailureSigns, Invocation, Language, Layout,
    SignKind, Syntax, TaskReader, TaskStep,
};
use gate_exec::Toolchain;
use gate_snapshot::{FileKinds, RelPath, Tree};
use own_command::OwnCommand;
use std::path::Path;

const TASK_FILES: &[TaskFiles] =
    &[("just", &["justfile", "Justfile"]), ("task", &["Taskfile.yml", "Taskfile.yaml"])];

pub(crate) static GENERIC: Language = Language {
    syntaxes: &[
        data_format(&["json"], CommentMarks::NONE),
        data_format(&["toml", "yaml", "yml"], CommentMarks::HASH),
        Syntax::new(
            &["c", "h", "cc", "cpp", "hpp", "cs", "swift", "dart", "php", "proto", "scss", "jsonc"],
            CommentMarks::SLASHES,
        ),
        Syntax::new(&["css"], CommentMarks { line: &[], quotes: "\"'", ..CommentMarks::SLASHES }),
        Syntax::new(
            &["sql"],
            CommentMarks { line: &["--"], quotes: "\"'", ..CommentMarks::SLASHES },
        ),
        Syntax::new(&["lua", "hs"], CommentMarks { line: &["--"], ..CommentMarks::NONE }),
        Syntax::new(&["ini", "cfg"], CommentMarks { line: &["#", ";"], ..CommentMarks::NONE }),
        Syntax::new(
            &["sh", "bash", "rb", "pl", "r", "tf", "mk", "makefile", "dockerfile"],
            CommentMarks::HASH,
        ),
        Syntax::new(
            &["md", "html", "xml", "svg", "vue", "svelte"],
            CommentMarks { block: Some(("<!--", "-->")), ..CommentMarks::NONE },
        ),
    ],
    test_runners: &[
        &OwnCommand(junit::Junit),
        &OwnCommand(tap::Tap),
        &OwnCommand(command::ExitStatus),
    ],
    toolchain: Toolchain {
        files: FileKinds {
            code_endings: &["c", "h", "cc", "cpp", "hpp", "so", "wasm"],
            ..FileKinds::NONE
        },
        // Those of conda, Ruby, a home of gems, PHP and Gradle.
        installation_marks: &[
            "conda-meta",
            "lib/ruby",
            "specifications",
            "include/php",
            "lib/plugins",
        ],
        downloads: downloads::shown,
        ..Toolchain::NONE
    },
    layout: Layout { script_endings: &["sh", "bats", "rb", "php"], ..Layout::NONE },
    commands: CommandRules {
        is_interpreter: |program| matches!(program, "ruby" | "perl" | "php"),
        test_targets: |invocation| {
            (invocation.tool() == "bats").then(|| invocation.operands_as_tests())
        },
        loading_options: &["-c", "--config", "--config-file"],
        usual_test_commands: &["make test", "make tests", "make check"],
        ..CommandRules::NONE
    },
    task_readers: &[|| Box::new(make::MakeCalls::default()), || Box::new(OtherTasks)],
    build_tools: &[cmake::CMAKE, rake::RAKE],
    checkers: Checkers {
        names: "clang-format clang-tidy dprint hadolint just phpcs phpstan phpunit rspec rubocop semgrep shellcheck sqlfluff \
            task typos yamllint",
        is_settings_file: |checker, name| match checker {
            "just" | "task" => Some(
                name.trim_start_matches('.').split('.').next() == Some(&format!("{checker}file")),
            ),
            _ => None,
        },
        ..Checkers::NONE
    },
    build_output: &[build_output::COMPILED, build_output::GENERATED],
    failure_signs: FailureSigns {
        shapes: &[
            (r"([\w.+/-]+): command not found", SignKind::Program),
            (r"(?:\bsh|\bdash|: \d+): (?:exec: )?([\w.+/-]+): not found\b", SignKind::Program),
            (
                r#"(?i)(?:no such file or directory|read-only file system)(?::|, \w+) (?:\w+\()?['"]([^'"]+)"#,
                SignKind::File,
            ),
            (
                r#"(?i)['"]?([^\s'"]+?)['"]?(?: failed)?:? \(?(?:no such file|read-only file system|cannot open shared object)"#,
                SignKind::File,
            ),
            (r"unable to open database file()", SignKind::File),
        ],
        framework_words: &["assert", "expect"],
        variables_read: variables::read_in,
        ..FailureSigns::NONE
    },
    suggestions: suggestions::SUGGESTIONS,
    ..Language::NONE
};

const fn data_format(endings: &'static [&'static str], comments: CommentMarks) -> Syntax {
    Syntax { is_data: true, parser: Some(data::first_error), ..Syntax::new(endings, comments) }
}

struct OtherTasks;

impl TaskReader for OtherTasks {
    fn follow(
        &mut self,
        invocation: &Invocation,
        tree: &dyn Tree,
        _workspace: &Path,
    ) -> Vec<TaskStep> {
        task_files::texts(TASK_FILES, invocation, tree)
    }

    /// Their files are claimed as those of checkers.
    fn claims(&self, _path: &RelPath, _role: &str) -> Vec<Claim<'_>> {
        Vec::new()
    }
}
