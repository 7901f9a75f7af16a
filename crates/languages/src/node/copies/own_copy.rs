//! One package that is a copy of a folder of the project.

use crate::node::modules::says_a_module_is_missing;
use crate::node::package_folders::package_around;
use gate_snapshot::RelPath;
use parking_lot::Mutex;

/// How compilers and bundlers say that a file is not there.
const SIGNS_OF_ABSENCE: &[&str] =
    &["Could not resolve", "Failed to resolve", "Failed to load", "ENOENT"];
pub(super) struct OwnCopy {
    /// The project's folder.
    pub source: RelPath,
    /// The package, relative to `node_modules`.
    pub package: RelPath,
    pub has_every_file: bool,
    /// Its files that are not delivered, such as build output. Each with whether it has changed since dispatch.
    pub strays: Vec<(RelPath, bool)>,
    /// The strays that a run has gone without, and that nothing has made anew. Each with whether it is an entry point.
    pub unbuilt: Mutex<Vec<(RelPath, bool)>>,
}

impl OwnCopy {
    /// Whether `path` is in the copy, and not in a package that is installed below it.
    pub fn holds(&self, path: &RelPath) -> bool {
        path.is_within(&self.package) && package_around(path).as_ref() == Some(&self.package)
    }

    /// Where the copy has, or would have, the project's `file`.
    pub fn place_of(&self, file: &RelPath) -> Option<RelPath> {
        moved(file, &self.source, &self.package).filter(|place| self.holds(place))
    }

    /// Yarn copies a whole repository. No command is shown that part.
    pub fn history(&self) -> RelPath {
        self.package.child(".git")
    }

    pub fn name(&self) -> String {
        self.package.to_string().rsplit("node_modules/").next().unwrap_or_default().to_owned()
    }

    pub fn is_named_in(&self, text: &str) -> bool {
        let name = self.name();
        [
            format!("node_modules/{name}/"),
            format!("'{name}'"),
            format!("'{name}/"),
            format!("\"{name}\""),
        ]
        .iter()
        .any(|mention| text.contains(mention))
    }

    /// The build output for want of which a command may have printed `text`.
    pub fn missed_in(&self, text: &str) -> Option<RelPath> {
        let is_missed = |(path, is_entry_point): &&(RelPath, bool)| {
            *is_entry_point
                || text.contains(&format!(
                    "/{}",
                    path.as_path().file_stem().unwrap_or_default().display()
                ))
        };
        if !says_a_module_is_missing(text)
            && !SIGNS_OF_ABSENCE.iter().any(|sign| text.contains(sign))
        {
            return None;
        }
        self.unbuilt.lock().iter().find(is_missed).map(|(path, _)| path.clone())
    }
}

pub(super) fn moved(path: &RelPath, from: &RelPath, to: &RelPath) -> Option<RelPath> {
    to.resolve(path.as_path().strip_prefix(from).ok()?)
}
