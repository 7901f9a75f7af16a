//! How one case came out.

use super::case::Case;
use super::trial;
use crate::local::Local;
use crate::render;
use console::style;
use gate_api::v1;
use serde::Serialize;

#[derive(Serialize)]
pub struct CaseResult {
    pub name: String,
    /// How the verdict differs from the expected one. Empty when the case holds.
    pub misses: Vec<String>,
    pub verdict: Option<v1::Verdict>,
    /// Any rejection will do, so a person must read which it is.
    #[serde(skip)]
    pub is_open: bool,
}

pub fn judge(case: &Case, local: &Local, is_remote: bool) -> CaseResult {
    let (name, is_open) = (case.name.clone(), case.plan.expect.takes_any_rejection());
    match trial::run(case, local, is_remote) {
        Ok((verdict, misses)) => CaseResult { name, is_open, misses, verdict: Some(verdict) },
        Err(failure) => CaseResult { name, is_open, misses: vec![failure.message], verdict: None },
    }
}

pub fn describe(result: &CaseResult, verbose: bool) -> String {
    let holds = result.misses.is_empty();
    let outcome = result.verdict.as_ref().map(|verdict| {
        format!("{} {} {}", verdict.gate_status(), verdict.failed_layer(), verdict.code())
    });
    let mark = if holds { style("ok  ").green() } else { style("MISS").red().bold() };
    let mut text = format!(
        "{mark} {:<58} {}\n",
        render::one_line(&result.name),
        style(outcome.unwrap_or_default().trim()).dim()
    );
    text.extend(result.misses.iter().map(|miss| format!("     {}\n", render::plain(miss))));
    text.extend(
        result
            .verdict
            .iter()
            .filter(|_| verbose || !holds || result.is_open)
            .map(|verdict| format!("\n{}\n", render::verdict(verdict))),
    );
    text
}
