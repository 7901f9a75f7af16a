use std::fs::File;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io};

const PREFIX: &str = "gate-";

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
        builder.prefix(PREFIX).permissions(fs::Permissions::from_mode(0o700));
        Ok(Self {
            path: builder.tempdir_in(parent.canonicalize()?)?.keep(),
            mounts: Mutex::default(),
        })
    }

    /// Takes over `folder`, emptied of whatever an earlier process left there.
    pub fn reclaim(folder: &Path) -> io::Result<Self> {
        for left in fs::read_dir(folder).into_iter().flatten().flatten() {
            if let Some(short) = short_folder_of(&left.path()) {
                remove_folder(&short);
            }
        }
        remove_folder(folder);
        fs::create_dir_all(folder)?;
        Ok(Self { path: folder.to_owned(), mounts: Mutex::default() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// One that goes when this does. It is in `/tmp` if it can be, since a Unix socket's path has room for only 107 bytes.
    pub(crate) fn make_temporary_folder(&self) -> io::Result<PathBuf> {
        let make =
            |folder: PathBuf| fs::DirBuilder::new().mode(0o700).create(&folder).map(|()| folder);
        match short_path_for(&self.path).map(make) {
            Some(Ok(folder)) => Ok(folder),
            _ => make(self.path.join("tmp")),
        }
    }

    /// Each folder that a command may have written to.
    pub(crate) fn folders(&self) -> Vec<PathBuf> {
        [self.path.clone()].into_iter().chain(short_folder_of(&self.path)).collect()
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
        self.folders().iter().rev().for_each(|folder| remove_folder(folder));
        if let Some(mounts) = self.mounts().take() {
            let _ =
                std::thread::Builder::new().name("unmount".to_owned()).spawn(move || drop(mounts));
        }
    }
}

/// It follows from the scratch folder's name, so that it can be found after a crash.
fn short_path_for(scratch: &Path) -> Option<PathBuf> {
    let name = scratch.file_name()?.to_str()?.strip_prefix(PREFIX)?;
    Some(format!("/tmp/gate.{name}").into())
}

fn short_folder_of(scratch: &Path) -> Option<PathBuf> {
    let folder = short_path_for(scratch)?;
    let found = folder.symlink_metadata().ok()?;
    (found.is_dir() && found.uid() == rustix::process::getuid().as_raw()).then_some(folder)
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
