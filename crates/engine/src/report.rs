//! A task's whole history as Markdown. Everything that an agent or a user wrote is inside a code block or a code span.

use crate::store::Store;
use crate::{AttemptRecord, Decision, EngineError, State, Task, TaskId};
use gate_checks::GateStatus;
use gate_contract::markdown::{block, span};
use std::time::SystemTime;

pub(crate) fn of(id: &TaskId, store: &Store) -> Result<String, EngineError> {
    let task = store.task(id)?;
    let (attempts, details) = (store.judged_attempts(&task)?, &task.details);
    let mut text = format!("# Task `{id}` is {}\n\n", task.state());
    if !details.description.is_empty() {
        text += &block(&details.description);
    }
    text += &format!("Workspace: {}\n\n", span(details.workspace.display()));
    if let Some(why) = &details.escalation {
        text += &format!("It waits for a person, because:\n\n{}", block(why));
    }
    for warning in details.baseline_summary.iter().flat_map(|summary| &summary.warnings) {
        text += &format!("Warning at dispatch: {}\n\n", span(&warning.message));
    }
    text += &describe_decisions_after(0, &details.decisions);
    for number in 1..=details.attempt {
        text += &match attempts.iter().find(|record| record.number == number) {
            Some(record) => describe_attempt(record),
            None => format!("## Attempt {number}: no verdict\n\n"),
        };
        text += &describe_decisions_after(number, &details.decisions);
    }
    for audit in &details.audits {
        let verb = if audit.escaped { "found an escape in" } else { "found no fault in" };
        text += &describe_act(&audit.by, verb, audit.time, &audit.note);
    }
    Ok(text + "## What to do next\n\n" + &next_steps(&task))
}

fn describe_decisions_after(attempt: u32, decisions: &[Decision]) -> String {
    decisions
        .iter()
        .filter(|decision| decision.after_attempt == attempt)
        .map(|decision| describe_act(&decision.by, &decision.verb, decision.time, &decision.note))
        .collect()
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
        ("The hint that the worker got", &verdict.retry_hint()),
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
