use crate::path_map::PathMap;
use crate::{Excerpt, Limits, Network, Stack};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Every command sees these, read-only.
pub const SYSTEM_FOLDERS: &[&str] = &[
    "/usr",
    "/etc",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
    "/sys/devices/system/cpu",
];
/// Where a command finds the gate's own files.
pub const OWN_FOLDER: &str = "/run/gate";
/// Holds the descriptor's number under [`ReportChannel::Descriptor`].
pub const REPORT_DESCRIPTOR_VARIABLE: &str = "GATE_REPORT_FD";

/// One command and everything that it may see.
#[derive(Clone)]
pub struct Job<'a> {
    pub argv: Vec<OsString>,
    pub directory: PathBuf,
    /// The whole environment. Nothing is inherited.
    pub environment: BTreeMap<OsString, OsString>,
    pub view: View,
    pub network: Network<'a>,
    pub limits: Limits,
    pub report: ReportChannel,
    /// For a program that refuses to run as root. It is the same user under another number, so it needs namespaces.
    pub as_nobody: bool,
}

impl Job<'_> {
    pub(crate) fn without_alias(&self) -> Cow<'_, Self> {
        let Some(alias) = self.view.alias.clone() else { return Cow::Borrowed(self) };
        let (paths, mut job) = (PathMap(vec![alias]), self.clone());
        job.argv
            .iter_mut()
            .chain(job.environment.values_mut())
            .for_each(|text| *text = paths.real(&*text));
        job.view.files.iter_mut().for_each(|(_, content)| *content = paths.inwards(content));
        Cow::Owned(job)
    }
}

/// The files in sight, beyond the system's own folders. Everything else is empty, and writable for the one command.
#[derive(Clone, Default)]
pub struct View {
    pub stacks: Vec<Stack>,
    /// Host paths, shown read-only where they are. One that doesn't exist is passed over.
    pub shown: Vec<PathBuf>,
    /// Those of the shown folders that take writes, and throw them away. It needs overlays, and a job with a stack.
    pub overlaid: Vec<PathBuf>,
    pub excerpts: Vec<Excerpt>,
    /// Host paths to blank out, should a shown folder hold them.
    pub hidden: Vec<PathBuf>,
    /// Read-only files of the gate's own, by their path in the sandbox.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// Host folders that the command may write to, each with its path in the sandbox.
    pub writable: Vec<(PathBuf, PathBuf)>,
    /// Like `writable`, but read-only.
    pub readable: Vec<(PathBuf, PathBuf)>,
    pub empty_folders: Vec<PathBuf>,
    /// Files that lie right in the home folder at the start, by their paths. The command may change them.
    pub home_files: Vec<(PathBuf, Vec<u8>)>,
    /// A host folder whose content the stacks show at another path. Arguments, variables and files are translated.
    pub alias: Option<(PathBuf, PathBuf)>,
}

/// How machine-readable results come back, apart from what is printed for people.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReportChannel {
    None,
    StandardOutput,
    /// A pipe of its own: what was written to it can't be taken back.
    Descriptor,
}

/// Ends every command of a run, from another thread.
#[derive(Clone, Default)]
pub struct Cancel(Arc<AtomicBool>);

/// Clones are equal.
impl PartialEq for Cancel {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Cancel {
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}
