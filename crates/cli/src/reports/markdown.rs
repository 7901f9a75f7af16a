use super::subject::Subject;
use crate::render::{self, plain};
use gate_api::v1::{Finding, GateStatus, Severity};
use gate_contract::markdown::{block, span};

const MOST_LISTED: usize = 30;

pub fn report(subject: &Subject<'_>) -> String {
    let verdict = subject.verdict;
    let headline = match verdict.gate_status() {
        _ if verdict.passed_without_tests() => "passed, but no test ran".to_owned(),
        GateStatus::Passed => "passed".to_owned(),
        GateStatus::Failed => {
            format!("rejected at {} ({})", verdict.failed_layer(), span(verdict.code()))
        }
        _ => "could not judge".to_owned(),
    };
    let mut text = format!("## gate: {headline}\n\n");
    for layer in &verdict.layers {
        let name = render::layer_name(layer.layer());
        text +=
            &format!("- {}: {}, {}\n", name.trim(), layer.status(), span(plain(&layer.summary)));
        for suite in &layer.suites {
            let (name, summary) = (span(plain(&suite.name)), span(plain(&suite.summary)));
            text += &format!("  - {name}: {}, {summary}\n", suite.status());
        }
    }
    text += "\n";
    if verdict.gate_status() != GateStatus::Passed {
        text += &block(&plain(&verdict.reason));
        for (title, body) in [("What to do", &verdict.retry_hint), ("Evidence", &verdict.evidence)]
        {
            text.extend(
                (!body.is_empty()).then(|| format!("### {title}\n\n{}", block(&plain(body)))),
            );
        }
    }
    for (title, severity) in [("Findings", Severity::Error), ("Warnings", Severity::Warning)] {
        let findings: Vec<&Finding> =
            verdict.findings.iter().filter(|finding| finding.severity() == severity).collect();
        if !findings.is_empty() {
            text += &format!("### {title}\n\n");
            text.extend(findings.iter().take(MOST_LISTED).map(|finding| item(subject, finding)));
            text.extend(
                (findings.len() > MOST_LISTED)
                    .then(|| format!("- and {} more\n", findings.len() - MOST_LISTED)),
            );
            text += "\n";
        }
    }
    text
}

fn item(subject: &Subject<'_>, finding: &Finding) -> String {
    let line = finding.line.map(|line| format!(":{line}")).unwrap_or_default();
    let place = subject
        .path_of(finding)
        .map(|path| format!(" at {}", span(plain(&(path + &line)))))
        .unwrap_or_default();
    format!("- {}{place}: {}\n", finding.code, span(plain(&finding.message)))
}
