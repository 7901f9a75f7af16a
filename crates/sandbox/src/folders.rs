use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io};

/// A private folder that is removed on drop, even where a command took its permissions away.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    /// The mount namespace of the command that used it. Unmounting an overlay writes out the whole file system, so
    /// that is put off until the command's files are gone and nobody waits.
    mounts: Mutex<Option<File>>,
}

impl Scratch {
    pub fn new_in(parent: &Path) -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("gate-").permissions(fs::Permissions::from_mode(0o700));
        Ok(Self {
            path: builder.tempdir_in(parent.canonicalize()?)?.keep(),
            mounts: Mutex::default(),
        })
    }

    /// Takes over `folder`, emptied of whatever an earlier process left there.
    pub fn reclaim(folder: &Path) -> io::Result<Self> {
        remove_folder(folder);
        fs::create_dir_all(folder)?;
        Ok(Self { path: folder.to_owned(), mounts: Mutex::default() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A process that has ended already has none to hold.
    pub(crate) fn hold_mounts_of(&self, pid: i32) {
        *self.mounts() = File::open(format!("/proc/{pid}/ns/mnt")).ok();
    }

    pub(crate) fn unmount(&self) {
        *self.mounts() = None;
    }

    fn mounts(&self) -> MutexGuard<'_, Option<File>> {
        self.mounts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove_folder(&self.path);
        if let Some(mounts) = self.mounts().take() {
            let _ =
                std::thread::Builder::new().name("unmount".to_owned()).spawn(move || drop(mounts));
        }
    }
}

/// Also where a command has taken its permissions away.
pub fn remove_folder(folder: &Path) {
    if fs::remove_dir_all(folder).is_err() {
        // Overlayfs itself leaves a folder with mode 000.
        open_up(folder);
        let _ = fs::remove_dir_all(folder);
    }
}

fn open_up(root: &Path) {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        let _ = fs::set_permissions(&folder, fs::Permissions::from_mode(0o700));
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        folders.extend(
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path()),
        );
    }
}
