use gate_api::v1::{Finding, Verdict};
use std::path::{Path, PathBuf};

/// A verdict, and where its workspace lies in the repository, since CI systems take paths from there.
pub struct Subject<'a> {
    pub(super) verdict: &'a Verdict,
    pub(super) prefix: PathBuf,
}

impl<'a> Subject<'a> {
    pub fn new(verdict: &'a Verdict, workspace: &Path) -> Self {
        let workspace = workspace.canonicalize().unwrap_or_default();
        let root = gate_snapshot::repository_root(&workspace);
        let prefix = root.and_then(|root| workspace.strip_prefix(root).ok()).map(Path::to_owned);
        Self { verdict, prefix: prefix.unwrap_or_default() }
    }

    pub(super) fn path_of(&self, finding: &Finding) -> Option<String> {
        let path = finding.path.as_ref().filter(|path| Path::new(path).is_relative())?;
        Some(self.prefix.join(path).to_string_lossy().into_owned())
    }
}
