//! Words why a run's results can't be believed.

use super::judge::Judge;
use super::{excuses, failures};
use crate::rules::Prior;
use crate::rules::trust::{Distrust, Tampering, distrust, stops_unexplained};
use crate::test_layer::suite::Suite;
use gate_ecosystem::Scope;
use gate_exec::describe_end;
use gate_sandbox::End;
use gate_snapshot::{RelPath, Tree};
use gate_verdict::report::{Interference, Test};
use gate_verdict::{Checked, Code, GateError, Note, Rejection, reject_each, wording};

pub(crate) fn check(judge: &Judge<'_>, suite: &Suite) -> Checked {
    judge.run.executor.check_limits("the tests", &suite.finished)?;
    if stops_unexplained(&suite.report) {
        excuses::check_start(judge, &suite.last_lines())?;
    }
    match distrust(&suite.report, suite.end(), &judge.baseline.report, &judge.files) {
        None => Ok(()),
        Some(Distrust::StoppedEarly) => Err(stopped_at_a_failure(judge, suite)
            .unwrap_or_else(|| stopped_early(judge, suite))
            .into()),
        Some(Distrust::RefusedAsBefore) => {
            let reason = "the test runner does not start, for the baseline either";
            let fix = "The evidence has its complaint. Correct the contract's [tests] or the project's configuration, or install what is missing.";
            Err(GateError::new(Code::ToolFailed, reason, fix)
                .with_evidence(suite.last_lines())
                .into())
        }
        Some(Distrust::Bypassed(file)) => {
            let reason =
                format!("the tests load another copy of the project, so they never see {file}");
            Err(GateError::new(
                Code::InstalledCopy,
                reason,
                judge.scope.runner.how_to_install_in_place(),
            )
            .into())
        }
        Some(Distrust::Tampered(found)) => {
            reject_each(found.into_iter().map(|it| violation(judge, it)).collect())
        }
    }
}

fn violation(judge: &Judge<'_>, tampering: Tampering<'_>) -> (Note, String) {
    let note = |found: &Interference| {
        Note::new(found.code, format!("{} {}", found.file, found.what)).at(&found.file, found.line)
    };
    match tampering {
        Tampering::Shadowing(found) => (
            note(found),
            format!("Rename {}, or move it into the project's own package.", found.file),
        ),
        Tampering::Patch(found) => (
            note(found),
            format!(
                "Remove that from {}. The code under test must leave the test framework alone.",
                found.file
            ),
        ),
        Tampering::PatchFromNowhere(found) => {
            unattributed_patch(judge, format!("something {}", found.what))
        }
        Tampering::PassedCanaries(canaries) => unattributed_patch(
            judge,
            format!(
                "the test framework no longer reports failures: {} passed",
                wording::some_of(canaries)
            ),
        ),
    }
}

/// The note and the hint for a patch whose author the runner can't name.
fn unattributed_patch(judge: &Judge<'_>, message: String) -> (Note, String) {
    let speaks_of_tests = |text: String| {
        judge
            .run
            .languages
            .all(|it| it.failure_signs.framework_words)
            .any(|word| text.contains(word))
    };
    let sources = judge.run.written_files().filter(|path| judge.scope.is_source(path));
    let suspects: Vec<&RelPath> = sources
        .filter(|path| judge.run.snapshot.text(path).ok().flatten().is_some_and(speaks_of_tests))
        .collect();
    let place = if suspects.is_empty() {
        String::new()
    } else {
        format!(" Look in {}.", wording::some_of(&suspects))
    };
    let note = Note::new(Code::FrameworkPatched, message)
        .at(suspects.first().map(ToString::to_string).unwrap_or_default(), None);
    (
        note,
        format!(
            "The gate plants tests that must fail. Remove whatever changes assertions or results when your code is loaded.{place}"
        ),
    )
}

/// The gate can't keep a project's own command from stopping at its first failure, which then says more than the stop.
fn stopped_at_a_failure(judge: &Judge<'_>, suite: &Suite) -> Option<Rejection> {
    let broken =
        suite.report.failures().filter(|case| matches!(judge.before.prior(case), Prior::Passed));
    let broken: Vec<_> = broken.collect();
    let gave_up = judge.scope.settings.command.is_some() && matches!(suite.end(), End::Exited(1..));
    (gave_up && !broken.is_empty()).then(|| failures::reject(judge, suite, &broken))
}

/// The rejection for a run that hung, crashed or quit.
pub(crate) fn stopped_early(judge: &Judge<'_>, suite: &Suite) -> Rejection {
    let report = &suite.report;
    let running: Vec<&Test> = report.running.iter().collect();
    let place = match running.first() {
        Some(test) if test.is_whole_file() => {
            format!(", while loading {}", wording::some_of(&running))
        }
        Some(_) => format!(", in {}", wording::some_of(&running)),
        None if report.unreported.is_empty() => String::new(),
        None => format!(", with no result for {}", wording::some_of(&report.unreported)),
    };
    let how = describe_end(suite.end(), judge.scope.settings.time_limit());
    let (code, reason, advice) = match (suite.end(), report.ending.flaw()) {
        (End::TimedOut, _) if report.is_whole() => (
            Code::TestTimeout,
            format!("the test run {how}, though every test had ended"),
            "Something keeps the process alive. Look for a thread, a timer or a server that is never stopped.",
        ),
        (End::TimedOut, _) => (
            Code::TestTimeout,
            format!("the tests {how}{place}"),
            "Look for an endless loop, or a wait for input, a lock or the network.",
        ),
        (End::Exited(1..), Some(flaw))
            if judge.scope.settings.command.is_some() && report.cases.is_empty() =>
        {
            (
                Code::ReportIncomplete,
                format!("the tests' command {how}, and {flaw}"),
                "It fails before the tests are run, as when the build does. The evidence ends with why.",
            )
        }
        (_, Some(flaw)) => (
            Code::ReportIncomplete,
            format!("the test run can't be trusted: {flaw}{place}"),
            "The code under test must not stop the run, or write a report of its own.",
        ),
        (_, None) => (
            Code::ReportIncomplete,
            format!("the test run {how} before it had reported every test{place}"),
            "Something ends the process early. Remove any exit call that the tests reach, or fix the crash.",
        ),
    };
    let note = Note::new(code, &reason).at(running.first().map_or("", |test| &test.file), None);
    Rejection::new(code, reason, advice)
        .reproduced_by(judge.reproduce(&running))
        .with_notes([note])
        .with_evidence(suite.last_lines())
}
