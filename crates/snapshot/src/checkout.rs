//! Turns a commit's blobs into the files that a checkout has, without running any filter.
//!
//! Tests that met an LFS pointer, the wrong line ends or an encrypted file would fail at the baseline, and that would
//! excuse work that breaks them.

use crate::error::IoContext;
use crate::files::write_file;
use crate::{Digest, Entry, RelPath, SnapshotError, git, lfs, open_file};
use rayon::prelude::*;
use rustix::fs::{Mode, OFlags};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const SETTINGS: &str =
    r"^(core\.(autocrlf|attributesfile)|lfs\.storage|filter\..*\.(smudge|process))$";

/// A regular file of the commit, which has been written out as git stores it.
pub(crate) struct Blob {
    /// From the repository's folder.
    pub path: RelPath,
    pub id: String,
    pub digest: Digest,
    pub executable: bool,
    /// What it names, if it is an LFS pointer.
    pub lfs_content: Option<Digest>,
}

/// One repository's part of a baseline.
pub(crate) struct Checkout<'a> {
    /// The workspace, or a submodule in it.
    live: &'a Path,
    /// Where the blobs are.
    frozen: &'a Path,
    commit: &'a str,
    settings: BTreeMap<String, String>,
    replaced: Vec<(RelPath, Entry)>,
}

impl<'a> Checkout<'a> {
    /// Replaces the files in `frozen` that a checkout has otherwise, and returns their new entries.
    pub fn convert(
        live: &'a Path,
        frozen: &'a Path,
        commit: &'a str,
        blobs: &[Blob],
    ) -> Result<Vec<(RelPath, Entry)>, SnapshotError> {
        let listing =
            git::output(live, &["config", "-z", "--get-regexp", SETTINGS])?.unwrap_or_default();
        let listing = String::from_utf8_lossy(&listing);
        let settings =
            listing.split_terminator('\0').map(|it| it.split_once('\n').unwrap_or((it, "true")));
        let settings = settings.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        let mut checkout = Self { live, frozen, commit, settings, replaced: Vec::new() };
        checkout.fill_in_lfs(blobs)?;
        if checkout.may_convert(blobs) {
            // A file that is just as git stores it was not converted, whatever its attributes are by now.
            let differs = |blob: &&Blob| {
                blob.lfs_content.is_none() && checkout.live_digest(blob) != Some(blob.digest)
            };
            let differing: Vec<&Blob> = blobs.par_iter().filter(differs).collect();
            checkout.follow_attributes(&differing)?;
        }
        Ok(checkout.replaced)
    }

    fn fill_in_lfs(&mut self, blobs: &[Blob]) -> Result<(), SnapshotError> {
        let is_pointer_here = |blob: &Blob| lfs::is_lfs_pointer(&self.live.join(&blob.path));
        let pointers = blobs.iter().filter_map(|blob| Some((blob, blob.lfs_content?)));
        // The work will be run with its pointers, so the baseline is too.
        let (unfetched, wanted): (Vec<_>, Vec<_>) =
            pointers.partition(|(blob, _)| is_pointer_here(blob));
        for (blob, content) in wanted {
            let is_deleted = self.live.join(&blob.path).symlink_metadata().is_err();
            if is_deleted && !unfetched.is_empty() {
                continue;
            }
            let stored = lfs::places_of(
                content,
                self.live,
                self.settings.get("lfs.storage").map(String::as_str),
            );
            let stored = stored.iter().filter_map(|place| open_regular(place));
            let mut sources = open_file(self.live, &blob.path).into_iter().chain(stored);
            let Some(source) = sources.find_map(|source| rewound_if_it_has(source, content)) else {
                return Err(SnapshotError::Lacking(format!(
                    "{} is in Git LFS, and this machine lacks its content at the baseline. Run `git lfs fetch origin {}` in {}",
                    blob.path,
                    self.commit,
                    self.live.display()
                )));
            };
            if self.replace(blob, source)? != content {
                return Err(SnapshotError::Changed(blob.path.to_string()));
            }
        }
        Ok(())
    }

    /// Spares most repositories the comparison of every file.
    fn may_convert(&self, blobs: &[Blob]) -> bool {
        let Some(root) = git::repository_root(self.live) else { return false };
        let mut above = self.live.ancestors().skip(1).take_while(|folder| folder.starts_with(root));
        self.settings.keys().any(|key| key.starts_with("core."))
            || blobs.iter().any(|blob| blob.path.name() == ".gitattributes")
            || above.any(|folder| folder.join(".gitattributes").exists())
            || git::common_folder(root)
                .is_some_and(|common| common.join("info/attributes").exists())
    }

    /// Has git convert line ends, encodings and `$Id$`, by the commit's own attributes.
    fn follow_attributes(&mut self, blobs: &[&Blob]) -> Result<(), SnapshotError> {
        if blobs.is_empty() {
            return Ok(());
        }
        let index = CommitIndex::read(self.live, self.commit)?;
        let mut unfiltered = Vec::new();
        for (&blob, filter) in blobs.iter().zip(index.filters(blobs)?) {
            let command = |kind: &str| {
                self.settings.get(&format!("filter.{filter}.{kind}")).map(String::as_str)
            };
            match (command("process"), command("smudge")) {
                (None, None) if matches!(&*filter, "unspecified" | "unset") => {
                    unfiltered.push(blob)
                }
                (None, None | Some("cat" | "")) => {}
                // What is no pointer was committed without LFS.
                _ if filter == "lfs" => {}
                _ => self.take_filtered(blob, &filter)?,
            }
        }
        let written = index.write_out(&unfiltered)?;
        for blob in unfiltered {
            self.replace(
                blob,
                open_file(&written, &blob.path).doing("read", blob.path.as_path())?,
            )?;
        }
        Ok(())
    }

