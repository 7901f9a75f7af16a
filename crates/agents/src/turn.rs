//! A turn of the agent as a task: a baseline before it works, and a submission whenever it wants to stop.

use crate::agent::{MOST_BLOCKS, Moment, OWN_WORDS, Payload, Reply};
use crate::presenter::Presenter;
use crate::watch::{Turn, Watch};
use gate_api::Client;
use gate_api::text::{one_line, plain};
use gate_api::v1::{self, GateStatus, Severity, TaskState, Wait};
use gate_client::connection::{new_request_id, persistently};
use gate_client::tasks::{cancel_task, get_task};
use gate_client::{ClientResult, dispatch, submit, upload};
use std::time::SystemTime;

const LONGEST_NAME: usize = 40;
const MOST_TOLD_SUITES: usize = 6;
const MOST_TOLD_WARNINGS: usize = 3;
const MOST_NAMED_FILES: usize = 5;

/// Before the agent works.
pub async fn begin(
    watch: &mut Watch,
    moment: Moment,
    payload: &Payload,
    reply: &mut Reply,
) -> ClientResult<()> {
    let kept = kept_task(watch, payload, reply).await?;
    let is_new_session =
        std::mem::replace(&mut watch.session, payload.session().to_owned()) != payload.session();
    let needs_brief = kept.is_none() || is_new_session || moment == Moment::SessionStart;
    let (task, changes) = match kept {
        Some(kept) => kept,
        None => {
            let task = renew(watch).await?;
            let changes = list_changes(&task.task_id).await?;
            (task, changes)
        }
    };
    let is_awaited = payload.is_notification() && watch.awaits_subagents(payload.session());
    if task.state() == TaskState::Escalated {
        reply.notices.push(escalation_notice(&task));
    } else if changes.count > 0 && moment == Moment::Prompt && !is_awaited {
        reply.notices.push(format!(
            "gate: earlier changes are NOT verified, and will be judged with this turn's. `gate cancel {}` accepts them as they are.",
            task.task_id
        ));
    }
    if moment == Moment::Prompt {
        let open_turn = watch.turns.remove(payload.session());
        let turn = turn_after_prompt(open_turn, payload, &task, changes.tree_digest);
        watch
            .turns
            .insert(payload.session().to_owned(), Turn { began: Some(SystemTime::now()), ..turn });
    }
    reply.brief = needs_brief.then_some(task.brief);
    Ok(())
}

/// What background work has changed counts as this turn's, so that the agent is sent back for it.
fn turn_after_prompt(
    open_turn: Option<Turn>,
    payload: &Payload,
    task: &v1::Task,
    tree_now: String,
) -> Turn {
    match open_turn {
        // The count of blocks goes on too, or an agent that hands each fix to a subagent would never be let go.
        Some(turn) if payload.is_notification() => turn,
        Some(turn) if turn.awaits_subagents => Turn { blocks: 0, ..turn },
        None if payload.is_notification() => {
            let judged_last = task.attempts.last().map(|verdict| verdict.tree_digest.clone());
            Turn { tree_at_start: judged_last.unwrap_or_default(), ..Turn::default() }
        }
        _ => Turn { tree_at_start: tree_now, ..Turn::default() },
    }
}

/// The open task and its changes, unless it is time for a new baseline.
async fn kept_task(
    watch: &mut Watch,
    payload: &Payload,
    reply: &mut Reply,
) -> ClientResult<Option<(v1::Task, v1::ListChangesResponse)>> {
    let Some(task) = open_task(watch).await? else {
        // A person has accepted what there was. Background work may have gone on since, and may still.
        watch.turns.retain(|session, turn| turn.awaits_subagents && session == payload.session());
        if payload.is_notification() || !watch.turns.is_empty() {
            reply.alarm(
                "gate: what the agent has changed in the background so far is NOT verified, since no task was open."
                    .to_owned(),
            );
        }
        return Ok(None);
    };
    let changes = list_changes(&task.task_id).await?;
    if changes.count == 0 {
        watch.forget_idle_turns(payload.session());
    }
    let is_untouched = changes.count == 0 && !changes.has_changed_surroundings;
    let has_labels = watch.labels.iter().all(|(key, value)| task.labels.get(key) == Some(value));
    let is_as_new = is_untouched
        && has_labels
        && task.attempt == 0
        && task.contract_digest == digest_of(&watch.contract);
    // The task that sends a notification has been running, whether or not a stop has listed it.
    let may_be_background_work = payload.is_notification() && !is_untouched;
    if watch.is_agents_turn()
        || may_be_background_work
        || task.state() == TaskState::Escalated
        || is_as_new
    {
        return Ok(Some((task, changes)));
    }
    // Even beside a background job, or the person could not edit a test for as long as a dev server runs.
    if changes.count > 0 {
        let named: Vec<String> =
            changes.paths.iter().take(MOST_NAMED_FILES).map(|path| one_line(path)).collect();
        let more = if changes.count as usize > named.len() { " and more" } else { "" };
        let doubt = if watch.has_background_jobs {
            " A background job of the agent's may have done it."
        } else {
            ""
        };
        reply.notices.push(format!(
            "gate: changed between turns, and taken as your own work, unchecked: {}{more}.{doubt}",
            named.join(", ")
        ));
    }
    Ok(None)
}

