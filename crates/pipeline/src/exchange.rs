//! The files through which the pipeline and an agent talk.

/// It lies in the worktree, since agents' own sandboxes let them write nowhere else. It is there only during a turn.
pub(crate) const EXCHANGE: &str = ".gate-pipeline";
pub(crate) const PROMPT_FILE: &str = ".gate-pipeline/prompt.md";
pub(crate) const ANSWER_FILE: &str = ".gate-pipeline/answer.json";
pub(crate) const DIFF_FILE: &str = ".gate-pipeline/change.diff";
