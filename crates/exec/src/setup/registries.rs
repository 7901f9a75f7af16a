//! Where the judging machine's packages come from, and how an outage there shows.

use crate::toolchain::Toolchains;
use gate_verdict::{Code, GateError};
use std::ffi::OsString;

/// How the names of the variables begin or end that any installer goes by.
const REGISTRY_PREFIXES: &[&str] = &["SSL_CERT_"];
const REGISTRY_SUFFIXES: &[&str] = &["_PROXY", "_CA_BUNDLE", "_CA_CERTS", "_CAINFO"];
/// A failure with one of these is the network's, and not the lock files'.
const NETWORK_SIGNS: &[&str] = &[
    "temporary failure in name resolution",
    "could not resolve host",
    "connection refused",
    "connection reset",
    "network is unreachable",
    "timed out",
    "dns error",
    "eai_again",
    "econnreset",
    "econnrefused",
    "etimedout",
    "internal server error",
    "bad gateway",
    "service unavailable",
    "gateway timeout",
    "too many requests",
    "certificate verify failed",
];

/// This machine's variables that say where its registries are.
pub fn registry_variables(toolchains: Toolchains) -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os().filter(move |(name, _)| {
        let name = name.to_string_lossy().to_uppercase();
        let mut prefixes = toolchains
            .all(|it| it.installer.registry_variables)
            .chain(REGISTRY_PREFIXES.iter().copied());
        prefixes.any(|start| name.starts_with(start))
            || REGISTRY_SUFFIXES.iter().any(|end| name.ends_with(end))
    })
}

pub(super) fn shows_an_outage(output: &str) -> bool {
    let output = output.to_lowercase();
    NETWORK_SIGNS.iter().any(|sign| output.contains(sign))
}

pub(super) fn registry_error(reason: String, evidence: String) -> GateError {
    let fix = "A registry seems to be out of reach. Mend that for the machine that judges, and submit again.";
    GateError::new(Code::ToolFailed, reason, fix).with_evidence(evidence)
}
