//! Frozen copies of a workspace.
//!
//! A [`Baseline`] is a whole copy, shared by every task that starts from the same files. A [`Snapshot`] holds only
//! the files that differ from its baseline. This crate knows nothing of contracts, and of languages only the
//! [`KnownFiles`] that it is handed. It never writes to a workspace, follows a link out of it or runs a program that it names.

mod cache;
mod capture;
mod checkout;
mod describe;
mod error;
mod file_kinds;
mod files;
mod fingerprint;
mod git;
mod git_settings;
mod git_view;
mod ignore_rules;
mod lfs;
mod limits;
mod live_folder;
mod manifest;
mod path;
mod receive;
mod revision;
mod scan;
mod stat_cache;
mod storage;
mod store;
mod traces;
mod tree;
mod tree_id;

pub use cache::Cache;
pub use describe::{Described, Outline, dependency_folders, describe, tracked_beyond};
pub use error::SnapshotError;
pub use file_kinds::{
    BuildFolder, BuiltWhen, DependencyKind, FileKinds, KnownFiles, PackageFolder, PackageSign,
};
pub use files::open_file;
pub use fingerprint::Fingerprint;
pub use git::{
    git_folders, git_own_folder, merge_base, moved_submodules, read_file_at, repository_root,
};
pub use git_view::{GitView, system_git_settings};
pub use lfs::{LFS_POINTER_START, is_lfs_pointer};
pub use limits::TreeLimits;
pub use manifest::{Change, Digest, Entry, Manifest};
pub use path::RelPath;
pub use receive::{Arrival, write_content};
pub use scan::{DependencyFolder, top_dependency_folders};
pub use stat_cache::Stat;
pub use storage::make_durable;
pub use store::TreeStore;
pub use traces::{copies_in, once_committed, stored_in_git};
pub use tree::{Baseline, Delta, Snapshot, Tree};
pub use tree_id::TreeId;
