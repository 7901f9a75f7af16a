//! The daemon's hold on its state folder: the lock, the socket and the secrets.

use crate::{ServeError, tokens};
use gate_api::Home;
use gate_checks::SecretKey;
use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::PathBuf;
use tokio::net::UnixListener;

/// The first folder for a worker that no other has, with the lock that keeps it so.
pub fn claim_for_worker(home: &Home) -> io::Result<(PathBuf, File)> {
    home.create()?;
    for number in 1.. {
        let folder = home.path().canonicalize()?.join(format!("worker-{number}"));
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
pub(crate) fn claim(home: &Home) -> Result<Claim<'_>, ServeError> {
    let unusable = |cause| ServeError::Home { path: home.path().to_owned(), cause };
    let mut lock = home
        .create()
        .and_then(|()| private_file().truncate(false).open(home.pid_file()))
        .map_err(unusable)?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => {
            return Err(ServeError::AlreadyRunning(home.path().to_owned()));
        }
        other => other.map_err(|error| unusable(error.into()))?,
    }
    lock.set_len(0).and_then(|()| writeln!(lock, "{}", std::process::id())).map_err(unusable)?;
    let (folder, admin_token) = (
        home.path().canonicalize().map_err(unusable)?,
        ensure_token(home, "admin").map_err(unusable)?,
    );
    Ok(Claim { home, lock, folder, admin_token })
}

/// The token in `KIND.token`, which is made if there is none.
pub(crate) fn ensure_token(home: &Home, kind: &str) -> io::Result<String> {
    ensure_secret(home, &format!("{kind}.token"), || {
        Ok(format!("gate_{kind}_{}", tokens::secret()?))
    })
}

/// What signs attestations, and the orders to workers.
pub(crate) fn ensure_signing_key(home: &Home) -> io::Result<SecretKey> {
    let pem = ensure_secret(home, "signing.key", || Ok(SecretKey::generate()?.to_pem()))?;
    SecretKey::from_pem(&pem)
        .ok_or_else(|| io::Error::other("signing.key is no Ed25519 key in PEM"))
}

fn ensure_secret(
    home: &Home,
    name: &str,
    make: impl FnOnce() -> io::Result<String>,
) -> io::Result<String> {
    let path = home.path().join(name);
    match fs::read_to_string(&path) {
        Ok(token) if !token.trim().is_empty() => return Ok(token.trim().to_owned()),
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    let token = make()?.trim().to_owned();
    let mut file = private_file().truncate(true).open(path)?;
    writeln!(file, "{token}").and_then(|()| file.sync_all()).map(|()| token)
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
