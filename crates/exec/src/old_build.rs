//! Ignored build output that the work has outdated, and what commands see of it.

use crate::task_spec::TaskSpec;
use crate::tree_view::TreeView;
use gate_snapshot::RelPath;
use std::path::PathBuf;

pub struct OldOutput {
    /// A file or a folder.
    pub path: RelPath,
    /// A changed file that it was built from.
    pub source: RelPath,
    /// It was built from the work, as in a CI job that builds and then calls `gate check`.
    pub is_of_the_work: bool,
}

#[derive(Default)]
pub struct OldBuild {
    pub outputs: Vec<OldOutput>,
    /// With such a record of its last build, a compiler would not write withheld output again.
    pub records: Vec<RelPath>,
}

/// What commands see of the old build output.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum OldBuildView {
    /// Only what was built from the work.
    #[default]
    AsUsual,
    Shown,
    Withheld,
}

impl OldOutput {
    /// Whether commands on `tree_view` go without it.
    pub fn is_withheld_from(&self, tree_view: &TreeView, task_spec: &TaskSpec) -> bool {
        if self.is_of_the_work && !task_spec.has_a_build() {
            return false;
        }
        // Beside a commit, nothing says which state of the work it was built from.
        let has_the_change = !tree_view.baseline_only && !tree_view.reverted.contains(&self.source);
        has_the_change || task_spec.has_committed_baseline
    }
}

impl OldBuild {
    /// What commands on `tree_view` go without.
    pub(crate) fn withheld(
        &self,
        view: OldBuildView,
        tree_view: &TreeView,
        task_spec: &TaskSpec,
    ) -> Vec<PathBuf> {
        let is_withheld = |output: &&OldOutput| match view {
            OldBuildView::AsUsual => output.is_withheld_from(tree_view, task_spec),
            OldBuildView::Shown => false,
            OldBuildView::Withheld => true,
        };
        let mut paths: Vec<&RelPath> =
            self.outputs.iter().filter(is_withheld).map(|output| &output.path).collect();
        if !paths.is_empty() {
            paths.extend(&self.records);
        }
        paths.iter().map(|path| path.as_path().to_owned()).collect()
    }
}
