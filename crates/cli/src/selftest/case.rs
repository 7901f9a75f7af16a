//! A self-test case as it is written down. `gate-selftests/README.md` describes the format.

use crate::exit::{Failure, Outcome};
use gate_api::v1::{Severity, Verdict};
use gate_checks::{Code, GateStatus, Variables};
use gate_contract::{Contract, Layer};
use serde::Deserialize;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

pub const CASE_FILE: &str = "case.toml";
/// The contract under which the work was wrongly verified.
pub const ESCAPED_CONTRACT: &str = "escaped.toml";

pub struct Case {
    pub name: String,
    /// It need not exist for a case that comes from a scenario.
    pub folder: PathBuf,
    /// The folder of the shared project that it starts from.
    pub shared_base: Option<PathBuf>,
    pub plan: Plan,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    base: Option<String>,
    #[serde(default = "yes")]
    pub solve: bool,
    #[serde(default = "yes")]
    pub git: bool,
    /// Take the baseline from the commit once the work is done, as `gate check` does.
    #[serde(default)]
    pub check: bool,
    /// Why the case can't hold under process isolation, if it can't.
    pub needs_namespaces: Option<String>,
    /// Why the case can't hold on another machine, if it can't.
    pub needs_workspace: Option<String>,
    /// An ignored folder that the project needs.
    pub generated: Option<String>,
    /// The work makes the first dependency folder.
    #[serde(default)]
    pub installs: bool,
    #[serde(default)]
    pub reads_history: bool,
    /// The case's commands and its tests share the folder in `$SIGNALS`.
    #[serde(default)]
    pub signals: bool,
    /// Git tracks every file of `base` and `delivery`, whatever its rules ignore.
    #[serde(default)]
    pub tracked: bool,
    /// A checkout at whose path the case runs, with its installed packages.
    pub installed: Option<PathBuf>,
    /// What the work deletes, before its files are laid over the base.
    #[serde(default)]
    pub deleted: Vec<PathBuf>,
    /// The dispatcher's variables, in place of this process's.
    #[serde(default)]
    variables: BTreeMap<String, String>,
    contract: Option<Value>,
    /// Hidden tests by their paths, besides those in the `hidden` folder.
    #[serde(default)]
    pub hidden: BTreeMap<PathBuf, String>,
    #[serde(default)]
    pub before: Edits,
    #[serde(default)]
    pub delivery: Edits,
    /// Work on the same baseline that another task has had judged, and that is then undone.
    pub other_task: Option<Edits>,
    /// After a first verdict, these are applied and the work is submitted again.
    pub again: Option<Edits>,
    #[serde(default)]
    pub after_submit: Edits,
    pub expect: Expectation,
}

