//! Namespaces that outlast the process that made them.

use crate::SandboxError;
use crate::spawn::{self, Namespaces};
use crate::status::read_status;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::process::{Command, Stdio};

/// Sandboxes can't be nested under uid 0 once its capabilities are gone.
const FLAGS: &str =
    "--unshare-user --unshare-net --uid 1000 --gid 1000 --die-with-parent --dev-bind / /";

impl Namespaces {
    /// Has bubblewrap make them, since it may be the only program that is allowed to.
    pub fn new(bubblewrap: &Path) -> Result<Self, SandboxError> {
        let (status, status_end) = io::pipe()?;
        let mut command = Command::new(bubblewrap);
        command.args(FLAGS.split(' '));
        command.arg("--json-status-fd").arg(status_end.as_raw_fd().to_string());
        command.args(["/bin/sh", "-c", "echo; read _"]).env_clear().current_dir("/");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        spawn::inherit(&mut command, vec![status_end.into()]);
        spawn::supervise(&mut command, None);
        let mut holder = command.spawn()?;
        drop(command);

        let mut status = BufReader::new(status);
        let namespaces = read_status(&mut status, "child-pid").and_then(|pid| {
            holder.stdout.as_mut()?.read_exact(&mut [0]).ok()?;
            let open =
                |kind: &str| File::open(format!("/proc/{pid}/ns/{kind}")).ok().map(OwnedFd::from);
            Some(Self { user: open("user")?, network: open("net")? })
        });
        let complaint =
            String::from_utf8_lossy(&holder.wait_with_output()?.stderr).trim().to_owned();
        namespaces.ok_or(SandboxError::Setup(complaint))
    }
}
