//! The seam between the checks and the machine: a job goes in, and how it ended comes out.

use crate::cgroup::Cgroups;
use crate::{
    Cancel, End, Finished, Job, Layer, Limits, Network, ReportChannel, Running, SandboxError,
    Scratch, Stack, View,
};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, fs, io};

const PROBE_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Isolation {
    /// bubblewrap.
    #[default]
    Namespace,
    /// The weaker choice: a private copy, a sweep of every child, and Landlock where the kernel has it.
    Process,
}

impl fmt::Display for Isolation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(if *self == Self::Namespace { "namespace" } else { "process" })
    }
}

impl std::str::FromStr for Isolation {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        [Self::Namespace, Self::Process]
            .into_iter()
            .find(|known| known.to_string() == text)
            .ok_or("write `namespace` or `process`")
    }
}

/// How the machine's owner wants commands confined.
#[derive(Clone, Debug, Default)]
pub struct Confinement {
    pub isolation: Isolation,
    /// Cgroups beneath which each command gets one of its own.
    pub cgroups: Vec<PathBuf>,
}

/// A way of confining commands that is known to work on this machine.
#[derive(Clone, Debug)]
pub struct Sandbox {
    /// `None` under process isolation.
    pub(crate) bubblewrap: Option<PathBuf>,
    overlays: bool,
    cgroups: Vec<PathBuf>,
    scratch: PathBuf,
}

impl Sandbox {
    /// Tries it out. Commands get their temporary folders in `scratch`.
    pub fn probe(scratch: &Path, confinement: &Confinement) -> Result<Self, SandboxError> {
        if !Path::new("/proc/thread-self/children").exists() {
            return Err(SandboxError::Setup(
                "this kernel does not list a process's children (CONFIG_PROC_CHILDREN)".to_owned(),
            ));
        }
        let sandbox = Self {
            bubblewrap: None,
            overlays: false,
            cgroups: confinement.cgroups.clone(),
            scratch: scratch.to_owned(),
        };
        if confinement.isolation == Isolation::Process {
            return sandbox.try_out().map(|()| sandbox);
        }
        let path = std::env::var_os("PATH").unwrap_or_default();
        let mut candidates = std::env::split_paths(&path)
            .filter(|folder| folder.is_absolute())
            .map(|folder| folder.join("bwrap"));
        let program =
            candidates.find(|candidate| candidate.is_file()).ok_or(SandboxError::NotInstalled)?;
        let sandbox = Self { bubblewrap: Some(program), overlays: true, ..sandbox };
        match sandbox.try_out() {
            // Overlays need bubblewrap 0.11, and a file system that is not itself an overlay.
            Err(SandboxError::Setup(_)) => {}
            result => return result.map(|()| sandbox),
        }
        let sandbox = sandbox.with_copies();
        match sandbox.try_out() {
            Err(SandboxError::Setup(message)) => Err(SandboxError::NoNamespaces(message)),
            result => result.map(|()| sandbox),
        }
    }

    /// The same sandbox, with copies in place of overlays.
    pub fn with_copies(self) -> Self {
        Self { overlays: false, ..self }
    }

    pub fn has_overlays(&self) -> bool {
        self.overlays
    }

    pub fn scratch(&self) -> io::Result<Scratch> {
        Scratch::new_in(&self.scratch)
    }

    pub fn run(
        &self,
        job: &Job<'_>,
        limit: Duration,
        cancel: &Cancel,
    ) -> Result<Finished, SandboxError> {
        if cancel.is_cancelled() {
            return Err(SandboxError::Cancelled);
        }
        self.start(job)?.wait(limit, cancel)
    }

    /// Starts the command. It is ended when the result is dropped, or when the calling thread ends.
    pub fn start(&self, job: &Job<'_>) -> Result<Running, SandboxError> {
        if crate::free_disk(&self.scratch) < crate::RESERVED_DISK {
            return Err(SandboxError::DiskFull);
        }
        let (job, scratch) = (&*job.without_alias(), Arc::new(self.scratch()?));
        let cgroups = Cgroups::create(&self.cgroups, scratch.path(), job.limits)?;
        let launch = match &self.bubblewrap {
            Some(program) => crate::bubblewrap::launch(program, job, &scratch, self.overlays)?,
            None => crate::unconfined::launch(job, &scratch)?,
        };
        Running::start(launch, job, scratch, cgroups)
    }

    fn try_out(&self) -> Result<(), SandboxError> {
        let files = self.scratch()?;
        fs::write(files.path().join("removed"), "")?;
        let layers =
            vec![Layer::Files(files.path().to_owned()), Layer::Without(vec!["removed".into()])];
        let stack = Stack { at: "/probe".into(), layers, keep_writes: true, is_large: false };
        let job = Job {
            argv: ["/bin/sh", "-c", "test ! -e removed && : > written"].map(OsString::from).into(),
            directory: stack.at.clone(),
            environment: Default::default(),
            view: View { stacks: vec![stack], ..View::default() },
            network: Network::Private,
            limits: Limits::default(),
            report: ReportChannel::None,
        };
        let finished = self.run(&job, PROBE_LIMIT, &Cancel::default())?;
        if finished.end == End::Exited(0) {
            Ok(())
        } else {
            Err(SandboxError::Setup(finished.output.text()))
        }
    }
}
