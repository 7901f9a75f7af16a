//! The kinds of isolation, and the back end that gives each.

use crate::SandboxError;
use crate::backend::{Backend, Capabilities, Trial};
use crate::bubblewrap::Bubblewrap;
use crate::process_isolation::ProcessIsolation;
use std::fmt;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Isolation {
    /// bubblewrap.
    #[default]
    Namespace,
    /// The weaker choice: a private copy, a sweep of every child, and Landlock where the kernel has it.
    Process,
}

impl Isolation {
    /// Known without a look at the machine.
    pub fn capabilities(self) -> Capabilities {
        match self {
            Self::Namespace => Bubblewrap::capabilities(),
            Self::Process => ProcessIsolation::capabilities(),
        }
    }

    pub(crate) fn probe(self, trial: Trial<'_>) -> Result<Arc<dyn Backend>, SandboxError> {
        match self {
            Self::Namespace => Bubblewrap::probe(trial),
            Self::Process => ProcessIsolation::probe(trial),
        }
    }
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
