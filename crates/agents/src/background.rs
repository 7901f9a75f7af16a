//! What Claude Code leaves running when it stops, and how it tells of that.

use serde_json::Value;

/// Begins the prompt with which a background task wakes the agent. No person has typed it.
const NOTIFICATION: &str = "<task-notification>";
/// These do the agent's work and then end. Any other type, such as a `shell` with a dev server, may run for ever.
const SUBAGENT_TYPES: [&str; 2] = ["subagent", "workflow"];

#[derive(Default)]
pub struct Background {
    /// The work is not whole until they have ended.
    pub has_subagents: bool,
    /// Nothing waits for these, though they can change files too.
    pub has_jobs: bool,
}

impl Background {
    /// Reads a stop's `background_tasks`. A list of another shape must not keep the work from being judged.
    pub fn listed_in(tasks: &Value) -> Self {
        let mut background = Self::default();
        for task in tasks.as_array().into_iter().flatten() {
            if !matches!(task["status"].as_str(), Some("running" | "pending")) {
                continue;
            }
            if SUBAGENT_TYPES.iter().any(|name| task["type"] == *name) {
                background.has_subagents = true;
            } else {
                background.has_jobs = true;
            }
        }
        background
    }
}

pub fn is_notification(prompt: &str) -> bool {
    prompt.trim_start().starts_with(NOTIFICATION)
}
