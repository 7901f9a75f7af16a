//! Words the rejection for tests that failed or did not load.

use super::judge::Judge;
use crate::rules::Prior;
use crate::test_layer::suite::Suite;
use gate_ecosystem::Scope;
use gate_verdict::report::{Case, Failure, Frame, Test};
use gate_verdict::{Code, FailureKind, Note, Rejection, wording};

const MOST_QUOTED_FAILURES: usize = 10;
const MOST_QUOTED_LINES: usize = 15;

/// `failed` is not empty.
pub(crate) fn reject(judge: &Judge<'_>, suite: &Suite, failed: &[&Case]) -> Rejection {
    let mut failed: Vec<(&Case, &Failure)> =
        failed.iter().filter_map(|case| Some((*case, case.failure()?))).collect();
    failed.sort_by_key(|(case, _)| !case.test.is_whole_file());
    let (unloaded, tests): (Vec<&Case>, Vec<&Case>) =
        failed.iter().map(|(case, _)| *case).partition(|case| case.test.is_whole_file());
    let total = suite.report.cases.iter().filter(|case| !case.test.is_whole_file()).count();
    let ids = |cases: &[&Case]| wording::some_of(cases.iter().map(|case| &case.id));
    let reasons = [
        (!unloaded.is_empty()).then(|| {
            format!("{} failed to load: {}", wording::count(unloaded.len(), "file"), ids(&unloaded))
        }),
        (!tests.is_empty()).then(|| {
            format!("{} of {} failed: {}", tests.len(), wording::count(total, "test"), ids(&tests))
        }),
    ];
    let reason = reasons.into_iter().flatten().collect::<Vec<_>>().join("; ");

    let mut to_run: Vec<&Test> = failed.iter().map(|(case, _)| &case.test).collect();
    to_run.dedup();
    let (first, failure) = failed[0];
    let notes = failed.iter().map(|(case, failure)| {
        let place = place(judge, case, failure);
        let subject = if case.test.is_whole_file() {
            format!("loading {}", case.id)
        } else {
            case.id.clone()
        };
        Note::new(code_of(case), format!("{subject}: {}", wording::first_line(&failure.message)))
            .at(&place.file, place.line)
    });
    let quoted =
        failed.iter().take(MOST_QUOTED_FAILURES).map(|(case, failure)| quote(judge, case, failure));
    let culprit = culprit(judge, failure);
    let rejection = Rejection::new(code_of(first), reason, advice(judge, first, failure))
        .reproduced_by(judge.reproduce(&to_run))
        .with_notes(notes)
        .with_evidence(quoted.collect::<Vec<_>>().join("\n\n"));
    Rejection { culprit, ..rejection }
}

/// The file to look at first.
pub(super) fn culprit(judge: &Judge<'_>, failure: &Failure) -> Option<String> {
    if let Some(frame) = origin(judge, failure) {
        return Some(frame.file.clone());
    }
    let changed: Vec<_> =
        judge.run.written_files().filter(|path| judge.scope.is_source(path)).collect();
    match changed[..] {
        [only] => Some(only.to_string()),
        _ => changed
            .iter()
            .find(|path| judge.run.task_spec.names_as_artifact(path))
            .map(ToString::to_string),
    }
}

