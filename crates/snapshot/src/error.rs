use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    /// The workspace or the revision can't be used as it was given.
    #[error("{0}")]
    Unusable(String),
    #[error("{0}")]
    TooLarge(String),
    /// The content of a commit's file is not to be had on this machine.
    #[error("{0}")]
    Lacking(String),
    #[error("{0} has changed while it was sent")]
    Changed(String),
    #[error("can't {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
}

pub(crate) trait IoContext<T> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T, SnapshotError>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T, SnapshotError> {
        self.map_err(|cause| SnapshotError::Io { action, path: path.to_owned(), cause })
    }
}

/// Files can vanish while a folder is read, which only means that they are not part of it.
pub(crate) fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
}