    /// The filter's output is only to be had from the workspace, if git knows that file to be untouched.
    fn take_filtered(&mut self, blob: &Blob, filter: &str) -> Result<(), SnapshotError> {
        let name = blob.path.to_string();
        let arguments = ["--literal-pathspecs", "ls-files", "--stage", "--debug", "--", &name];
        let record =
            String::from_utf8_lossy(&git::output(self.live, &arguments)?.unwrap_or_default())
                .into_owned();
        let is_as_recorded = |file: &File| {
            file.metadata().is_ok_and(|found| {
                let is_at =
                    |time: String| record.contains(&format!("mtime: {}:{time}\n", found.mtime()));
                // Some builds of git keep whole seconds.
                (is_at(found.mtime_nsec().to_string()) || is_at("0".to_owned()))
                    && record.contains(&format!("size: {}\t", found.len() as u32))
            })
        };
        match open_file(self.live, &blob.path) {
            Ok(file) if record.contains(&format!(" {} 0\t", blob.id)) && is_as_recorded(&file) => {
                self.replace(blob, file).map(drop)
            }
            _ => Err(SnapshotError::Lacking(format!(
                "{name} has changed, and only git's filter `{filter}` can make its content at the baseline. The gate \
                 runs no filter, so use `gate dispatch` before the work and `gate submit` after it. If the file was \
                 only touched, run `git status` and try again"
            ))),
        }
    }

    fn live_digest(&self, blob: &Blob) -> Option<Digest> {
        Digest::of_copy(&mut open_file(self.live, &blob.path).ok()?, &mut io::sink()).ok()
    }

    fn replace(&mut self, blob: &Blob, mut source: File) -> Result<Digest, SnapshotError> {
        let (copy, executable) = (self.frozen.join(&blob.path), blob.executable);
        fs::remove_file(&copy).doing("remove", &copy)?;
        let digest = write_file(&copy, executable, &mut source).doing("create", &copy)?;
        self.replaced.push((blob.path.clone(), Entry::File { digest, executable }));
        Ok(digest)
    }
}

/// Never waits on a FIFO.
fn open_regular(path: &Path) -> Option<File> {
    let file = File::from(
        rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())
            .ok()?,
    );
    file.metadata().is_ok_and(|found| found.is_file()).then_some(file)
}

fn rewound_if_it_has(mut file: File, content: Digest) -> Option<File> {
    if Digest::of_copy(&mut file, &mut io::sink()).ok()? != content {
        return None;
    }
    io::Seek::rewind(&mut file).ok()?;
    Some(file)
}

/// A temporary index of one commit, with an empty work tree, so that the work's attributes have no say.
struct CommitIndex<'a> {
    live: &'a Path,
    root: &'a Path,
    folder: tempfile::TempDir,
}

impl<'a> CommitIndex<'a> {
    fn read(live: &'a Path, commit: &str) -> Result<Self, SnapshotError> {
        let folder = tempfile::tempdir().doing("write to", &std::env::temp_dir())?;
        fs::create_dir(folder.path().join("empty")).doing("write to", folder.path())?;
        let index = Self { live, root: git::repository_root(live).unwrap_or(live), folder };
        index.ask(&["read-tree", "--no-recurse-submodules", commit], &[])?;
        Ok(index)
    }

    /// The attribute `filter` of each.
    fn filters(&self, blobs: &[&Blob]) -> Result<Vec<String>, SnapshotError> {
        let answer = self.ask(&["check-attr", "--cached", "-z", "--stdin", "filter"], blobs)?;
        // Each has a path, the attribute's name and its value.
        Ok(String::from_utf8_lossy(&answer)
            .split('\0')
            .skip(2)
            .step_by(3)
            .map(str::to_owned)
            .collect())
    }

    /// Returns the folder that has them. None may have a filter.
    fn write_out(&self, blobs: &[&Blob]) -> Result<std::path::PathBuf, SnapshotError> {
        let written = self.folder.path().join("written");
        self.ask(
            &["checkout-index", "-z", "--stdin", &format!("--prefix={}/", written.display())],
            blobs,
        )?;
        Ok(written.join(self.prefix()))
    }

    fn prefix(&self) -> &Path {
        self.live.strip_prefix(self.root).unwrap_or(Path::new(""))
    }

    fn ask(&self, arguments: &[&str], blobs: &[&Blob]) -> Result<Vec<u8>, SnapshotError> {
        let mut paths = Vec::new();
        for blob in blobs {
            paths.extend(self.prefix().join(&blob.path).as_os_str().as_encoded_bytes());
            paths.push(0);
        }
        let empty = self.folder.path().join("empty");
        let mut git = git::command(&empty);
        git.env("GIT_DIR", self.root.join(".git")).env("GIT_WORK_TREE", &empty);
        git.env("GIT_INDEX_FILE", self.folder.path().join("index"));
        git.args([
            "-c",
            "core.splitIndex=false",
            "-c",
            "core.sparseCheckout=false",
            "-c",
            "index.sparse=false",
        ]);
        git::answer(git.args(arguments), &paths)?.map_err(|message| {
            SnapshotError::Lacking(format!(
                "git can't check out the baseline of {}: {message}",
                self.live.display()
            ))
        })
    }
}
