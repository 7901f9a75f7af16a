//! Runs commands on a view of the tree: its mounts, its tools and packages, its services, logs and kept builds.
//!
//! It is handed the [`Toolchains`], and names none of them.

mod built;
mod ends;
mod environment;
mod environment_fingerprint;
mod executor;
mod host;
mod installed;
mod links;
mod logs;
mod mounts;
mod observer;
mod old_build;
mod packages;
mod plan;
mod prefix;
mod presets;
mod readiness;
mod service_network;
mod services;
pub mod setup;
mod setup_inputs;
mod shell;
mod task_spec;
mod test_run;
mod tool_search;
mod toolbox;
mod toolchain;
mod tree_view;
mod variables;

pub use ends::{EVIDENCE_LINES, describe_end, tool_failed};
pub use environment::{Environment, has_other_packages, record_packages};
pub use executor::{Executor, TestJob};
pub use host::Host;
pub use installed::Installed;
pub use links::{interpreter_of, link_chain};
pub use mounts::Mounts;
pub use observer::{ExecutorSetup, Observer, Progress};
pub use old_build::{OldBuild, OldBuildView, OldOutput};
pub use packages::{
    Comparison, CopyExplanation, CopyTarget, Findings, Installation, Packages, ProjectCopies,
    Versions, Written,
};
pub use plan::{GATE_FOLDER, Plan, ToolCache, WarmUp};
pub use presets::find_preset;
pub use service_network::ServiceNetwork;
pub use services::{Services, StoppedServices};
pub use shell::SimpleCommand;
pub use task_spec::{TaskSpec, hidden_tests_folder};
pub use tool_search::{ToolReport, report_tools};
pub use toolbox::{PackageSource, ProjectAs, ProjectTools, Toolbox, find_in};
pub use toolchain::{
    BaselineBuild, Installer, KeptBuilds, ListedTool, ToolSearch, Toolchain, Toolchains, Watched,
};
pub use tree_view::{Differences, TreeView, copy, new_layer, place};
pub use variables::Variables;
