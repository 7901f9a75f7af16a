//! What a verdict does to its task. A spent budget escalates; nothing here lets a task through.

use crate::state::Move;
use crate::store::Transaction;
use crate::{AttemptRecord, EngineError};
use gate_checks::{GateStatus, Judgement, Verdict};
use gate_contract::Retries;

const MOST_ERRORS_IN_A_ROW: u32 = 3;
const MOST_RECALLED: usize = 5;

pub(crate) fn settle(
    transaction: &mut Transaction,
    judgement: Judgement,
    retries: &Retries,
    earlier: &[AttemptRecord],
    changed: Vec<String>,
) -> Result<(), EngineError> {
    let Judgement { mut verdict, proof } = judgement;
    let details = transaction.details();
    let mut retries_left = None;
    match (proof, verdict.failed_layer.filter(|_| verdict.gate_status == GateStatus::Failed)) {
        (Some(proof), _) => transaction.verify(proof)?,
        (None, Some(layer)) => {
            details.errors_in_a_row = 0;
            let failures = details.failures.entry(layer).or_default();
            let left = retries.at(layer).saturating_sub(*failures);
            *failures += 1;
            retries_left = Some(left);
            details.escalation =
                (left == 0).then(|| format!("no retry is left at {layer}: {}", verdict.reason));
            transaction.make(if left == 0 { Move::Escalate } else { Move::Reject })?;
        }
        (None, None) => {
            details.errors_in_a_row += 1;
            let is_stuck = details.errors_in_a_row >= MOST_ERRORS_IN_A_ROW;
            details.escalation = is_stuck.then(|| {
                format!(
                    "the gate could not judge {MOST_ERRORS_IN_A_ROW} times in a row: {}",
                    verdict.reason
                )
            });
            transaction.make(if is_stuck { Move::Escalate } else { Move::FailToJudge })?;
        }
    }
    add_history(&mut verdict, earlier, &changed);
    transaction.add_verdict(verdict, retries_left, changed)
}

/// From the second failure in a row at one layer, the hint says what has been tried.
fn add_history(verdict: &mut Verdict, earlier: &[AttemptRecord], changed: &[String]) {
    let judged =
        earlier.iter().rev().filter(|record| record.verdict.gate_status != GateStatus::Error);
    let mut streak: Vec<&AttemptRecord> =
        judged.take_while(|record| record.verdict.failed_layer == verdict.failed_layer).collect();
    let Some(layer) = verdict
        .failed_layer
        .filter(|_| verdict.gate_status == GateStatus::Failed && !streak.is_empty())
    else {
        return;
    };
    let files = |changed: &[String]| {
        if changed.is_empty() { "nothing".to_owned() } else { changed.join(", ") }
    };
    let mut history = format!(" That is {} failures in a row at {layer}.", streak.len() + 1);
    streak.truncate(MOST_RECALLED);
    for record in streak.into_iter().rev() {
        let reason: String = record.verdict.reason.chars().take(300).collect();
        history += &format!(
            " Attempt {} changed {}, and failed with: {reason}.",
            record.number,
            files(&record.changed)
        );
    }
    history += &format!(
        " This one changed {}. Take another approach, or dispute the task if it can't be done as asked.",
        files(changed)
    );
    verdict.advice += &history;
}
