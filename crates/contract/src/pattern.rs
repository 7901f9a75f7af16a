use globset::{GlobBuilder, GlobMatcher};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::path::Path;

/// A file, folder or glob inside the workspace. A folder stands for everything below it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    text: String,
    glob: Option<GlobMatcher>,
}

impl Pattern {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn is_glob(&self) -> bool {
        self.glob.is_some()
    }

    /// The same pattern inside `folder`, whose name is taken as it is written.
    pub(crate) fn below(&self, folder: &str) -> Self {
        if self.text == "." {
            return Self { text: folder.to_owned(), glob: None };
        }
        let escaped = format!("{}/{}", globset::escape(folder), self.text);
        let glob = self.glob.as_ref().and_then(|_| compile(&escaped).ok());
        Self { text: format!("{folder}/{}", self.text), glob }
    }

    pub fn matches(&self, path: &Path) -> bool {
        // The literal reading comes first, because `app/[id]/page.tsx` is a real file name.
        self.text == "."
            || path.starts_with(&self.text)
            || self
                .glob
                .as_ref()
                .is_some_and(|glob| path.ancestors().any(|prefix| glob.is_match(prefix)))
    }
}

fn compile(glob: &str) -> Result<GlobMatcher, globset::Error> {
    Ok(GlobBuilder::new(glob).literal_separator(true).build()?.compile_matcher())
}

pub fn any_match<'a>(patterns: impl IntoIterator<Item = &'a Pattern>, path: &Path) -> bool {
    patterns.into_iter().any(|pattern| pattern.matches(path))
}

/// A path inside the workspace, without empty parts and dots.
pub(crate) fn normal_form(written: &str) -> Result<String, String> {
    if written.trim().is_empty() {
        return Err("a path can't be empty".to_owned());
    }
    if written.trim() != written {
        return Err(format!("the path {written:?} starts or ends with white space"));
    }
    if written.contains('\\') {
        return Err(format!(
            "the path `{written}` has a backslash; write `{}`",
            written.replace('\\', "/")
        ));
    }
    let parts: Vec<&str> = written.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    if written.starts_with('/') || written.starts_with("~/") || parts.contains(&"..") {
        return Err(format!(
            "the path `{written}` must be relative to the workspace and stay inside it"
        ));
    }
    Ok(if parts.is_empty() { ".".to_owned() } else { parts.join("/") })
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let text = normal_form(&written)?;
        let glob = if text.contains(['*', '?', '[', '{']) {
            Some(
                compile(&text)
                    .map_err(|error| format!("`{written}` is not a glob: {}", error.kind()))?,
            )
        } else {
            None
        };
        Ok(Self { text, glob })
    }
}

impl std::str::FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.to_owned().try_into()
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.text
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Pattern {}

impl PartialOrd for Pattern {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Pattern {
    fn cmp(&self, other: &Self) -> Ordering {
        self.text.cmp(&other.text)
    }
}

impl JsonSchema for Pattern {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Pattern".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matching() {
        for (pattern, path, expected) in [
            ("tests", "tests/unit/a.py", true),
            ("./tests/", "tests/a.py", true),
            ("tests", "tests2/a.py", false),
            ("src/*.py", "src/a.py", true),
            ("src/*.py", "src/deep/a.py", false),
            ("**/*.sql", "a.sql", true),
            ("packages/*/tests", "packages/a/tests/b.py", true),
            ("app/[id]/page.tsx", "app/[id]/page.tsx", true),
            (".", "anything", true),
        ] {
            assert_eq!(
                pattern.parse::<Pattern>().unwrap().matches(Path::new(path)),
                expected,
                "{pattern} on {path}"
            );
        }
    }
}
