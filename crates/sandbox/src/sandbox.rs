//! The seam between the checks and the machine: a job goes in, and how it ended comes out.

use crate::backend::Backend;
use crate::cgroup::Cgroups;
use crate::{
    Cancel, End, Finished, Isolation, Job, Layer, Limits, Loopback, Network, ReportChannel,
    Running, SandboxError, Scratch, Stack, View,
};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

const PROBE_LIMIT: Duration = Duration::from_secs(30);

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
    backend: Arc<dyn Backend>,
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
        let sandbox_with = |backend| Self {
            backend,
            cgroups: confinement.cgroups.clone(),
            scratch: scratch.to_owned(),
        };
        let backend = confinement.isolation.probe(&|backend| sandbox_with(backend).try_out())?;
        Ok(sandbox_with(backend))
    }

    /// The same sandbox, with copies in place of overlays.
    pub fn with_copies(self) -> Self {
        Self { backend: self.backend.with_copies(), ..self }
    }

    pub fn has_overlays(&self) -> bool {
        self.backend.has_overlays()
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
        let launch = self.backend.launch(job, &scratch)?;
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
            as_nobody: false,
        };
        let finished = self.run(&job, PROBE_LIMIT, &Cancel::default())?;
        if finished.end == End::Exited(0) {
            Ok(())
        } else {
            Err(SandboxError::Setup(finished.output.text()))
        }
    }
}

impl Loopback {
    /// `None` under process isolation, which has only the host's network.
    pub fn new(sandbox: &Sandbox) -> Result<Option<Self>, SandboxError> {
        sandbox.backend.new_loopback()
    }
}
