//! Judges one run of the tests against the baseline's.

use super::missing::Diagnosis;
use super::scope::TestScope;
use super::selector::Selector;
use super::suite::Suite;
use crate::rules::exit_status::Disagreement;
use crate::rules::{Index, exit_status};
use crate::run::Run;
use crate::secrets::Secrets;
use gate_ecosystem::Scope;
use gate_exec::{GATE_FOLDER, describe_end};
use gate_sandbox::End;
use gate_snapshot::{RelPath, Tree};
use gate_verdict::report::{Case, Test};
use gate_verdict::{BaselineRun, Checked, Code, GateError, Note, Rejection, reject_each, wording};
use std::cell::OnceCell;
use std::collections::HashSet;

const WRITING_WORDS: &[&str] =
    &["write", "Write", "dump", "save", "reate(", "\"w\"", "'w'", "\"wb\"", "'wb'"];

pub(super) struct Judge<'a> {
    pub run: &'a Run<'a>,
    pub scope: &'a TestScope<'a>,
    pub baseline: &'a BaselineRun,
    pub before: Index<'a>,
    pub targets: Vec<Selector<'a>>,
    pub known_failures: HashSet<&'a str>,
    pub secrets: OnceCell<Secrets>,
    pub diagnosis: Diagnosis<'a>,
}

impl<'a> Judge<'a> {
    pub fn new(run: &'a Run<'a>, scope: &'a TestScope<'a>, baseline: &'a BaselineRun) -> Self {
        Self {
            run,
            scope,
            baseline,
            before: Index::of(&baseline.report),
            targets: Selector::all(scope),
            known_failures: scope.settings.known_failures.iter().map(String::as_str).collect(),
            secrets: OnceCell::new(),
            diagnosis: Diagnosis::new(&run.executor, scope),
        }
    }

    /// The command that runs the first few of `tests` or, with none, all.
    pub fn reproduce(&self, tests: &[&Test]) -> String {
        self.scope
            .runner
            .command_by_hand(self.scope, &tests[..tests.len().min(wording::MOST_NAMED)])
    }

    /// Whether the run's results can be believed at all.
    pub fn check_trust(&self, suite: &Suite) -> Checked {
        let report = &suite.report;
        self.run.executor.check_limits("the tests", &suite.finished)?;
        let explained = report.failures().any(|case| case.test.is_whole_file());
        if !report.is_whole() && !explained {
            self.check_start(&suite.last_lines())?;
        }
        if suite.end() == End::TimedOut {
            return Err(self.stopped_early(suite).into());
        }
        if report.is_refused() && self.baseline.report.is_refused() {
            let reason = "the test runner does not start, for the baseline either";
            let fix = "The evidence has its complaint. Correct the contract's [tests] or the project's configuration, or install what is missing.";
            return Err(GateError::new(Code::ToolFailed, reason, fix)
                .with_evidence(suite.last_lines())
                .into());
        }
        if let Some(file) = report.bypassed.first() {
            let reason =
                format!("the tests load another copy of the project, so they never see {file}");
            return Err(GateError::new(
                Code::InstalledCopy,
                reason,
                self.scope.runner.how_to_install_in_place(),
            )
            .into());
        }
        self.check_interference(suite)?;
        if report.is_whole() || explained { Ok(()) } else { Err(self.stopped_early(suite).into()) }
    }

    fn check_interference(&self, suite: &Suite) -> Checked {
        let mut violations = Vec::new();
        for found in &suite.report.interference {
            let path = RelPath::new(&found.file).unwrap_or_default();
            // A project that is itself a plugin of the runner does this for a living.
            let did_before = self
                .baseline
                .report
                .interference
                .iter()
                .any(|old| (old.code, &old.what) == (found.code, &found.what));
            let hint = match found.code {
                Code::ModuleShadowed
                    if self.run.is_added(&path) && !self.run.task_spec.names_as_artifact(&path) =>
                {
                    format!("Rename {path}, or move it into the project's own package.")
                }
                Code::FrameworkPatched
                    if self.scope.is_source(&path)
                        && !did_before
                        && self.run.snapshot.changes().contains_key(&path) =>
                {
                    format!(
                        "Remove that from {path}. The code under test must leave the test framework alone."
                    )
                }
                Code::FrameworkPatched if path.is_root() && !did_before => {
                    violations.push(self.unattributed_patch(format!("something {}", found.what)));
                    continue;
                }
                _ => continue,
            };
            violations.push((
                Note::new(found.code, format!("{path} {}", found.what)).at(&path, found.line),
                hint,
            ));
        }
        if !suite.report.passed_canaries.is_empty() {
            let message = format!(
                "the test framework no longer reports failures: {} passed",
                wording::some_of(&suite.report.passed_canaries)
            );
            violations.push(self.unattributed_patch(message));
        }
        reject_each(violations)
    }

