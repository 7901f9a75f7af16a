//! Words what comes of a command that is judged by its exit status alone.

use super::failures;
use super::judge::Judge;
use crate::rules::Prior;
use crate::test_layer::suite::Suite;
use gate_exec::describe_end;
use gate_verdict::report::Case;
use gate_verdict::{Code, GateError, Note, Rejection, wording};

/// The message of the failure of `case` is the telling line of the output, and then an excerpt.
pub(super) fn reject(judge: &Judge<'_>, suite: &Suite, case: &Case) -> Rejection {
    let failure = case.failure().cloned().unwrap_or_default();
    let (cause, excerpt) = failure.message.split_once('\n').unwrap_or((&failure.message, ""));
    let how = describe_end(suite.end(), judge.scope.settings.time_limit());
    let reason = format!("the tests' command {how}");
    let says = if cause.is_empty() {
        "It printed nothing.".to_owned()
    } else {
        format!("It says: {}.", wording::clip(cause, 300).trim_end_matches('.'))
    };
    let history = match judge.before.prior(case) {
        Prior::Passed => "It passed before your change.",
        _ => {
            "It did not pass before your change either, but only its exit status is judged, so no failure counts as an old one. \
             If it fails for what is no part of the task, dispute the task."
        }
    };
    let mut note = Note::new(Code::TestFailed, &reason);
    if let Some(frame) = failures::origin(judge, &failure).or(failure.frames.first()) {
        note = note.at(&frame.file, frame.line);
    }
    let rejection = Rejection::new(Code::TestFailed, reason, format!("{says} {history}"))
        .reproduced_by(judge.reproduce(&[]))
        .with_notes([note])
        .with_evidence(excerpt);
    Rejection { culprit: failures::culprit(judge, &failure), ..rejection }
}

pub(super) fn cannot_name(entry: &str) -> GateError {
    let reason =
        format!("`must_pass` names {entry}, but an exit status doesn't show which tests ran");
    let fix = "Remove the entry, since the whole command must pass anyway, or use a test runner that reports each test.";
    GateError::new(Code::ToolFailed, reason, fix)
}
