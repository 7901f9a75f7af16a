//! Scenarios: cases that are written once, and filled in with the facts of each test runner's base.

use super::case::{CASE_FILE, Case, Plan, case_name, lay_over, read_toml};
use crate::exit::{Failure, Outcome};
use serde::Deserialize;
use serde_json::{Map, Value};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

const RUNNER_FILE: &str = "runner.toml";

/// What the scenarios give for the test runners.
#[derive(Default)]
pub struct Expansion {
    pub cases: Vec<Case>,
    /// The names of the cases that don't apply, each with the reason.
    pub left_out: BTreeMap<String, String>,
}

/// A base's `runner.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TestRunner {
    name: String,
    facts: Value,
    /// What is laid over a scenario, by its name.
    #[serde(default)]
    changes: BTreeMap<String, Value>,
    /// Why a scenario is left out, by its name.
    #[serde(default)]
    does_not_apply: BTreeMap<String, String>,
}

/// Gives the wanted cases whose folders would be in `root`, if they were written out.
pub fn expand(root: &Path, is_wanted: impl Fn(&str) -> bool) -> Outcome<Expansion> {
    let mut expansion = Expansion::default();
    let Some(suite) = root.ancestors().find(|folder| folder.join("bases").is_dir()) else {
        return Ok(expansion);
    };
    let bases = bases_of_test_runners(suite)?;
    if bases.is_empty() {
        return Ok(expansion);
    }
    let scenarios = read_scenarios(&suite.join("scenarios"))?;
    let mut errors = Vec::new();
    for base in bases {
        let file = base.join(RUNNER_FILE);
        let runner: TestRunner = read_toml(&file)?;
        for name in runner.changes.keys().chain(runner.does_not_apply.keys()) {
            if !scenarios.contains_key(name) {
                errors.push(format!("{}: there is no scenario `{name}`", file.display()));
            }
        }
        for (scenario, template) in &scenarios {
            let folder = suite.join(runner.case_path(scenario));
            let name = case_name(root, &folder);
            let is_written_out = folder.join(CASE_FILE).is_file();
            if is_written_out || !folder.starts_with(root) || !is_wanted(&name) {
                continue;
            }
            if let Some(reason) = runner.does_not_apply.get(scenario) {
                expansion.left_out.insert(name, reason.clone());
                continue;
            }
            match runner.plan(scenario, template) {
                Ok(plan) => {
                    let shared_base = Some(base.clone());
                    expansion.cases.push(Case { name, folder, shared_base, plan });
                }
                Err(cause) => {
                    errors.push(format!("{}: the scenario `{scenario}`: {cause}", file.display()));
                }
            }
        }
    }
    if errors.is_empty() { Ok(expansion) } else { Err(Failure::usage(errors.join("\n"))) }
}

fn bases_of_test_runners(suite: &Path) -> Outcome<BTreeSet<PathBuf>> {
    let mut bases = BTreeSet::new();
    for entry in fs::read_dir(suite.join("bases"))? {
        let base = entry?.path();
        if base.join(RUNNER_FILE).is_file() {
            bases.insert(base);
        }
    }
    Ok(bases)
}

/// By name, which is the file's path below `root` without `.toml`.
fn read_scenarios(root: &Path) -> Outcome<BTreeMap<String, Value>> {
    let (mut scenarios, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        let entries = fs::read_dir(&folder)
            .map_err(|error| Failure::usage(format!("{}: {error}", folder.display())))?;
        for entry in entries {
            let path = entry?.path();
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == "toml") {
                scenarios.insert(case_name(root, &path.with_extension("")), read_toml(&path)?);
            }
        }
    }
    Ok(scenarios)
}

impl TestRunner {
    /// For Go, `solved` is `go/solved`, and `missing/file` is `missing/go-file`.
    fn case_path(&self, scenario: &str) -> String {
        match scenario.rsplit_once('/') {
            Some((group, name)) => format!("{group}/{}-{name}", self.name),
            None => format!("{}/{scenario}", self.name),
        }
    }

    fn plan(&self, scenario: &str, template: &Value) -> Result<Plan, String> {
        let mut plan = self.fill(template)?;
        if let Some(changes) = self.changes.get(scenario) {
            lay_over(&mut plan, changes);
        }
        serde_json::from_value(plan).map_err(|error| error.to_string())
    }

