//! What a dispatcher says of a task, such as its agent and model, so that figures can be told apart.

use crate::EngineError;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

const MOST_LABELS: usize = 16;
const LONGEST_KEY: usize = 63;
const LONGEST_VALUE: usize = 255;
const PROJECT: &str = "project";

/// Keys are lower case. Values keep their case, and match in any.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Labels(BTreeMap<String, String>);

impl Labels {
    pub fn new(given: BTreeMap<String, String>) -> Result<Self, EngineError> {
        if given.len() > MOST_LABELS {
            return Err(EngineError::Invalid(format!("there can be at most {MOST_LABELS} labels")));
        }
        let mut labels = BTreeMap::new();
        for (key, value) in given {
            let (key, value) = (key.trim().to_ascii_lowercase(), value.trim());
            let is_key = (1..=LONGEST_KEY).contains(&key.len())
                && key.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
            let problem = if !is_key {
                format!("needs a key of up to {LONGEST_KEY} letters, digits, `.`, `_` and `-`")
            } else if !(1..=LONGEST_VALUE).contains(&value.len())
                || value.contains(char::is_control)
            {
                format!("needs a value of up to {LONGEST_VALUE} bytes, on one line")
            } else if labels.insert(key.clone(), value.to_owned()).is_some() {
                "is given twice".to_owned()
            } else {
                continue;
            };
            let shown: String = key.chars().take(LONGEST_KEY + 1).collect();
            return Err(EngineError::Invalid(format!("the label {shown:?} {problem}")));
        }
        Ok(Self(labels))
    }

    /// A linked worktree belongs to the project of its main checkout.
    pub fn with_project_of(mut self, workspace: &Path) -> Self {
        let git =
            gate_snapshot::git_folders(workspace).pop().filter(|folder| folder.ends_with(".git"));
        let folder =
            git.as_deref().and_then(Path::parent).filter(|_| workspace.join(".git").exists());
        if let Some(name) = folder.unwrap_or(workspace).file_name() {
            self.0.entry(PROJECT.to_owned()).or_insert_with(|| name.to_string_lossy().into_owned());
        }
        self
    }

    pub fn project(&self) -> &str {
        self.0.get(PROJECT).map_or("", String::as_str)
    }

    pub(crate) fn include(&self, wanted: &Self) -> bool {
        let has = |(key, value): (&String, &String)| {
            self.0.get(key).is_some_and(|own| own.to_lowercase() == value.to_lowercase())
        };
        wanted.0.iter().all(has)
    }

    pub fn into_map(self) -> BTreeMap<String, String> {
        self.0
    }
}
