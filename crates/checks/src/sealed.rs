//! A judgement on its way from a worker to the runner. Its proof is given up for a signature, and got back for that.

use crate::signing::{Envelope, PublicKey, SecretKey};
use crate::verify::{Judgement, Proof};
use gate_verdict::{GateStatus, Verdict};
use serde::{Deserialize, Serialize};

const PAYLOAD_TYPE: &str = "application/vnd.gate.judgement+json";

#[derive(Serialize, Deserialize)]
struct Sealed {
    /// Names everything that the work was held to, so that it answers no other run.
    run: String,
    verdict: Verdict,
    proof: Option<(String, u32, String, String)>,
}

impl Judgement {
    pub fn seal(self, run: &str, key: &SecretKey) -> serde_json::Result<Envelope> {
        key.sign(
            PAYLOAD_TYPE,
            &Sealed {
                run: run.to_owned(),
                verdict: self.verdict,
                proof: self.proof.map(Proof::into_parts),
            },
        )
    }

    /// `key` must be that of a worker whom the runner trusts.
    pub fn unseal(envelope: &Envelope, run: &str, key: &PublicKey) -> Result<Self, String> {
        let sealed: Sealed = envelope.open(PAYLOAD_TYPE, key)?;
        if sealed.run != run
            || sealed.proof.is_some() != (sealed.verdict.gate_status == GateStatus::Passed)
        {
            return Err("its verdict is not that of this run".to_owned());
        }
        Ok(Self { verdict: sealed.verdict, proof: sealed.proof.map(Proof::from_parts) })
    }
}
