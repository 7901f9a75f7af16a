//! Answers one event of an agent.

use crate::agent::{Agent, Moment, Payload, Reply, TIME_LIMIT};
use crate::drift::drift;
use crate::presenter::Presenter;
use crate::turn;
use crate::workspace::find_watch;
use gate_api::text::plain;
use gate_client::{ClientError, ClientResult};
use serde_json::{Value, json};
use std::io::{self, Read};
use std::time::Duration;

const TIME_TO_ANSWER: Duration = Duration::from_secs(30);

pub struct Answer {
    /// For the agent, in its own format.
    pub document: Value,
    /// Notices for standard error, where the agent's format may have no place for them.
    pub asides: Vec<String>,
}

/// `input` has the event's JSON. Whatever goes wrong becomes a notice in the answer.
pub async fn answer(agent: Agent, input: impl Read, presenter: &dyn Presenter) -> Answer {
    let read = read_payload(input);
    let payload = read.as_ref().cloned().unwrap_or_default();
    let moment = if read.is_ok() { agent.moment(&payload) } else { Some(Moment::Stop) };
    let Some(moment) = moment else {
        return Answer { document: json!({}), asides: Vec::new() };
    };
    let mut reply = Reply::default();
    let responded = match read {
        Ok(_) => respond(agent, moment, &payload, &mut reply, presenter).await,
        Err(error) => Err(error),
    };
    if let Err(error) = responded {
        reply.notices.push(failure_notice(moment, &error));
        reply.is_urgent = payload.loop_count == 0;
    }
    if !agent.takes_a_brief(moment) {
        reply.brief = None;
    }
    let asides = if agent == Agent::Cursor { reply.notices.clone() } else { Vec::new() };
    Answer { document: agent.answer(moment, &payload, reply), asides }
}

fn read_payload(input: impl Read) -> ClientResult<Payload> {
    let text = io::read_to_string(input)?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
        ClientError::usage(format!("the hook's input is not an agent's JSON: {error}"))
    })
}

async fn respond(
    agent: Agent,
    moment: Moment,
    payload: &Payload,
    reply: &mut Reply,
    presenter: &dyn Presenter,
) -> ClientResult<()> {
    if moment == Moment::Prompt && payload.is_the_gates_own_prompt() {
        return Ok(());
    }
    let (mut watch, _lock) = find_watch(agent, moment, payload, reply)?;
    if watch.labels.insert("agent".to_owned(), agent.name()) != Some(agent.name())
        || moment == Moment::SessionStart
    {
        watch.labels.remove("model");
    }
    watch.labels.extend(payload.model().map(|model| ("model".to_owned(), model)));
    let step = async {
        match moment {
            Moment::Stop if payload.was_cut_short() => Ok(()),
            Moment::Stop => turn::end(&mut watch, payload, reply, presenter).await,
            _ => turn::begin(&mut watch, moment, payload, reply).await,
        }
    };
    let result = tokio::time::timeout(TIME_LIMIT - TIME_TO_ANSWER, step).await;
    if let Err(error) = result.unwrap_or_else(|_| {
        Err(ClientError::could_not_judge("there was no verdict within an hour"))
    }) {
        reply.alarm(failure_notice(moment, &error));
        // What the agent does must not pass for the person's work at the next prompt.
        watch.has_unverified_work = watch.task.is_some();
    }
    reply.is_urgent &= !watch.has_relayed;
    watch.has_relayed = moment == Moment::Stop
        && (watch.has_relayed || reply.is_urgent && reply.rejection.is_none());
    if moment != Moment::SessionStart && reply.rejection.is_none() {
        reply.notices.extend(drift(agent, &watch));
    }
    watch.save()
}

fn failure_notice(moment: Moment, error: &ClientError) -> String {
    let outlook = if moment == Moment::Stop {
        "the work is NOT verified"
    } else {
        "this turn may NOT be verified"
    };
    format!("gate: {outlook}: {}", plain(&error.to_string()))
}
