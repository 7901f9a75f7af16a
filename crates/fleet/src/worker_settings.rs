use crate::Credential;
use crate::bus::Nats;
use gate_sandbox::Confinement;
use std::path::PathBuf;
use std::time::Duration;

pub struct WorkerSettings {
    pub nats: Nats,
    pub credential: Credential,
    /// Its own, for trees and sandboxes.
    pub folder: PathBuf,
    /// What no command may see.
    pub private: Vec<PathBuf>,
    pub jobs: usize,
    pub confinement: Confinement,
    pub keep: u64,
    pub drain: Duration,
}
