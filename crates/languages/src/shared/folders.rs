//! Looks into folders of this machine.

use std::fs;
use std::path::Path;

/// Empty for a folder that can't be read.
pub(crate) fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok())
}

/// Empty for what is no regular file, which could block a reader.
pub(crate) fn text_at(file: &Path) -> String {
    if file.is_file() { fs::read_to_string(file).unwrap_or_default() } else { String::new() }
}
