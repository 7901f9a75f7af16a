//! Judges a snapshot against a standard, one layer after another.
//!
//! A verification is a function of the contract, the baseline, the snapshot and the environment. This crate knows
//! nothing of tasks' states, the store or gRPC.

mod artifacts;
mod bench;
mod built;
mod code;
mod command;
mod custom;
mod environment;
mod exposure;
mod integration;
mod languages;
mod lfs_pointers;
mod lock;
mod novelty;
mod old_build;
mod outcome;
mod resubmission;
mod run;
mod sealed;
mod secrets;
mod signing;
mod standard;
mod static_analysis;
mod surroundings;
mod tests;
mod tools;
mod variant;
mod verdict;
mod verify;
mod wording;

pub use code::Code;
pub use environment::setup::Installed;
pub use exposure::readable_hidden_tests;
pub use outcome::{Fault, add_advice};
pub use resubmission::Memo;
pub use run::{Facilities, Observer, Progress};
pub use secrets::Secrets;
pub use signing::{Envelope, PublicKey, SecretKey};
pub use standard::{Standard, hidden_tests_folder};
pub use static_analysis::linters_without_ruff;
pub use tests::{BaselineRun, BaselineSummary, likely_runners, steers_a_runner};
pub use tools::{Host, ToolReport, Variables, survey_tools};
pub use verdict::{Finding, GateStatus, LayerResult, Severity, TestSummary, Verdict};
pub use verify::{Attempt, Judgement, Proof, run_baseline, verify};
