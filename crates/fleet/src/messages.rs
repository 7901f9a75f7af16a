//! What a runner and its workers say to each other. Each message is a line with a DSSE envelope, and maybe more bytes.

use crate::{Outcome, unusable};
use gate_checks::{Envelope, Progress, PublicKey, SecretKey};
use gate_engine::{Order, RunId, RunResult};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::{BufRead, Read};

/// Results have each command's log, of which up to 1 MiB is kept.
const LARGEST_ENVELOPE: u64 = 256 << 20;
pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

pub(crate) trait Message: Serialize + DeserializeOwned {
    const TYPE: &str;

    fn signed(&self, key: &SecretKey) -> Outcome<Vec<u8>> {
        let mut line = serde_json::to_vec(&key.sign(Self::TYPE, self)?)?;
        line.push(b'\n');
        Ok(line)
    }

    fn open(envelope: &Envelope, key: &PublicKey) -> Outcome<Self> {
        envelope.open(Self::TYPE, key).map_err(unusable)
    }
}

pub(crate) fn read_envelope(source: &mut impl BufRead) -> Outcome<Envelope> {
    let mut line = Vec::new();
    source.take(LARGEST_ENVELOPE).read_until(b'\n', &mut line)?;
    serde_json::from_slice(&line).map_err(|_| unusable("it is no DSSE envelope"))
}

/// The snapshot's changes and their content follow it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Assignment {
    /// A worker of another version would judge by other rules.
    pub version: String,
    pub order: Order,
}

impl Message for Assignment {
    const TYPE: &str = "application/vnd.gate.order+json";
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Answer {
    pub run: RunId,
    pub result: RunResult,
}

impl Message for Answer {
    const TYPE: &str = "application/vnd.gate.result+json";
}

/// From the runner to every worker. Like news, it is not stored, and no verdict depends on it.
#[derive(Serialize, Deserialize)]
pub(crate) enum Call {
    WhoIsThere,
    Cancel(RunId),
    /// The runner knows no key with this id, so it would refuse whatever that signs.
    Dismiss(String),
}

impl Message for Call {
    const TYPE: &str = "application/vnd.gate.call+json";
}

#[derive(Serialize, Deserialize)]
pub(crate) enum News {
    /// With no progress, the run has begun.
    Progress(RunId, Option<Progress>),
    Here(Presence),
    Gone(String),
}

impl Message for News {
    const TYPE: &str = "application/vnd.gate.news+json";
}

/// One worker process, as people are shown it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Presence {
    /// The host and the process, since several may share a key.
    pub instance: String,
    pub version: String,
    pub isolation: String,
    pub jobs: u32,
    pub running: u32,
}
