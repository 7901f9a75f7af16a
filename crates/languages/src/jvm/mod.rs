//! Java and the other languages of its virtual machine.

mod files;
mod gradle;
mod pom;

use gate_ecosystem::{
    BuildOutput, Checkers, CommentMarks, FailureSigns, Language, ModuleOrigin, SignKind, Syntax,
};
use gate_exec::Toolchain;

const SOURCES: &[&str] = &["java", "kt", "scala", "groovy"];

pub(crate) static JVM: Language = Language {
    syntaxes: &[Syntax::new(&["java", "kt", "scala"], CommentMarks::SLASHES)],
    toolchain: Toolchain {
        files: files::FILES,
        tool_variables: files::TOOL_VARIABLES,
        is_installation: |prefix| prefix.join("lib/modules").exists(),
        ..Toolchain::NONE
    },
    build_tools: &[pom::MAVEN, gradle::GRADLE],
    checkers: Checkers { names: "checkstyle", ..Checkers::NONE },
    build_output: &[BuildOutput {
        sources: SOURCES,
        manifests: &["pom.xml", "build.gradle", "build.gradle.kts"],
        is_built_from: |_, file, source| {
            SOURCES.contains(&source.extension())
                && matches!(file.path.extension(), "class" | "jar")
                && file.path.is_below_any(&["target", "build", "out", "bin", "classes"])
        },
        ..BuildOutput::NONE
    }],
    failure_signs: FailureSigns {
        shapes: &[
            (
                r"in offline mode and the artifact (\S+)",
                SignKind::Module(|_, name, _| Some(ModuleOrigin::Download(name.to_owned()))),
            ),
            (r#"Cannot run program "([^"]+)""#, SignKind::Program),
            (r"NoSuchFileException: (\S+)", SignKind::File),
        ],
        ..FailureSigns::NONE
    },
    ..Language::NONE
};
