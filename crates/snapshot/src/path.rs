use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};
use std::sync::Arc;

/// A path inside a tree, as bytes: it is never absolute and never has a `..`. The root is the empty path.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RelPath(Arc<[u8]>);

impl RelPath {
    /// Resolves `.` and `..` by their spelling. `None` when the path is absolute or leaves the tree.
    pub fn new(path: impl AsRef<Path>) -> Option<Self> {
        Self::default().resolve(path)
    }

    /// Like [`Self::new`], starting from this folder.
    pub fn resolve(&self, path: impl AsRef<Path>) -> Option<Self> {
        path.as_ref().components().try_fold(self.clone(), |resolved, component| match component {
            Component::Normal(name) => Some(resolved.child(name)),
            Component::CurDir => Some(resolved),
            Component::ParentDir => resolved.parent(),
            Component::RootDir | Component::Prefix(_) => None,
        })
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let is_plain =
            bytes.split(|&byte| byte == b'/').all(|name| !matches!(name, b"" | b"." | b".."));
        if is_plain { Some(Self(bytes.into())) } else { Self::new(OsStr::from_bytes(bytes)) }
    }

    /// The entry called `name`, which has no slash, in this folder.
    pub fn child(&self, name: impl AsRef<OsStr>) -> Self {
        let separator: &[u8] = if self.is_root() { b"" } else { b"/" };
        Self([&self.0, separator, name.as_ref().as_bytes()].concat().into())
    }

    pub fn parent(&self) -> Option<Self> {
        self.as_path().parent().map(|parent| Self(parent.as_os_str().as_bytes().into()))
    }

    /// The folders around this path, innermost first and the root last.
    pub fn folders(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(self.parent(), Self::parent)
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether this is `folder` or lies below it.
    pub fn is_within(&self, folder: &Self) -> bool {
        folder.is_root()
            || self
                .0
                .strip_prefix(&folder.0[..])
                .is_some_and(|rest| matches!(rest, [] | [b'/', ..]))
    }

    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn name(&self) -> Cow<'_, str> {
        self.as_path().file_name().unwrap_or_default().to_string_lossy()
    }

    pub fn extension(&self) -> &str {
        self.as_path().extension().and_then(OsStr::to_str).unwrap_or_default()
    }

    /// Whether one of the folders around this path has one of `names`.
    pub fn is_below_any(&self, names: &[&str]) -> bool {
        self.0
            .rsplit(|&byte| byte == b'/')
            .skip(1)
            .any(|folder| names.iter().any(|name| name.as_bytes() == folder))
    }

    /// Everything below this folder sorts from this bound onwards, with nothing else in between.
    pub(crate) fn first_below(&self) -> Self {
        self.child("")
    }
}

impl AsRef<Path> for RelPath {
    fn as_ref(&self) -> &Path {
        self.as_path()
    }
}

impl fmt::Display for RelPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_path().display().fmt(formatter)
    }
}

impl fmt::Debug for RelPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_path().fmt(formatter)
    }
}
