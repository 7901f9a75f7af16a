//! A turn of the agent as a task: a baseline before it works, and a submission whenever it wants to stop.

use super::MOST_BLOCKS;
use super::agent::{Moment, OWN_WORDS, Payload, Reply};
use super::watch::{Turn, Watch};
use crate::commands::{decide, dispatch, get_task, submit};
use crate::connection::{new_request_id, persistently};
use crate::exit::Outcome;
use crate::render::{self, Spinner};
use gate_api::Client;
use gate_api::v1::{self, GateStatus, Severity, TaskState, Wait};
use gate_contract::Contract;
use std::time::{Duration, SystemTime};

/// A turn that is this old, and has changed nothing, was interrupted.
const LONGEST_IDLE_TURN: Duration = Duration::from_secs(3600);
const LONGEST_NAME: usize = 40;
const MOST_TOLD_WARNINGS: usize = 3;
const MOST_NAMED_FILES: usize = 5;

/// Before the agent works.
pub async fn begin(watch: &mut Watch, moment: Moment, payload: &Payload, reply: &mut Reply) -> Outcome<()> {
    let kept = kept_task(watch, reply).await?;
    let is_new_session = std::mem::replace(&mut watch.session, payload.session().to_owned()) != payload.session();
    let needs_brief = kept.is_none() || is_new_session || moment == Moment::SessionStart;
    let (task, changes) = match kept {
        Some(kept) => kept,
        None => {
            let task = renew(watch).await?;
            let changes = list_changes(&task.task_id).await?;
            (task, changes)
        }
    };
    if task.state() == TaskState::Escalated {
        reply.notices.push(escalation_notice(&task));
    } else if changes.count > 0 && moment == Moment::Prompt {
        reply.notices.push(format!(
            "gate: earlier changes are NOT verified, and will be judged with this turn's. `gate cancel {}` accepts them as they are.",
            task.task_id
        ));
    }
    if moment == Moment::Prompt {
        let turn = Turn { tree_at_start: changes.tree_digest, blocks: 0, began: Some(SystemTime::now()) };
        watch.turns.insert(payload.session().to_owned(), turn);
    }
    reply.brief = needs_brief.then_some(task.brief);
    Ok(())
}

/// The open task and its changes, unless it is time for a new baseline.
async fn kept_task(watch: &mut Watch, reply: &mut Reply) -> Outcome<Option<(v1::Task, v1::ListChangesResponse)>> {
    let Some(task) = open_task(watch).await? else {
        // A person has accepted what there is.
        watch.turns.clear();
        return Ok(None);
    };
    let changes = list_changes(&task.task_id).await?;
    let is_recent =
        |turn: &Turn| turn.began.and_then(|began| began.elapsed().ok()).is_some_and(|age| age < LONGEST_IDLE_TURN);
    watch.turns.retain(|_, turn| changes.count > 0 || is_recent(turn));
    let is_untouched = changes.count == 0 && !changes.has_changed_surroundings;
    let has_labels = watch.labels.iter().all(|(key, value)| task.labels.get(key) == Some(value));
    let is_as_new =
        is_untouched && has_labels && task.attempt == 0 && task.contract_digest == digest_of(&watch.contract);
    if watch.is_agents_turn() || task.state() == TaskState::Escalated || is_as_new {
        return Ok(Some((task, changes)));
    }
    // It could also be the work of a job that the agent left running.
    if changes.count > 0 {
        let named: Vec<String> =
            changes.paths.iter().take(MOST_NAMED_FILES).map(|path| render::one_line(path)).collect();
        let more = if changes.count as usize > named.len() { " and more" } else { "" };
        reply.notices.push(format!(
            "gate: changed between turns, and taken as your own work, unchecked: {}{more}.",
            named.join(", ")
        ));
    }
    Ok(None)
}

/// The agent wants to stop.
pub async fn end(watch: &mut Watch, session: &str, reply: &mut Reply) -> Outcome<()> {
    let Some(mut task) = current_task(watch, Wait::Verdict).await? else {
        reply.alarm("gate: this turn's work is NOT verified, since no baseline was taken before it.".to_owned());
        return renew(watch).await.map(drop);
    };
    let (id, changes) = (task.task_id.clone(), list_changes(&task.task_id).await?);
    let turn = watch.turns.remove(session).unwrap_or_default();
    let has_worked = turn.blocks > 0 || changes.tree_digest != turn.tree_at_start;
    let is_judged = task.attempts.last().is_some_and(|verdict| verdict.tree_digest == changes.tree_digest);
    watch.has_unverified_work = changes.count > 0;
    match task.state() {
        TaskState::Verified if is_judged => return renew(watch).await.map(drop),
        TaskState::Verified | TaskState::Cancelled => {
            reply.alarm(format!("gate: the latest changes are NOT verified, since the task {id} had ended."));
            return renew(watch).await.map(drop);
        }
        TaskState::Escalated => {
            reply.notices.push(escalation_notice(&task));
            // It was disputed in this turn, so nobody has heard of it yet.
            reply.is_urgent = turn.blocks > 0;
            return Ok(());
        }
        _ if changes.count == 0 => {
            let notice = "gate: only ignored files or installed packages have changed, and those are not checked.";
            reply.notices.extend(changes.has_changed_surroundings.then(|| notice.to_owned()));
            return Ok(());
        }
        TaskState::Rejected if !has_worked && is_judged => {
            reply.notices.extend(task.attempts.last().map(unverified_notice));
            return Ok(());
        }
        _ => {}
    }

    let spinner = Spinner::start("verifying");
    let mut verdict = submit::and_wait(&id, &spinner).await?;
    // The runner hands the task to a person once it has failed to judge a few times in a row.
    while verdict.gate_status() == GateStatus::Error && verdict.state() == TaskState::Running {
        verdict = submit::and_wait(&id, &spinner).await?;
    }
    match verdict.state() {
        TaskState::Verified => {
            reply.notices.push(verified_notice(&verdict));
            // Now, so that the next turn has a baseline whatever happens to the hook before it.
            watch.has_unverified_work = false;
            if let Err(failure) = renew(watch).await {
                reply
                    .notices
                    .push(format!("gate: the next turn has no baseline yet: {}", render::plain(&failure.message)));
            }
        }
        TaskState::Rejected if has_worked && turn.blocks < MOST_BLOCKS => {
            watch.turns.insert(session.to_owned(), Turn { blocks: turn.blocks + 1, ..turn });
            reply.rejection = Some(format!(
                "{OWN_WORDS} Your work is rejected, so you are not done.\n\n{}\nFix the cause, and end your turn again. \
                 If the tests or the task are wrong, run `gate dispute {id} --reason TEXT`.",
                console::strip_ansi_codes(&render::verdict(&verdict))
            ));
        }
        TaskState::Rejected => {
            reply.notices.push(unverified_notice(&verdict));
            reply.is_urgent = has_worked;
        }
        _ => {
            task = persistently(async |client| get_task(client, &id, Wait::Unspecified).await).await?;
            reply.alarm(escalation_notice(&task));
        }
    }
    Ok(())
}

