//! Which checkers keep failing. That is for people to mend: a checker is never skipped because of it.

use gate_checks::{GateStatus, Verdict};
use gate_contract::Layer;
use std::collections::BTreeMap;
use tokio::sync::watch;

const ERRORS_UNTIL_FAILING: u32 = 3;

#[derive(Clone, Debug)]
pub struct FailingChecker {
    /// `None` for a run that could not begin.
    pub layer: Option<Layer>,
    pub errors_in_a_row: u32,
    pub reason: String,
    pub fix: String,
}

#[derive(Default)]
pub(crate) struct Health(watch::Sender<BTreeMap<Option<Layer>, FailingChecker>>);

impl Health {
    pub fn failing_checkers(&self) -> Vec<FailingChecker> {
        self.0
            .borrow()
            .values()
            .filter(|checker| checker.errors_in_a_row >= ERRORS_UNTIL_FAILING)
            .cloned()
            .collect()
    }

    pub fn watch(&self) -> watch::Receiver<impl Send + Sync + use<>> {
        self.0.subscribe()
    }

    pub fn note(&self, verdict: &Verdict) {
        self.0.send_modify(|checkers| {
            let mut judged = verdict
                .layers
                .iter()
                .filter(|result| result.status != GateStatus::Error)
                .peekable();
            checkers.retain(|layer, _| layer.is_some() || judged.peek().is_none());
            judged.for_each(|result| drop(checkers.remove(&Some(result.layer))));
            if verdict.gate_status == GateStatus::Error {
                let (layer, reason, fix) =
                    (verdict.failed_layer, verdict.reason.clone(), verdict.retry_hint());
                let errors_in_a_row =
                    checkers.get(&layer).map_or(0, |checker| checker.errors_in_a_row) + 1;
                checkers.insert(layer, FailingChecker { layer, errors_in_a_row, reason, fix });
            }
        });
    }
}
