//! Disputing, resuming and cancelling. Each is recorded with who did it.

use crate::state::Move;
use crate::store::Transaction;
use crate::{Call, Decision, Engine, EngineError, Task, TaskDetails, Terms};
use gate_contract::Contract;
use std::sync::Arc;
use std::time::SystemTime;

const LONGEST_TEXT: usize = 10_000;
const MOST_LISTED_FILES: usize = 20;

pub struct Resumption {
    pub by: String,
    pub terms: Option<Terms>,
    /// Lock the tests as the workspace has them now.
    pub relock: bool,
    /// For a relock, if the workspace is on another machine.
    pub uploaded: String,
}

impl Engine {
    pub fn dispute(self: &Arc<Self>, call: &Call, reason: &str) -> Result<Task, EngineError> {
        if reason.trim().is_empty() {
            return Err(EngineError::Invalid("a dispute needs a reason".to_owned()));
        }
        let disputed = self.once(call, "dispute", |remember| {
            let task = self.store.task(&call.id)?;
            task.check(Move::Dispute)?;
            let reason = &self.secrets(&task, None)?.mask(reason);
            let task = self.store.update(&call.id, |task| {
                task.details().escalation =
                    Some(format!("the worker disputes it: {}", reason.trim()));
                decide(task, Move::Dispute, "disputed", "the worker", reason)
                    .and_then(|()| remember(task))
            })?;
            self.give_notice(&task);
            Ok(task)
        });
        disputed.map(|(task, _)| task)
    }

    pub fn resume(
        self: &Arc<Self>,
        call: &Call,
        resumption: Resumption,
    ) -> Result<Task, EngineError> {
        let resumed = self.once(call, "resume", |remember| {
            let mut task = self.store.task(&call.id)?;
            task.check(Move::Resume)?;
            let renewed = self.renew_task_spec(&mut task, &resumption)?;
            if renewed.is_some() {
                self.runs.cancel(&call.id);
            }
            let updated = self.store.update(&call.id, |transaction| {
                let mut note = "with a fresh budget".to_owned();
                if let Some((contract, brief, what)) = &renewed {
                    *transaction.details() = task.details;
                    transaction
                        .set_contract(contract)
                        .and_then(|()| transaction.set_brief(brief))?;
                    note += what;
                }
                let details = transaction.details();
                (details.failures, details.errors_in_a_row, details.escalation) =
                    Default::default();
                decide(transaction, Move::Resume, "resumed", &resumption.by, &note)
                    .and_then(|()| remember(transaction))
            });
            // Also after a failure, since the old baseline's run was ended above.
            if renewed.is_some() {
                self.queue_baseline_run(&self.store.task(&call.id)?);
            }
            updated
        });
        resumed.map(|(task, _)| task)
    }

    /// Returns once the task's processes have ended.
    pub fn cancel(&self, call: &Call, by: &str) -> Result<Task, EngineError> {
        let (task, _) = self.once(call, "cancel", |remember| {
            self.store.update(&call.id, |task| {
                task.details().escalation = None;
                decide(task, Move::Cancel, "cancelled", by, "").and_then(|()| remember(task))
            })
        })?;
        self.runs.cancel(&call.id);
        Ok(task)
    }

    /// Puts the new standard into `task`. Returns its contract, its brief and what is new, unless nothing is.
    fn renew_task_spec(
        &self,
        task: &mut Task,
        resumption: &Resumption,
    ) -> Result<Option<(Contract, String, String)>, EngineError> {
        let place = self.trees.cache().draft()?;
        let now = resumption
            .relock
            .then(|| self.work_of(task, &resumption.uploaded, &place.path().join("now")))
            .transpose()?;
        let (id, details) = (&task.id, &mut task.details);
        let hidden_before = details.hidden_tests.clone();
        let (contract, mut what) = match &resumption.terms {
            Some(terms) => {
                self.adopt(terms, details)?;
                self.keep_variables(id, details, &terms.contract, terms.variables.clone())?;
                (terms.contract.clone(), ", and a new contract".to_owned())
            }
            None if resumption.relock => self
                .freeze_hidden_tests(details)
                .and_then(|()| Ok((self.store.contract(id)?, String::new())))?,
            None => return Ok(None),
        };
        if details.hidden_tests != hidden_before {
            what += ", and changed hidden tests";
        }
        if let Some(now) = &now {
            what += &format!(", and relocked: {}", self.relock(id, details, &contract, now)?);
        }
        let task_spec = self.task_spec(id, details, contract.clone())?;
        self.check_task_spec(&task_spec, details)?;
        (details.awaits_baseline_run, details.baseline_summary) = (contract.tests.is_some(), None);
        Ok(Some((contract, task_spec.brief(id.as_str(), details.submits_on_stop), what)))
    }

    /// Only what judges the work joins the baseline. The worker's code stays a change, and is still judged as one.
    fn relock(
        &self,
        id: &crate::TaskId,
        details: &mut TaskDetails,
        contract: &Contract,
        now: &gate_snapshot::Snapshot,
    ) -> Result<String, EngineError> {
        let task_spec = self.task_spec(id, details, contract.clone())?;
        let judges = task_spec.judges(now);
        details.earlier_baselines.push((details.attempt, task_spec.baseline.id().clone()));
        details.baseline = Some(self.trees.rebase(now, &judges)?.id().clone());
        let files: Vec<String> =
            now.changes().keys().filter(|path| judges(path)).map(ToString::to_string).collect();
        Ok(match files.len() {
            0 => "no file of the workspace".to_owned(),
            1..=MOST_LISTED_FILES => files.join(", "),
            count => format!(
                "{} and {} more",
                files[..MOST_LISTED_FILES].join(", "),
                count - MOST_LISTED_FILES
            ),
        })
    }
}

fn decide(
    task: &mut Transaction,
    made: Move,
    verb: &str,
    by: &str,
    note: &str,
) -> Result<(), EngineError> {
    let (by, note) = signed(by, note)?;
    let (details, time) = (task.details(), SystemTime::now());
    details.decisions.push(Decision {
        verb: verb.into(),
        by,
        note,
        after_attempt: details.attempt,
        time,
    });
    task.make(made)
}

/// A name and a note as they are recorded.
pub(crate) fn signed(by: &str, note: &str) -> Result<(String, String), EngineError> {
    if by.len().max(note.len()) > LONGEST_TEXT {
        return Err(EngineError::Invalid(format!(
            "a name, a reason or a note has at most {LONGEST_TEXT} bytes"
        )));
    }
    Ok((
        if by.trim().is_empty() { "the admin" } else { by.trim() }.to_owned(),
        note.trim().to_owned(),
    ))
}