    fn fill(&self, template: &Value) -> Result<Value, String> {
        match template {
            Value::String(text) => match split_at_placeholder(text) {
                // Alone in its string, a fact may be a list or a table.
                Some(("", name, "")) => self.fact(name).cloned(),
                _ => self.fill_text(text).map(Value::String),
            },
            Value::Array(items) => items.iter().map(|item| self.fill(item)).collect(),
            Value::Object(table) => {
                let mut filled = Map::new();
                for (key, value) in table {
                    filled.insert(self.fill_text(key)?, self.fill(value)?);
                }
                Ok(Value::Object(filled))
            }
            _ => Ok(template.clone()),
        }
    }

    fn fill_text(&self, template: &str) -> Result<String, String> {
        let (mut filled, mut rest) = (String::new(), template);
        while let Some((before, name, after)) = split_at_placeholder(rest) {
            let Some(fact) = self.fact(name)?.as_str() else {
                return Err(format!("the fact `{name}` must be a string"));
            };
            filled += before;
            filled += fact;
            rest = after;
        }
        Ok(filled + rest)
    }

    fn fact(&self, name: &str) -> Result<&Value, String> {
        let found = name.split('.').try_fold(&self.facts, |table, key| table.get(key));
        found.ok_or_else(|| {
            format!("the fact `{name}` is missing. Add it, or give a reason in [does_not_apply]")
        })
    }
}

/// The text before the first `{{name}}`, that name, and the text after it.
fn split_at_placeholder(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once("{{")?;
    let (name, after) = rest.split_once("}}")?;
    Some((before, name, after))
}

#[cfg(test)]
mod tests {
    use super::*;
    use tempfile::TempDir;

    const SOLVED: &str = "delivery.write.'{{source}}' = 'a {{code.right}} c'\n[expect]";
    const FACTS: &str = "facts = { source = 'main.go', code.right = '{{b}}', work.run = 'true' }";

    /// A suite with two scenarios, and a base whose `runner.toml` has `lines`.
    fn suite(lines: &str) -> TempDir {
        let suite = tempfile::tempdir().unwrap();
        write(&suite, "scenarios/solved.toml", SOLVED);
        write(&suite, "scenarios/missing/file.toml", "before = '{{work}}'\n[expect]");
        write(&suite, "bases/shop/runner.toml", &format!("name = 'go'\n{lines}"));
        suite
    }

    fn write(suite: &TempDir, path: &str, text: &str) {
        let file = suite.path().join(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }

    fn all(root: &Path) -> Expansion {
        expand(root, |_| true).unwrap_or_else(|failure| panic!("{}", failure.message))
    }

    fn names(root: &Path) -> Vec<String> {
        all(root).cases.into_iter().map(|case| case.name).collect()
    }

    fn error(suite: &TempDir) -> String {
        expand(suite.path(), |_| true).err().expect("an error").message
    }

    #[test]
    fn facts_fill_keys_texts_and_tables_and_changes_go_over_them() {
        let suite = suite(&format!("{FACTS}\nchanges.solved.git = false"));
        assert_eq!(names(suite.path()), ["missing/go-file", "go/solved"]);
        let cases = all(suite.path()).cases;
        assert_eq!(cases[0].plan.before.run.as_deref(), Some("true"));
        assert_eq!(cases[1].plan.delivery.write[Path::new("main.go")], "a {{b}} c");
        assert!(cases[0].plan.git && !cases[1].plan.git);
    }

    #[test]
    fn a_missing_fact_is_an_error_for_the_cases_that_need_it() {
        let suite = suite("facts.work.run = 'true'");
        assert!(error(&suite).contains("the scenario `solved`: the fact `source` is missing"));
        assert!(expand(suite.path(), |name| name == "missing/go-file").is_ok());
    }

    #[test]
    fn a_scenario_that_does_not_apply_is_left_out_with_its_reason() {
        let suite = suite("facts.work.run = 'true'\ndoes_not_apply.solved = 'why'");
        assert_eq!(names(suite.path()), ["missing/go-file"]);
        assert_eq!(all(suite.path()).left_out["go/solved"], "why");
    }

    #[test]
    fn a_misspelled_scenario_is_an_error() {
        let suite = suite(&format!("{FACTS}\nchanges.sloved.git = false"));
        assert!(error(&suite).contains("there is no scenario `sloved`"));
    }

    #[test]
    fn a_case_of_the_same_name_takes_the_place_of_a_scenario() {
        let suite = suite(FACTS);
        write(&suite, "go/solved/case.toml", "[expect]");
        assert_eq!(names(suite.path()), ["missing/go-file"]);
    }

    #[test]
    fn a_group_has_its_own_scenarios() {
        assert_eq!(names(&suite(FACTS).path().join("go")), ["solved"]);
    }

    #[test]
    fn every_built_in_base_has_its_facts() {
        let suite = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../gate-selftests");
        assert!(names(&suite).contains(&"pytest/solved".to_owned()));
    }
}
