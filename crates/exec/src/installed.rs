//! Packages that the gate has installed itself.

use crate::setup_inputs::Inputs;
use gate_snapshot::{DependencyFolder, RelPath};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::path::{Path, PathBuf};

pub(crate) const PROJECT: &str = "project";
pub(crate) const GENERATED: &str = "generated";

/// What one run of the set-up command has installed.
pub struct Installed {
    pub(crate) folder: PathBuf,
    pub(crate) record: Record,
    /// The baseline's ignored files that the command makes for the baseline, and no longer for the delivery.
    pub obsolete: Vec<RelPath>,
    /// The host's folders that the command could see.
    pub(crate) visible: Vec<PathBuf>,
    /// A shared lock, which keeps the collector away.
    pub(crate) _in_use: File,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) dependencies: Vec<DependencyFolder>,
    /// Code that it has put beside the sources, such as a version file or a compiled extension.
    pub(crate) generated: Vec<RelPath>,
    pub(crate) inputs: Inputs,
    /// That of the inputs' content, and of the marks.
    pub(crate) digest: String,
}

impl Installed {
    /// It stands for the workspace, and has the dependency folders.
    pub fn root(&self) -> PathBuf {
        self.folder.join(PROJECT)
    }

    /// Each with the place of its content.
    pub fn generated(&self) -> Vec<(&RelPath, PathBuf)> {
        self.record
            .generated
            .iter()
            .map(|path| (path, self.folder.join(GENERATED).join(path)))
            .collect()
    }

    /// The work can have the command leave links, and none may lead a later one to more than it could see itself.
    pub fn may_show(&self, path: &Path) -> bool {
        let mut allowed =
            self.visible.iter().chain([&self.folder]).filter_map(|place| place.canonicalize().ok());
        path.canonicalize().is_ok_and(|real| allowed.any(|place| real.starts_with(place)))
    }
}
