//! This machine's sandbox, which is tried out when it is first needed.

use crate::{Confinement, Isolation, Sandbox, SandboxError, Scratch};
use std::io;
use std::path::Path;
use std::sync::OnceLock;

pub struct LazySandbox {
    scratch: Scratch,
    confinement: Confinement,
    probed: OnceLock<Sandbox>,
}

impl LazySandbox {
    /// Commands get their temporary folders in `scratch`.
    pub fn new(scratch: Scratch, confinement: Confinement) -> Self {
        Self { scratch, confinement, probed: OnceLock::new() }
    }

    /// Clears what an earlier process has left, in `scratch` and among the cgroups.
    pub fn reclaim(scratch: &Path, confinement: Confinement) -> io::Result<Self> {
        for parent in &confinement.cgroups {
            crate::remove_stale_cgroups(parent);
        }
        Ok(Self::new(Scratch::reclaim(scratch)?, confinement))
    }

    /// Only a success is remembered, so installing bubblewrap needs no restart.
    pub fn get(&self) -> Result<Sandbox, SandboxError> {
        if let Some(sandbox) = self.probed.get() {
            return Ok(sandbox.clone());
        }
        let sandbox = Sandbox::probe(self.scratch.path(), &self.confinement)?;
        Ok(self.probed.get_or_init(|| sandbox).clone())
    }

    pub fn isolation(&self) -> Isolation {
        self.confinement.isolation
    }

    pub fn scratch_folder(&self) -> &Path {
        self.scratch.path()
    }
}
