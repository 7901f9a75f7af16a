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
