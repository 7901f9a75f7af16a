//! A folder in the sandbox that is made of layers, and whose writes never reach them.

use crate::Scratch;
use crate::overlay::{Overlay, Overlays};
use rustix::fs::{CWD, FileType, Mode};
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

/// Each mount makes bubblewrap's next one slower, so beyond this many even a large copy is quicker.
const MOST_BLANKED: usize = 300;

#[derive(Clone, Debug)]
pub enum Layer {
    Files(PathBuf),
    /// Relative paths, of files or whole folders, that the layers below hold and that are to be absent.
    Without(Vec<PathBuf>),
    /// Files in a folder that lives as long as some stack uses it.
    Owned(Arc<Scratch>, PathBuf),
}

#[derive(Clone, Debug)]
pub struct Stack {
    /// Where the sandbox sees it.
    pub at: PathBuf,
    /// The lowest first.
    pub layers: Vec<Layer>,
    /// Keep what the command writes, so that it can be examined or built upon.
    pub keep_writes: bool,
    /// Slow to copy. Where the system refuses overlays, it is read-only.
    pub is_large: bool,
}

/// What a command did to a stack.
#[derive(Debug)]
pub struct Writes {
    after: Stack,
    folder: PathBuf,
    /// When the stack was copied: the ctime that each file had before the command ran.
    before: Option<HashMap<PathBuf, (i64, i64)>>,
    /// Those of a command that went before, and that count as this one's.
    earlier: Option<Box<Writes>>,
}

impl Writes {
    /// The stack as the command left it.
    pub fn stack(&self) -> &Stack {
        &self.after
    }

    /// Every file that was created, opened for writing or removed, and every folder that was removed.
    pub fn paths(&self) -> io::Result<Vec<PathBuf>> {
        let mut paths = self.own_paths()?;
        if let Some(earlier) = &self.earlier {
            paths.extend(earlier.paths()?);
            paths.sort();
            paths.dedup();
        }
        Ok(paths)
    }

    /// Counts `earlier` in. The command must have started from the stack that those left.
    pub fn include(&mut self, earlier: Self) {
        self.earlier = Some(Box::new(earlier));
    }

    fn own_paths(&self) -> io::Result<Vec<PathBuf>> {
        let found = list_files(&self.folder)?;
        let Some(before) = &self.before else { return Ok(found.into_keys().collect()) };
        let written = found
            .iter()
            .filter(|(path, ctime)| before.get(*path) != Some(ctime))
            .map(|(path, _)| path);
        Ok(written
            .chain(before.keys().filter(|path| !found.contains_key(*path)))
            .cloned()
            .collect())
    }

    pub(crate) fn start_afresh(&mut self) -> io::Result<()> {
        list_files(&self.folder).map(|files| self.before = Some(files))
    }

    /// Where the written version of `path` is. The command chose what is there, so it may be anything.
    pub fn location(&self, path: &Path) -> PathBuf {
        let own = self.folder.join(path);
        // A copy has every file, and an overlay's folder only those that this command touched.
        let is_untouched = || {
            self.before.is_none()
                && own.symlink_metadata().is_err_and(|it| it.kind() == io::ErrorKind::NotFound)
        };
        match &self.earlier {
            Some(earlier) if is_untouched() => earlier.location(path),
            _ => own,
        }
    }
}

impl Layer {
    fn folder(&self) -> Option<&Path> {
        match self {
            Self::Files(folder) | Self::Owned(_, folder) => Some(folder),
            Self::Without(_) => None,
        }
    }
}

impl Stack {
    /// The regular files that commands have left in it, each with its place on the host.
    pub fn own_files(&self) -> io::Result<BTreeMap<PathBuf, PathBuf>> {
        let mut files = BTreeMap::<PathBuf, PathBuf>::new();
        for layer in &self.layers {
            let Layer::Owned(_, folder) = layer else { continue };
            let found = list_files(folder)?;
            // A removed folder is listed alone, and stands for all that it held.
            files.retain(|path, _| !path.ancestors().any(|around| found.contains_key(around)));
            let places = found.into_keys().map(|path| (path.clone(), folder.join(path)));
            files.extend(
                places.filter(|(_, place)| {
                    place.symlink_metadata().is_ok_and(|found| found.is_file())
                }),
            );
        }
        Ok(files)
    }

    /// Adds this to `overlays`, and returns the bubblewrap arguments that show it. The new folder `own` gets what it needs.
    pub(crate) fn overlay(
        &self,
        scratch: &Arc<Scratch>,
        own: &Path,
        overlays: &mut Overlays,
    ) -> io::Result<(Vec<OsString>, Option<Writes>)> {
        let mut folders = Vec::new();
        for (index, layer) in self.layers.iter().enumerate() {
            folders.push(match layer {
                Layer::Without(paths) if paths.is_empty() => continue,
                Layer::Without(paths) => make_whiteouts(own.join(index.to_string()), paths)?,
                Layer::Files(folder) => folder.clone(),
                Layer::Owned(owner, folder) => {
                    // What one overlay writes to may not lie under another.
                    owner.unmount();
                    folder.clone()
                }
            });
        }
        let Overlay { merged, upper } = overlays.add(&folders, self.keep_writes)?;
        let arguments = vec!["--bind".into(), merged.into(), self.at.clone().into()];
        if !self.keep_writes {
            return Ok((arguments, None));
        }
        let mut after = self.clone();
        after.layers.push(Layer::Owned(scratch.clone(), upper.clone()));
        Ok((arguments, Some(Writes { after, folder: upper, before: None, earlier: None })))
    }