/// Cancels the workspace's task, if it is open.
pub async fn close(watch: &mut Watch) -> Outcome<()> {
    if let Some(task) = open_task(watch).await? {
        decide::cancelled(task.task_id, "the hook".to_owned()).await?;
    }
    (watch.task, watch.has_unverified_work) = (None, false);
    Ok(())
}

/// Takes a new baseline.
async fn renew(watch: &mut Watch) -> Outcome<v1::Task> {
    close(watch).await?;
    let folder = watch.workspace.file_name().unwrap_or_default().to_string_lossy();
    let name: String =
        folder.chars().filter(|c| c.is_ascii_alphanumeric() || "._-".contains(*c)).take(LONGEST_NAME).collect();
    let id = format!("hook-{name}-{}", &new_request_id()?[..8]);
    let request =
        dispatch::request(id.clone(), &watch.workspace, (watch.contract.clone(), watch.contract_path.clone()))?;
    let (task, _) =
        dispatch::create(v1::CreateTaskRequest { submits_on_stop: true, labels: watch.labels.clone(), ..request })
            .await?;
    watch.task = Some(id);
    Ok(task)
}

/// `None` also when the runner doesn't know it, as after its state was cleared.
async fn current_task(watch: &Watch, wait: Wait) -> Outcome<Option<v1::Task>> {
    let Some(task_id) = &watch.task else { return Ok(None) };
    let request = v1::GetTaskRequest { task_id: task_id.clone(), wait: wait.into() };
    persistently(async |client| match client.get_task(request.clone()).await {
        Err(status) if status.code() == tonic::Code::NotFound => Ok(None),
        reply => Ok(reply?.into_inner().task),
    })
    .await
}

async fn open_task(watch: &Watch) -> Outcome<Option<v1::Task>> {
    let task = current_task(watch, Wait::Unspecified).await?;
    Ok(task.filter(|task| !matches!(task.state(), TaskState::Verified | TaskState::Cancelled)))
}

async fn list_changes(id: &str) -> Outcome<v1::ListChangesResponse> {
    let call = async |client: &mut Client, uploaded_tree| {
        client.list_changes(v1::ListChangesRequest { task_id: id.to_owned(), all: false, uploaded_tree }).await
    };
    persistently(async |client| Ok(crate::upload::with_work(client, id, None, call).await??.into_inner())).await
}

pub fn digest_of(contract: &str) -> String {
    Contract::parse("", contract).map(|contract| contract.digest()).unwrap_or_default()
}

fn verified_notice(verdict: &v1::Verdict) -> String {
    let summaries: Vec<String> = verdict.layers.iter().map(|layer| render::one_line(&layer.summary)).collect();
    let warnings = verdict.findings.iter().filter(|finding| finding.severity() == Severity::Warning);
    let mut notice = format!("gate: verified ({}).", summaries.join("; "));
    notice.extend(
        warnings
            .clone()
            .take(MOST_TOLD_WARNINGS)
            .map(|finding| format!("\nwarning: {}", render::one_line(&finding.message))),
    );
    notice.extend(
        (warnings.count() > MOST_TOLD_WARNINGS).then(|| format!("\n`gate status {}` has more.", verdict.task_id)),
    );
    notice
}

fn unverified_notice(verdict: &v1::Verdict) -> String {
    format!(
        "gate: the work is NOT verified: {}. `gate report {}` has the details.",
        render::one_line(&verdict.reason),
        verdict.task_id
    )
}

fn escalation_notice(task: &v1::Task) -> String {
    let id = &task.task_id;
    let error = task.attempts.last().filter(|verdict| verdict.gate_status() == GateStatus::Error);
    format!(
        "gate: the work is NOT verified: {}.{}\nNothing is checked until you decide: `gate report {id}` has the history, \
         `gate resume {id}` goes on (with --relock if you accept the edited tests), and `gate cancel {id}` accepts the work as it is.",
        render::one_line(task.escalation()).trim_end_matches('.'),
        error.map(|verdict| format!(" {}", render::one_line(&verdict.retry_hint))).unwrap_or_default()
    )
}
