//! The two ways in which a check ends a run. Which one it is decides whether the agent spends a retry.

use crate::{Code, GateError, wording};
use std::fmt;

pub(crate) type Checked<T = ()> = Result<T, Stop>;

#[derive(Debug)]
pub(crate) enum Stop {
    Rejected(Box<Rejection>),
    GateError(GateError),
}

impl Stop {
    pub fn with_more_advice(mut self, advice: &str) -> Self {
        if let Self::Rejected(rejection) = &mut self {
            add_advice(&mut rejection.hint, advice);
        }
        self
    }
}

/// A hint ends with the command that reproduces the failure, if it has one.
pub fn add_advice(hint: &mut String, advice: &str) {
    let end_of_advice = hint.find(" Reproduce: ").unwrap_or(hint.len());
    hint.insert_str(end_of_advice, advice);
}

/// What a check found, each with its hint.
pub(crate) type Violations = Vec<(Note, String)>;

/// One thing that a check noticed.
#[derive(Clone, Debug)]
pub(crate) struct Note {
    pub code: Code,
    pub path: Option<String>,
    pub line: Option<u32>,
    pub message: String,
}

impl Note {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, path: None, line: None, message: message.into() }
    }

    pub fn at(self, path: impl ToString, line: Option<u32>) -> Self {
        Self { path: Some(path.to_string()).filter(|path| !path.is_empty()), line, ..self }
    }
}

impl fmt::Display for Note {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.path, self.line) {
            (Some(path), Some(line)) => write!(formatter, "{path}:{line}: {}", self.message),
            (Some(path), None) if !self.message.contains(path) => {
                write!(formatter, "{path}: {}", self.message)
            }
            _ => formatter.write_str(&self.message),
        }
    }
}

/// The delivery is at fault.
#[derive(Debug)]
pub(crate) struct Rejection {
    pub code: Code,
    pub reason: String,
    pub hint: String,
    pub evidence: String,
    pub notes: Vec<Note>,
    /// The file to look at, where that is not the first note's.
    pub culprit: Option<String>,
}

impl Rejection {
    pub fn new(code: Code, reason: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            code,
            reason: reason.into(),
            hint: hint.into(),
            evidence: String::new(),
            notes: Vec::new(),
            culprit: None,
        }
    }

    /// Unless there is other evidence, the notes are the evidence.
    pub fn with_notes(self, notes: impl IntoIterator<Item = Note>) -> Self {
        Self { notes: notes.into_iter().collect(), ..self }
    }

    pub fn with_evidence(self, evidence: impl Into<String>) -> Self {
        Self { evidence: evidence.into(), ..self }
    }

    /// One rejection for several violations, each with its own hint. `None` when there is no violation.
    pub fn of_each(violations: Vec<(Note, String)>) -> Option<Self> {
        let (notes, mut hints): (Vec<Note>, Vec<String>) = violations.into_iter().unzip();
        let first = notes.first()?;
        hints.dedup();
        hints.truncate(wording::MOST_NAMED);
        let more = if notes.len() > 1 {
            format!(" (and {} more)", notes.len() - 1)
        } else {
            String::new()
        };
        Some(Self::new(first.code, format!("{first}{more}"), hints.join(" ")).with_notes(notes))
    }
}

pub(crate) fn reject_each(violations: Violations) -> Checked {
    Rejection::of_each(violations).map_or(Ok(()), |rejection| Err(rejection.into()))
}

impl<E: Into<GateError>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::GateError(error.into())
    }
}

impl From<Rejection> for Stop {
    fn from(rejection: Rejection) -> Self {
        Self::Rejected(Box::new(rejection))
    }
}
