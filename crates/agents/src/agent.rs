//! What each coding agent calls its events, and how it wants to be answered.

use crate::background::{self, Background};
use clap::ValueEnum;
use serde::Deserialize;
use serde_json::{Value, json};
use std::path::PathBuf;
use std::time::Duration;

/// Claude Code shows the model only the start of a longer text.
const LONGEST_TEXT: usize = 9500;
/// Begins what is sent back to an agent, since some agents hand that to the hook again as a person's prompt.
pub const OWN_WORDS: &str = "[gate]";
/// What the agent is told to allow. It would let the turn end without a word after that, so the hook gives up sooner.
pub const TIME_LIMIT: Duration = Duration::from_secs(3600);
/// How often one turn is sent back. At the eighth time Claude Code ends the turn itself.
pub const MOST_BLOCKS: u32 = 7;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Agent {
    Claude,
    Codex,
    Gemini,
    Cursor,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    SessionStart,
    Prompt,
    Stop,
}

/// The fields of an agent's payload that matter here.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Payload {
    pub hook_event_name: String,
    session_id: Option<String>,
    conversation_id: Option<String>,
    cwd: Option<PathBuf>,
    workspace_roots: Vec<PathBuf>,
    prompt: Option<String>,
    status: Option<String>,
    model: Value,
    background_tasks: Value,
    /// How often Cursor has followed up in this turn.
    pub loop_count: u32,
}

#[derive(Default)]
pub struct Reply {
    /// For the agent, before it works.
    pub brief: Option<String>,
    /// Sends the agent back to work.
    pub rejection: Option<String>,
    /// For the person.
    pub notices: Vec<String>,
    /// The person must hear of it, even where only the agent can tell them.
    pub is_urgent: bool,
}

impl Reply {
    pub fn alarm(&mut self, notice: String) {
        self.notices.push(notice);
        self.is_urgent = true;
    }
}

impl Payload {
    pub fn session(&self) -> &str {
        self.conversation_id.as_deref().or(self.session_id.as_deref()).unwrap_or_default()
    }

    /// A name that would make no label is left out, since it must not stop the hook.
    pub fn model(&self) -> Option<String> {
        let model = self.model.as_str()?.trim().to_owned();
        gate_engine::Labels::new([("model".to_owned(), model.clone())].into()).ok().map(|_| model)
    }

    pub fn folders(&self) -> impl Iterator<Item = PathBuf> {
        self.cwd.iter().chain(&self.workspace_roots).cloned()
    }

    pub fn is_the_gates_own_prompt(&self) -> bool {
        self.prompt.as_deref().is_some_and(|prompt| prompt.trim_start().starts_with(OWN_WORDS))
    }

    /// A background task of the agent's has woken it.
    pub fn is_notification(&self) -> bool {
        self.prompt.as_deref().is_some_and(background::is_notification)
    }

    pub fn background(&self) -> Background {
        Background::listed_in(&self.background_tasks)
    }

    /// The person or an error ended the turn, so nobody claims that the work is done.
    pub fn was_cut_short(&self) -> bool {
        matches!(self.status.as_deref(), Some("aborted" | "error"))
    }
}

impl Agent {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn settings_file(self) -> &'static str {
        match self {
            Self::Claude => ".claude/settings.json",
            Self::Codex => ".codex/hooks.json",
            Self::Gemini => ".gemini/settings.json",
            Self::Cursor => ".cursor/hooks.json",
        }
    }

    pub(crate) fn events(self) -> [(Moment, &'static str); 3] {
        let [start, prompt, stop] = match self {
            Self::Claude | Self::Codex => ["SessionStart", "UserPromptSubmit", "Stop"],
            Self::Gemini => ["SessionStart", "BeforeAgent", "AfterAgent"],
            Self::Cursor => ["sessionStart", "beforeSubmitPrompt", "stop"],
        };
        [(Moment::SessionStart, start), (Moment::Prompt, prompt), (Moment::Stop, stop)]
    }

    pub(crate) fn moment(self, payload: &Payload) -> Option<Moment> {
        self.events()
            .into_iter()
            .find(|(_, name)| *name == payload.hook_event_name)
            .map(|(moment, _)| moment)
    }

    /// The item of an event's list in the settings.
    pub(crate) fn entry(self, moment: Moment, command: &str) -> Value {
        let seconds = TIME_LIMIT.as_secs();
        match (self, moment) {
            (Self::Cursor, Moment::Stop) => {
                json!({ "command": command, "timeout": seconds, "loop_limit": MOST_BLOCKS + 1 })
            }
            (Self::Cursor, _) => json!({ "command": command, "timeout": seconds }),
            _ => {
                let timeout = if self == Self::Gemini { seconds * 1000 } else { seconds };
                json!({ "hooks": [{ "type": "command", "command": command, "timeout": timeout }] })
            }
        }
    }

    /// Cursor takes context only when a session starts.
    pub(crate) fn takes_a_brief(self, moment: Moment) -> bool {
        self != Self::Cursor || moment == Moment::SessionStart
    }

    pub(crate) fn answer(self, moment: Moment, payload: &Payload, reply: Reply) -> Value {
        let notice = Some(reply.notices.join("\n")).filter(|notice| !notice.is_empty());
        let mut answer = json!({});
        let mut put = |key: &str, value: Option<Value>| value.map(|value| answer[key] = value);
        let text = |text: Option<String>| text.map(|text| Value::from(clip(&text)));
        if self == Self::Cursor {
            // Its stop hook has no way to address the person.
            let relayed = notice.clone().filter(|_| reply.is_urgent && moment == Moment::Stop).map(|notice| {
                format!("{OWN_WORDS} Change nothing more. Tell the person this, and end your turn:\n\n{notice}")
            });
            put("additional_context", text(reply.brief));
            put("followup_message", text(reply.rejection.or(relayed)));
            put("continue", (moment == Moment::Prompt).then_some(true.into()));
            put("user_message", text(notice.filter(|_| moment == Moment::Prompt)));
        } else {
            let context = |brief| json!({ "hookEventName": payload.hook_event_name, "additionalContext": brief });
            put("hookSpecificOutput", text(reply.brief).map(context));
            put("decision", reply.rejection.as_ref().map(|_| "block".into()));
            put("reason", text(reply.rejection));
            put("systemMessage", text(notice));
        }
        answer
    }
}

/// Leaves out the middle, since the hint comes last.
fn clip(text: &str) -> String {
    if text.len() <= LONGEST_TEXT {
        return text.to_owned();
    }
    let (head, tail) = (
        text.floor_char_boundary(LONGEST_TEXT / 2),
        text.ceil_char_boundary(text.len() - LONGEST_TEXT / 2),
    );
    format!("{}\n[…]\n{}", &text[..head], &text[tail..])
}
