//! The project's own `[[checks]]`, judged by their exit status or by their new SARIF findings.

use crate::lock::CommandClaims;
use crate::new_findings::new_findings;
use crate::run::Run;
use gate_contract::{Check, CheckFormat};
use gate_ecosystem::Strictness;
use gate_exec::{EVIDENCE_LINES, TreeView, describe_end};
use gate_sandbox::{End, Finished, ReportChannel};
use gate_verdict::{Checked, Code, GateError, Lint, Note, Rejection, Stop, wording};
use serde_json::Value;

/// `run` is that of the check's folder. Returns the check's name.
pub(crate) fn check(run: &Run<'_>, check: &Check) -> Checked<String> {
    run.step(check.layer, format!("running the check `{}`", check.name));
    let listed = check.locked_paths();
    let claims = CommandClaims::new(
        run.task_spec,
        run.languages,
        format!("the check `{}`", check.name),
        &check.command_from_the_top(),
        &listed,
    );
    // A test that the check runs may be extended, since both of its versions are run.
    let supplied = claims.apply(run, Strictness::Reported)?;
    let judge = match check.format {
        CheckFormat::ExitCode => by_exit_code,
        CheckFormat::Sarif => by_new_findings,
    };
    judge(run, check, &supplied.tree_view).map_err(|stop| supplied.explain(stop))?;
    // What was held back is a part of the work, and may be what is broken.
    if check.format == CheckFormat::ExitCode && !supplied.edits.is_empty() {
        judge(run, check, &TreeView::delivery())?;
    }
    supplied.report(run, Code::CheckEdited);
    Ok(check.name.clone())
}

fn execute(run: &Run<'_>, check: &Check, tree_view: &TreeView) -> Checked<Finished> {
    let executor = &run.executor;
    let mut job = executor.shell(&*executor.prepared(tree_view)?, &check.command);
    job.directory = run.task_spec.project_path();
    if check.format == CheckFormat::Sarif {
        job.report = ReportChannel::StandardOutput;
    }
    let name =
        format!("check {}{}", check.name, if tree_view.baseline_only { " (baseline)" } else { "" });
    let finished = executor.run(Some(&name), &job, check.time_limit())?;
    executor.check_command(&check.command, &finished)?;
    Ok(finished)
}

fn by_exit_code(run: &Run<'_>, check: &Check, tree_view: &TreeView) -> Checked {
    let finished = execute(run, check, tree_view)?;
    if finished.end == End::Exited(0) { Ok(()) } else { Err(failed(check, &finished, "").into()) }
}

fn by_new_findings(run: &Run<'_>, check: &Check, tree_view: &TreeView) -> Checked {
    let finished = execute(run, check, tree_view)?;
    let delivered = read_sarif(run, &finished);
    if delivered.as_ref().is_some_and(Vec::is_empty) {
        return Ok(());
    }
    let original = match execute(run, check, &TreeView::baseline()) {
        Ok(finished) => read_sarif(run, &finished),
        Err(Stop::Rejected(_)) => None,
        Err(gate_error) => return Err(gate_error),
    };
    let Some(delivered) = delivered else {
        if original.is_some() || finished.end == End::TimedOut {
            return Err(failed(
                check,
                &finished,
                " without a complete SARIF report, which it gives for the baseline",
            )
            .into());
        }
        let reason =
            format!("the check `{}` prints no SARIF report, for the baseline either", check.name);
        let gate_error = GateError::new(
            Code::ToolFailed,
            reason,
            "Make its command write SARIF, and nothing else, to standard output.",
        );
        return Err(gate_error.with_evidence(finished.output.last_lines(EVIDENCE_LINES)).into());
    };
    let new = new_findings(run, original.unwrap_or_default(), delivered)?;
    if new.is_empty() {
        return Ok(());
    }
    let notes = new.iter().map(|lint| {
        Note::new(Code::CheckFailed, format!("{} {}", lint.rule, lint.message))
            .at(&lint.path, lint.line)
    });
    let reason = format!(
        "the check `{}` has {}: {}",
        check.name,
        wording::count(new.len(), "new finding"),
        wording::some_of(notes.clone())
    );
    Err(rejection(check, reason).with_notes(notes).into())
}

fn failed(check: &Check, finished: &Finished, how: &str) -> Rejection {
    let reason = format!(
        "the check `{}` {}{how}",
        check.name,
        describe_end(finished.end, check.time_limit())
    );
    rejection(check, reason).with_evidence(finished.output.last_lines(EVIDENCE_LINES))
}

fn rejection(check: &Check, reason: String) -> Rejection {
    let advice = check.hint.as_deref().unwrap_or("Fix what it reports.");
    Rejection::new(Code::CheckFailed, reason, advice).reproduced_by(check.command_from_the_top())
}

/// `None` unless the command ended by itself with a report that says the analysis ran.
fn read_sarif(run: &Run<'_>, finished: &Finished) -> Option<Vec<Lint>> {
    let report =
        finished.report.as_deref().filter(|_| matches!(finished.end, End::Exited(0..128)))?;
    let log: Value = serde_json::from_slice(report).ok()?;
    let mut lints = Vec::new();
    for analysis in log["runs"].as_array().filter(|runs| !runs.is_empty())? {
        if analysis["invocations"]
            .as_array()
            .into_iter()
            .flatten()
            .any(|call| call["executionSuccessful"] == false)
        {
            return None;
        }
        for result in analysis["results"].as_array()? {
            let is_suppressed = result["suppressions"]
                .as_array()
                .is_some_and(|suppressions| !suppressions.is_empty());
            if is_suppressed || result["kind"].as_str().is_some_and(|kind| kind != "fail") {
                continue;
            }
            let place = &result["locations"][0]["physicalLocation"];
            let uri = place["artifactLocation"]["uri"].as_str().unwrap_or_default();
            let path = percent_encoding::percent_decode_str(uri.trim_start_matches("file://"))
                .decode_utf8_lossy();
            lints.push(Lint {
                path: run.executor.relative(&path).unwrap_or_default(),
                line: place["region"]["startLine"].as_u64().and_then(|line| line.try_into().ok()),
                rule: result["ruleId"].as_str().unwrap_or_default().to_owned(),
                message: result["message"]["text"].as_str().unwrap_or_default().to_owned(),
            });
        }
    }
    Some(lints)
}
