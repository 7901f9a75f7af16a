//! A contract in the making, and its text.

use gate_checks::LinterChoice;
use gate_contract::{Folder, Service, Tests};
use std::collections::BTreeMap;
use toml_edit::{Array, InlineTable, Value};

#[derive(Clone, Default, PartialEq)]
pub struct Draft {
    pub suites: Vec<Tests>,
    pub services: BTreeMap<String, Service>,
    /// The build of the whole workspace.
    pub prepare: Option<String>,
    pub checks: Vec<Check>,
}

#[derive(Clone, PartialEq)]
pub struct Check {
    pub name: String,
    pub dir: Folder,
    pub command: String,
}

impl Draft {
    /// The same with `change` made to each suite.
    pub fn with(&self, change: impl Fn(&mut Tests)) -> Self {
        let mut changed = self.clone();
        changed.suites.iter_mut().for_each(change);
        changed
    }

    /// For a trial of the tests, in which L2 has no say.
    pub fn trial_text(&self) -> String {
        format!("[static]\nlinters = []\nexclude = [\".\"]\n\n{}", self.tables())
    }

    pub fn text(&self, linters: &LinterChoice) -> String {
        let mut text = "# What gate asks of every change. Changed files must also parse, and have no new lint findings.\n\n".to_owned();
        let unusable: Vec<&str> = linters.unusable.iter().map(|it| it.name.as_str()).collect();
        if !unusable.is_empty() {
            let usable = serde_json::json!(linters.usable);
            text += &format!(
                "[static]\nlinters = {usable}  # remove this once {} can run\n\n",
                unusable.join(" and ")
            );
        } else if self.suites.is_empty() {
            text += "[static]\n\n";
        }
        if self.suites.is_empty() {
            text += "# Once there are tests, run `gate init --force`, or say how to run them:\n# [tests]\n# runner = \"command\"\n# command = \"make test\"\n\n";
        }
        text + &self.tables() + "# env = { APP_ENV = \"test\" }\n# pass_env = [\"API_KEY\"]\n"
    }

    fn tables(&self) -> String {
        let mut text = String::new();
        for (index, tests) in self.suites.iter().enumerate() {
            text += if self.suites.len() == 1 { "[tests]\n" } else { "[[tests]]\n" };
            let name =
                (self.suites.len() > 1).then(|| tests.name.clone().unwrap_or(index.to_string()));
            text += &key("name", name);
            text += &suite_keys(tests);
            text += if index == 0 {
                "on_edit = \"restore\"  # tests may be extended, but they judge the work as they were before it\n\
                 must_pass = []       # nothing that passes may break, and old failures are tolerated\n"
            } else {
                "on_edit = \"restore\"\nmust_pass = []\n"
            };
            if !tests.known_failures.is_empty() {
                text += &key("known_failures", Some(on_separate_lines(&tests.known_failures)));
            }
            text += "\n";
        }
        let is_used =
            |name: &str| self.suites.iter().any(|tests| tests.services.iter().any(|it| it == name));
        for (name, service) in self.services.iter().filter(|(name, _)| is_used(name)) {
            text += &format!("[services.{name}]  # each run has its own, empty one\n");
            text +=
                &key("preset", service.preset.map(|preset| format!("{preset:?}").to_lowercase()));
            text += &key("port", service.port.map(i64::from));
            text += &key("user", service.user.as_ref());
            text += &key("database", service.database.as_ref());
            text += "\n";
        }
        for check in &self.checks {
            text += "[[checks]]\n";
            text += &key("name", Some(&check.name));
            text += &key("dir", folder(&check.dir));
            text += &key("command", Some(&check.command));
            text += "\n";
        }
        text +=
            "# Checks run without the network and your variables. If they need more:\n[sandbox]\n";
        text + &key("prepare", self.prepare.as_ref())
    }
}

fn suite_keys(tests: &Tests) -> String {
    let variables: InlineTable = tests.env.iter().collect();
    [
        key("dir", folder(&tests.folder())),
        key("runner", tests.runner.map(|runner| runner.to_string())),
        key("command", tests.command.as_ref()),
        key("report", tests.report.as_ref().map(ToString::to_string)),
        key("args", list(&tests.args)),
        key("paths", list(&tests.paths)),
        key("build", tests.build.as_ref()),
        key("build_inputs", list(&tests.build_inputs)),
        key("services", list(&tests.services)),
        key("before", tests.before.as_ref()),
        key("timeout", tests.timeout.map(|timeout| timeout.to_string())),
        key("env", (!variables.is_empty()).then_some(variables)),
    ]
    .concat()
}

fn key(name: &str, value: Option<impl Into<Value>>) -> String {
    value.map(|value| format!("{name} = {}\n", value.into())).unwrap_or_default()
}

fn folder(folder: &Folder) -> Option<String> {
    (!folder.is_root()).then(|| folder.to_string())
}

fn list(items: &[impl ToString]) -> Option<Array> {
    (!items.is_empty()).then(|| items.iter().map(ToString::to_string).collect())
}

pub fn on_separate_lines<'a>(ids: impl IntoIterator<Item = &'a String>) -> Array {
    let mut list: Array = ids.into_iter().collect();
    list.iter_mut().for_each(|id| id.decor_mut().set_prefix("\n    "));
    list.set_trailing("\n");
    list.set_trailing_comma(true);
    list
}
