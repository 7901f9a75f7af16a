use crate::Pattern;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::fmt;
use std::path::Path;

/// A folder of the workspace. The default is the workspace itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Folder(String);

impl Folder {
    /// Empty for the workspace itself.
    pub fn as_path(&self) -> &Path {
        Path::new(&self.0)
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// The same files as `pattern` names from this folder, named from the workspace.
    pub fn join(&self, pattern: &Pattern) -> Pattern {
        if self.is_root() { pattern.clone() } else { pattern.below(&self.0) }
    }

    /// `line` as it is typed at the top of the workspace.
    pub fn command_from_the_top(&self, line: &str) -> String {
        match shlex::try_quote(&self.0) {
            Ok(folder) if !self.is_root() => format!("cd {folder} && {line}"),
            _ => line.to_owned(),
        }
    }
}

impl TryFrom<String> for Folder {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        if written.contains(['*', '?', '\0']) {
            return Err(format!("`{written}` must name one folder. Write a table for each"));
        }
        let path = crate::pattern::normal_form(&written)?;
        Ok(Self(if path == "." { String::new() } else { path }))
    }
}

impl From<Folder> for String {
    fn from(folder: Folder) -> Self {
        folder.to_string()
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(if self.is_root() { "." } else { &self.0 })
    }
}

impl JsonSchema for Folder {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Folder".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string" })
    }
}
