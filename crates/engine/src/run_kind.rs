//! Tells the baseline's run from an attempt's.

use serde::{Deserialize, Serialize};

/// It is stored and sent as a number, which is 0 for the baseline's run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "u32", into = "u32")]
pub enum RunKind {
    Baseline,
    /// They count from 1.
    Attempt(u32),
}

impl RunKind {
    pub fn number(self) -> u32 {
        match self {
            Self::Baseline => 0,
            Self::Attempt(number) => number,
        }
    }
}

impl From<u32> for RunKind {
    fn from(number: u32) -> Self {
        if number == 0 { Self::Baseline } else { Self::Attempt(number) }
    }
}

impl From<RunKind> for u32 {
    fn from(kind: RunKind) -> Self {
        kind.number()
    }
}
