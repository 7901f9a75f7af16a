//! The one table of legal moves.

use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[default]
    Pending,
    Analysis,
    AnalysisReview,
    Design,
    DesignReview,
    Coding,
    Testing,
    CodeReview,
    DeployStaging,
    StagingReview,
    DeployProduction,
    Completed,
    /// It could not begin.
    Failed,
    Escalated,
    Cancelled,
}

const TABLE: &[(Stage, &[Stage])] = {
    use Stage::*;
    &[
        (Pending, &[Analysis, Failed, Cancelled]),
        (Analysis, &[AnalysisReview, Escalated, Cancelled]),
        (AnalysisReview, &[Design, Analysis, Escalated, Cancelled]),
        (Design, &[DesignReview, Escalated, Cancelled]),
        (DesignReview, &[Coding, Design, Escalated, Cancelled]),
        (Coding, &[Testing, Escalated, Cancelled]),
        (Testing, &[CodeReview, Coding, Escalated, Cancelled]),
        (CodeReview, &[DeployStaging, Coding, Escalated, Cancelled]),
        (DeployStaging, &[StagingReview, Coding, Escalated, Cancelled]),
        (StagingReview, &[DeployProduction, Coding, Escalated, Cancelled]),
        (DeployProduction, &[Completed, Coding, Escalated, Cancelled]),
        (Failed, &[Pending, Cancelled]),
        // Only a person moves it on, to the stage in which it stopped, or back to design or coding.
        (
            Escalated,
            &[
                Analysis,
                AnalysisReview,
                Design,
                DesignReview,
                Coding,
                Testing,
                CodeReview,
                DeployStaging,
                StagingReview,
                DeployProduction,
                Cancelled,
            ],
        ),
    ]
};

impl Stage {
    pub(crate) fn leads_to(self, next: Self) -> bool {
        TABLE.iter().any(|(from, legal)| *from == self && legal.contains(&next))
    }

    pub fn is_final(self) -> bool {
        matches!(self, Self::Completed | Self::Cancelled)
    }

    pub(crate) fn is_active(self) -> bool {
        self < Self::Completed
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_move_skips_a_stage_and_none_leaves_a_final_one() {
        for (from, legal) in TABLE {
            assert!(!from.is_final() && legal.contains(&Stage::Cancelled));
            let onward = legal
                .iter()
                .filter(|next| from.is_active() && *next > from && **next <= Stage::Completed);
            assert!(onward.into_iter().all(|next| *next as u8 == *from as u8 + 1), "{from}");
            assert_eq!(legal.contains(&Stage::Completed), *from == Stage::DeployProduction);
        }
    }
}
