//! What people read. Text from a delivery or a user passes through [`plain`] before it reaches a terminal.

mod diff;
mod doctor;
mod github_actions;
mod layout;
mod pipeline;
mod printer;
mod spinner;
mod stats;
mod tasks;
mod verdict;

pub use diff::diff;
pub use doctor::diagnosis;
pub use gate_api::text::{one_line, plain};
pub use github_actions::is_github_actions;
pub use pipeline::{PipelineProgress, pipeline_outcomes};
pub use printer::Printer;
pub use spinner::Spinner;
pub use stats::stats;
pub use tasks::{audit, baseline, decision, event, headline, log, task, task_table, task_warnings};
pub use verdict::{layer_name, verdict};
