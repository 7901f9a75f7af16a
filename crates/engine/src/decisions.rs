//! Disputing, resuming and cancelling. Each is recorded with who did it.

use crate::calls::Calls;
use crate::files::Files;
use crate::notice::Notices;
use crate::run_queue::RunQueue;
use crate::runs::Runs;
use crate::state::Move;
use crate::store::{Store, Transaction};
use crate::task::signed;
use crate::task_specs::{TaskSpecs, rules_of};
use crate::{Call, Decision, EngineError, Task, Terms, variables};
use gate_contract::Contract;
use std::sync::Arc;
use std::time::SystemTime;

const MOST_LISTED_FILES: usize = 20;

pub struct Resumption {
    pub by: String,
    pub terms: Option<Terms>,
    /// Lock the tests as the workspace has them now.
    pub relock: bool,
    /// For a relock, if the workspace is on another machine.
    pub uploaded: String,
}

/// A task spec that a resumption has changed.
struct Renewal {
    contract: Contract,
    brief: String,
    /// For the decision's note.
    what_is_new: String,
}

pub(crate) struct Decisions {
    pub store: Arc<Store>,
    pub files: Arc<Files>,
    pub calls: Arc<Calls>,
    pub task_specs: Arc<TaskSpecs>,
    pub queue: Arc<RunQueue>,
    pub runs: Arc<Runs>,
    pub notices: Arc<Notices>,
}

impl Decisions {
    pub fn dispute(&self, call: &Call, reason: &str) -> Result<Task, EngineError> {
        if reason.trim().is_empty() {
            return Err(EngineError::Invalid("a dispute needs a reason".to_owned()));
        }
        self.calls.once(call, "dispute", |remember| {
            let task = self.store.task(&call.id)?;
            task.check(Move::Dispute)?;
            let reason = &self.task_specs.secrets(&task, None)?.mask(reason);
            let task = self.store.update(&call.id, |transaction| {
                transaction.details().escalation =
                    Some(format!("the worker disputes it: {}", reason.trim()));
                decide(transaction, Move::Dispute, "disputed", "the worker", reason)?;
                remember(transaction)
            })?;
            self.notices.give(&task);
            Ok(task)
        })
    }

    pub fn resume(&self, call: &Call, resumption: &Resumption) -> Result<Task, EngineError> {
        self.calls.once(call, "resume", |remember| {
            let mut task = self.store.task(&call.id)?;
            task.check(Move::Resume)?;
            let renewal = self.renew_task_spec(&mut task, resumption)?;
            if renewal.is_some() {
                self.queue.cancel(&call.id);
            }
            let updated = self.store.update(&call.id, |transaction| {
                let mut note = "with a fresh budget".to_owned();
                if let Some(renewal) = &renewal {
                    *transaction.details() = task.details;
                    transaction.set_contract(&renewal.contract)?;
                    transaction.set_brief(&renewal.brief)?;
                    note += &renewal.what_is_new;
                }
                let details = transaction.details();
                details.failures.clear();
                details.errors_in_a_row = 0;
                details.escalation = None;
                decide(transaction, Move::Resume, "resumed", &resumption.by, &note)?;
                remember(transaction)
            });
            // Also after a failure, since the old baseline's run was ended above.
            if renewal.is_some() {
                self.runs.queue_baseline_run(&self.store.task(&call.id)?);
            }
            updated
        })
    }

    pub fn cancel(&self, call: &Call, by: &str) -> Result<Task, EngineError> {
        let task = self.calls.once(call, "cancel", |remember| {
            self.store.update(&call.id, |transaction| {
                transaction.details().escalation = None;
                decide(transaction, Move::Cancel, "cancelled", by, "")?;
                remember(transaction)
            })
        })?;
        self.queue.cancel(&call.id);
        Ok(task)
    }

    /// Puts the new task spec into `task`. `None` when the resumption asks for no change.
    fn renew_task_spec(
        &self,
        task: &mut Task,
        resumption: &Resumption,
    ) -> Result<Option<Renewal>, EngineError> {
        let place = self.files.trees.cache().draft()?;
        let work_to_relock = if resumption.relock {
            Some(self.files.work_of(task, &resumption.uploaded, &place.path().join("now"))?)
        } else {
            None
        };
        let (id, details) = (&task.id, &mut task.details);
        let hidden_before = details.hidden_tests.clone();
        let mut what_is_new = String::new();
        let contract = match &resumption.terms {
            Some(terms) => {
                self.task_specs.adopt(terms, details)?;
                let folder = self.files.folder(id);
                variables::keep(&folder, details, &terms.contract, terms.variables.clone())?;
                what_is_new += ", and a new contract";
                terms.contract.clone()
            }
            None if resumption.relock => {
                self.task_specs.freeze_hidden_tests(details)?;
                self.store.contract(id)?
            }
            None => return Ok(None),
        };
        if details.hidden_tests != hidden_before {
            what_is_new += ", and changed hidden tests";
        }
        if let Some(work) = &work_to_relock {
            let relocked = self.task_specs.relock(id, details, &contract, work)?;
            what_is_new += &format!(", and relocked: {}", list_files(&relocked));
        }
        let task_spec = self.task_specs.assemble(id, details, contract.clone())?;
        self.task_specs.check(&task_spec, details)?;
        details.awaits_baseline_run = !contract.tests.is_empty();
        details.baseline_summary = None;
        let brief = rules_of(&task_spec).brief(id.as_str(), details.submits_on_stop);
        Ok(Some(Renewal { contract, brief, what_is_new }))
    }
}

fn list_files(files: &[String]) -> String {
    match files.len() {
        0 => "no file of the workspace".to_owned(),
        1..=MOST_LISTED_FILES => files.join(", "),
        count => format!(
            "{} and {} more",
            files[..MOST_LISTED_FILES].join(", "),
            count - MOST_LISTED_FILES
        ),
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
