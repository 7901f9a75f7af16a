//! Judges a snapshot against a task spec, one layer after another.
//!
//! A verification is a function of the contract, the baseline, the snapshot and the environment. This crate knows
//! nothing of tasks' states, the store or gRPC.

mod artifacts;
mod built;
mod cached_rejection;
mod command;
mod custom;
mod environment;
mod environment_fingerprint;
mod executor;
mod exposure;
mod integration;
mod languages;
mod lfs_pointers;
mod lock;
mod new_findings;
mod old_build;
mod outcome;
mod rules;
mod run;
mod sealed;
mod secrets;
mod signing;
mod static_analysis;
mod task_spec;
mod test_layer;
mod tools;
mod tree_view;
mod verify;
mod wording;

pub use cached_rejection::CachedRejection;
pub use environment::setup::Installed;
pub use exposure::readable_hidden_tests;
pub use gate_verdict::{
    Code, Finding, GateError, GateStatus, LayerResult, Severity, TestSummary, Verdict,
};
pub use outcome::add_advice;
pub use run::{ExecutorSetup, Observer, Progress};
pub use secrets::Secrets;
pub use signing::{Envelope, PublicKey, SecretKey};
pub use static_analysis::linters_without_ruff;
pub use task_spec::{TaskSpec, hidden_tests_folder};
pub use test_layer::{BaselineRun, BaselineSummary, likely_runners, steers_a_runner};
pub use tools::{Host, ToolReport, Variables, survey_tools};
pub use verify::{Attempt, Judgement, Proof, run_baseline, verify};
