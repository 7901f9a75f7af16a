//! The command lines of well-known agents.

use crate::error::{Outcome, Trouble};

const PRESETS: [(&str, &str); 4] = [
    ("claude", "claude --allowedTools Bash --permission-mode acceptEdits --print"),
    ("codex", "codex exec --sandbox workspace-write"),
    ("gemini", "gemini --approval-mode yolo --skip-trust --prompt 'Do what the text above says.'"),
    (
        "mini-swe-agent",
        "MSWEA_CONFIGURED=true mini --yolo --exit-immediately --output .gate-pipeline/trajectory.json --task 'Read .gate-pipeline/prompt.md, and do what it says.'",
    ),
];

pub(crate) fn preset_names() -> String {
    PRESETS.map(|(name, _)| name).join(", ")
}

/// A preset is its bare name, or `@NAME` with further arguments.
pub(crate) fn expand(command: &str) -> Outcome<String> {
    let command = command.trim();
    let marked = command.strip_prefix('@').map(|rest| rest.split_once(' ').unwrap_or((rest, "")));
    let (name, arguments) = marked.unwrap_or((command, ""));
    match PRESETS.iter().find(|(preset, _)| preset.eq_ignore_ascii_case(name)) {
        Some((_, preset)) => Ok(format!("{preset} {arguments}")),
        None if marked.is_none() => Ok(command.to_owned()),
        None => Err(Trouble::Usage(format!(
            "there is no preset `{name}`. There are {}",
            preset_names()
        ))),
    }
}
