//! cargo and rustup, and the folders in which they keep what they download.

use super::target_folder;
use gate_exec::{Host, Installer, TaskSpec, Toolchain, Watched};
use gate_snapshot::{BuildFolder, BuiltWhen, FileKinds};
use std::fs;
use std::path::{Path, PathBuf};

const STORE: &str = "cargo";

pub(super) const TOOLCHAIN: Toolchain = Toolchain {
    compilers: &["cargo"],
    how_to_install: &[("cargo", "Install it with rustup, from https://rustup.rs")],
    project_files: &["Cargo.toml"],
    files: FileKinds {
        code_endings: &["rs"],
        lock_files: &["Cargo.lock"],
        build_folders: &[BuildFolder {
            names: &["target"],
            beside: Some("Cargo.toml"),
            when: BuiltWhen::IgnoredOrTagged,
        }],
        ..FileKinds::NONE
    },
    installation_marks: &["lib/rustlib"],
    needed_by_proxies,
    watched,
    tool_variables: &["CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"],
    kept_builds: Some(target_folder::KEPT_BUILDS),
    installer: Installer {
        lock_files: &["Cargo.toml", "Cargo.lock"],
        stores: &[("CARGO_HOME", STORE)],
        registry_variables: &["CARGO_REGISTR", "CARGO_HTTP_"],
        // The machine's settings may name a mirror.
        adjust: |_, host, stores| {
            _ = fs::copy(
                cargo_home(host).join("config.toml"),
                stores.join(STORE).join("config.toml"),
            )
        },
        ..Installer::NONE
    },
    ..Toolchain::NONE
};

fn cargo_home(host: &Host) -> PathBuf {
    host.folder("CARGO_HOME").map_or_else(|| host.home().join(".cargo"), Path::to_owned)
}

fn needed_by_proxies(folder: &Path, host: &Host) -> Option<Vec<PathBuf>> {
    if !folder.join("rustup").exists() {
        return None;
    }
    // Not the whole of cargo's home, which has its credentials.
    let mut needed =
        Vec::from(["registry", "git", "config.toml"].map(|name| cargo_home(host).join(name)));
    needed.push(
        host.folder("RUSTUP_HOME").map_or_else(|| host.home().join(".rustup"), Path::to_owned),
    );
    Some(needed)
}

fn watched(folder: &Path, _task_spec: &TaskSpec) -> Vec<Watched> {
    if folder.ends_with("registry") {
        vec![(folder.join("cache"), 1)]
    } else if folder.ends_with("git") {
        vec![(folder.join("checkouts"), 1)]
    } else if folder.join("toolchains").is_dir() {
        vec![(folder.join("toolchains"), 2), (folder.join("settings.toml"), 0)]
    } else {
        Vec::new()
    }
}
