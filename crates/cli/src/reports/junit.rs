//! One test case for each layer that ran.

use super::subject::Subject;
use crate::render::{self, one_line, plain};
use gate_api::v1::{GateStatus, Layer, LayerResult};

pub fn report(subject: &Subject<'_>) -> String {
    let verdict = subject.verdict;
    let status = verdict.gate_status();
    let mut layers = verdict.layers.clone();
    // A run that could not begin has no layer to blame.
    if status != GateStatus::Passed
        && layers.iter().all(|layer| layer.status() == GateStatus::Passed)
    {
        layers.push(LayerResult { status: status.into(), ..LayerResult::default() });
    }
    let (details, reason) = (
        escape(&console::strip_ansi_codes(&render::verdict(verdict))),
        escape(&one_line(&verdict.reason)),
    );
    let case = |layer: &LayerResult| {
        let name = if layer.layer() == Layer::Unspecified {
            "start".to_owned()
        } else {
            render::layer_name(layer.layer())
        };
        let problem = |tag: &str| {
            format!("<{tag} type=\"{}\" message=\"{reason}\">{details}</{tag}>", verdict.code())
        };
        let body = match layer.status() {
            GateStatus::Passed => format!("<system-out>{}</system-out>", escape(&layer.summary)),
            GateStatus::Failed => problem("failure"),
            _ => problem("error"),
        };
        let seconds = layer.duration_ms as f64 / 1000.0;
        format!(
            "    <testcase classname=\"gate\" name=\"{}\" time=\"{seconds}\">{body}</testcase>\n",
            name.trim()
        )
    };
    let [failures, errors] =
        [GateStatus::Failed, GateStatus::Error].map(|wanted| u8::from(status == wanted));
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  \
         <testsuite name=\"gate\" tests=\"{}\" failures=\"{failures}\" errors=\"{errors}\">\n{}  </testsuite>\n</testsuites>\n",
        layers.len(),
        layers.iter().map(case).collect::<String>()
    )
}

/// XML has no way to hold control characters, or the two at the end of the basic plane.
fn escape(text: &str) -> String {
    quick_xml::escape::escape(plain(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}"))
        .into_owned()
}
