//! Runs a case's own commands.

use super::case::Case;
use crate::exit::{Failure, Outcome};
use std::path::Path;
use std::process::{Command, Stdio};

/// A folder beside the workspace.
pub const SIGNALS: &str = "signals";

/// Git's settings for a case's commands, in place of the user's.
const GIT_ENVIRONMENT: [(&str, &str); 6] = [
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_AUTHOR_NAME", "selftest"),
    ("GIT_AUTHOR_EMAIL", "selftest@example.invalid"),
    ("GIT_COMMITTER_NAME", "selftest"),
    ("GIT_COMMITTER_EMAIL", "selftest@example.invalid"),
];

pub fn shell(script: &str, workspace: &Path, case: &Case) -> Outcome<()> {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(workspace).stdin(Stdio::null());
    // Run from a git hook, the case's commands would otherwise work on the user's repository.
    command.env_clear().envs(
        std::env::vars_os().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"GIT_")),
    );
    let output = command
        .envs(GIT_ENVIRONMENT)
        .env("CASE", &case.folder)
        .env("SIGNALS", workspace.with_file_name(SIGNALS))
        .envs(case.shared_base.iter().map(|base| ("BASE", base)))
        .output()?;
    if output.status.success() {
        return Ok(());
    }
    Err(Failure::could_not_judge(format!(
        "the case's command `{}` failed: {}",
        script.trim(),
        String::from_utf8_lossy(&output.stderr).trim()
    )))
}
