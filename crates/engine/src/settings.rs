use crate::Request;
use gate_sandbox::Confinement;
use gate_snapshot::TreeLimits;
use std::path::PathBuf;
use tokio::sync::mpsc;

#[derive(Clone, Debug)]
pub struct Settings {
    /// At most this many verifications, and as many baselines, run at once.
    pub jobs: usize,
    /// The most submissions that may await a verdict.
    pub queue: usize,
    pub confinement: Confinement,
    pub tree_limits: TreeLimits,
    /// The bytes of trees and logs that are kept, as far as finished work allows.
    pub keep: u64,
    /// A shell command that is given the report of each escalated task.
    pub on_escalate: Option<String>,
    /// Secrets outside the state folder, which no command may see.
    pub private: Vec<PathBuf>,
    /// With one, the daemon makes no run itself, and asks there for each.
    pub workers: Option<mpsc::UnboundedSender<Request>>,
}
