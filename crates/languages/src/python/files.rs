//! Which of a workspace's files and folders are Python's.

use gate_snapshot::{
    BuildFolder, BuiltWhen, DependencyKind, FileKinds, PackageFolder, PackageSign,
};
use std::fs;
use std::path::Path;

pub(super) const FILES: FileKinds = FileKinds {
    code_endings: &["py", "pyi"],
    lock_files: &["uv.lock", "poetry.lock"],
    cache_folders: &["__pycache__", ".pytest_cache", ".ruff_cache", ".mypy_cache", ".hypothesis"],
    build_folders: &[BuildFolder {
        names: &[".tox", ".nox"],
        beside: None,
        when: BuiltWhen::Always,
    }],
    package_folder: Some(PackageFolder {
        kind: DependencyKind::VirtualEnv,
        sign: PackageSign::Content {
            markers: &["pyvenv.cfg", "conda-meta/history"],
            confirm: is_a_virtual_env,
        },
        link_names: &[".venv", "venv"],
        top_caches: &[],
        nested_caches: &["__pycache__"],
    }),
};

/// Source must not escape the freeze by dressing up as packages.
fn is_a_virtual_env(folder: &Path) -> bool {
    if folder.join("bin/python").symlink_metadata().is_err() {
        return false;
    }
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
    !entries.any(|entry| entry.file_name().as_encoded_bytes().ends_with(b".py"))
}