fn yes() -> bool {
    true
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Edits {
    pub write: BTreeMap<PathBuf, String>,
    pub append: BTreeMap<PathBuf, String>,
    pub run: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expectation {
    /// By default `failed` when there is a code, and `passed` when there is none. `failed` alone takes any code.
    status: Option<GateStatus>,
    layer: Option<Layer>,
    code: Option<Code>,
    #[serde(default)]
    mentions: Vec<String>,
    /// Advice that is of no use where another machine judges.
    #[serde(default)]
    mentions_locally: Vec<String>,
    #[serde(default)]
    omits: Vec<String>,
    warnings: Option<Vec<Code>>,
    /// Whether the verdict repeats the first one without a run.
    #[serde(default)]
    repeated: bool,
}

impl Case {
    pub fn find_all(root: &Path) -> Outcome<Vec<Self>> {
        let (mut cases, mut folders) = (Vec::new(), vec![root.to_owned()]);
        while let Some(folder) = folders.pop() {
            if folder.join(CASE_FILE).is_file() {
                cases.push(Self::read(root, folder)?);
            } else {
                let entries = fs::read_dir(&folder)?.flatten();
                folders.extend(
                    entries
                        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                        .map(|entry| entry.path()),
                );
            }
        }
        Ok(cases)
    }

    pub fn read(root: &Path, folder: PathBuf) -> Outcome<Self> {
        let file = folder.join(CASE_FILE);
        let plan: Plan = read_toml(&file)?;
        let find_base = |name: &String| {
            let found = folder
                .ancestors()
                .map(|ancestor| ancestor.join("bases").join(name))
                .find(|base| base.is_dir());
            found.ok_or_else(|| {
                Failure::usage(format!("{}: no folder around it has bases/{name}", file.display()))
            })
        };
        let name = case_name(root, &folder);
        Ok(Self { name, shared_base: plan.base.as_ref().map(find_base).transpose()?, folder, plan })
    }

    /// The case's own `contract.toml`, or else its base's, with the case's `[contract]` laid over it.
    pub fn contract(&self) -> Outcome<Contract> {
        let mut files = [&self.folder]
            .into_iter()
            .chain(&self.shared_base)
            .map(|folder| folder.join("contract.toml"));
        let mut contract = files
            .find(|file| file.is_file())
            .map(|file| read_toml(&file))
            .transpose()?
            .unwrap_or_else(|| serde_json::json!({}));
        self.plan.contract.iter().for_each(|changes| lay_over(&mut contract, changes));
        let has_hidden_tests = self.folder.join("hidden").is_dir() || !self.plan.hidden.is_empty();
        if has_hidden_tests && contract["tests"]["hidden"].is_null() {
            return Err(Failure::usage(
                "the case has hidden tests that nothing runs. Add `hidden = \"../hidden\"` to its contract's [tests]",
            ));
        }
        gate_languages::all()
            .parse_contract("the case's contract", &format!("{contract:#}"))
            .map_err(Failure::usage)
    }

    /// The dispatcher's. A case that `gate audit export` wrote has no values, so it takes this process's.
    pub fn variables(&self) -> Variables {
        if self.plan.variables.is_empty() && self.folder.join(ESCAPED_CONTRACT).is_file() {
            return Variables::of_this_process();
        }
        Variables { passed: self.plan.variables.clone(), ..Variables::default() }
    }

    pub fn escaped_contract(&self) -> Outcome<Contract> {
        let contract: Value = read_toml(&self.folder.join(ESCAPED_CONTRACT))?;
        gate_languages::all()
            .parse_contract(ESCAPED_CONTRACT, &format!("{contract:#}"))
            .map_err(Failure::usage)
    }
}

/// The path below `root`, or the folder's own name if it is `root`.
pub fn case_name(root: &Path, folder: &Path) -> String {
    let relative = folder.strip_prefix(root).ok().filter(|relative| *relative != Path::new(""));
    relative.or(folder.file_name().map(Path::new)).unwrap_or(folder).to_string_lossy().into_owned()
}

pub fn read_toml<T: serde::de::DeserializeOwned>(file: &Path) -> Outcome<T> {
    let invalid =
        |cause: &dyn std::fmt::Display| Failure::usage(format!("{}: {cause}", file.display()));
    toml::from_str(&fs::read_to_string(file).map_err(|error| invalid(&error))?)
        .map_err(|error| invalid(&error))
}

/// Tables are merged, and `false` in a table's place removes it.
pub fn lay_over(value: &mut Value, changes: &Value) {
    match (value.as_object_mut(), changes) {
        (Some(table), Value::Object(changes)) => {
            changes.iter().for_each(|(key, change)| {
                lay_over(table.entry(key).or_insert(Value::Null), change)
            });
            table.retain(|_, value| !value.is_null());
        }
        (Some(_), Value::Bool(false)) => *value = Value::Null,
        _ => *value = changes.clone(),
    }
}

impl Expectation {
    pub fn takes_any_rejection(&self) -> bool {
        self.status == Some(GateStatus::Failed) && self.code.is_none()
    }

    /// Each way in which `verdict` is not what is expected.
    pub fn misses(&self, verdict: &Verdict, is_remote: bool) -> Vec<String> {
        let mut misses = Vec::new();
        let status = self.status.unwrap_or(if self.code.is_some() {
            GateStatus::Failed
        } else {
            GateStatus::Passed
        });
        let word = |value: Option<String>| value.unwrap_or_default();
        let expected = [
            format!("{status:?}").to_lowercase(),
            word(self.layer.map(|layer| layer.to_string())),
            word(self.code.map(|code| code.to_string())),
        ];
        let actual = [
            verdict.gate_status().to_string(),
            verdict.failed_layer().to_string(),
            verdict.code().to_owned(),
        ];
        let matches = |(actual, expected): (&String, &String)| {
            actual == expected || self.takes_any_rejection() && expected.is_empty()
        };
        if !actual.iter().zip(&expected).all(matches) {
            misses.push(format!(
                "expected {}, got {}",
                expected.join(" ").trim(),
                actual.join(" ").trim()
            ));
        }
        let texts = [&verdict.reason, &verdict.evidence, &verdict.retry_hint].into_iter();
        let texts = texts
            .chain(verdict.findings.iter().map(|finding| &finding.message))
            .chain(verdict.layers.iter().map(|layer| &layer.summary));
        let said = texts.map(String::as_str).collect::<Vec<_>>().join("\n");
        misses.extend(
            self.mentions
                .iter()
                .chain(self.mentions_locally.iter().filter(|_| !is_remote))
                .filter(|text| !said.contains(*text))
                .map(|text| format!("the verdict does not mention {text:?}")),
        );
        let everything = format!("{verdict:?}");
        misses.extend(
            self.omits
                .iter()
                .filter(|text| everything.contains(*text))
                .map(|text| format!("the verdict mentions {text:?}")),
        );
        if let Some(warnings) = &self.warnings {
            let expected: BTreeSet<String> = warnings.iter().map(Code::to_string).collect();
            let warned =
                verdict.findings.iter().filter(|finding| finding.severity() == Severity::Warning);
            let actual: BTreeSet<String> = warned.map(|finding| finding.code.clone()).collect();
            misses.extend(
                (actual != expected)
                    .then(|| format!("expected the warnings {expected:?}, got {actual:?}")),
            );
        }
        if verdict.same_as_attempt.is_some() != self.repeated {
            misses.push(format!(
                "the first verdict was {}repeated",
                if self.repeated { "not " } else { "" }
            ));
        }
        if verdict.code.is_some() && (verdict.reason.is_empty() || verdict.retry_hint.is_empty()) {
            misses.push("the verdict lacks a reason or a hint".to_owned());
        }
        misses
    }
}