    /// Like [`Self::overlay`], for a system that refuses overlays.
    pub(crate) fn copy(
        &self,
        scratch: &Arc<Scratch>,
        own: &Path,
    ) -> io::Result<(Vec<OsString>, Option<Writes>)> {
        let absent: usize = self
            .layers
            .iter()
            .map(|layer| if let Layer::Without(paths) = layer { paths.len() } else { 0 })
            .sum();
        if self.is_large && absent <= MOST_BLANKED {
            return Ok((self.read_only(own)?, None));
        }
        Ok((vec!["--bind".into(), own.into(), self.at.clone().into()], self.copy_to(scratch, own)?))
    }

    /// Copies its layers, one over the other.
    pub fn write_to(&self, own: &Path) -> io::Result<()> {
        fs::create_dir_all(own)?;
        self.layers.iter().try_for_each(|layer| match layer {
            Layer::Without(paths) => paths.iter().try_for_each(|path| remove_below(own, path)),
            Layer::Files(folder) | Layer::Owned(_, folder) => copy_over(folder, own),
        })
    }

    pub(crate) fn copy_to(&self, scratch: &Arc<Scratch>, own: &Path) -> io::Result<Option<Writes>> {
        self.write_to(own)?;
        let after =
            Self { layers: vec![Layer::Owned(scratch.clone(), own.to_owned())], ..self.clone() };
        let before = self.keep_writes.then(|| list_files(own)).transpose()?;
        Ok(before.map(|before| Writes {
            after,
            folder: own.to_owned(),
            before: Some(before),
            earlier: None,
        }))
    }

    /// Binds the lowest layer, and blanks out what is to be absent.
    fn read_only(&self, empty_file: &Path) -> io::Result<Vec<OsString>> {
        let Some(source) = self.layers.first().and_then(Layer::folder) else {
            return Ok(Vec::new());
        };
        fs::write(empty_file, "")?;
        let mut arguments = vec!["--ro-bind".into(), source.into(), self.at.clone().into()];
        for layer in &self.layers {
            let Layer::Without(paths) = layer else { continue };
            for path in paths {
                arguments.extend(blank_out(&source.join(path), &self.at.join(path), empty_file));
            }
        }
        Ok(arguments)
    }
}

/// The arguments that put an empty folder or file at `at`, in place of `source`.
pub(crate) fn blank_out(source: &Path, at: &Path, empty_file: &Path) -> Vec<OsString> {
    match source.symlink_metadata() {
        Ok(found) if found.is_dir() => vec!["--tmpfs".into(), at.into()],
        Ok(found) if !found.is_symlink() => vec!["--ro-bind".into(), empty_file.into(), at.into()],
        _ => Vec::new(),
    }
}

/// Overlayfs takes the character device 0:0, which anyone may create, to mean that a path is absent.
fn make_whiteouts(folder: PathBuf, paths: &[PathBuf]) -> io::Result<PathBuf> {
    let mut paths: Vec<&PathBuf> = paths.iter().collect();
    paths.sort();
    paths.dedup_by(|later, earlier| later.starts_with(earlier));
    for path in paths.into_iter().map(|path| folder.join(path)) {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        rustix::fs::mknodat(CWD, &path, FileType::CharacterDevice, Mode::empty(), 0)?;
    }
    Ok(folder)
}

fn remove_below(root: &Path, path: &Path) -> io::Result<()> {
    let target = root.join(path);
    if target.ancestors().skip(1).take_while(|folder| *folder != root).any(Path::is_symlink) {
        return Ok(());
    }
    match target.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(target),
        Ok(_) => fs::remove_file(target),
        Err(_) => Ok(()),
    }
}

fn copy_over(source: &Path, destination: &Path) -> io::Result<()> {
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        let (metadata, target) = (entry.metadata()?, destination.join(entry.file_name()));
        if !(metadata.is_dir() && target.symlink_metadata().is_ok_and(|old| old.is_dir())) {
            remove_below(destination, entry.file_name().as_ref())?;
        }
        if metadata.is_dir() {
            fs::create_dir_all(&target)?;
            copy_over(&entry.path(), &target)?;
        } else if metadata.is_symlink() {
            symlink(fs::read_link(entry.path())?, &target)?;
        } else if metadata.is_file() {
            fs::copy(entry.path(), &target)?;
            fs::File::open(&target)?.set_modified(metadata.modified()?)?;
        }
    }
    Ok(())
}

/// Everything but plain folders below `root`, with its ctime. A folder that replaced a removed one is listed too.
fn list_files(root: &Path) -> io::Result<HashMap<PathBuf, (i64, i64)>> {
    let mut files = HashMap::new();
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(root.join(&folder))? {
            let entry = entry?;
            let (path, metadata) = (folder.join(entry.file_name()), entry.metadata()?);
            if metadata.is_dir() {
                if metadata.mode() & 0o500 != 0o500 {
                    fs::set_permissions(entry.path(), fs::Permissions::from_mode(0o700))?;
                }
                folders.push(path.clone());
            }
            if !metadata.is_dir()
                || rustix::fs::lgetxattr(entry.path(), "user.overlay.opaque", &mut [0; 8]).is_ok()
            {
                files.insert(path, (metadata.ctime(), metadata.ctime_nsec()));
            }
        }
    }
    Ok(files)
}
