//! `gate-pipeline.toml`, with the command line's options laid over it.

use crate::error::{Outcome, Trouble};
use crate::issue::read_text;
use crate::presets::{expand, preset_names};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub const SETTINGS_FILE: &str = "gate-pipeline.toml";
const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(30 * 60);
const DEFAULT_JOBS: usize = 6;
const DEFAULT_REMOTE: &str = "origin";

/// What the command line says.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// In place of the repository's own settings file.
    pub file: Option<PathBuf>,
    /// By their dotted keys in that file.
    pub values: BTreeMap<String, toml::Value>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    pub agent: Option<String>,
    pub mode: Mode,
    pub base: Option<String>,
    pub contract: Option<PathBuf>,
    pub setup: Option<String>,
    timeout: Option<TimeLimit>,
    jobs: Option<NonZeroUsize>,
    remote: Option<String>,
    pub pr: bool,
    pub labels: BTreeMap<String, String>,
    pub roles: Roles,
    pub reviewers: Vec<RoleSettings>,
    pub staging: Target,
    pub production: Target,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    Manual,
    #[default]
    Collaborative,
    Trust,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Roles {
    pub analysis: RoleSettings,
    pub design: RoleSettings,
    pub coding: RoleSettings,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RoleSettings {
    pub name: Option<String>,
    pub command: Option<String>,
    /// Added to the role's own instructions.
    pub prompt: Option<String>,
    timeout: Option<TimeLimit>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Target {
    pub branch: Option<String>,
    pub command: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
struct TimeLimit(Duration);

impl TryFrom<String> for TimeLimit {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let length =
            humantime::parse_duration(&text.to_lowercase()).ok().filter(|length| !length.is_zero());
        length.map(Self).ok_or_else(|| {
            format!("{text:?} is no time limit. Write one with a unit, as in \"30m\"")
        })
    }
}

impl From<TimeLimit> for String {
    fn from(limit: TimeLimit) -> Self {
        humantime::format_duration(limit.0).to_string()
    }
}

impl Settings {
    pub fn read(file: &Path) -> Outcome<Self> {
        toml::from_str(&read_text(file)?)
            .map_err(|error| Trouble::Usage(format!("{}: {error}", file.display())))
    }

    /// Also checks the whole.
    pub fn with(&self, values: &BTreeMap<String, toml::Value>) -> Outcome<Self> {
        let invalid = |error: &dyn std::fmt::Display| {
            Trouble::Usage(error.to_string().trim().replace('\n', " "))
        };
        let mut table = toml::Table::try_from(self).map_err(|error| invalid(&error))?;
        for (key, value) in values {
            let inner = key
                .split_once('.')
                .and_then(|(outer, inner)| Some((table.get_mut(outer)?.as_table_mut()?, inner)));
            match inner {
                Some((table, key)) => table.insert(key.to_owned(), value.clone()),
                None => table.insert(key.clone(), value.clone()),
            };
        }
        let settings: Self = table.try_into().map_err(|error| invalid(&error))?;
        settings.mistake().map_or(Ok(settings), |mistake| Err(Trouble::Usage(mistake)))
    }

    fn mistake(&self) -> Option<String> {
        let reviewers = self.reviewers();
        let roles = [&self.roles.analysis, &self.roles.design, &self.roles.coding]
            .into_iter()
            .chain(&reviewers);
        let targets = [("staging", &self.staging), ("production", &self.production)];
        let mut commands = roles.map(|role| self.command_of(role));
        Some(if commands.clone().any(|command| command.trim().is_empty()) {
            format!(
                "no agent is named. Pass --agent with a command or one of {}, or set `agent` in {SETTINGS_FILE}",
                preset_names()
            )
        } else if let Some(mistake) = commands.find_map(|command| expand(command).err()) {
            mistake.to_string()
        } else if let Some((name, _)) =
            targets.iter().find(|(_, target)| target.command.is_some() && target.branch.is_none())
        {
            format!("`{name}.command` runs after a merge, so it needs `{name}.branch`")
        } else if self.pr && self.production.branch.is_some() {
            "a pull request takes the place of the merge into production. Name its target with `base`, and leave `production.branch` out".to_owned()
        } else if self.staging.branch.is_some() && self.staging.branch == self.production.branch {
            "staging and production are the same branch, so work would be in production before its staging review"
                .to_owned()
        } else {
            return None;
        })
    }

    pub fn command_of<'a>(&'a self, role: &'a RoleSettings) -> &'a str {
        role.command.as_deref().or(self.agent.as_deref()).unwrap_or_default()
    }

    pub fn time_limit(&self, role: Option<&RoleSettings>) -> Duration {
        role.and_then(|role| role.timeout)
            .or(self.timeout)
            .map_or(DEFAULT_TIME_LIMIT, |limit| limit.0)
    }

    pub fn reviewers(&self) -> Vec<RoleSettings> {
        if self.reviewers.is_empty() {
            vec![RoleSettings::default()]
        } else {
            self.reviewers.clone()
        }
    }

    pub fn jobs(&self) -> usize {
        self.jobs.map_or(DEFAULT_JOBS, NonZeroUsize::get)
    }

    /// With one, branches are fetched from it and pushed to it, and the local ones stay as they are.
    pub fn remote(&self) -> Option<&str> {
        self.remote.as_deref().or(self.pr.then_some(DEFAULT_REMOTE))
    }

    pub fn target_branches(&self) -> impl Iterator<Item = &String> {
        self.production.branch.iter().chain(&self.staging.branch)
    }
}
