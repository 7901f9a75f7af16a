//! One test case for each layer that ran, and for each of several suites.

use super::subject::Subject;
use crate::render::{self, one_line, plain};
use gate_api::v1::{GateStatus, SuiteResult, Verdict};

pub fn report(subject: &Subject<'_>) -> String {
    let (verdict, cases) = (subject.verdict, cases(subject.verdict));
    let (details, reason) = (
        escape(&console::strip_ansi_codes(&render::verdict(verdict))),
        escape(&one_line(&verdict.reason)),
    );
    let element = |case: &SuiteResult| {
        let problem = |tag: &str| {
            format!("<{tag} type=\"{}\" message=\"{reason}\">{details}</{tag}>", verdict.code())
        };
        let body = match case.status() {
            GateStatus::Passed => format!("<system-out>{}</system-out>", escape(&case.summary)),
            GateStatus::Failed => problem("failure"),
            _ => problem("error"),
        };
        let seconds = case.duration_ms as f64 / 1000.0;
        format!(
            "    <testcase classname=\"gate\" name=\"{}\" time=\"{seconds}\">{body}</testcase>\n",
            escape(&case.name)
        )
    };
    let [failures, errors] = [GateStatus::Failed, GateStatus::Error]
        .map(|wanted| cases.iter().filter(|case| case.status() == wanted).count());
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  \
         <testsuite name=\"gate\" tests=\"{}\" failures=\"{failures}\" errors=\"{errors}\">\n{}  </testsuite>\n</testsuites>\n",
        cases.len(),
        cases.iter().map(element).collect::<String>()
    )
}

fn cases(verdict: &Verdict) -> Vec<SuiteResult> {
    let mut cases = Vec::new();
    for layer in &verdict.layers {
        let name = render::layer_name(layer.layer()).trim().to_owned();
        for suite in &layer.suites {
            cases.push(SuiteResult { name: format!("{name}: {}", suite.name), ..suite.clone() });
        }
        // A check at its end may fail a layer whose suites have passed.
        if layer.suites.iter().all(|suite| suite.status != layer.status) {
            let (status, duration_ms) = (layer.status, layer.duration_ms);
            cases.push(SuiteResult {
                name,
                status,
                duration_ms,
                summary: layer.summary.clone(),
                ..SuiteResult::default()
            });
        }
    }
    // A run that could not begin has no layer to blame.
    if verdict.gate_status() != GateStatus::Passed
        && cases.iter().all(|case| case.status() == GateStatus::Passed)
    {
        let (name, status) = ("start".to_owned(), verdict.gate_status);
        cases.push(SuiteResult { name, status, ..SuiteResult::default() });
    }
    cases
}

/// XML has no way to hold control characters, or the two at the end of the basic plane.
fn escape(text: &str) -> String {
    quick_xml::escape::escape(plain(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}"))
        .into_owned()
}
