//! A task, and the only way to change one.

use super::key;
use crate::state::Move;
use crate::{AttemptRecord, EngineError, State, StateChange, TaskDetails, TaskId};
use gate_checks::{Attempt, Proof, Verdict};
use gate_contract::Contract;
use serde::{Deserialize, Serialize};
use std::time::SystemTime;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    pub(super) state: State,
    /// That of its latest change of state.
    pub sequence: u64,
    /// That of its creation.
    pub(super) first_sequence: u64,
    pub created: SystemTime,
    pub updated: SystemTime,
    pub details: TaskDetails,
}

impl Task {
    pub fn state(&self) -> State {
        self.state
    }

    /// Its latest submission, as the checks are told of it.
    pub(crate) fn attempt_after<'a>(&'a self, earlier: &'a [AttemptRecord]) -> Attempt<'a> {
        Attempt {
            task_id: self.id.as_str(),
            number: self.details.attempt,
            must_change: !self.details.allows_no_change,
            previous_tests: earlier.iter().rev().find_map(|record| record.verdict.tests.as_ref()),
            // A person who resumes a task wants it judged afresh.
            reuses_from: Some(
                self.details.decisions.last().map_or(1, |decision| decision.after_attempt + 1),
            ),
        }
    }

    /// The state after `made`. A refusal is logged.
    pub(crate) fn check(&self, made: Move) -> Result<State, EngineError> {
        self.state.after(made).ok_or_else(|| {
            let call = format!("{made:?}").to_lowercase();
            tracing::warn!(task = %self.id, attempt = self.details.attempt, state = %self.state, %call, "refused an illegal move");
            EngineError::IllegalMove { id: self.id.clone(), state: self.state, call }
        })
    }
}

/// Changes to one task that are written together or not at all.
pub(crate) struct Transaction {
    pub(super) task: Task,
    pub(super) batch: sled::Batch,
    pub(super) last_sequence: u64,
    pub(super) changes: Vec<StateChange>,
}

impl Transaction {
    pub fn task(&self) -> &Task {
        &self.task
    }

    pub fn details(&mut self) -> &mut TaskDetails {
        &mut self.task.details
    }

    /// Makes any move but the one to `verified`.
    pub fn make(&mut self, made: Move) -> Result<(), EngineError> {
        match self.task.check(made)? {
            State::Verified => {
                Err(EngineError::Internal("a task can't be verified without a proof".to_owned()))
            }
            state => {
                self.enter(state);
                Ok(())
            }
        }
    }

    /// The one way to `verified`.
    pub fn verify(&mut self, proof: Proof) -> Result<(), EngineError> {
        let state = self.task.check(Move::Pass)?;
        let TaskDetails { attempt, contract_digest, tree_digest, .. } = &self.task.details;
        if !proof.redeem(self.task.id.as_str(), *attempt, contract_digest, tree_digest) {
            return Err(EngineError::Internal(
                "the proof is for another task, attempt, contract or tree".to_owned(),
            ));
        }
        self.enter(state);
        Ok(())
    }

    /// Files `verdict` as the cause of the move that was just made.
    pub fn add_verdict(
        &mut self,
        verdict: Verdict,
        retries_left: Option<u32>,
        changed: Vec<String>,
    ) -> Result<(), EngineError> {
        let number = self.task.details.attempt;
        self.changes.last_mut().into_iter().for_each(|change| change.has_verdict = true);
        let record =
            AttemptRecord { number, state: self.task.state, retries_left, changed, verdict };
        self.put(key::numbered(&key::attempts(&self.task.id), number), &record)
    }

    pub fn set_contract(&mut self, contract: &Contract) -> Result<(), EngineError> {
        self.put(key::contract(&self.task.id), contract)
    }

    /// Notes that the call with this id was carried out, and which attempt was then the latest.
    pub fn remember(&mut self, request_id: &str, verb: &str) -> Result<(), EngineError> {
        if request_id.is_empty() {
            Ok(())
        } else {
            self.put(key::request(&self.task.id, request_id), &(verb, self.task.details.attempt))
        }
    }

    pub fn set_brief(&mut self, brief: &str) -> Result<(), EngineError> {
        self.put(key::brief(&self.task.id), &brief)
    }

    pub(super) fn enter(&mut self, state: State) {
        self.last_sequence += 1;
        let task = &mut self.task;
        task.details.awaits_notice = state == State::Escalated;
        (task.state, task.sequence, task.updated) = (state, self.last_sequence, SystemTime::now());
        let (sequence, attempt, time) = (task.sequence, task.details.attempt, task.updated);
        self.changes.push(StateChange {
            sequence,
            task_id: task.id.clone(),
            state,
            attempt,
            has_verdict: false,
            time,
        });
    }

    pub(super) fn put(&mut self, key: String, record: &impl Serialize) -> Result<(), EngineError> {
        self.batch.insert(key.into_bytes(), serde_json::to_vec(record)?);
        Ok(())
    }
}
