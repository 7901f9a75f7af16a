//! cargo and rustup, and the folders in which they keep what they download.

use super::target_folder;
use gate_exec::{Host, Installer, ProjectTools, TaskSpec, Toolbox, Toolchain, Watched};
use gate_snapshot::{BuildFolder, BuiltWhen, FileKinds};
use std::ffi::OsString;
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
    downloads,
    find: Some(|search| Box::new(Rustup(rustup_home(search.host)))),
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

fn rustup_home(host: &Host) -> PathBuf {
    host.folder("RUSTUP_HOME").map_or_else(|| host.home().join(".rustup"), Path::to_owned)
}

/// Not the whole of cargo's home, which has its credentials.
fn downloads(host: &Host) -> Vec<PathBuf> {
    ["registry", "git", "config.toml"].map(|name| cargo_home(host).join(name)).into()
}

/// Its home folder, with its settings and its toolchains.
struct Rustup(PathBuf);

impl ProjectTools for Rustup {
    fn shown(&self) -> Vec<PathBuf> {
        // `rustup toolchain link` leaves a link to a folder elsewhere.
        let toolchains = fs::read_dir(self.0.join("toolchains")).into_iter().flatten().flatten();
        let places = toolchains.filter_map(|entry| entry.path().canonicalize().ok());
        let linked =
            places.filter(|it| !it.starts_with(&self.0) && it.join("lib/rustlib").is_dir());
        linked.chain([self.0.clone()]).collect()
    }

    fn package_folders(&self, _tools: &Toolbox) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Its home is read-only, so it would fail on any component that `rust-toolchain.toml` lists and no test needs.
    fn variables(&self) -> Vec<(OsString, OsString)> {
        vec![("RUSTUP_AUTO_INSTALL".into(), "0".into())]
    }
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
