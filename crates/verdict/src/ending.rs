use serde::{Deserialize, Serialize};

/// How a run of the tests ended, as far as its report shows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredEnding", into = "StoredEnding")]
pub enum Ending {
    /// The test runner came to its own end, and every test that it found has a result.
    Whole,
    /// The report stops, and nothing more can be said.
    #[default]
    CutShort,
    /// The report can't be trusted, for this reason.
    Flawed(String),
    /// The test runner refused its options or its configuration.
    Refused { flaw: Option<String> },
}

impl Ending {
    /// A flaw outranks `has_ended`, and a refusal outranks both.
    pub fn of(has_ended: bool, is_refused: bool, flaw: Option<String>) -> Self {
        match flaw {
            _ if is_refused => Self::Refused { flaw },
            Some(flaw) => Self::Flawed(flaw),
            None if has_ended => Self::Whole,
            None => Self::CutShort,
        }
    }

    pub fn flaw(&self) -> Option<&str> {
        match self {
            Self::Flawed(flaw) | Self::Refused { flaw: Some(flaw) } => Some(flaw),
            Self::Whole | Self::CutShort | Self::Refused { flaw: None } => None,
        }
    }

    /// The ending of a run whose parts ended in these two ways. Only if both were refused has nothing started.
    pub fn merge(self, other: Self) -> Self {
        let is_refused = matches!((&self, &other), (Self::Refused { .. }, Self::Refused { .. }));
        let flaw = self.flaw().or(other.flaw()).map(str::to_owned);
        Self::of(self == Self::Whole && other == Self::Whole, is_refused, flaw)
    }
}

#[derive(Serialize, Deserialize)]
struct StoredEnding {
    whole: bool,
    flaw: Option<String>,
    refused: bool,
}

impl From<StoredEnding> for Ending {
    fn from(stored: StoredEnding) -> Self {
        Self::of(stored.whole, stored.refused, stored.flaw)
    }
}

impl From<Ending> for StoredEnding {
    fn from(ending: Ending) -> Self {
        Self {
            whole: ending == Ending::Whole,
            flaw: ending.flaw().map(str::to_owned),
            refused: matches!(ending, Ending::Refused { .. }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Ending::{self, *};

    #[test]
    fn a_run_is_whole_only_if_each_part_is() {
        let (flawed, refused) = (|| Flawed("forged".into()), || Refused { flaw: None });
        for (first, second, expected) in [
            (Whole, Whole, Whole),
            (Whole, CutShort, CutShort),
            (CutShort, flawed(), flawed()),
            (Whole, refused(), CutShort),
            (refused(), refused(), refused()),
        ] {
            assert_eq!(first.clone().merge(second.clone()), expected);
            assert_eq!(second.merge(first), expected);
        }
    }

    #[test]
    fn stored_endings_keep_their_meaning() {
        for (stored, expected) in [
            (r#"{"whole":true,"flaw":null,"refused":false}"#, Whole),
            (r#"{"whole":false,"flaw":null,"refused":false}"#, CutShort),
            (r#"{"whole":false,"flaw":"x","refused":false}"#, Flawed("x".into())),
            (r#"{"whole":false,"flaw":"x","refused":true}"#, Refused { flaw: Some("x".into()) }),
        ] {
            assert_eq!(serde_json::from_str::<Ending>(stored).unwrap(), expected);
            assert_eq!(serde_json::to_string(&expected).unwrap(), stored);
        }
    }
}
