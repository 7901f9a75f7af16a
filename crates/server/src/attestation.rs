//! An in-toto statement about a verified task, with the predicate for test results.

use gate_checks::{Envelope, PublicKey, SecretKey};
use gate_engine::{Engine, EngineError, State, TaskId};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
const PREDICATE_TYPE: &str = "https://in-toto.io/attestation/test-result/v0.1";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Statement {
    #[serde(rename = "_type")]
    kind: String,
    subject: Vec<Resource>,
    predicate_type: String,
    pub predicate: Predicate,
}

#[derive(Serialize, Deserialize)]
pub struct Predicate {
    /// `PASSED`, or `WARNED`.
    pub result: String,
    configuration: Vec<Resource>,
    pub gate: Particulars,
}

#[derive(Serialize, Deserialize)]
struct Resource {
    name: String,
    digest: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
pub struct Particulars {
    pub task: String,
    pub attempt: u32,
    pub time: String,
    pub isolation: String,
    pub worker: Option<String>,
    /// What each layer that passed has looked at.
    pub layers: BTreeMap<String, String>,
    /// Their codes.
    pub warnings: Vec<String>,
    /// Ignored files and folders with code or a runner's settings, which the run had beside the tree.
    pub ignored: Vec<String>,
}

fn resource(name: &str, digest: &str) -> Resource {
    Resource {
        name: name.to_owned(),
        digest: [("sha256".to_owned(), digest.trim_start_matches("sha256:").to_owned())].into(),
    }
}

impl Statement {
    /// The error says what is wrong with it.
    pub fn open(envelope: &Envelope, key: &PublicKey) -> Result<Self, String> {
        let statement: Self = envelope.open(PAYLOAD_TYPE, key)?;
        let is_a_pass = statement.kind == STATEMENT_TYPE
            && statement.predicate_type == PREDICATE_TYPE
            && ["PASSED", "WARNED"].contains(&&*statement.predicate.result);
        if is_a_pass {
            Ok(statement)
        } else {
            Err("it does not say that tests have passed".to_owned())
        }
    }

    /// That of `tree`, `contract`, `baseline`, `tests` or `hidden-tests`.
    pub fn digest(&self, name: &str) -> Option<String> {
        let resource = self
            .subject
            .iter()
            .chain(&self.predicate.configuration)
            .find(|resource| resource.name == name)?;
        Some(format!("sha256:{}", resource.digest.get("sha256")?))
    }
}

/// The same task always gives the same bytes.
pub(crate) fn sign(engine: &Engine, id: &TaskId, key: &SecretKey) -> Result<String, EngineError> {
    let task = engine.task(id)?;
    let refusal = |why: &str| {
        EngineError::Unready(format!("the task `{id}` has no attestation, since {why}"))
    };
    let record = engine
        .latest_verdict(id)?
        .filter(|_| task.state() == State::Verified)
        .ok_or_else(|| refusal(&format!("it is {}", task.state())))?;
    let (baseline, tests) = task
        .details
        .digests
        .as_ref()
        .ok_or_else(|| refusal("it is older than attestations are"))?;
    if task.details.has_escaped() {
        return Err(refusal("an audit has found that its work is wrong"));
    }
    let verdict = &record.verdict;
    let warnings: Vec<String> =
        verdict.warnings().map(|warning| warning.code.to_string()).collect();
    let mut configuration = vec![
        resource("contract", &verdict.contract_digest),
        resource("baseline", baseline),
        resource("tests", tests),
    ];
    configuration.extend(
        task.details.hidden_tests.iter().map(|tree| resource("hidden-tests", &tree.to_string())),
    );
    let statement = Statement {
        kind: STATEMENT_TYPE.to_owned(),
        subject: vec![resource("tree", &verdict.tree_digest)],
        predicate_type: PREDICATE_TYPE.to_owned(),
        predicate: Predicate {
            result: if warnings.is_empty() { "PASSED" } else { "WARNED" }.to_owned(),
            configuration,
            gate: Particulars {
                task: id.to_string(),
                attempt: record.number,
                time: humantime::format_rfc3339_seconds(task.updated).to_string(),
                isolation: verdict.isolation.clone(),
                worker: verdict.worker.clone(),
                layers: verdict
                    .layers
                    .iter()
                    .map(|layer| (layer.layer.to_string(), layer.summary.clone()))
                    .collect(),
                warnings,
                ignored: task.details.ignored_code.clone(),
            },
        },
    };
    Ok(serde_json::to_string(&key.sign(PAYLOAD_TYPE, &statement)?)?)
}
