//! The state folder, as far as clients and the runner share it.

use crate::{ServeError, tokens};
use gate_checks::SecretKey;
use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use tokio::net::UnixListener;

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

    /// The first folder for a worker that no other has, with the lock that keeps it so.
    pub fn claim_for_worker(&self) -> io::Result<(PathBuf, File)> {
        self.create()?;
        for number in 1.. {
            let folder = self.0.canonicalize()?.join(format!("worker-{number}"));
            fs::create_dir_all(&folder)?;
            let lock = File::create(folder.join("lock"))?;
            match lock.try_lock() {
                Err(TryLockError::WouldBlock) => {}
                locked => return locked.map(|()| (folder, lock)).map_err(io::Error::from),
            }
        }
        unreachable!("the numbers have no end")
    }

    /// Becomes the one runner of this folder.
    pub(crate) fn claim(&self) -> Result<Claim<'_>, ServeError> {
        let unusable = |cause| ServeError::Home { path: self.0.clone(), cause };
        let mut lock = self
            .create()
            .and_then(|()| private_file().truncate(false).open(self.pid_file()))
            .map_err(unusable)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                return Err(ServeError::AlreadyRunning(self.0.clone()));
            }
            other => other.map_err(|error| unusable(error.into()))?,
        }
        lock.set_len(0)
            .and_then(|()| writeln!(lock, "{}", std::process::id()))
            .map_err(unusable)?;
        let (folder, admin_token) = (
            self.0.canonicalize().map_err(unusable)?,
            self.ensure_token("admin").map_err(unusable)?,
        );
        Ok(Claim { home: self, lock, folder, admin_token })
    }

    /// The token in `KIND.token`, which is made if there is none.
    pub(crate) fn ensure_token(&self, kind: &str) -> io::Result<String> {
        self.ensure_secret(&format!("{kind}.token"), || {
            Ok(format!("gate_{kind}_{}", tokens::secret()?))
        })
    }

    /// What signs attestations, and the orders to workers.
    pub(crate) fn ensure_signing_key(&self) -> io::Result<SecretKey> {
        let pem = self.ensure_secret("signing.key", || Ok(SecretKey::generate()?.to_pem()))?;
        SecretKey::from_pem(&pem)
            .ok_or_else(|| io::Error::other("signing.key is no Ed25519 key in PEM"))
    }

    fn ensure_secret(
        &self,
        name: &str,
        make: impl FnOnce() -> io::Result<String>,
    ) -> io::Result<String> {
        let path = self.0.join(name);
        match fs::read_to_string(&path) {
            Ok(token) if !token.trim().is_empty() => return Ok(token.trim().to_owned()),
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        let token = make()?.trim().to_owned();
        let mut file = private_file().truncate(true).open(path)?;
        writeln!(file, "{token}").and_then(|()| file.sync_all()).map(|()| token)
    }
}

fn private_file() -> fs::OpenOptions {
    let mut options = File::options();
    options.write(true).create(true).mode(0o600);
    options
}

pub(crate) struct Claim<'a> {
    home: &'a Home,
    lock: File,
    pub folder: PathBuf,
    pub admin_token: String,
}

impl Claim<'_> {
    pub fn keep_options(&self, options: &str) -> Result<(), ServeError> {
        let path = self.home.options_file();
        if fs::read_to_string(&path).is_ok_and(|kept| kept == options) {
            return Ok(());
        }
        let written = private_file()
            .truncate(true)
            .open(&path)
            .and_then(|mut file| file.write_all(options.as_bytes()).and_then(|()| file.sync_all()));
        written.map_err(|cause| ServeError::Home { path, cause })
    }

    pub fn listen(&self) -> Result<UnixListener, ServeError> {
        let path = self.home.socket();
        // With the lock held, any socket there is a dead runner's.
        let _ = fs::remove_file(&path);
        let listener = UnixListener::bind(&path).and_then(|listener| {
            fs::set_permissions(&path, Permissions::from_mode(0o600)).map(|()| listener)
        });
        listener.map_err(|cause| ServeError::Home { path, cause })
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.home.socket());
        let _ = self.lock.set_len(0);
    }
}
