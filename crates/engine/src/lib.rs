//! Tasks: their states, their store, and the pool that runs their checks. This crate knows nothing of gRPC.

mod archive;
mod audit;
mod budget;
mod calls;
mod changes;
mod collect;
mod decisions;
mod diff;
mod error;
mod events;
mod folders;
mod health;
mod history;
mod labels;
mod notice;
mod pool;
mod report;
mod runs;
mod state;
mod store;
mod task;

pub use archive::import;
pub use audit::{Audit, TaskFiles};
pub use calls::{Call, Engine, NewTask, Page, Settings, Terms};
pub use changes::Changes;
pub use decisions::Resumption;
pub use diff::{Diff, FileDiff};
pub use error::EngineError;
pub use events::{Event, Subscription};
pub use folders::Log;
pub use health::FailingChecker;
pub use history::{History, Selection};
pub use labels::Labels;
pub use state::State;
pub use store::Task;
pub use task::{AttemptRecord, Decision, StateChange, TaskDetails, TaskId};
