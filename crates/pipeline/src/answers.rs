//! What agents answer. Every decision is taken from a field of these, and none from prose.

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    /// `unclear`, `breaking` or `security`.
    #[serde(default)]
    pub kind: String,
    pub text: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Analysis {
    pub summary: String,
    #[serde(default)]
    pub criteria: Vec<String>,
}

/// A designer can only add to the project's contract, but for `unlock`, which a person must approve.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Design {
    pub summary: String,
    #[serde(default)]
    pub artifacts: Vec<String>,
    #[serde(default)]
    pub forbid: Vec<String>,
    #[serde(default)]
    pub unlock: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Review {
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Finding {
    #[serde(deserialize_with = "in_any_case")]
    pub severity: Severity,
    pub path: Option<String>,
    pub line: Option<u32>,
    pub message: String,
    #[serde(default)]
    pub reviewer: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Severity {
    Critical,
    Major,
    Minor,
}

fn in_any_case<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<T, D::Error> {
    serde_json::from_value(String::deserialize(deserializer)?.trim().to_lowercase().into())
        .map_err(Error::custom)
}

impl std::fmt::Display for Finding {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let place = self.path.as_ref().map(|path| format!(" at {path}{line}")).unwrap_or_default();
        self.severity.serialize(&mut *formatter)?;
        write!(formatter, "{place}, from {}: {}", self.reviewer, self.message)
    }
}

pub(crate) enum Answer<T> {
    Given(T),
    Question(Question),
}

/// The error is for the agent, which is asked again.
pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> Result<Answer<T>, String> {
    let mut fields: serde_json::Map<String, Value> =
        serde_json::from_str(text).map_err(|error| error.to_string())?;
    let question = match fields.remove("question").unwrap_or_default() {
        Value::Null => None,
        Value::String(text) => Some(Question { kind: "unclear".to_owned(), text }),
        other => {
            Some(serde_json::from_value(other).map_err(|error| format!("in `question`: {error}"))?)
        }
    };
    match question.filter(|question| !question.text.trim().is_empty()) {
        Some(question) => Ok(Answer::Question(question)),
        None => serde_json::from_value(fields.into())
            .map(Answer::Given)
            .map_err(|error| error.to_string()),
    }
}
