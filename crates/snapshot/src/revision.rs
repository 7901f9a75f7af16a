//! Writes out the files of a commit, straight from git's objects.

use crate::checkout::{Blob, Checkout};
use crate::error::IoContext;
use crate::files::{create_parent, write_file};
use crate::{Entry, Manifest, RelPath, SnapshotError, git, lfs};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

const LINK_MODE: &str = "120000";
const SUBMODULE_MODE: &str = "160000";
const EXECUTABLE_MODE: &str = "100755";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    Stored,
    CheckedOut,
}

struct Object {
    mode: String,
    id: String,
    path: RelPath,
    path_in_repository: RelPath,
}

pub(crate) fn extract(
    workspace: &Path,
    revision: &str,
    form: Form,
    destination: &Path,
) -> Result<Manifest, SnapshotError> {
    let mut extraction = Extraction { workspace, destination, form, entries: BTreeMap::new() };
    extraction.add_commit(&RelPath::default(), &git::resolve(workspace, revision)?)?;
    Ok(extraction.entries.into_iter().collect())
}

struct Extraction<'a> {
    workspace: &'a Path,
    destination: &'a Path,
    form: Form,
    entries: BTreeMap<RelPath, Entry>,
}

impl Extraction<'_> {
    fn add_commit(&mut self, folder: &RelPath, commit: &str) -> Result<(), SnapshotError> {
        let repository: PathBuf = self.workspace.join(folder).components().collect();
        let listing =
            git::output(&repository, &["ls-tree", "-r", "-z", commit])?.map_err(|message| {
                SnapshotError::Unusable(format!(
                    "git can't list {commit} in {}: {message}",
                    repository.display()
                ))
            })?;
        let objects =
            listing.split(|&byte| byte == 0).filter_map(|record| parse_record(folder, record));
        let (submodules, blobs): (Vec<_>, Vec<_>) =
            objects.partition(|object| object.mode == SUBMODULE_MODE);
        let files = self.add_blobs(&repository, &blobs)?;
        if self.form == Form::CheckedOut {
            for (path, entry) in
                Checkout::convert(&repository, &self.destination.join(folder), commit, &files)?
            {
                self.entries.extend(folder.resolve(path).map(|path| (path, entry)));
            }
        }
        // A submodule that was never checked out is empty in the workspace too.
        let checked_out = submodules
            .iter()
            .filter(|object| self.workspace.join(&object.path).join(".git").exists());
        checked_out
            .collect::<Vec<_>>()
            .into_iter()
            .try_for_each(|object| self.add_commit(&object.path, &object.id))
    }

    /// Returns those that are regular files.
    fn add_blobs(
        &mut self,
        repository: &Path,
        blobs: &[Object],
    ) -> Result<Vec<Blob>, SnapshotError> {
        let mut command = git::command(repository);
        command
            .args(["cat-file", "--batch"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut git = command.spawn().map_err(git::not_started)?;
        let (mut requests, replies) =
            (git.stdin.take().expect("piped"), git.stdout.take().expect("piped"));
        let result = std::thread::scope(|scope| {
            scope.spawn(move || {
                requests.write_all(
                    blobs.iter().flat_map(|blob| [&blob.id, "\n"]).collect::<String>().as_bytes(),
                )
            });
            let mut replies = BufReader::new(replies);
            let mut files = Vec::new();
            for blob in blobs {
                files.extend(
                    self.add_blob(blob, &mut replies).doing("extract", blob.path.as_path())?,
                );
            }
            Ok(files)
        });
        git.wait().doing("wait for git in", repository)?;
        result
    }

    fn add_blob(&mut self, blob: &Object, replies: &mut impl BufRead) -> io::Result<Option<Blob>> {
        let mut header = String::new();
        replies.read_line(&mut header)?;
        let size = header.split_whitespace().nth(2).and_then(|size| size.parse().ok());
        let size: u64 = size
            .ok_or_else(|| io::Error::other("git lacks its content; fetch the commit in full"))?;
        // A crafted commit can list a link and then files below it.
        if blob.path.folders().any(|folder| self.entries.contains_key(&folder)) {
            return Err(io::Error::other("the commit lists it below a file or a link"));
        }
        let copy = self.destination.join(&blob.path);
        let mut content = replies.by_ref().take(size);
        let (mut start, mut file) = (Vec::new(), None);
        let entry = if blob.mode == LINK_MODE {
            content.read_to_end(&mut start)?;
            let target = OsString::from_vec(start);
            create_parent(&copy)?;
            std::os::unix::fs::symlink(&target, &copy)?;
            Entry::Link { target }
        } else {
            content.by_ref().take(lfs::LARGEST_POINTER).read_to_end(&mut start)?;
            let executable = blob.mode == EXECUTABLE_MODE;
            let digest = write_file(&copy, executable, &mut start.as_slice().chain(content))?;
            let (path, id) = (blob.path_in_repository.clone(), blob.id.clone());
            file = Some(Blob {
                path,
                id,
                digest,
                executable,
                lfs_content: lfs::parse_pointer(&start),
            });
            Entry::File { digest, executable }
        };
        self.entries.insert(blob.path.clone(), entry);
        replies.read_exact(&mut [0])?;
        Ok(file)
    }
}

/// Reads `MODE TYPE ID<tab>PATH`.
fn parse_record(folder: &RelPath, record: &[u8]) -> Option<Object> {
    let tab = record.iter().position(|&byte| byte == b'\t')?;
    let mut fields = std::str::from_utf8(&record[..tab]).ok()?.split(' ');
    let path_in_repository = RelPath::from_bytes(&record[tab + 1..])?;
    let path = folder.resolve(&path_in_repository)?;
    Some(Object {
        mode: fields.next()?.to_owned(),
        id: fields.nth(1)?.to_owned(),
        path,
        path_in_repository,
    })
}
