//! What a way of confining commands must provide.

use crate::path_map::PathMap;
use crate::{Job, Loopback, SandboxError, Scratch, Writes};
use std::fmt::Debug;
use std::io::{self, PipeReader};
use std::os::fd::RawFd;
use std::panic::RefUnwindSafe;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

/// What a back end can do on every machine where it works at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    /// A stack is at the path that the job gives it, so the tree is at the workspace's own path. Otherwise each
    /// command works in a copy at a new path, and paths that it writes into files are of no use to the next.
    pub mounts_tree_in_place: bool,
    /// A large stack is a real folder. Otherwise it may be a link, which a program can follow out of the tree.
    pub mounts_large_stacks: bool,
    /// A job's own file or excerpt can stand in for one of the host's outside the tree, such as `/etc/gitconfig`.
    /// Otherwise the host's can only be hidden, and reading it fails.
    pub replaces_host_files: bool,
    /// A command can be kept off the host's network. Otherwise it has that network, whatever the job asks for.
    pub has_private_network: bool,
}

/// Runs a small job under a back end, to see whether that works on this machine.
pub(crate) type Trial<'a> = &'a dyn Fn(Arc<dyn Backend>) -> Result<(), SandboxError>;

pub(crate) trait Backend: Debug + Send + Sync + RefUnwindSafe {
    fn capabilities() -> Capabilities
    where
        Self: Sized;

    /// The best form of this back end that passes `trial`.
    fn probe(trial: Trial<'_>) -> Result<Arc<dyn Backend>, SandboxError>
    where
        Self: Sized;

    /// Depends on the machine, and so is not among the capabilities.
    fn has_overlays(&self) -> bool;

    /// The same back end, with copies in place of overlays.
    fn with_copies(&self) -> Arc<dyn Backend>;

    /// Lays out the job's files in `scratch`, and builds the command that runs it.
    fn launch<'a>(&self, job: &'a Job<'_>, scratch: &Arc<Scratch>) -> io::Result<Launch<'a>>;

    /// A private network that several commands can share. `None` when there is only the host's.
    fn new_loopback(&self) -> Result<Option<Loopback>, SandboxError>;
}

/// Completes the command, given the descriptor of its report. Returns bubblewrap's status pipe, if there is one.
type Completion<'a> =
    Box<dyn FnOnce(&mut Command, Option<RawFd>) -> io::Result<Option<PipeReader>> + 'a>;

/// A job as a back end has prepared it.
pub(crate) struct Launch<'a> {
    pub command: Command,
    pub complete: Completion<'a>,
    pub writes: Vec<Writes>,
    /// `None` when every file is where the job takes it to be.
    pub paths: Option<PathMap>,
    /// The places in the sandbox whose files are kept in memory.
    pub in_memory: Vec<PathBuf>,
}
