//! Rust, with `cargo test`.

pub(crate) mod cargo;
mod suggestions;
mod syntax;
mod target_folder;
mod toolchain;

use crate::shared::sections::restore_toml;
use gate_ecosystem::{
    BuildOutput, Checkers, CommandRules, FailureSigns, Language, Layout, ModuleOrigin, SignKind,
};

pub(crate) static RUST: Language = Language {
    syntaxes: &[syntax::SYNTAX],
    test_runners: &[&cargo::Cargo],
    toolchain: toolchain::TOOLCHAIN,
    layout: Layout { manifests: &["Cargo.toml"], ..Layout::NONE },
    commands: CommandRules { own_variables: &["CARGO_TARGET_DIR"], ..CommandRules::NONE },
    checkers: Checkers {
        names: "clippy deny rustfmt",
        other_commands: &[("fmt", "rustfmt")],
        sections: |checker, name| match (checker, name) {
            ("clippy", "Cargo.toml") => {
                Some(Box::new(|file| restore_toml(file, &[&["lints"], &["workspace", "lints"]])))
            }
            _ => None,
        },
        ..Checkers::NONE
    },
    build_output: &[BuildOutput {
        sources: &["rs"],
        native_sources: &["rs"],
        is_built_from: |ignored, file, source| {
            source.extension() == "rs" && ignored.is_own_binary(file)
        },
        ..BuildOutput::NONE
    }],
    failure_signs: FailureSigns {
        module_not_found: &["(?:unlinked|undeclared) crate"],
        name_not_found: &[
            "[E0061]", "[E0412]", "[E0422]", "[E0425]", "[E0432]", "[E0433]", "[E0560]", "[E0599]",
            "[E0609]",
        ],
        shapes: &[
            (
                r"(?s)(?:no matching package named|failed to download) `([^`]+)`.*offline",
                SignKind::Module(|_, name, _| Some(ModuleOrigin::Download(name.to_owned()))),
            ),
            (r"(?:kind: NotFound|\(os error 2\))()", SignKind::File),
        ],
        ambient_variables: &["CARGO_*", "RUST_*"],
        ..FailureSigns::NONE
    },
    suggestions: suggestions::SUGGESTIONS,
    ..Language::NONE
};
