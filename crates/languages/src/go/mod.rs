//! Go, with `go test`.

mod events;
mod gofmt;
pub(crate) mod runner;
mod source;
mod suggestions;
mod test_files;

use crate::shared::braces;
use gate_ecosystem::{
    BuildOutput, Checkers, CommandRules, CommentMarks, FailureSigns, Language, ModuleOrigin,
    Project, SignKind, SuppressionComments, Syntax, is_named_as_settings, text_of,
};
use gate_exec::{Host, Installer, TaskSpec, Toolchain, Watched};
use gate_snapshot::{FileKinds, RelPath, Tree};
use std::path::{Path, PathBuf};

const INSTALL: &str = "Install it with `apt-get install golang-go`";
const PLACEHOLDERS: &[&str] = &["panic(\"notimplemented", "panic(\"unimplemented", "panic(\"todo"];

pub(crate) static GO: Language = Language {
    syntaxes: &[Syntax {
        tool: Some(gofmt::TOOL),
        find_comments: Some(source::comments),
        shapes: |_, text| braces::shapes(&source::code(text), PLACEHOLDERS, |_| false),
        ..Syntax::new(&["go"], CommentMarks::SLASHES)
    }],
    suppression_comments: SuppressionComments {
        for_a_line: &["nolint", "lint:ignore"],
        ..SuppressionComments::NONE
    },
    test_runners: &[&runner::Go],
    toolchain: Toolchain {
        compilers: &["go"],
        programs: &["gofmt"],
        how_to_install: &[("go", INSTALL), ("gofmt", INSTALL)],
        project_files: &["go.mod"],
        files: FileKinds { code_endings: &["go"], lock_files: &["go.sum"], ..FileKinds::NONE },
        installation_marks: &["pkg/tool"],
        downloads: |host| vec![module_cache(host)],
        watched,
        tool_variables: &["GOPATH", "GOMODCACHE"],
        installer: Installer {
            lock_files: &["go.mod", "go.sum", "go.work", "go.work.sum"],
            stores: &[("GOMODCACHE", "go")],
            registry_variables: &["GOPROXY", "GOPRIVATE", "GONOSUMDB", "GOSUMDB"],
            // Its read-only folders could not be collected.
            adjust: |job, _, _| _ = job.environment.insert("GOFLAGS".into(), "-modcacherw".into()),
            ..Installer::NONE
        },
        ..Toolchain::NONE
    },
    commands: CommandRules { own_variables: &["GOCACHE", "GOPATH"], ..CommandRules::NONE },
    checkers: Checkers {
        names: "golangci-lint staticcheck",
        is_settings_file: |checker, name| {
            (checker == "golangci-lint").then(|| is_named_as_settings("golangci", name))
        },
        ..Checkers::NONE
    },
    build_output: &[BuildOutput {
        sources: &["go"],
        manifests: &["go.mod"],
        is_built_from: |ignored, file, source| {
            source.extension() == "go" && ignored.is_own_binary(file)
        },
        program_names: |baseline| {
            own_module(baseline)
                .iter()
                .filter_map(|module| module.rsplit('/').next())
                .map(str::to_owned)
                .collect()
        },
        ..BuildOutput::NONE
    }],
    failure_signs: FailureSigns {
        module_not_found: &["no required module provides", r"missing go\.sum entry"],
        name_not_found: &["undefined", "unknown field", " arguments in call", "no required module"],
        shapes: &[
            (r"providing package ([^\s:]+): module lookup disabled", SignKind::Module(locate)),
            (r"(\S+@v\S+): module lookup disabled", SignKind::Module(locate)),
            (r#"exec: "([^"]+)": executable file not found"#, SignKind::Program),
        ],
        ..FailureSigns::NONE
    },
    suggestions: suggestions::SUGGESTIONS,
    ..Language::NONE
};

fn module_cache(host: &Host) -> PathBuf {
    let go_path = host.folder("GOPATH").map_or_else(|| host.home().join("go"), Path::to_owned);
    host.folder("GOMODCACHE").map_or_else(|| go_path.join("pkg/mod"), Path::to_owned)
}

fn watched(folder: &Path, task_spec: &TaskSpec) -> Vec<Watched> {
    let has_a_module = || task_spec.baseline.manifest().paths().any(|path| path.name() == "go.mod");
    if folder.ends_with("mod") && has_a_module() {
        vec![(folder.to_owned(), u8::MAX)]
    } else {
        Vec::new()
    }
}

fn own_module(tree: &dyn Tree) -> Option<String> {
    source::directive(&text_of(tree, "go.mod"), "module").next().map(str::to_owned)
}

/// A compiler that lacks one of the project's own packages looks for it on the network too.
fn locate(project: Project<'_>, name: &str, _importer: &RelPath) -> Option<ModuleOrigin> {
    match own_module(&*project.task_spec.baseline) {
        Some(own) if name.starts_with(&own) => None,
        _ => Some(ModuleOrigin::Download(name.to_owned())),
    }
}
