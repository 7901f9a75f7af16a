use crate::RelPath;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, OnceLock};

/// A SHA-256 digest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Hashes all of `source` while copying it, so the digest is that of the copy.
    pub fn of_copy(source: &mut impl Read, copy: &mut impl Write) -> io::Result<Self> {
        let mut hasher = Sha256::new();
        let mut buffer = [0; 32 * 1024];
        loop {
            let length = source.read(&mut buffer)?;
            if length == 0 {
                return Ok(Self(hasher.finalize().into()));
            }
            hasher.update(&buffer[..length]);
            copy.write_all(&buffer[..length])?;
        }
    }

    pub fn hex(&self) -> String {
        hex::encode(self.0)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "sha256:{}", self.hex())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Entry {
    File { digest: Digest, executable: bool },
    Link { target: OsString },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    Added,
    Modified,
    Deleted,
}

/// The files and links of a tree. As in git, a folder exists only through what it holds. Clones share their memory.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Manifest {
    /// In the order of their paths.
    entries: Arc<[(RelPath, Entry)]>,
    #[serde(skip)]
    digest: Arc<OnceLock<Digest>>,
}

impl PartialEq for Manifest {
    fn eq(&self, other: &Self) -> bool {
        self.entries == other.entries
    }
}

/// No path may come twice.
impl FromIterator<(RelPath, Entry)> for Manifest {
    fn from_iter<I: IntoIterator<Item = (RelPath, Entry)>>(entries: I) -> Self {
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        Self { entries: entries.into(), digest: Arc::default() }
    }
}

impl Manifest {
    pub fn entries(&self) -> &[(RelPath, Entry)] {
        &self.entries
    }

    pub fn get(&self, path: &RelPath) -> Option<&Entry> {
        self.entries
            .binary_search_by_key(&path, |(path, _)| path)
            .ok()
            .map(|index| &self.entries[index].1)
    }

    pub fn contains(&self, path: &RelPath) -> bool {
        self.get(path).is_some()
    }

    pub fn paths(&self) -> impl Iterator<Item = &RelPath> {
        self.entries.iter().map(|(path, _)| path)
    }

    pub fn below<'a>(&'a self, folder: &RelPath) -> impl Iterator<Item = &'a RelPath> + use<'a> {
        let start = folder.first_below();
        let following =
            self.entries[self.entries.partition_point(|(path, _)| *path < start)..].iter();
        following
            .map(|(path, _)| path)
            .take_while(move |path| path.as_bytes().starts_with(start.as_bytes()))
    }

    pub fn has_folder(&self, folder: &RelPath) -> bool {
        self.below(folder).next().is_some()
    }

    /// Covers every path, content, executable bit and link target.
    pub fn digest(&self) -> Digest {
        *self.digest.get_or_init(|| self.digest_of(|_| true))
    }

    /// The digest that it would have with only the paths that `select` picks.
    pub fn digest_of(&self, select: impl Fn(&RelPath) -> bool) -> Digest {
        let mut hasher = Sha256::new();
        for (path, entry) in self.entries.iter().filter(|(path, _)| select(path)) {
            let (kind, content) = match entry {
                Entry::File { digest, executable } => {
                    (if *executable { b"x" } else { b"f" }, &digest.0[..])
                }
                Entry::Link { target } => (b"l", target.as_bytes()),
            };
            for part in [kind, path.as_bytes(), b"\0", content, b"\0"] {
                hasher.update(part);
            }
        }
        Digest(hasher.finalize().into())
    }

    /// What turns this manifest into `newer`.
    pub fn diff(&self, newer: &Self) -> BTreeMap<RelPath, Change> {
        let changes = aligned(&self.entries, &newer.entries).filter(|(_, old, new)| old != new);
        let change = |old: Option<_>, new: Option<_>| match (old, new) {
            (None, _) => Change::Added,
            (_, None) => Change::Deleted,
            _ => Change::Modified,
        };
        changes.map(|(path, old, new)| (path.clone(), change(old, new))).collect()
    }

    /// The same, but with these entries, where `None` stands for a deletion.
    pub(crate) fn with(&self, written: BTreeMap<RelPath, Option<Entry>>) -> Self {
        let written: Vec<_> = written.into_iter().collect();
        let entries = aligned(&self.entries, &written);
        entries
            .filter_map(|(path, old, new)| {
                Some((path.clone(), new.map_or(old, Option::as_ref)?.clone()))
            })
            .collect()
    }
}

/// Each path of two sorted lists, with what either has for it.
fn aligned<'a, A, B>(
    left: &'a [(RelPath, A)],
    right: &'a [(RelPath, B)],
) -> impl Iterator<Item = (&'a RelPath, Option<&'a A>, Option<&'a B>)> {
    let (mut left, mut right) = (left.iter().peekable(), right.iter().peekable());
    std::iter::from_fn(move || {
        let order = match (left.peek(), right.peek()) {
            (Some((a, _)), Some((b, _))) => a.cmp(b),
            (a, b) => a.is_none().cmp(&b.is_none()),
        };
        let (a, b) = (left.next_if(|_| order.is_le()), right.next_if(|_| order.is_ge()));
        let path = a.map(|(path, _)| path).or(b.map(|(path, _)| path))?;
        Some((path, a.map(|(_, value)| value), b.map(|(_, value)| value)))
    })
}
