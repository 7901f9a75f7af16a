use serde::{Deserialize, Serialize};

/// How a test failed, as far as a rule or a hint depends on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum FailureKind {
    MissingModule,
    /// A module lacks what is imported from it.
    MissingExport,
    MissingAttribute,
    DoesNotCompile,
    /// It stands for tests that did not load, in a report that doesn't say where those are.
    DoesNotLoad,
    /// The language's own class of the error, and never one that the delivery named.
    Other(String),
}

impl FailureKind {
    pub fn other(class: &str) -> Self {
        Self::Other(class.to_owned())
    }

    /// As stored runs have it, and as a verdict on hidden tests says it.
    pub fn name(&self) -> &str {
        match self {
            Self::MissingModule => "ModuleNotFoundError",
            Self::MissingExport => "ImportError",
            Self::MissingAttribute => "AttributeError",
            Self::DoesNotCompile => "CompileError",
            Self::DoesNotLoad => "LoadError",
            Self::Other(class) => class,
        }
    }
}

impl Default for FailureKind {
    fn default() -> Self {
        Self::other("")
    }
}

impl From<String> for FailureKind {
    fn from(name: String) -> Self {
        let known = [
            Self::MissingModule,
            Self::MissingExport,
            Self::MissingAttribute,
            Self::DoesNotCompile,
            Self::DoesNotLoad,
        ];
        known.into_iter().find(|kind| kind.name() == name).unwrap_or(Self::Other(name))
    }
}

impl From<FailureKind> for String {
    fn from(kind: FailureKind) -> Self {
        kind.name().to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::FailureKind::{self, *};

    #[test]
    fn stored_names_keep_their_meaning() {
        let stored = r#"["ModuleNotFoundError","ImportError","AttributeError","CompileError","LoadError","panic"]"#;
        let kinds: Vec<FailureKind> = serde_json::from_str(stored).unwrap();
        let other = FailureKind::other("panic");
        assert_eq!(
            kinds,
            [MissingModule, MissingExport, MissingAttribute, DoesNotCompile, DoesNotLoad, other]
        );
        assert_eq!(serde_json::to_string(&kinds).unwrap(), stored);
    }
}