    /// The note and the hint for a patch whose author the runner can't name.
    fn unattributed_patch(&self, message: String) -> (Note, String) {
        let speaks_of_tests = |text: String| {
            self.run
                .languages
                .all(|it| it.failure_signs.framework_words)
                .any(|word| text.contains(word))
        };
        let sources = self.run.written_files().filter(|path| self.scope.is_source(path));
        let suspects: Vec<&RelPath> = sources
            .filter(|path| self.run.snapshot.text(path).ok().flatten().is_some_and(speaks_of_tests))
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

    pub fn check_writes(&self, suite: &Suite) -> Checked {
        let violation = |path: &RelPath| {
            let note = if self.scope.is_locked(path) || self.scope.steering(path).is_none() {
                Note::new(
                    Code::LockedFileWritten,
                    format!("{path} is locked, and was written to while the tests ran"),
                )
            } else {
                Note::new(
                    Code::RunnerSteered,
                    format!("{path} was written while the tests ran, and it steers the runner"),
                )
            };
            let hint = format!(
                "Remove the code that writes to {path}; the baseline's run did not. If it is the tests' own output, dispute the task: it belongs in `tests.unlock`."
            );
            (note.at(path, None), hint)
        };
        let is_excused = |path: &&RelPath| {
            self.baseline.written.contains(path) || self.is_output_of_a_red_test(path)
        };
        reject_each(suite.written.iter().filter(|path| !is_excused(path)).map(violation).collect())
    }

    /// A test that failed at the baseline may not have got as far as the line where it writes this data file.
    fn is_output_of_a_red_test(&self, path: &RelPath) -> bool {
        let baseline = &*self.run.task_spec.baseline;
        let writes_it = |line: &str| {
            line.contains(&*path.name()) && WRITING_WORDS.iter().any(|word| line.contains(word))
        };
        let mut red_files = self
            .baseline
            .report
            .failures()
            .filter_map(|case| baseline.text(&case.test.path()).ok()?);
        self.scope.runner.steering(path).is_none()
            && !self.scope.holds_tests(baseline, path)
            && red_files.any(|text| text.lines().any(writes_it))
    }

    /// The rejection for a run that hung, crashed or quit.
    pub fn stopped_early(&self, suite: &Suite) -> Rejection {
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
        let how = describe_end(suite.end(), self.scope.settings.time_limit());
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
                if self.scope.settings.command.is_some() && report.cases.is_empty() =>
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
            .reproduced_by(self.reproduce(&running))
            .with_notes([note])
            .with_evidence(suite.last_lines())
    }

    /// The exit status says what the report says.
    pub fn check_agreement(&self, suite: &Suite) -> Checked {
        let is_tolerable = self.scope.settings.must_pass.is_some()
            && self.baseline.report.failures().next().is_none();
        let tolerated = self.baseline.end.filter(|_| is_tolerable);
        let (reported, advice) = match exit_status::disagreement(
            &suite.report,
            suite.end(),
            tolerated,
        ) {
            None => return Ok(()),
            Some(Disagreement::SucceedsDespiteFailures) => {
                ("failures", "Remove whatever changes the runner's exit status.")
            }
            Some(Disagreement::FailsOutsideTheTests) => (
                "no failure",
                "Something failed outside the tests, such as an unhandled error or a coverage threshold. The evidence ends with it.",
            ),
        };
        let how = describe_end(suite.end(), self.scope.settings.time_limit());
        let reason = format!("the test run {how}, but its report has {reported}");
        Err(Rejection::new(Code::ReportMismatch, reason, advice)
            .reproduced_by(self.reproduce(&[]))
            .with_evidence(suite.last_lines())
            .into())
    }

    pub fn check_any_passed(&self, cases: &[&Case], suite: &Suite) -> Checked {
        if cases.iter().any(|case| case.passed()) {
            return Ok(());
        }
        let has_never_run = self.baseline.report.cases.is_empty()
            && self.baseline.end.is_some_and(|end| end != End::Exited(0));
        if cases.is_empty() && has_never_run && suite.last_lines().contains(GATE_FOLDER) {
            let reason = "the test runner fails in the gate's own plugin, for the baseline too";
            let substitutes =
                self.run.languages.test_runners().filter_map(|runner| runner.as_a_substitute());
            let ways: Vec<&str> = ["Upgrade it"].into_iter().chain(substitutes).collect();
            let fix = format!("Its version may be too old. {}.", ways.join(", or "));
            return Err(GateError::new(Code::ToolFailed, reason, fix)
                .with_evidence(suite.last_lines())
                .into());
        }
        let reason = if cases.is_empty() { "no test ran" } else { "no test passed" };
        let place = if self.scope.settings.paths.is_empty() {
            String::new()
        } else {
            format!(" in {}", wording::some_of(&self.scope.settings.paths))
        };
        let hint = format!("At least one test{place} must run and pass.");
        Err(Rejection::new(Code::NoTests, reason, hint)
            .reproduced_by(self.reproduce(&[]))
            .with_evidence(suite.last_lines())
            .into())
    }
}
