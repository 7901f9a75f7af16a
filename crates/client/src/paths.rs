//! Paths as a request needs them.

use crate::error::{ClientError, ClientResult};
use std::path::{Path, PathBuf};

pub fn real_folder(folder: &Path) -> ClientResult<PathBuf> {
    let real = folder.canonicalize().ok().filter(|real| real.is_dir());
    real.ok_or_else(|| ClientError::usage(format!("there is no folder {}", folder.display())))
}

pub fn as_text(path: PathBuf) -> ClientResult<String> {
    path.into_os_string()
        .into_string()
        .map_err(|path| ClientError::usage(format!("the path {path:?} is not UTF-8")))
}
