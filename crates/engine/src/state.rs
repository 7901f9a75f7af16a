//! The one table of legal moves.

use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Pending,
    Running,
    Submitted,
    Verifying,
    Verified,
    Rejected,
    Escalated,
    Cancelled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Move {
    Start,
    Submit,
    Dispute,
    Resume,
    Cancel,
    // The rest are the daemon's own. No call makes them.
    BeginRun,
    Pass,
    Reject,
    FailToJudge,
    Escalate,
}

const TABLE: &[(&[State], Move, State)] = {
    use State::*;
    &[
        (&[Pending, Rejected], Move::Start, Running),
        (&[Running], Move::Submit, Submitted),
        (&[Running, Rejected], Move::Dispute, Escalated),
        (&[Escalated], Move::Resume, Running),
        (&[Pending, Running, Submitted, Verifying, Rejected, Escalated], Move::Cancel, Cancelled),
        (&[Submitted], Move::BeginRun, Verifying),
        (&[Verifying], Move::Pass, Verified),
        (&[Verifying], Move::Reject, Rejected),
        (&[Verifying], Move::FailToJudge, Running),
        (&[Verifying], Move::Escalate, Escalated),
    ]
};

impl State {
    pub const ALL: [Self; 8] = [
        Self::Pending,
        Self::Running,
        Self::Submitted,
        Self::Verifying,
        Self::Verified,
        Self::Rejected,
        Self::Escalated,
        Self::Cancelled,
    ];

    /// `None` when the move is illegal.
    pub(crate) fn after(self, made: Move) -> Option<Self> {
        TABLE
            .iter()
            .find(|(from, legal, _)| *legal == made && from.contains(&self))
            .map(|(_, _, to)| *to)
    }

    pub fn is_final(self) -> bool {
        matches!(self, Self::Verified | Self::Cancelled)
    }

    pub fn awaits_verdict(self) -> bool {
        matches!(self, Self::Submitted | Self::Verifying)
    }

    /// What someone whose move was refused can do instead.
    pub(crate) fn advice(self) -> &'static str {
        match self {
            Self::Pending => "Start it first",
            Self::Running | Self::Rejected => "It waits for a submission",
            Self::Submitted | Self::Verifying => "Wait for its verdict",
            Self::Verified | Self::Cancelled => "That is final; dispatch a new task",
            Self::Escalated => "A person must resume or cancel it",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pass_from_verifying_leads_to_verified() {
        let ways: Vec<_> = TABLE.iter().filter(|(_, _, to)| *to == State::Verified).collect();
        assert_eq!(ways, [&(&[State::Verifying][..], Move::Pass, State::Verified)]);
    }

    const MOVES: [Move; 10] = [
        Move::Start,
        Move::Submit,
        Move::Dispute,
        Move::Resume,
        Move::Cancel,
        Move::BeginRun,
        Move::Pass,
        Move::Reject,
        Move::FailToJudge,
        Move::Escalate,
    ];

    proptest::proptest! {
        #![proptest_config(proptest::prelude::ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Default::default() })]

        #[test]
        fn any_walk_keeps_the_promises(moves in proptest::collection::vec(proptest::sample::select(&MOVES[..]), 0..60)) {
            let (mut state, mut made) = (State::Pending, Vec::new());
            for next in moves {
                let Some(after) = state.after(next) else { continue };
                assert!(!state.is_final());
                assert!(state != State::Escalated || matches!(next, Move::Resume | Move::Cancel));
                assert!(after.is_final() || after.after(Move::Cancel).is_some());
                state = after;
                made.push(next);
            }
            assert_eq!(state == State::Verified, made.ends_with(&[Move::Submit, Move::BeginRun, Move::Pass]));
        }
    }

    #[test]
    fn no_move_leaves_a_final_state() {
        assert!(TABLE.iter().flat_map(|(from, ..)| *from).all(|state| !state.is_final()));
    }
}
