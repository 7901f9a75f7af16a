//! How Node and its test runners say that a module is not there, and where that should have come from.

use super::manifest::MANIFEST;
use super::tools::node_package;
use gate_ecosystem::{FailureSigns, ModuleOrigin, Project, SignKind};
use gate_snapshot::{RelPath, Tree};
use regex::Regex;
use std::sync::LazyLock;

const MODULE_NOT_FOUND: &str = r#"(?:Cannot find (?:module|package)|Failed to resolve import|Failed to load url) ['"]?([^'"\s]+)"#;

pub(super) const FAILURE_SIGNS: FailureSigns = FailureSigns {
    module_not_found: &[MODULE_NOT_FOUND],
    shapes: &[
        (MODULE_NOT_FOUND, SignKind::Module(locate)),
        (r#"Failed to resolve entry for package ['"]?([^'"\s]+)"#, SignKind::Module(locate)),
        (r"\bspawn(?:Sync)? (\S+) ENOENT", SignKind::Program),
        (r"(?:Executable doesn't exist at|connect ENOENT) (\S+)", SignKind::File),
    ],
    framework_words: &["vitest", "jest", "node:test", "global"],
    ambient_variables: &["NODE_OPTIONS", "NODE_PATH", "NODE_VERSION", "NODE_EXTRA*"],
    declares_packages: |path| path.name() == MANIFEST,
    ..FailureSigns::NONE
};

pub(super) fn says_a_module_is_missing(text: &str) -> bool {
    static COMPILED: LazyLock<Regex> = LazyLock::new(|| Regex::new(MODULE_NOT_FOUND).unwrap());
    COMPILED.is_match(text)
}

fn locate(project: Project<'_>, name: &str, importer: &RelPath) -> Option<ModuleOrigin> {
    if name.starts_with(['.', '/']) {
        let path = if name.starts_with('/') {
            name.to_owned()
        } else {
            importer.parent()?.resolve(name)?.to_string()
        };
        let path = project.relative(&path).map_or(path, |inside| inside.to_string());
        return Some(ModuleOrigin::Build(
            ["", ".js", "/index.js"].map(|ending| format!("{path}{ending}")).into(),
        ));
    }
    // An alias for a folder of the project.
    if name.starts_with(['#', '~', '$']) || name.starts_with("@/") {
        return None;
    }
    let parts = if name.starts_with('@') { 2 } else { 1 };
    let package = name.split('/').take(parts).collect::<Vec<_>>().join("/");
    if project
        .task_spec
        .baseline
        .manifest()
        .paths()
        .any(|path| path.as_path().starts_with(&package))
    {
        return None;
    }
    match node_package(project.tools(), &package) {
        Ok(folder) if folder.is_symlink() => Some(ModuleOrigin::UnbuiltPackage(name.to_owned())),
        Ok(_) => None,
        Err(_) => Some(ModuleOrigin::Package(package)),
    }
}
