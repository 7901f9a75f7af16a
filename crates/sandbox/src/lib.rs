//! Runs one command, confined, to a deadline. This crate knows nothing of contracts or verdicts, and it has all the
//! code that starts or watches a process in a way that only Linux offers.

mod account;
mod addresses;
mod backend;
mod bubblewrap;
mod bubblewrap_mounts;
mod capture;
mod cgroup;
mod error;
mod excerpt;
mod folders;
mod isolation;
mod job;
mod lazy_sandbox;
mod limits;
mod namespaces;
mod network;
mod overlay;
mod path_map;
mod process;
mod process_isolation;
mod sandbox;
#[allow(unsafe_code)]
mod spawn;
mod stack;
mod status;

pub use account::{ACCOUNTS_FILE, Account};
pub use backend::Capabilities;
pub use capture::Output;
pub use cgroup::{delegated_cgroup, remove_stale_cgroups};
pub use error::SandboxError;
pub use excerpt::Excerpt;
pub use folders::{Scratch, remove_folder};
pub use isolation::Isolation;
pub use job::{
    Cancel, Job, OWN_FOLDER, REPORT_DESCRIPTOR_VARIABLE, ReportChannel, SYSTEM_FOLDERS, View,
};
pub use lazy_sandbox::LazySandbox;
pub use limits::{Limit, Limits, RESERVED_DISK, disk_usage, free_disk};
pub use network::{Loopback, Network, Port};
pub use process::{End, Finished, MAX_REPORT_BYTES, Running};
pub use process_isolation::has_landlock;
pub use sandbox::{Confinement, Sandbox};
pub use stack::{Layer, Stack, Writes};
