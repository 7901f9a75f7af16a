//! A verdict as annotations and a step summary of GitHub Actions.

use super::subject::Subject;
use crate::exit::{Failure, Outcome};
use crate::render::plain;
use gate_api::v1::{GateStatus, Severity};
use std::fs::File;
use std::io::Write;

pub fn annotations(subject: &Subject<'_>) -> String {
    let (verdict, mut text) = (subject.verdict, String::new());
    // The hint goes with the first error, which is the one that it is about.
    let mut hint = Some(format!("\n\n{}", verdict.retry_hint));
    for finding in &verdict.findings {
        let is_error = finding.severity() == Severity::Error;
        let mut properties =
            format!("title={}", property(&format!("gate {} {}", finding.layer(), finding.code)));
        if let Some(path) = subject.path_of(finding) {
            properties += &format!(",file={}", property(&path));
            properties.extend(finding.line.map(|line| format!(",line={line}")));
        }
        let message = finding.message.clone() + &hint.take_if(|_| is_error).unwrap_or_default();
        text += &format!(
            "::{} {properties}::{}\n",
            if is_error { "error" } else { "warning" },
            data(&message)
        );
    }
    if verdict.gate_status() == GateStatus::Error {
        text += &format!(
            "::error title=gate could not judge::{}\n",
            data(&(verdict.reason.clone() + &hint.unwrap_or_default()))
        );
    }
    text
}

pub fn add_summary(markdown: &str) -> Outcome<()> {
    let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty()) else {
        return Ok(());
    };
    let added = File::options()
        .create(true)
        .append(true)
        .open(&path)
        .and_then(|mut file| file.write_all(markdown.as_bytes()));
    added.map_err(|error| {
        Failure::could_not_judge(format!(
            "can't write the step summary {}: {error}",
            path.display()
        ))
    })
}

fn data(text: &str) -> String {
    plain(text.trim_end()).replace("##[", "## [").replace('%', "%25").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
