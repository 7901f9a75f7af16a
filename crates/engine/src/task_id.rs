use serde::{Deserialize, Serialize};
use std::fmt;

/// Safe as a file name and as a part of a key.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TaskId(String);

impl TaskId {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The error says which rule `text` breaks.
    pub(crate) fn checked(text: &str) -> Result<Self, String> {
        let is_valid = text.len() <= 128
            && text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        let rule = "up to 128 letters, digits, `.`, `_` and `-`, starting with a letter or a digit";
        let shown: String = text.chars().take(140).collect();
        if is_valid {
            Ok(Self(text.to_owned()))
        } else {
            Err(format!("{shown:?} is not a task id: use {rule}"))
        }
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
