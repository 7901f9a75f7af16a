//! DSSE envelopes with Ed25519. The payload's type is signed too, so one kind of message can't pass for another.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{
    DecodePrivateKey, DecodePublicKey, EncodePrivateKey, EncodePublicKey, KeypairBytes,
};
use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use gate_snapshot::Digest;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[derive(Clone)]
pub struct SecretKey(SigningKey);

#[derive(Clone, Debug, PartialEq)]
pub struct PublicKey(VerifyingKey);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Envelope {
    payload_type: String,
    payload: String,
    signatures: Vec<Signature>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Signature {
    /// Only a hint.
    #[serde(default)]
    keyid: String,
    sig: String,
}

fn signed_bytes(payload_type: &str, payload: &[u8]) -> Vec<u8> {
    [format!("DSSEv1 {} {payload_type} {} ", payload_type.len(), payload.len()).as_bytes(), payload]
        .concat()
}

/// The block with this label, from a file that may have others, or have been saved on Windows.
fn pem_block(text: &str, label: &str) -> Option<String> {
    let (begin, end) = (format!("-----BEGIN {label}-----"), format!("-----END {label}-----"));
    let body: Vec<&str> =
        text.split_once(&begin)?.1.split_once(&end)?.0.split_whitespace().collect();
    Some(format!("{begin}\n{}\n{end}\n", body.join("\n")))
}

impl SecretKey {
    pub fn generate() -> std::io::Result<Self> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(std::io::Error::other)?;
        Ok(Self(SigningKey::from_bytes(&seed)))
    }

    pub fn from_pem(text: &str) -> Option<Self> {
        SigningKey::from_pkcs8_pem(&pem_block(text, "PRIVATE KEY")?).ok().map(Self)
    }

    pub fn to_pem(&self) -> String {
        // Without the public half, which OpenSSL 3.0 can't read.
        let key = KeypairBytes { secret_key: self.0.to_bytes(), public_key: None };
        key.to_pkcs8_pem(LineEnding::LF).expect("every key can be encoded").to_string()
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }

    pub fn sign(
        &self,
        payload_type: &str,
        payload: &impl Serialize,
    ) -> serde_json::Result<Envelope> {
        let payload = serde_json::to_vec(payload)?;
        let sig = STANDARD.encode(self.0.sign(&signed_bytes(payload_type, &payload)).to_bytes());
        let signatures = vec![Signature { keyid: self.public().id(), sig }];
        Ok(Envelope {
            payload_type: payload_type.to_owned(),
            payload: STANDARD.encode(payload),
            signatures,
        })
    }
}

impl PublicKey {
    pub fn from_pem(text: &str) -> Option<Self> {
        VerifyingKey::from_public_key_pem(&pem_block(text, "PUBLIC KEY")?).ok().map(Self)
    }

    pub fn to_pem(&self) -> String {
        self.0.to_public_key_pem(LineEnding::LF).expect("every key can be encoded")
    }

    /// The SHA-256 of its 32 bytes.
    pub fn id(&self) -> String {
        Digest::of(self.0.as_bytes()).hex()
    }
}

impl Envelope {
    /// Who claims to have signed it.
    pub fn key_id(&self) -> &str {
        self.signatures.first().map_or("", |signature| &signature.keyid)
    }

    /// The payload, if `key` has signed it as one of this type. The error says what is wrong.
    pub fn open<T: DeserializeOwned>(
        &self,
        payload_type: &str,
        key: &PublicKey,
    ) -> Result<T, String> {
        let decode = |text: &str| STANDARD.decode(text).or_else(|_| URL_SAFE.decode(text)).ok();
        let payload = decode(&self.payload).ok_or("its payload is not base64")?;
        let message = signed_bytes(&self.payload_type, &payload);
        let mut signatures = self
            .signatures
            .iter()
            .filter_map(|it| ed25519_dalek::Signature::from_slice(&decode(&it.sig)?).ok());
        if !signatures.any(|signature| key.0.verify_strict(&message, &signature).is_ok()) {
            return Err("it has no valid signature by that key".to_owned());
        } else if self.payload_type != payload_type {
            return Err(format!("its payload is not of the type {payload_type}"));
        }
        serde_json::from_slice(&payload)
            .map_err(|error| format!("its payload can't be read: {error}"))
    }
}
