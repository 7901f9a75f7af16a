//! A verdict, laid out like a compiler's error.

use super::layout::indented;
use console::{Style, style};
use gate_api::text::{one_line, plain};
use gate_api::v1::{
    Finding, GateStatus, Layer, LayerResult, Severity, TaskState, TestSummary, Verdict,
};

const MOST_SHOWN_FINDINGS: usize = 5;
const MOST_SHOWN_WARNINGS: usize = 10;
const MOST_NAMED_TESTS: usize = 5;

pub fn verdict(verdict: &Verdict) -> String {
    let (errors, warnings): (Vec<&Finding>, Vec<&Finding>) =
        verdict.findings.iter().partition(|finding| finding.severity() == Severity::Error);
    let mut shown_warnings: String =
        warnings.iter().take(MOST_SHOWN_WARNINGS).map(|finding| warning(finding)).collect();
    shown_warnings += &more(warnings.len(), MOST_SHOWN_WARNINGS);
    let parts = [
        verdict.layers.iter().map(layer_row).collect(),
        shown_warnings,
        cause(verdict, &errors),
        closing_line(verdict),
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

pub fn layer_name(layer: Layer) -> String {
    format!("{layer} {:<11}", layer.subject())
}

/// With a row for each of its suites.
pub(super) fn layer_row(result: &LayerResult) -> String {
    let name = layer_name(result.layer());
    let mut rows = row(result.status(), &name, result.duration_ms, &result.summary);
    let width = result.suites.iter().map(|suite| suite.name.chars().count()).max().unwrap_or(0);
    for suite in &result.suites {
        let name = format!("{:<width$}", one_line(&suite.name), width = width.max(name.len() - 2));
        rows += &format!("  {}", row(suite.status(), &name, suite.duration_ms, &suite.summary));
    }
    rows
}

fn row(status: GateStatus, name: &str, duration_ms: u64, summary: &str) -> String {
    let mark = match status {
        GateStatus::Passed => style("✓").green(),
        GateStatus::Failed => style("✗").red(),
        _ => style("!").yellow(),
    };
    let time = gate_api::text::duration(duration_ms);
    format!("  {mark} {name} {}  {}\n", style(format!("{time:>7}")).dim(), one_line(summary))
}

pub(super) fn warning(finding: &Finding) -> String {
    let place = finding
        .place()
        .filter(|_| finding.line.is_some() || !finding.message.contains(finding.path()));
    let place = place.map(|place| format!("{place}: ")).unwrap_or_default();
    format!(
        "{}: {place}{}\n",
        style(format!("warning[{}]", finding.code)).yellow().bold(),
        one_line(&finding.message)
    )
}

fn cause(verdict: &Verdict, errors: &[&Finding]) -> String {
    let (word, colour) = match verdict.gate_status() {
        GateStatus::Passed => return String::new(),
        GateStatus::Failed => ("rejected", Style::new().red().bold()),
        _ => ("error", Style::new().yellow().bold()),
    };
    let mut text = format!(
        "{}: {}\n",
        colour.apply_to(format!("{word}[{}]", verdict.code())),
        style(one_line(&verdict.reason)).bold()
    );
    let shown = &errors[..errors.len().min(MOST_SHOWN_FINDINGS)];
    let margin =
        " ".repeat(shown.iter().map(|finding| finding.line().to_string().len()).max().unwrap_or(1));
    text.extend(shown.iter().map(|finding| excerpt(finding, &verdict.reason, &margin, &colour)));
    text += &more(errors.len(), MOST_SHOWN_FINDINGS);

    let label =
        |name: &str| format!("{margin} {} {}:", style("=").blue().bold(), style(name).bold());
    // For most checks the evidence is just the findings again.
    let is_news = |line: &str| !errors.iter().any(|finding| line.ends_with(&finding.message));
    if verdict.evidence.lines().any(is_news) {
        text += &format!(
            "{}\n{}",
            label("evidence"),
            indented(&verdict.evidence, &format!("{margin}     "))
        );
    }
    for (name, tests) in
        verdict.tests.iter().flat_map(since_last_attempt).filter(|(_, tests)| !tests.is_empty())
    {
        let named: Vec<String> =
            tests.iter().take(MOST_NAMED_TESTS).map(|test| one_line(test)).collect();
        let rest = if tests.len() > named.len() {
            format!(" and {} more", tests.len() - named.len())
        } else {
            String::new()
        };
        text += &format!("{} {}{rest}\n", label(name), named.join(", "));
    }
    // A daemon that is still running the first release sends only the whole.
    let advice = if verdict.advice.is_empty() { &verdict.retry_hint } else { &verdict.advice };
    let reproduce = &verdict.reproduce;
    text += &format!("{} {}\n", label("hint"), one_line(advice));
    if !reproduce.is_empty() {
        text += &format!(
            "{} {}",
            label("reproduce"),
            indented(reproduce, &format!("{margin}     ")).trim_start()
        );
    }
    text
}

fn since_last_attempt(tests: &TestSummary) -> [(&'static str, &Vec<String>); 3] {
    [
        ("fixed", &tests.fixed),
        ("still failing", &tests.still_failing),
        ("newly broken", &tests.newly_broken),
    ]
}

fn excerpt(finding: &Finding, reason: &str, margin: &str, colour: &Style) -> String {
    let (bar, message) = (style("|").blue().bold(), one_line(&finding.message));
    let mut text = finding
        .place()
        .map(|place| format!("{margin}{} {place}\n", style("-->").blue().bold()))
        .unwrap_or_default();
    if let Some(source) = &finding.source {
        let source = plain(source).replace('\t', "    ");
        let indent = source.len() - source.trim_start_matches(' ').len();
        let carets = "^".repeat(console::measure_text_width(source.trim()).max(1));
        let number =
            style(format!("{:>width$}", finding.line(), width = margin.len())).blue().bold();
        text += &format!(
            "{number} {bar} {source}\n{margin} {bar} {}{}\n",
            &source[..indent],
            colour.apply_to(format!("{carets} {message}"))
        );
    } else if reason != finding.message {
        text += &format!("{margin} {bar} {message}\n");
    }
    text
}

fn more(total: usize, shown: usize) -> String {
    if total > shown {
        format!("  … and {} more, which --json lists\n", total - shown)
    } else {
        String::new()
    }
}

fn closing_line(verdict: &Verdict) -> String {
    let (id, layer) = (&verdict.task_id, verdict.failed_layer());
    let subject =
        if id.is_empty() { String::new() } else { format!("{id}, attempt {}: ", verdict.attempt) };
    let outcome = match verdict.gate_status() {
        GateStatus::Passed => {
            style(if id.is_empty() { "passed" } else { "verified" }.to_owned()).green()
        }
        GateStatus::Failed => style(format!("rejected at {layer}")).red(),
        _ => style("not judged".to_owned()).yellow(),
    };
    let next = match (verdict.state(), verdict.retries_left) {
        _ if verdict.passed_without_tests() => ", but no test ran".to_owned(),
        (TaskState::Escalated, _) => {
            format!(", and escalated to a person, who can `gate resume {id}` or `gate cancel {id}`")
        }
        (TaskState::Rejected, Some(1)) => ", 1 retry left".to_owned(),
        (TaskState::Rejected, Some(left)) => format!(", {left} retries left"),
        (TaskState::Running, _) => ", no retry spent".to_owned(),
        _ => String::new(),
    };
    format!("{subject}{}{next}\n", outcome.bold())
}
