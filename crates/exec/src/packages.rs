//! Folders of installed packages, and what a toolchain says about changes to one.

mod versions;

use crate::task_spec::TaskSpec;
use crate::tree_view::TreeView;
use gate_sandbox::{Layer, Sandbox, Stack};
use gate_snapshot::{Change, DependencyKind, Digest, Fingerprint, Manifest, RelPath, Snapshot};
use gate_verdict::GateError;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

/// What a run wrote to one stack: each file, and where it is.
pub type Written = BTreeMap<RelPath, PathBuf>;

/// The version of each package in a folder.
pub type Versions = BTreeMap<String, String>;

/// Picks the files that are worth keeping, among those that a run wrote to the folder at this path.
pub type PickReusable = for<'a> fn(&Path, &'a Written) -> Vec<&'a RelPath>;

/// One kind of folder with installed packages.
pub struct Packages {
    pub kind: DependencyKind,
    /// What a message calls one, with its article.
    pub called: &'static str,
    /// An `environment.setup` that makes one, for a message to give as an example.
    pub usual_setup: &'static str,
    /// Where it has their programs.
    pub programs_folder: &'static str,
    /// Of several folders, the one with this name is used.
    pub preferred_name: Option<&'static str>,
    /// Its programs count only at the project's top, or once the PATH has them.
    pub needs_activation: bool,
    /// The file beside which an installer puts it.
    pub manifest: Option<&'static str>,
    /// Its loader follows links to their real paths, so a link to it can't stand in for a mount.
    pub is_found_by_real_path: bool,
    /// The folder inside it into which installers clone repositories.
    pub clones_folder: Option<&'static str>,
    /// Whether the task may use one that lies outside the workspace.
    pub may_be_outside: fn(&TaskSpec) -> bool,
    /// What [`Comparison::recorded_versions`] will give.
    pub versions: Option<fn(&Fingerprint) -> Versions>,
    pub examine: fn(&Comparison<'_>) -> Result<Findings, GateError>,
    pub reusable: Option<PickReusable>,
}

/// A folder of packages that a run uses.
pub struct Installation {
    /// Where commands see it.
    pub at: PathBuf,
    pub location: PathBuf,
    pub packages: &'static Packages,
    pub now: Arc<Fingerprint>,
    /// That of its files, caches aside.
    pub content: Digest,
    /// What is kept from every run, relative to the folder.
    pub withheld: Vec<PathBuf>,
    /// What is kept from all but the run of the delivery's own tests, which may need it.
    pub new_plugins: Vec<PathBuf>,
    pub(crate) copies: Option<Box<dyn ProjectCopies>>,
}

impl Installation {
    pub fn files(&self) -> &Manifest {
        self.now.manifest()
    }
}

/// One installation's files, as they were at dispatch, if it existed then, and as they are.
pub struct Comparison<'a> {
    pub installation: &'a Installation,
    pub before: Option<&'a Manifest>,
    /// With nothing before, every file is added.
    pub changes: BTreeMap<RelPath, Change>,
    pub task_spec: &'a TaskSpec,
    pub snapshot: Option<&'a Snapshot>,
    pub(crate) versions_file: PathBuf,
}

impl Comparison<'_> {
    pub fn files(&self) -> &Manifest {
        self.installation.files()
    }

    /// Its place in the workspace.
    pub fn folder(&self) -> RelPath {
        self.installation
            .at
            .strip_prefix(&self.task_spec.workspace)
            .ok()
            .and_then(RelPath::new)
            .unwrap_or_default()
    }

    pub fn is_changed(&self, path: &RelPath) -> bool {
        self.changes.contains_key(path)
    }

    pub fn written(&self) -> impl Iterator<Item = &RelPath> {
        self.changes.iter().filter(|(_, change)| **change != Change::Deleted).map(|(path, _)| path)
    }

    pub fn existed(&self, path: &RelPath) -> bool {
        self.before.is_some_and(|before| before.contains(path))
    }

    pub fn text(&self, path: &RelPath) -> String {
        self.installation.now.text(path).unwrap_or_default()
    }

    /// Those that it had at dispatch.
    pub fn recorded_versions(&self) -> Result<Versions, GateError> {
        if self.before.is_none() {
            return Ok(Versions::new());
        }
        serde_json::from_slice(&fs::read(&self.versions_file)?).map_err(GateError::internal)
    }
}

#[derive(Default)]
pub struct Findings {
    /// Each file, with the package that it belongs to.
    pub tampered: Vec<(RelPath, String)>,
    /// No installer put them there. Each is withheld, and named in a warning with its reason.
    pub strays: Vec<(RelPath, &'static str)>,
    /// Properly installed, but not named by the task spec.
    pub plugins: Vec<RelPath>,
    /// Withheld without a word.
    pub caches: Vec<RelPath>,
    pub copies: Option<Box<dyn ProjectCopies>>,
}

/// Packages that an installer has copied from the project's own folders. Commands are shown what new copies would hold.
pub trait ProjectCopies: Send + Sync {
    /// The layers that show the project's files as the tree view has them.
    fn sources(&self, target: &CopyTarget<'_>) -> io::Result<Vec<Layer>>;

    /// Leaves out build output that may be stale or the agent's. For commands that `prepare` comes before.
    fn without_old_output(&self, target: &CopyTarget<'_>) -> io::Result<Vec<Layer>>;

    /// Shows what has been built in `workspace`, where `prepare` has just written to `prepared` and never saw `outdated`.
    fn new_output(
        &self,
        target: &CopyTarget<'_>,
        workspace: &Stack,
        prepared: &[RelPath],
        outdated: &[PathBuf],
    ) -> io::Result<Vec<Layer>>;

    /// How many copies have gone without their build output, which nothing has made anew.
    fn count_unbuilt(&self) -> usize;

    /// What there is to say of a failure with this evidence.
    fn explain(&self, evidence: &str) -> Option<CopyExplanation>;
}

/// What the copies in an installation are brought into line with.
pub struct CopyTarget<'a> {
    pub installation: &'a Installation,
    pub tree_view: &'a TreeView,
    pub task_spec: &'a TaskSpec,
    pub snapshot: Option<&'a Snapshot>,
    pub sandbox: &'a Sandbox,
}

pub enum CopyExplanation {
    /// The failure may not show by hand.
    Advice(String),
    /// It is for want of a build.
    Unbuilt(GateError),
}