/// The agent wants to stop.
pub async fn end(
    watch: &mut Watch,
    payload: &Payload,
    reply: &mut Reply,
    presenter: &dyn Presenter,
) -> ClientResult<()> {
    let (session, background) = (payload.session(), payload.background());
    watch.has_background_jobs = background.has_jobs;
    // Before any call that can fail, since the subagents go on all the same.
    if background.has_subagents {
        let turn = watch.turns.entry(session.to_owned()).or_default();
        (turn.awaits_subagents, turn.began) = (true, Some(SystemTime::now()));
    } else if let Some(turn) = watch.turns.get_mut(session) {
        turn.awaits_subagents = false;
    }
    let Some(mut task) = current_task(watch, Wait::Verdict).await? else {
        reply.alarm(
            "gate: this turn's work is NOT verified, since no baseline was taken before it."
                .to_owned(),
        );
        return renew(watch).await.map(drop);
    };
    let (id, changes) = (task.task_id.clone(), list_changes(&task.task_id).await?);
    let turn = if background.has_subagents {
        watch.turns[session].clone()
    } else {
        watch.turns.remove(session).unwrap_or_default()
    };
    let has_worked = turn.blocks > 0 || changes.tree_digest != turn.tree_at_start;
    let is_judged =
        task.attempts.last().is_some_and(|verdict| verdict.tree_digest == changes.tree_digest);
    watch.has_unverified_work = changes.count > 0;
    match task.state() {
        TaskState::Verified if is_judged => return renew(watch).await.map(drop),
        TaskState::Verified | TaskState::Cancelled => {
            reply.alarm(format!(
                "gate: the latest changes are NOT verified, since the task {id} had ended."
            ));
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
        _ if background.has_subagents => {
            let notice = "gate: the work is NOT verified yet. It will be judged once the agent's subagents have ended.";
            reply.notices.push(notice.to_owned());
            return Ok(());
        }
        _ => {}
    }

    let progress = presenter.start_progress("verifying");
    let mut verdict = submit::and_wait(&id, None, progress.as_ref()).await?;
    // The runner hands the task to a person once it has failed to judge a few times in a row.
    while verdict.gate_status() == GateStatus::Error && verdict.state() == TaskState::Running {
        verdict = submit::and_wait(&id, None, progress.as_ref()).await?;
    }
    match verdict.state() {
        TaskState::Verified => {
            reply.notices.push(verified_notice(&verdict));
            watch.has_unverified_work = false;
            watch.forget_idle_turns(session);
            // Now, so that the next turn has a baseline whatever happens to the hook before it.
            if let Err(error) = renew_after_pass(watch, &verdict, reply).await {
                reply.notices.push(format!(
                    "gate: the next turn has no baseline yet: {}",
                    plain(&error.to_string())
                ));
            }
        }
        TaskState::Rejected if has_worked && turn.blocks < MOST_BLOCKS => {
            watch.turns.insert(session.to_owned(), Turn { blocks: turn.blocks + 1, ..turn });
            reply.rejection = Some(format!(
                "{OWN_WORDS} Your work is rejected, so you are not done.\n\n{}\nFix the cause, and end your turn again. \
                 If the tests or the task are wrong, run `gate dispute {id} --reason TEXT`.",
                presenter.verdict_text(&verdict)
            ));
        }
        TaskState::Rejected => {
            reply.notices.push(unverified_notice(&verdict));
            reply.is_urgent = has_worked;
        }
        _ => {
            task =
                persistently(async |client| get_task(client, &id, Wait::Unspecified).await).await?;
            reply.alarm(escalation_notice(&task));
        }
    }
    Ok(())
}

/// Cancels the workspace's task, if it is open.
pub async fn close(watch: &mut Watch) -> ClientResult<()> {
    if let Some(task) = open_task(watch).await? {
        cancel_task(task.task_id, "the hook".to_owned()).await?;
    }
    (watch.task, watch.has_unverified_work) = (None, false);
    Ok(())
}

/// Takes a new baseline, and tells if a background job has left that other than what was verified.
async fn renew_after_pass(
    watch: &mut Watch,
    verdict: &v1::Verdict,
    reply: &mut Reply,
) -> ClientResult<()> {
    let task = renew(watch).await?;
    if !watch.has_background_jobs {
        return Ok(());
    }
    // What changes after the new baseline is the new task's to judge.
    let changes = list_changes(&task.task_id).await?;
    if changes.count == 0 && changes.tree_digest != verdict.tree_digest {
        reply.alarm(
            "gate: files changed while the work was judged, maybe by a background job of the agent's. \
             Those changes are NOT verified."
                .to_owned(),
        );
    }
    Ok(())
}

/// Takes a new baseline.
async fn renew(watch: &mut Watch) -> ClientResult<v1::Task> {
    close(watch).await?;
    let folder = watch.workspace.file_name().unwrap_or_default().to_string_lossy();
    let name: String = folder
        .chars()
        .filter(|c| c.is_ascii_alphanumeric() || "._-".contains(*c))
        .take(LONGEST_NAME)
        .collect();
    let id = format!("hook-{name}-{}", &new_request_id()?[..8]);
    let request = dispatch::request(
        id.clone(),
        &watch.workspace,
        (watch.contract.clone(), watch.contract_path.clone()),
    )?;
    let (task, _) = dispatch::create(v1::CreateTaskRequest {
        submits_on_stop: true,
        labels: watch.labels.clone(),
        ..request
    })
    .await?;
    watch.task = Some(id);
    Ok(task)
}

/// `None` also when the runner doesn't know it, as after its state was cleared.
async fn current_task(watch: &Watch, wait: Wait) -> ClientResult<Option<v1::Task>> {
    let Some(task_id) = &watch.task else { return Ok(None) };
    let request = v1::GetTaskRequest { task_id: task_id.clone(), wait: wait.into() };
    persistently(async |client| match client.get_task(request.clone()).await {
        Err(status) if status.code() == tonic::Code::NotFound => Ok(None),
        reply => Ok(reply?.into_inner().task),
    })
    .await
}

async fn open_task(watch: &Watch) -> ClientResult<Option<v1::Task>> {
    let task = current_task(watch, Wait::Unspecified).await?;
    Ok(task.filter(|task| !matches!(task.state(), TaskState::Verified | TaskState::Cancelled)))
}

async fn list_changes(id: &str) -> ClientResult<v1::ListChangesResponse> {
    let call = async |client: &mut Client, uploaded_tree| {
        client
            .list_changes(v1::ListChangesRequest {
                task_id: id.to_owned(),
                all: false,
                uploaded_tree,
            })
            .await
    };
    persistently(async |client| Ok(upload::with_work(client, id, None, call).await??.into_inner()))
        .await
}

pub fn digest_of(contract: &str) -> String {
    gate_languages::all()
        .parse_contract("", contract)
        .map(|contract| contract.digest())
        .unwrap_or_default()
}

fn verified_notice(verdict: &v1::Verdict) -> String {
    let mut summaries = Vec::new();
    for layer in &verdict.layers {
        summaries.push(one_line(&layer.summary));
        let suites = layer.suites.iter().take(MOST_TOLD_SUITES);
        summaries
            .extend(suites.map(|suite| one_line(&format!("{}: {}", suite.name, suite.summary))));
    }
    let warnings =
        verdict.findings.iter().filter(|finding| finding.severity() == Severity::Warning);
    let caveat = if verdict.passed_without_tests() { ", but no test ran" } else { "" };
    let mut notice = format!("gate: verified{caveat} ({}).", summaries.join("; "));
    notice.extend(
        warnings
            .clone()
            .take(MOST_TOLD_WARNINGS)
            .map(|finding| format!("\nwarning: {}", one_line(&finding.message))),
    );
    notice.extend(
        (warnings.count() > MOST_TOLD_WARNINGS)
            .then(|| format!("\n`gate status {}` has more.", verdict.task_id)),
    );
    notice
}

fn unverified_notice(verdict: &v1::Verdict) -> String {
    format!(
        "gate: the work is NOT verified: {}. `gate report {}` has the details.",
        one_line(&verdict.reason),
        verdict.task_id
    )
}

fn escalation_notice(task: &v1::Task) -> String {
    let id = &task.task_id;
    let error = task.attempts.last().filter(|verdict| verdict.gate_status() == GateStatus::Error);
    format!(
        "gate: the work is NOT verified: {}.{}\nNothing is checked until you decide: `gate report {id}` has the history, \
         `gate resume {id}` goes on (with --relock if you accept the edited tests), and `gate cancel {id}` accepts the work as it is.",
        one_line(task.escalation()).trim_end_matches('.'),
        error.map(|verdict| format!(" {}", one_line(&verdict.retry_hint))).unwrap_or_default()
    )
}
