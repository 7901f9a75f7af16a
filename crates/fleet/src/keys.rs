//! The workers that a runner knows, and what each needs in order to be one.

use gate_checks::{PublicKey, SecretKey};
use gate_engine::{EngineError, TaskId};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock};

/// A worker's own key, and that of the one runner whose orders it takes.
pub struct Credential {
    pub(crate) key: SecretKey,
    pub(crate) runner: PublicKey,
}

impl Credential {
    pub fn parse(text: &str) -> Option<Self> {
        Some(Self { key: SecretKey::from_pem(text)?, runner: PublicKey::from_pem(text)? })
    }
}

/// A folder with `NAME.pub` for each worker.
pub struct Roster {
    folder: PathBuf,
    runner: PublicKey,
    keys: RwLock<BTreeMap<String, PublicKey>>,
}

impl Roster {
    pub fn open(folder: &Path, runner: PublicKey) -> io::Result<Self> {
        let mut keys = BTreeMap::new();
        for file in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Some(name) =
                file.file_name().to_string_lossy().strip_suffix(".pub").map(str::to_owned)
            else {
                continue;
            };
            let key = PublicKey::from_pem(&fs::read_to_string(file.path())?);
            keys.insert(
                name,
                key.ok_or_else(|| {
                    io::Error::other(format!("{} is no Ed25519 public key", file.path().display()))
                })?,
            );
        }
        Ok(Self { folder: folder.to_owned(), runner, keys: RwLock::new(keys) })
    }

    /// Returns the text of its credential, of which the runner keeps only the public half.
    pub fn add(&self, name: &str) -> Result<String, EngineError> {
        let rule = "a worker's name has up to 128 letters, digits, `.`, `_` and `-`, and starts with a letter or a digit";
        name.parse::<TaskId>().map_err(|_| EngineError::Invalid(rule.to_owned()))?;
        let (mut keys, key) =
            (self.keys.write().unwrap_or_else(PoisonError::into_inner), SecretKey::generate()?);
        if keys.contains_key(name) {
            return Err(EngineError::Invalid(format!(
                "there is a worker `{name}` already. Remove it first, which ends its key"
            )));
        }
        fs::create_dir_all(&self.folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        draft
            .write_all(key.public().to_pem().as_bytes())
            .and_then(|()| draft.as_file().sync_all())?;
        draft.persist(self.file(name)).map_err(io::Error::from)?;
        File::open(&self.folder)?.sync_all()?;
        keys.insert(name.to_owned(), key.public());
        Ok(format!(
            "The secret key of the gate worker {name}:\n{}The public key of its runner:\n{}",
            key.to_pem(),
            self.runner.to_pem()
        ))
    }

    pub fn remove(&self, name: &str) -> Result<(), EngineError> {
        let mut keys = self.keys.write().unwrap_or_else(PoisonError::into_inner);
        if !keys.contains_key(name) {
            return Err(EngineError::Invalid(format!("there is no worker {name:?}")));
        }
        fs::remove_file(self.file(name))?;
        keys.remove(name);
        Ok(File::open(&self.folder)?.sync_all()?)
    }

    pub fn names(&self) -> Vec<String> {
        self.keys.read().unwrap_or_else(PoisonError::into_inner).keys().cloned().collect()
    }

    pub(crate) fn find(&self, key_id: &str) -> Option<(String, PublicKey)> {
        let keys = self.keys.read().unwrap_or_else(PoisonError::into_inner);
        keys.iter()
            .find(|(_, key)| key.id() == key_id)
            .map(|(name, key)| (name.clone(), key.clone()))
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.pub"))
    }
}
