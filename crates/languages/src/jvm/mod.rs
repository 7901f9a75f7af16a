//! Java and the other languages of its virtual machine.

mod files;
mod gradle;
mod java;
mod maven;
mod pom;
mod suggestions;
mod xml;

use gate_ecosystem::{
    BuildOutput, Checkers, CommentMarks, FailureSigns, Language, ModuleOrigin, SignKind, Syntax,
};
use gate_exec::Toolchain;

const SOURCES: &[&str] = &["java", "kt", "scala", "groovy"];

pub(crate) static JVM: Language = Language {
    syntaxes: &[java::syntax::JAVA, Syntax::new(&["kt", "scala"], CommentMarks::SLASHES)],
    test_runners: &[&maven::Maven],
    toolchain: Toolchain {
        files: files::FILES,
        tool_variables: files::TOOL_VARIABLES,
        compilers: &["mvn"],
        programs: &["java"],
        how_to_install: &[
            ("mvn", "Install it with `apt-get install maven`, or run the project's `./mvnw` once"),
            ("java", "Install it with `apt-get install default-jdk-headless`"),
        ],
        project_files: &["pom.xml"],
        installation_marks: &["lib/modules", "bin/m2.conf"],
        downloads: maven::home::shown,
        // Not the whole of Gradle's home, whose properties may have credentials.
        written_downloads: |host| {
            let folders = ["caches/modules-2", "jdks", "wrapper/dists"];
            folders.map(|folder| host.home().join(".gradle").join(folder)).into()
        },
        watched: maven::home::watched,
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
        name_not_found: &[
            "cannot find symbol",
            "does not exist",
            "cannot be applied to",
            "no suitable ",
            "does not override",
        ],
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
    suggestions: suggestions::SUGGESTIONS,
    ..Language::NONE
};
