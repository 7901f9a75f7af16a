//! Takes a requirement to a merged branch or a pull request, by driving an agent's command line.
//!
//! It reaches the gate only through the gRPC API, like any outside orchestrator. Each issue has a thread, a git
//! worktree and a checkpoint, which is written before each step. Every step can be repeated.

mod agent;
mod answers;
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
mod pipeline;
mod presets;
mod process;
mod prompt;
mod report;
mod settings;
mod stage;
mod stages;
mod steps;
mod work;
mod worktree;

pub use checkpoint::Event;
pub use decisions::Decision;
pub use error::Trouble;
pub use gate::{Link, Runner};
pub use pipeline::Pipeline;
pub use report::Status;
pub use settings::Options;
pub use stage::Stage;
