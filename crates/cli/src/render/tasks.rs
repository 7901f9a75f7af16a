//! Tasks, their events and their logs.

use super::verdict::{layer_name, layer_row, verdict, warning};
use console::{StyledObject, style};
use gate_api::text::{one_line, plain, time};
use gate_api::v1::{
    Audit, BaselineRun, Decision, GateStatus, ReadLogsResponse, SuiteCounts, Task, TaskState,
    Verdict, WatchTasksResponse,
};

const DESCRIPTION_WIDTH: usize = 60;

fn state(state: TaskState) -> StyledObject<TaskState> {
    match state {
        TaskState::Verified => style(state).green(),
        TaskState::Rejected => style(state).red(),
        TaskState::Escalated => style(state).magenta(),
        TaskState::Cancelled => style(state).dim(),
        _ => style(state).cyan(),
    }
}

pub fn headline(task: &Task) -> String {
    let why = task
        .escalation
        .as_ref()
        .map(|reason| format!(", because {}", one_line(reason)))
        .unwrap_or_default();
    format!("{}: {}{why}\n", style(&task.task_id).bold(), state(task.state()).bold())
}

pub fn decision(decision: &Decision) -> String {
    act(&decision.verb, &decision.by, time(decision.time), &decision.note)
}

pub fn audit(audit: &Audit) -> String {
    act(&format!("audited as {}", audit.result()), &audit.by, time(audit.time), &audit.note)
}

fn act(what: &str, by: &str, time: String, note: &str) -> String {
    let note = if note.is_empty() { String::new() } else { format!(": {}", one_line(note)) };
    format!("{what} by {} at {time}{note}\n", one_line(by))
}

pub fn baseline(run: &BaselineRun) -> String {
    let mut counts = format!(
        "baseline: {} passed, {} failed, {} skipped\n",
        run.passed, run.failed, run.skipped
    );
    for SuiteCounts { name, passed, failed, skipped } in &run.suites {
        counts +=
            &format!("  {}: {passed} passed, {failed} failed, {skipped} skipped\n", one_line(name));
    }
    counts + &run.warnings.iter().map(warning).collect::<String>()
}

pub fn task_warnings(task: &Task) -> String {
    task.warnings.iter().map(warning).collect()
}

pub fn task(task: &Task) -> String {
    let mut text = headline(task);
    text.extend(task.description.lines().next().map(|line| format!("{}\n", one_line(line))));
    text += &format!("workspace: {}\n", one_line(&task.workspace));
    let labels: Vec<String> =
        task.labels.iter().map(|(key, value)| one_line(&format!("{key}={value}"))).collect();
    text.extend((!labels.is_empty()).then(|| format!("labels: {}\n", labels.join(", "))));
    text += &task_warnings(task);
    text.extend(task.baseline.as_ref().map(baseline));
    text.extend(task.decisions.iter().map(decision).chain(task.audits.iter().map(audit)));
    if let Some((latest, earlier)) = task.attempts.split_last() {
        text.extend(
            earlier
                .iter()
                .map(|earlier| format!("attempt {}: {}\n", earlier.attempt, gist(earlier))),
        );
        text += &format!("\n{}", verdict(latest));
    }
    text
}

fn gist(verdict: &Verdict) -> String {
    let reason = one_line(&verdict.reason);
    if verdict.gate_status() == GateStatus::Passed {
        reason
    } else {
        format!("{} {}: {reason}", verdict.failed_layer(), verdict.code()).trim().to_owned()
    }
}

pub fn task_table(tasks: &[Task]) -> String {
    if tasks.is_empty() {
        return "No tasks.\n".to_owned();
    }
    let width =
        tasks.iter().map(|task| task.task_id.len()).chain(["TASK".len()]).max().unwrap_or_default();
    let header =
        format!("{:<width$}  {:<9}  ATTEMPTS  {:<20}  DESCRIPTION", "TASK", "STATE", "UPDATED");
    let rows = tasks.iter().map(|task| {
        let description = one_line(&task.description);
        let description = console::truncate_str(&description, DESCRIPTION_WIDTH, "…");
        let row = format!(
            "{:<width$}  {:<9}  {:>8}  {}  {description}",
            task.task_id,
            state(task.state()),
            task.attempt,
            time(task.update_time)
        );
        format!("{}\n", row.trim_end())
    });
    format!("{}\n", style(header).bold()) + &rows.collect::<String>()
}

pub fn event(event: &WatchTasksResponse) -> String {
    let what = match (&event.step, &event.layer, &event.verdict) {
        (Some(step), ..) => {
            format!("    {} {}", layer_name(step.layer()), style(one_line(&step.description)).dim())
        }
        (_, Some(result), _) => layer_row(result).trim_end().to_owned(),
        (.., Some(verdict)) => {
            format!("{} after attempt {}: {}", state(event.state()), verdict.attempt, gist(verdict))
        }
        _ => state(event.state()).to_string(),
    };
    format!("{} {} {what}\n", style(time(event.time)).dim(), event.task_id)
}

pub fn log(log: &ReadLogsResponse) -> String {
    format!(
        "{}\n{}\n",
        style(format!("==> {} <==", one_line(&log.name))).bold(),
        plain(log.text.trim_end())
    )
}
