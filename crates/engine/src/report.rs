//! A task's whole history as Markdown. Everything that a worker or a user wrote is inside a code block or a code span.

use crate::{AttemptRecord, Engine, EngineError, State, Task, TaskId};
use gate_checks::GateStatus;
use gate_contract::markdown::{block, span};
use std::time::SystemTime;

impl Engine {
    pub fn report(&self, id: &TaskId) -> Result<String, EngineError> {
        let task = self.store.task(id)?;
        let (attempts, details) = (self.attempts(&task)?, &task.details);
        let mut text = format!("# Task `{id}` is {}\n\n", task.state());
        text.extend((!details.description.is_empty()).then(|| block(&details.description)));
        text += &format!("Workspace: {}\n\n", span(details.workspace.display()));
        text.extend(
            details
                .escalation
                .iter()
                .map(|why| format!("It waits for a person, because:\n\n{}", block(why))),
        );
        let warnings = details.baseline_summary.iter().flat_map(|summary| &summary.warnings);
        text.extend(
            warnings.map(|warning| format!("Warning at dispatch: {}\n\n", span(&warning.message))),
        );
        let decisions_after = |attempt: u32| {
            let decisions =
                details.decisions.iter().filter(move |decision| decision.after_attempt == attempt);
            decisions.map(|decision| {
                describe_act(&decision.by, &decision.verb, decision.time, &decision.note)
            })
        };
        text.extend(decisions_after(0));
        for number in 1..=details.attempt {
            let record = attempts.iter().find(|record| record.number == number);
            text += &record
                .map_or_else(|| format!("## Attempt {number}: no verdict\n\n"), describe_attempt);
            text.extend(decisions_after(number));
        }
        text.extend(details.audits.iter().map(|audit| {
            let verb = if audit.escaped { "found an escape in" } else { "found no fault in" };
            describe_act(&audit.by, verb, audit.time, &audit.note)
        }));
        Ok(text + "## What to do next\n\n" + &next_steps(&task))
    }
}

fn describe_attempt(record: &AttemptRecord) -> String {
    let verdict = &record.verdict;
    let place = verdict.failed_layer.map(|layer| format!(" at {layer}")).unwrap_or_default();
    let outcome = match (verdict.gate_status, verdict.code) {
        (GateStatus::Failed, Some(code)) => format!("rejected{place} (`{code}`)"),
        (_, Some(code)) => format!("not judged{place} (`{code}`)"),
        (_, None) => "verified".to_owned(),
    };
    let changed: Vec<String> = record.changed.iter().map(span).collect();
    let mut text = format!(
        "## Attempt {}: {outcome}\n\nChanged: {}.\n\n",
        record.number,
        if changed.is_empty() { "nothing".to_owned() } else { changed.join(", ") }
    );
    let parts = [
        ("Why", &verdict.reason),
        ("Evidence", &verdict.evidence),
        ("The hint that the worker got", &verdict.retry_hint),
    ];
    text.extend(
        parts
            .iter()
            .filter(|(_, part)| !part.is_empty())
            .map(|(title, part)| format!("{title}:\n\n{}", block(part))),
    );
    text.extend(
        verdict
            .warnings()
            .map(|warning| format!("Warning `{}`: {}\n\n", warning.code, span(&warning.message))),
    );
    text
}

fn describe_act(by: &str, verb: &str, time: SystemTime, note: &str) -> String {
    let note = if note.is_empty() { String::new() } else { block(note) };
    format!("## {} {verb} it at {}\n\n{note}", span(by), humantime::format_rfc3339_seconds(time))
}

fn next_steps(task: &Task) -> String {
    let id = &task.id;
    match task.state() {
        State::Escalated => format!(
            "- If the task and its tests are right, give the worker a fresh budget: `gate resume {id}`.\n\
             - If a test is wrong, correct it in the workspace, then `gate resume {id} --relock`.\n\
             - If the contract is wrong, `gate resume {id} --contract FILE`.\n\
             - If the gate could not judge, run `gate doctor`, mend what it finds, and resume.\n\
             - To give the task up, `gate cancel {id}`.\n"
        ),
        State::Running | State::Rejected => {
            format!(
                "The worker follows the latest hint, if there is one, and runs `gate submit {id}`.\n"
            )
        }
        State::Verified if task.details.has_escaped() => {
            format!(
                "The verdict stands, but the work is wrong. `gate audit export {id} DIR` makes it a self-test.\n"
            )
        }
        State::Verified => "Nothing. The work is verified.\n".to_owned(),
        state => format!("{}.\n", state.advice()),
    }
}