fn advice(judge: &Judge<'_>, case: &Case, failure: &Failure) -> String {
    let cause = wording::first_line(&failure.message);
    let cause = cause.trim_end_matches('.');
    let origin =
        origin(judge, failure).map(|frame| format!(", raised at {frame}")).unwrap_or_default();
    let path = case.test.path();
    let is_new_in_its_file = judge.run.snapshot.changes().contains_key(&path)
        && judge.baseline.report.is_whole()
        && matches!(judge.before.prior(case), Prior::Unknown);
    let environment = judge.run.executor.environment_in_use();
    let withholds = environment.is_some_and(|environment| {
        environment.installations.iter().any(|folder| !folder.new_plugins.is_empty())
    });
    let lacks_module = judge.run.languages.says_a_module_is_missing(&failure.message);
    let for_want_of_something = match judge.before.prior(case) {
        Prior::Passed => None,
        _ => judge.diagnosis.of(case),
    };
    let for_want_of_something = for_want_of_something.map(|(missing, _)| {
        let (name, remedy) = (missing.name(), missing.remedy(judge.run.task_spec));
        format!(
            "It may fail for want of {name}. If that is no part of the task, dispute the task, and say: {remedy}"
        )
    });
    let remedy = if withholds && cause.contains("fixture") && !judge.run.is_added(&path) {
        "If a plugin that you installed supplies that, dispute the task: one that the baseline doesn't name is not loaded."
    } else if judge.run.task_spec.contract.environment.is_some() && lacks_module {
        "Write that module, or declare its package in the lock files. The gate installs from those alone."
    } else if judge.run.task_spec.is_remote && lacks_module {
        "Write that module. If it is a package, dispute the task: packages don't travel, so the contract needs [environment]."
    } else if failure.kind == FailureKind::MissingModule {
        "Write that module, or install its package in the project's environment."
    } else if failure.kind == FailureKind::DoesNotCompile {
        "Change the code so that it and its tests compile."
    } else if judge.run.is_added(&path) || is_new_in_its_file {
        "You added this test, and it must pass too."
    } else if let Some(remedy) = &for_want_of_something {
        remedy
    } else if matches!(judge.before.prior(case), Prior::Passed) {
        "It passed before your change."
    } else if matches!(judge.before.prior(case), Prior::Unloaded)
        && judge.scope.settings.must_pass.is_some()
        && !case.test.is_whole_file()
    {
        "Its file did not load at the baseline, so it can't count as an old failure. Change the code or, if it is one, dispute the task: it belongs in `tests.known_failures`."
    } else if judge.scope.is_locked(&path) {
        "Change the code; the tests are locked."
    } else {
        "Change the code so that it passes."
    };
    if case.test.is_whole_file() {
        return format!("{} can't load: {cause}{origin}. {remedy}", case.id);
    }
    let name = if case.test.file.is_empty() { &case.id } else { &case.test.name };
    let place = place(judge, case, failure);
    let at = if place.file.is_empty() { String::new() } else { format!(" at {place}") };
    let cause = if cause.is_empty() { String::new() } else { format!(": {cause}") };
    format!("{name} fails{at}{cause}{origin}. {remedy}")
}

/// Where it went wrong: the test's own line or, for a file that can't load, the innermost one.
fn place(judge: &Judge<'_>, case: &Case, failure: &Failure) -> Frame {
    let own = if case.test.is_whole_file() {
        None
    } else if case.test.file.is_empty() {
        failure.frames.iter().find(|frame| !judge.scope.is_source(&frame.path()))
    } else {
        failure.frames.iter().rfind(|frame| frame.file == case.test.file)
    };
    match own.or(failure.frames.last()) {
        Some(frame) => frame.clone(),
        None => Frame { file: case.test.file.clone(), line: None },
    }
}

/// The innermost line of the code under test on the way to the error.
pub(super) fn origin<'f>(judge: &Judge<'_>, failure: &'f Failure) -> Option<&'f Frame> {
    failure.frames.iter().rev().find(|frame| judge.scope.is_source(&frame.path()))
}

fn quote(judge: &Judge<'_>, case: &Case, failure: &Failure) -> String {
    let lines: Vec<String> = failure
        .message
        .trim()
        .lines()
        .take(MOST_QUOTED_LINES)
        .map(|line| wording::clip(line, 300))
        .collect();
    let origin = match origin(judge, failure) {
        Some(frame) if !case.test.is_whole_file() => format!("\n  raised at {frame}"),
        _ => String::new(),
    };
    let place = place(judge, case, failure);
    let place = if place.file.is_empty() { String::new() } else { format!("{place}: ") };
    format!("{place}{}{origin}\n  in {}", lines.join("\n  "), wording::clip(&case.id, 300))
}

fn code_of(case: &Case) -> Code {
    if case.test.is_whole_file() { Code::TestLoadError } else { Code::TestFailed }
}
