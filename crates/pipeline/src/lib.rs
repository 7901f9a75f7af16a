//! Takes a requirement to a merged branch or a pull request, by driving an agent's command line.
//!
//! It reaches the gate only through the gRPC API, like any outside orchestrator. Each issue has a thread, a git
//! worktree and a checkpoint, which is written before each step. Every step can be repeated.

mod agent;
mod answers;
mod branch;
mod checkpoint;
mod contracts;
mod decisions;
mod driver;
mod error;
mod exchange;
mod gate;
mod git;
mod github;
mod issue;
mod journal;
mod pause;
mod pipeline;
mod presets;
mod process;
mod prompt;
mod report;
mod settings;
mod shell;
mod stage;
mod stages;
mod tasks;
mod workspace;
mod worktree;

pub use checkpoint::{Event, EventKind};
pub use decisions::Decision;
pub use error::Trouble;
pub use gate::{Link, Runner};
pub use pipeline::Pipeline;
pub use report::{Activity, Status};
pub use settings::Options;
pub use stage::Stage;
