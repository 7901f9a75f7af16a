//! A tree view, ready to be mounted.

use gate_sandbox::{Finished, Stack};
use gate_snapshot::RelPath;
use std::ffi::OsString;

#[derive(Clone)]
pub(crate) struct Stacks {
    pub workspace: Stack,
    /// One for each installation, in their order.
    pub packages: Vec<Stack>,
    /// Parts of the workspace whose writes are kept in memory.
    pub in_memory: Vec<Stack>,
}

#[derive(Clone)]
pub struct Mounts {
    pub(crate) stacks: Stacks,
    /// The same without the baseline's build, unless something has been built upon that.
    pub(crate) clean: Option<Stacks>,
    /// Those that have commands load the project's sources.
    pub(crate) variables: Vec<(OsString, OsString)>,
    /// What `sandbox.prepare` and the suite's `build` wrote to the workspace.
    pub prepared: Vec<RelPath>,
}

impl Stacks {
    pub fn all(&self) -> impl Iterator<Item = &Stack> {
        [&self.workspace].into_iter().chain(&self.packages).chain(&self.in_memory)
    }

    /// As a command has left them.
    pub fn after(mut self, finished: &Finished) -> Self {
        for stack in
            [&mut self.workspace].into_iter().chain(&mut self.packages).chain(&mut self.in_memory)
        {
            if let Some(writes) =
                finished.writes.iter().find(|writes| writes.stack().at == stack.at)
            {
                *stack = Stack { keep_writes: false, ..writes.stack().clone() };
            }
        }
        self
    }
}

impl Mounts {
    pub(crate) fn with_and_without_the_build(&mut self) -> Vec<&mut Stacks> {
        [&mut self.stacks].into_iter().chain(&mut self.clean).collect()
    }
}
