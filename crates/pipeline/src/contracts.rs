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
    if !contract["tests"].is_object() && !contract["tests"][0].is_object() {
        return Err(Trouble::Usage(format!(
            "{} has no [tests], which acceptance tests need. Add that table, with a line such as runner = \"pytest\"",
            file.display()
        )));
    }
    Ok(contract)
}

fn extend(table: &mut Value, key: &str, more: &[String]) {
    let mut items = table[key].as_array().cloned().unwrap_or_default();
    items.extend(more.iter().map(|item| json!(item)));
    table[key] = items.into();
}

/// The one table of `tests`, or each of its list.
fn suites(contract: &mut Value) -> &mut [Value] {
    match &mut contract["tests"] {
        Value::Array(suites) => suites,
        only => std::slice::from_mut(only),
    }
}

/// Those of `paths` that are in the suite's folder, as they are named from there.
fn from_its_folder(suite: &Value, paths: &[String]) -> Vec<String> {
    let written = Path::new(suite["dir"].as_str().unwrap_or_default());
    let folder = written.strip_prefix(".").unwrap_or(written);
    if folder.as_os_str().is_empty() {
        return paths.to_vec();
    }
    let start = format!("{}/", folder.components().as_path().display());
    paths.iter().filter_map(|path| path.strip_prefix(&start)).map(str::to_owned).collect()
}

impl Checkpoint {
    /// Only what can hold before the code exists: the tests parse, the old ones stand, and the new ones fail.
    pub(crate) fn design_contract(&self) -> Value {
        let project = &self.contract.0;
        let mut contract =
            json!({ "description": format!("Acceptance tests for: {}", self.issue.title) });
        for table in ["static", "tests", "services", "retries", "sandbox", "environment"]
            .into_iter()
            .filter(|table| !project[table].is_null())
        {
            contract[table] = project[table].clone();
        }
        contract["artifacts"] =
            json!({ "forbid": project["artifacts"]["forbid"].as_array().unwrap_or(&Vec::new()) });
        for suite in suites(&mut contract) {
            if let Some(keys) = suite.as_object_mut() {
                keys.retain(|key, _| key != "hidden" && key != "unlock");
            }
            suite["new"] = json!("must-fail");
            suite["on_edit"] = json!("reject");
            suite["must_pass"] = json!([]);
        }
        contract
    }

    /// For the whole change against a target's tip, to which the acceptance tests are new.
    pub(crate) fn merge_contract(&self) -> Value {
        let (mut contract, design) =
            (self.contract.0.clone(), self.design.clone().unwrap_or_default());
        contract["description"] = json!(self.issue.title);
        extend(&mut contract["artifacts"], "paths", &design.artifacts);
        // Or the work could loosen the gate for all work after it.
        extend(
            &mut contract["artifacts"],
            "forbid",
            &[DEFAULT_CONTRACT.to_owned(), SETTINGS_FILE.to_owned()],
        );
        for suite in suites(&mut contract) {
            let unlocked = from_its_folder(suite, &design.unlock);
            extend(suite, "unlock", &unlocked);
            suite["new"] = json!("must-pass");
            // Without the key no test may fail, and naming some would tolerate the others.
            if suite["must_pass"].is_array() {
                let own =
                    self.acceptance.tests_by_suite.get(suite["name"].as_str().unwrap_or_default());
                let tests = from_its_folder(suite, own.unwrap_or(&self.acceptance.tests));
                extend(suite, "must_pass", &tests);
            }
        }
        contract
    }

    pub(crate) fn coding_contract(&self) -> Value {
        let mut contract = self.merge_contract();
        extend(
            &mut contract["artifacts"],
            "forbid",
            &self.design.clone().unwrap_or_default().forbid,
        );
        extend(&mut contract["artifacts"], "forbid", &self.acceptance.files);
        // Acceptance tests that don't compile yet hide the old failures beside them.
        for suite in suites(&mut contract).iter_mut().filter(|suite| suite["must_pass"].is_array())
        {
            let old_failures = from_its_folder(suite, &self.acceptance.old_failures);
            if !old_failures.is_empty() {
                extend(suite, "known_failures", &old_failures);
            }
        }
        contract
    }
}
