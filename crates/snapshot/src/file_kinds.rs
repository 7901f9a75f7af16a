//! Which files and folders are code, caches, build output or packages. Each language says so for its own.

use crate::RelPath;
use serde::{Deserialize, Serialize};
use std::ffi::OsStr;
use std::path::Path;

/// One language's. Start from [`FileKinds::NONE`].
pub struct FileKinds {
    /// The endings of its source files and compiled modules.
    pub code_endings: &'static [&'static str],
    /// Those that go to another machine even if they are ignored.
    pub lock_files: &'static [&'static str],
    /// Folders that tools fill by themselves. They are never delivered, whether or not they are ignored.
    pub cache_folders: &'static [&'static str],
    pub build_folders: &'static [BuildFolder],
    pub package_folder: Option<PackageFolder>,
}

impl FileKinds {
    pub const NONE: Self = Self {
        code_endings: &[],
        lock_files: &[],
        cache_folders: &[],
        build_folders: &[],
        package_folder: None,
    };
}

/// A folder of build output, which the gate's own runs make anew.
pub struct BuildFolder {
    pub names: &'static [&'static str],
    /// The file that must lie beside it.
    pub beside: Option<&'static str>,
    pub when: BuiltWhen,
}

/// What shows that a folder with the right name and place holds no source.
pub enum BuiltWhen {
    Always,
    Ignored,
    /// The tag is a `CACHEDIR.TAG` in it.
    IgnoredOrTagged,
}

/// A folder of installed packages.
pub struct PackageFolder {
    pub kind: DependencyKind,
    pub sign: PackageSign,
    /// A link to such a folder counts only under one of these names.
    pub link_names: &'static [&'static str],
    /// The folders at its top that tools fill as they run.
    pub top_caches: &'static [&'static str],
    /// The same, at any depth.
    pub nested_caches: &'static [&'static str],
}

/// How a folder of packages is told from the project's own folders.
pub enum PackageSign {
    Name(&'static str),
    /// It has one of the files `markers`, and `confirm` agrees.
    Content {
        markers: &'static [&'static str],
        confirm: fn(&Path) -> bool,
    },
}

/// The name under which a kind of [`PackageFolder`] is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DependencyKind {
    VirtualEnv,
    NodeModules,
}

fn has_any(folder: &Path, files: &[&str]) -> bool {
    files.iter().any(|file| folder.join(file).is_file())
}

/// Every language's [`FileKinds`]. They are joined once, since a scan asks about each entry.
#[derive(Default)]
pub struct KnownFiles {
    code_endings: Vec<&'static str>,
    lock_files: Vec<&'static str>,
    cache_folders: Vec<&'static str>,
    build_folders: Vec<&'static BuildFolder>,
    package_folders: Vec<&'static PackageFolder>,
    top_caches: Vec<&'static str>,
    nested_caches: Vec<&'static str>,
}

impl KnownFiles {
    pub fn new(languages: impl IntoIterator<Item = &'static FileKinds>) -> Self {
        let mut known = Self::default();
        for kinds in languages {
            known.code_endings.extend(kinds.code_endings);
            known.lock_files.extend(kinds.lock_files);
            known.cache_folders.extend(kinds.cache_folders);
            known.build_folders.extend(kinds.build_folders);
            if let Some(folder) = &kinds.package_folder {
                known.package_folders.push(folder);
                known.top_caches.extend(folder.top_caches);
                known.nested_caches.extend(folder.nested_caches);
            }
        }
        known
    }

    pub fn is_code(&self, path: &RelPath) -> bool {
        self.code_endings.contains(&path.extension())
    }

    pub(crate) fn is_lock_file(&self, name: &str) -> bool {
        self.lock_files.contains(&name)
    }

    pub(crate) fn is_cache_folder(&self, name: &OsStr) -> bool {
        self.cache_folders.iter().any(|cache| name == *cache)
    }

    pub(crate) fn is_in_a_cache_folder(&self, path: &RelPath) -> bool {
        path.is_below_any(&self.cache_folders)
    }

    /// Whether a folder called `name` is build output. `has_beside` says whether its parent has a file.
    pub(crate) fn is_build_folder(
        &self,
        name: &str,
        is_ignored: bool,
        is_tagged: impl Fn() -> bool,
        has_beside: impl Fn(&str) -> bool,
    ) -> bool {
        let mut is_known_name = false;
        for folder in self.build_folders.iter().filter(|folder| folder.names.contains(&name)) {
            is_known_name = true;
            if folder.beside.is_some_and(|file| !has_beside(file)) {
                continue;
            }
            let is_built = match folder.when {
                BuiltWhen::Always => true,
                BuiltWhen::Ignored => is_ignored,
                BuiltWhen::IgnoredOrTagged => is_ignored || is_tagged(),
            };
            if is_built {
                return true;
            }
        }
        !is_known_name && is_ignored && is_tagged()
    }

    pub(crate) fn may_link_to_packages(&self, name: &str) -> bool {
        self.package_folders.iter().any(|folder| folder.link_names.contains(&name))
    }

    /// The packages that any folder called `name` holds.
    pub(crate) fn packages_by_name(&self, name: &str) -> Option<DependencyKind> {
        for folder in &self.package_folders {
            if matches!(folder.sign, PackageSign::Name(own) if own == name) {
                return Some(folder.kind);
            }
        }
        None
    }

    /// The packages that the folder at `location` holds, whatever its name.
    pub(crate) fn packages_by_content(&self, location: &Path) -> Option<DependencyKind> {
        for folder in &self.package_folders {
            if let PackageSign::Content { markers, confirm } = folder.sign
                && has_any(location, markers)
                && confirm(location)
            {
                return Some(folder.kind);
            }
        }
        None
    }

    /// Whether the folder at `location` has the name or the marker of `kind`.
    pub(crate) fn has_sign_of(&self, kind: DependencyKind, location: &Path) -> bool {
        let Some(folder) = self.package_folders.iter().find(|folder| folder.kind == kind) else {
            return false;
        };
        match folder.sign {
            PackageSign::Name(name) => location.ends_with(name),
            PackageSign::Content { markers, .. } => has_any(location, markers),
        }
    }

    /// Whether tools fill a folder with this name among installed packages.
    pub fn is_package_cache(&self, name: &str) -> bool {
        self.top_caches.contains(&name) || self.nested_caches.contains(&name)
    }

    /// The name of the cache around `path`, which is relative to a folder of packages.
    pub fn package_cache_around(&self, path: &RelPath) -> Option<&'static str> {
        for name in &self.top_caches {
            let rest = path.as_bytes().strip_prefix(name.as_bytes());
            if rest.is_some_and(|rest| rest.starts_with(b"/")) {
                return Some(name);
            }
        }
        self.nested_caches.iter().copied().find(|name| path.is_below_any(&[name]))
    }
}
