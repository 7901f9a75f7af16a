//! The contracts of a run's three kinds of task, each made from the project's own.

use crate::checkpoint::Checkpoint;
use crate::error::{Outcome, Trouble};
use crate::issue::read_text;
use crate::settings::SETTINGS_FILE;
use serde_json::{Value, json};
use std::path::Path;

pub(crate) const DEFAULT_CONTRACT: &str = "gate.toml";

/// The runner has accepted the text, so it is one of these two.
pub(crate) fn read(file: &Path, check: impl FnOnce(&str) -> Outcome) -> Outcome<Value> {
    let text = read_text(file).map_err(|problem| {
        Trouble::Usage(format!(
            "{problem}. The pipeline builds on that contract, which `gate init` writes"
        ))
    })?;
    check(&text)?;
    let contract: Value = serde_json::from_str(&text)
        .or_else(|_| toml::from_str(&text))
        .map_err(|error| Trouble::Usage(error.to_string()))?;
    if !contract["tests"].is_object() {
        return Err(Trouble::Usage(format!(
            "{} has no [tests], which acceptance tests need. Add that table, with a line such as runner = \"pytest\"",
            file.display()
        )));
    }
    Ok(contract)
}

fn extend(contract: &mut Value, table: &str, key: &str, more: &[String]) {
    let mut items = contract[table][key].as_array().cloned().unwrap_or_default();
    items.extend(more.iter().map(|item| json!(item)));
    contract[table][key] = items.into();
}

impl Checkpoint {
    /// Only what can hold before the code exists: the tests parse, the old ones stand, and the new ones fail.
    pub(crate) fn design_contract(&self) -> Value {
        let project = &self.contract.0;
        let mut contract =
            json!({ "description": format!("Acceptance tests for: {}", self.issue.title) });
        for table in ["static", "tests", "retries", "sandbox", "environment"]
            .into_iter()
            .filter(|table| project[table].is_object())
        {
            contract[table] = project[table].clone();
        }
        contract["artifacts"] =
            json!({ "forbid": project["artifacts"]["forbid"].as_array().unwrap_or(&Vec::new()) });
        contract["tests"]
            .as_object_mut()
            .into_iter()
            .for_each(|tests| tests.retain(|key, _| key != "hidden" && key != "unlock"));
        for (key, value) in
            [("new", json!("must-fail")), ("on_edit", json!("reject")), ("must_pass", json!([]))]
        {
            contract["tests"][key] = value;
        }
        contract
    }

    /// For the whole change against a target's tip, to which the acceptance tests are new.
    pub(crate) fn merge_contract(&self) -> Value {
        let (mut contract, design) =
            (self.contract.0.clone(), self.design.clone().unwrap_or_default());
        contract["description"] = json!(self.issue.title);
        extend(&mut contract, "artifacts", "paths", &design.artifacts);
        // Or the work could loosen the gate for all work after it.
        extend(
            &mut contract,
            "artifacts",
            "forbid",
            &[DEFAULT_CONTRACT.to_owned(), SETTINGS_FILE.to_owned()],
        );
        extend(&mut contract, "tests", "unlock", &design.unlock);
        contract["tests"]["new"] = json!("must-pass");
        // Without the key no test may fail, and naming some would tolerate the others.
        if contract["tests"].get("must_pass").is_some_and(Value::is_array) {
            extend(&mut contract, "tests", "must_pass", &self.acceptance.tests);
        }
        contract
    }

    pub(crate) fn coding_contract(&self) -> Value {
        let mut contract = self.merge_contract();
        extend(
            &mut contract,
            "artifacts",
            "forbid",
            &self.design.clone().unwrap_or_default().forbid,
        );
        extend(&mut contract, "artifacts", "forbid", &self.acceptance.files);
        // Acceptance tests that don't compile yet hide the old failures beside them.
        if contract["tests"]["must_pass"].is_array() && !self.acceptance.old_failures.is_empty() {
            extend(&mut contract, "tests", "known_failures", &self.acceptance.old_failures);
        }
        contract
    }
}
