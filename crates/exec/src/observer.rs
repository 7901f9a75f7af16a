//! What the caller of a run provides, and what it is told.

use gate_contract::Layer;
use gate_sandbox::{Cancel, Isolation, Sandbox, SandboxError};
use gate_verdict::{BaselineRun, LayerResult};
use std::path::PathBuf;
use std::sync::Arc;

/// What the caller provides for commands to run.
pub struct ExecutorSetup<'a> {
    /// Called only when a command has to run, so a contract that runs none needs no sandbox.
    pub sandbox: &'a (dyn Fn() -> Result<Sandbox, SandboxError> + Sync),
    pub isolation: Isolation,
    pub cancel: Cancel,
    /// The gate's own folders, which no command may see.
    pub private: Vec<PathBuf>,
    pub observer: &'a dyn Observer,
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub enum Progress {
    /// A layer has begun, or has moved on to another step.
    Step(Layer, String),
    Finished(LayerResult),
}

pub trait Observer: Sync {
    fn progress(&self, _progress: Progress) {}

    /// Takes the output of one command. The agent may read it.
    fn log(&self, _name: &str, _text: &str) {}

    /// Waits for the baseline's run of the tests. With `None`, the verification runs it itself.
    fn baseline_run(&self) -> Option<Arc<BaselineRun>> {
        None
    }

    /// Takes a run of the baseline that the verification made, for later attempts to use.
    fn keep_baseline_run(&self, _run: &Arc<BaselineRun>) {}
}
