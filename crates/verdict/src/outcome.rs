//! The two ways in which a check ends a run. Which one it is decides whether the agent spends a retry.

use crate::code::Code;
use crate::gate_error::GateError;
use crate::wording;
use gate_snapshot::RelPath;
use std::fmt;

pub type Checked<T = ()> = Result<T, Stop>;

#[derive(Debug)]
pub enum Stop {
    Rejected(Box<Rejection>),
    GateError(GateError),
}

impl Stop {
    pub fn with_more_advice(mut self, advice: &str) -> Self {
        if let Self::Rejected(rejection) = &mut self {
            rejection.advice += advice;
        }
        self
    }
}

/// What a check found, each with its hint.
pub type Violations = Vec<(Note, String)>;

/// One thing that a check noticed.
#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    pub code: Code,
    pub path: Option<String>,
    pub line: Option<u32>,
    pub message: String,
    /// The test that it is about, where a count of the stats goes by that.
    pub test: Option<String>,
}

impl Note {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, path: None, line: None, message: message.into(), test: None }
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

/// A change to something that is locked. The contract decides whether it is a violation or only reported.
pub struct LockedEdit {
    /// Says what happened, as in "a.txt was edited".
    pub note: Note,
    /// What a rejection adds to that, as in ", but it is locked".
    pub objection: String,
    pub advice: String,
}

impl LockedEdit {
    pub fn into_violation(self) -> (Note, String) {
        let message = format!("{}{}", self.note.message, self.objection);
        (Note { message, ..self.note }, self.advice)
    }
}

/// What a linter or a parser has found.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Lint {
    pub path: RelPath,
    pub line: Option<u32>,
    pub rule: String,
    pub message: String,
}

/// The delivery is at fault.
#[derive(Debug)]
pub struct Rejection {
    pub code: Code,
    pub reason: String,
    pub advice: String,
    /// The shell command that shows the failure.
    pub reproduce: Option<String>,
    pub evidence: String,
    pub notes: Vec<Note>,
    /// The file to look at, where that is not the first note's.
    pub culprit: Option<String>,
}

impl Rejection {
    pub fn new(code: Code, reason: impl Into<String>, advice: impl Into<String>) -> Self {
        Self {
            code,
            reason: reason.into(),
            advice: advice.into(),
            reproduce: None,
            evidence: String::new(),
            notes: Vec::new(),
            culprit: None,
        }
    }

    /// Unless there is other evidence, the notes are the evidence.
    pub fn with_notes(self, notes: impl IntoIterator<Item = Note>) -> Self {
        Self { notes: notes.into_iter().collect(), ..self }
    }

    pub fn reproduced_by(self, command: impl Into<String>) -> Self {
        Self { reproduce: Some(command.into()), ..self }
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

pub fn reject_each(violations: Violations) -> Checked {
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
