//! Which of a workspace's files and folders are Node's.

use super::manifest::MANIFEST;
use gate_snapshot::{
    BuildFolder, BuiltWhen, DependencyKind, FileKinds, PackageFolder, PackageSign,
};

pub(super) const FILES: FileKinds = FileKinds {
    code_endings: &["js", "cjs", "mjs", "jsx", "ts", "cts", "mts", "tsx", "node"],
    lock_files: &["package-lock.json", "yarn.lock", "pnpm-lock.yaml"],
    build_folders: &[BuildFolder {
        names: &["dist", "build", ".next"],
        beside: Some(MANIFEST),
        when: BuiltWhen::Ignored,
    }],
    package_folder: Some(PackageFolder {
        kind: DependencyKind::NodeModules,
        sign: PackageSign::Name("node_modules"),
        link_names: &["node_modules"],
        top_caches: &[".cache", ".vite", ".vite-temp", ".vitest", ".tmp"],
        nested_caches: &[],
    }),
    ..FileKinds::NONE
};
