//! `gate init --accept-failures` on a contract that exists.

use super::draft::on_separate_lines;
use super::findings::Findings;
use super::trial::Trials;
use crate::exit::{Failure, Outcome};
use gate_contract::DEFAULT_CONTRACT;
use std::collections::BTreeSet;
use toml_edit::DocumentMut;

/// Adds the tests that don't pass to `known_failures`. The rest of the text stays as it is.
pub fn accept_failures(trials: &Trials<'_>, text: &str) -> Outcome<Findings> {
    let dispatched = trials.dispatch(text)?;
    let suites = dispatched.task_spec.contract.tests.clone();
    if suites.is_empty() {
        return Err(Failure::usage(format!(
            "{DEFAULT_CONTRACT} has no [tests], so there is no failure to accept"
        )));
    }
    trials.say("running the tests once");
    let run = trials.run_tests(&dispatched);
    trials.stop_if_interrupted()?;

    let mut document: DocumentMut = text.parse().map_err(Failure::usage)?;
    let mut findings = Findings::default();
    for (index, tests) in suites.iter().enumerate() {
        let name = tests.name.as_deref().filter(|_| suites.len() > 1);
        let own = name.map_or(Some(&run), |name| run.suites.get(name));
        let summary = own.map(|run| run.summary.clone()).unwrap_or_default();
        let subject =
            name.map_or("the tests".to_owned(), |name| format!("the tests of the suite `{name}`"));
        if findings.add_run(&subject, &summary, summary.passed > 0, true)
            && !summary.not_passing.is_empty()
        {
            let ids: BTreeSet<&String> =
                tests.known_failures.iter().chain(&summary.not_passing).collect();
            let table = if document["tests"].is_table_like() {
                &mut document["tests"]
            } else {
                &mut document["tests"][index]
            };
            table["known_failures"] = toml_edit::value(on_separate_lines(ids));
        }
    }
    Ok(Findings { contract: document.to_string(), suites, tests: Some(run.summary), ..findings })
}
