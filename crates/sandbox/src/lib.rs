//! Runs one command, confined, to a deadline. This crate knows nothing of contracts or verdicts, and it has all the
//! code that starts or watches a process in a way that only Linux offers.

mod bubblewrap;
mod capture;
mod cgroup;
mod excerpt;
mod folders;
mod job;
mod limits;
mod network;
mod process;
mod sandbox;
#[allow(unsafe_code)]
mod spawn;
mod stack;
mod unconfined;

pub use bubblewrap::SYSTEM_FOLDERS;
pub use capture::Output;
pub use cgroup::{delegated_cgroup, remove_stale_cgroups};
pub use excerpt::Excerpt;
pub use folders::{Scratch, remove_folder};
pub use job::{Cancel, Job, OWN_FOLDER, REPORT_DESCRIPTOR_VARIABLE, ReportChannel, View};
pub use limits::{Limit, Limits, RESERVED_DISK, disk_usage, free_disk};
pub use network::{Loopback, Network, Port};
pub use process::{End, Finished, MAX_REPORT_BYTES, Running};
pub use sandbox::{Confinement, Isolation, Sandbox};
pub use stack::{Layer, Stack, Writes};
pub use unconfined::has_landlock;

/// A fault of the sandbox itself, never of the command in it.
#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    #[error("bubblewrap (bwrap) is not installed")]
    NotInstalled,
    #[error("bubblewrap can't create a sandbox here: {0}")]
    NoNamespaces(String),
    #[error("the sandbox did not start: {0}")]
    Setup(String),
    #[error("the sandbox could not be prepared: {0}")]
    Io(#[from] std::io::Error),
    #[error("the disk that the gate works on is full")]
    DiskFull,
    #[error("the run was cancelled")]
    Cancelled,
}

impl SandboxError {
    /// What the machine's owner can do about it.
    pub fn fix(&self) -> &'static str {
        match self {
            Self::NotInstalled => {
                "Install it with `apt-get install bubblewrap` where the runner runs."
            }
            Self::NoNamespaces(_) => {
                "Allow user namespaces. On Ubuntu: `sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`, or \
                 give bwrap an AppArmor profile with `userns`. In Docker: `--security-opt seccomp=unconfined \
                 --security-opt apparmor=unconfined --security-opt systempaths=unconfined`. Or choose the weaker \
                 `--isolation process`."
            }
            Self::DiskFull => "Free some space there, or lower the runner's --keep.",
            Self::Setup(_) | Self::Io(_) | Self::Cancelled => {
                "Run `gate doctor` where the runner runs."
            }
        }
    }
}
