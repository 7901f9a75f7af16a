//! The state folder, as far as clients and the daemon share it.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// The kernel's limit on the path of a Unix socket.
const LONGEST_SOCKET_PATH: usize = 107;

#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    /// `GATE_HOME`, or else `gate` in the XDG state folder.
    pub fn from_environment() -> io::Result<Self> {
        let variable = |name: &str| {
            std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
        };
        let state = || {
            variable("XDG_STATE_HOME")
                .filter(|folder| folder.is_absolute())
                .or_else(|| Some(std::env::home_dir()?.join(".local/state")))
        };
        let folder = variable("GATE_HOME").or_else(|| Some(state()?.join("gate")));
        let home = Self(std::path::absolute(
            folder.ok_or_else(|| io::Error::other("neither GATE_HOME nor HOME is set"))?,
        )?);
        if home.socket().as_os_str().len() > LONGEST_SOCKET_PATH {
            let socket = home.socket();
            let message = format!(
                "{} is longer than the {LONGEST_SOCKET_PATH} bytes that a socket's path may have. Set GATE_HOME to a shorter one",
                socket.display()
            );
            return Err(io::Error::other(message));
        }
        Ok(home)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn socket(&self) -> PathBuf {
        self.0.join("gate.sock")
    }

    pub fn admin_token(&self) -> PathBuf {
        self.0.join("admin.token")
    }

    /// Holds the process id of the runner that has it locked.
    pub fn pid_file(&self) -> PathBuf {
        self.0.join("runner.pid")
    }

    /// The options of the last runner that `gate` did not start, as a JSON table of variables.
    pub fn options_file(&self) -> PathBuf {
        self.0.join("runner.options")
    }

    /// Makes the folder, for its owner alone.
    pub fn create(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        fs::set_permissions(&self.0, Permissions::from_mode(0o700))
    }
}
