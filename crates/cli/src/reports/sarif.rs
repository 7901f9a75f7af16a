//! SARIF 2.1.0, with one result for each finding.

use super::subject::Subject;
use crate::render::plain;
use gate_api::v1::{Finding, GateStatus, Severity};
use gate_contract::DEFAULT_CONTRACT;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use std::collections::BTreeSet;

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn report(subject: &Subject<'_>) -> String {
    let verdict = subject.verdict;
    let result = |(index, finding): (usize, &Finding)| {
        let is_error = finding.severity() == Severity::Error;
        let hint = if is_error && index == 0 {
            format!("\n{}", verdict.retry_hint)
        } else {
            String::new()
        };
        // Code scanning refuses a result that has no place.
        let path = subject.path_of(finding).unwrap_or_else(|| {
            subject.prefix.join(DEFAULT_CONTRACT).to_string_lossy().into_owned()
        });
        json!({
            "ruleId": finding.code,
            "level": if is_error { "error" } else { "warning" },
            "message": message(&format!("{}{hint}", finding.message)),
            "locations": [{ "physicalLocation": {
                "artifactLocation": { "uri": utf8_percent_encode(&path, ENCODED).to_string() },
                "region": { "startLine": finding.line().max(1) },
            } }],
        })
    };
    let codes: BTreeSet<&String> = verdict.findings.iter().map(|finding| &finding.code).collect();
    let rules: Vec<Value> = codes.into_iter().map(|code| json!({ "id": code })).collect();
    let is_judged = verdict.gate_status() != GateStatus::Error;
    let notification = json!({ "level": "error", "message": message(&format!("{}\n{}", verdict.reason, verdict.retry_hint)) });
    let run = json!({
        "tool": { "driver": { "name": "gate", "version": env!("CARGO_PKG_VERSION"), "rules": rules } },
        "invocations": [{
            "executionSuccessful": is_judged,
            "toolExecutionNotifications": Vec::from_iter((!is_judged).then_some(notification)),
        }],
        "results": verdict.findings.iter().enumerate().map(result).collect::<Vec<_>>(),
    });
    format!(
        "{:#}\n",
        json!({ "$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run] })
    )
}

/// In a message, square brackets make a link and braces a placeholder.
fn message(text: &str) -> Value {
    let text = plain(text.trim_end()).replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]");
    json!({ "text": text.replace('{', "{{").replace('}', "}}") })
}
