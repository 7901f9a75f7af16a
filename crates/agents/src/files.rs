use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Writes the whole of `text` or nothing, through a link, and keeps the mode of a file that exists.
pub fn replace(file: &Path, text: &str, mode: u32) -> io::Result<()> {
    let file = file.canonicalize().unwrap_or_else(|_| file.to_owned());
    let folder = file.with_file_name("");
    fs::create_dir_all(&folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().set_permissions(
        file.metadata().map_or(fs::Permissions::from_mode(mode), |old| old.permissions()),
    )?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(file).map(drop)?)
}
