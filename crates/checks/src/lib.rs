//! Judges a snapshot against a task spec, one layer after another.
//!
//! A verification is a function of the contract, the baseline, the snapshot and the environment. This crate is handed
//! the languages, and names none. It knows nothing of tasks' states, the store or gRPC.

mod artifacts;
mod baseline;
mod blame;
mod build_inputs;
mod cached_rejection;
mod custom;
mod exposure;
mod integration;
mod lfs_pointers;
mod lock;
mod new_findings;
mod old_build;
mod outdated_output;
mod project_runs;
mod reach;
mod rules;
mod run;
mod sealed;
mod secrets;
mod signing;
mod static_analysis;
mod suite_observer;
mod suites;
mod task_rules;
mod test_layer;
mod verify;

pub use baseline::run_baseline;
pub use cached_rejection::CachedRejection;
pub use exposure::readable_hidden_tests;
pub use gate_exec::{
    ExecutorSetup, Host, Observer, Progress, TaskSpec, Variables, hidden_tests_folder,
};
pub use gate_verdict::{
    BaselineRun, BaselineSummary, Code, Finding, GateError, GateStatus, LayerResult, Severity,
    SuiteResult, TestSummary, Verdict,
};
pub use reach::calls_of;
pub use run::Attempt;
pub use secrets::Secrets;
pub use signing::{Envelope, PublicKey, SecretKey};
pub use static_analysis::{LinterChoice, UnusableLinter, choose_linters};
pub use task_rules::TaskRules;
pub use test_layer::likely_runners;
pub use verify::{Judgement, Proof, verify};
