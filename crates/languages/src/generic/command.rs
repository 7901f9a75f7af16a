//! Any command, judged by its exit status.

use super::own_command::Results;
use crate::shared::failure_text;
use gate_contract::Runner;
use gate_ecosystem::{Parsed, Request};
use gate_sandbox::{End, Finished};
use gate_verdict::report::{Case, Failure, Outcome, Report, Test};
use gate_verdict::{Checked, Ending, FailureKind};

/// What the one case is called.
const NAME: &str = "the tests' command";
const LINES_OF_CONTEXT: usize = 40;

pub(super) struct ExitStatus;

impl Results for ExitStatus {
    const RUNNER: Runner = Runner::Command;
    const AS_A_SUBSTITUTE: Option<&'static str> =
        Some("use `runner = \"command\"`, which goes by the exit status");

    fn parse(&self, request: &Request<'_>, finished: &Finished) -> Checked<Parsed> {
        let outcome = match finished.end {
            End::TimedOut => return Ok(Report::default().into()),
            End::Exited(0) => Outcome::Passed,
            _ => {
                let message = failure_text::summary(&finished.output.last_lines(usize::MAX));
                let frames = failure_text::frames_in(request, &message);
                Outcome::Failed(Failure {
                    context: finished.output.last_lines(LINES_OF_CONTEXT),
                    ..Failure::new(FailureKind::other("failure"), message, frames)
                })
            }
        };
        let test = Test { file: String::new(), name: NAME.to_owned() };
        let cases = vec![Case { test, id: NAME.to_owned(), outcome }];
        Ok(Report { cases, ending: Ending::Whole, ..Report::default() }.into())
    }
}
