//! Any command that prints TAP, such as ava, tape, node-tap and bats.

mod stream;
mod titles;

use super::own_command::Results;
use crate::shared::failure_text;
use gate_contract::Runner;
use gate_ecosystem::{Parsed, Request};
use gate_exec::{EVIDENCE_LINES, Plan};
use gate_sandbox::{End, Finished, ReportChannel};
use gate_snapshot::RelPath;
use gate_verdict::report::{Case, Failure, Outcome, Report, Skip, Test};
use gate_verdict::{Checked, Ending, FailureKind, wording};
use regex::Regex;
use std::sync::LazyLock;
use stream::{Directive, Level, Point};
use titles::Titles;

/// Stands for a title that no file spells out. It was built from parameters, which are no part of a test's identity.
const BUILT_TITLE: &str = "…";
/// Keys of the diagnostics that a hint has no use for, or has as frames.
const UNQUOTED_KEYS: &str = "--- +++ @@ at: stack: source: duration_ms: type: location: failureType: name: compare: \
    stdio: cwd: externalID: command: args: env: signal:";
const LONGEST_MESSAGE: usize = 4000;
const OUTSIDE_THE_TESTS: &str = "an error outside the tests";

/// How ava describes such an error.
static STRAY_ERROR: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^\w*Error\b.*: ").unwrap());

pub(super) struct Tap;

impl Results for Tap {
    const RUNNER: Runner = Runner::Tap;

    fn prepare(&self, _request: &Request<'_>, plan: &mut Plan) {
        (plan.report, plan.logs_through_its_report) = (ReportChannel::StandardOutput, true);
        // Otherwise a missing snapshot is written, and its test passes.
        plan.set_unless_given("CI", "true");
    }

    fn parse(&self, request: &Request<'_>, finished: &Finished) -> Checked<Parsed> {
        let Some(printed) = &finished.report else { return Ok(Report::too_large().into()) };
        let mut log = String::from_utf8_lossy(printed).into_owned();
        let stream = stream::parse(&log);
        let mut reader =
            Reader { request, titles: Titles::of(request), cases: Vec::new(), flaw: None };
        reader.read(&stream.top, &Group::default());
        let Reader { mut cases, flaw, .. } = reader;
        explain_crashes(request, &mut cases, &finished.output.last_lines(usize::MAX));
        let ending = match (stream.bailed_out, stream.top.planned_and_run()) {
            (Some(reason), _) => {
                Ending::Flawed(format!("it bailed out: {}", wording::first_line(&reason)))
            }
            (None, None) if cases.is_empty() => {
                let flaw = "it printed no TAP on its standard output".to_owned();
                Ending::of(false, finished.end == End::Exited(0), Some(flaw))
            }
            (None, Some((planned, run))) if run > planned => Ending::Flawed(format!(
                "it planned {}, and printed {run}",
                wording::count(planned, "result")
            )),
            (None, _) => Ending::of(stream.top.is_complete(), false, flaw),
        };
        // Why a run has failed outside its tests is on standard error, and evidence is taken from the log's end.
        if ending != Ending::Whole || cases.iter().all(|case| case.failure().is_none()) {
            log += &finished.output.last_lines(EVIDENCE_LINES);
        }
        Ok(Parsed { log, ..Report { cases, ending, ..Report::default() }.into() })
    }
}

/// node-tap says only how a file's process has ended, and lets that print its own error.
fn explain_crashes(request: &Request<'_>, cases: &mut [Case], standard_error: &str) {
    for case in cases.iter_mut().filter(|case| case.test.is_whole_file()) {
        if let Outcome::Failed(failure) = &mut case.outcome
            && failure.message.starts_with("exitCode")
            && !standard_error.is_empty()
        {
            failure.message = failure_text::summary(standard_error);
            failure.frames = failure_text::frames_in(request, &failure.message);
        }
    }
}

/// The test or the subtest that points belong to.
#[derive(Clone, Default)]
struct Group {
    file: RelPath,
    printed: Vec<String>,
    identity: Vec<String>,
}

struct Reader<'a> {
    request: &'a Request<'a>,
    titles: Titles,
    cases: Vec<Case>,
    flaw: Option<String>,
}

impl Reader<'_> {
    fn read(&mut self, level: &Level, around: &Group) {
        let mut headed = around.clone();
        for point in &level.points {
            if let Some(heading) = &point.heading {
                if point.starts_a_test {
                    headed = self.enter(around, heading);
                }
                self.add(&headed, Some(&point.description), point);
            } else if !point.subtests.points.is_empty() {
                self.read_subtests(point, around);
            } else if point.is_announced || around.printed.is_empty() && around.file.is_root() {
                let group = self.enter(around, &point.description);
                self.add_test(&group, point);
            } else {
                self.add(around, Some(&point.description), point);
            }
        }
    }

    fn read_subtests(&mut self, point: &Point, around: &Group) {
        let (group, first) = (self.enter(around, &point.description), self.cases.len());
        if point.directive.is_none() {
            self.read(&point.subtests, &group);
        }
        let is_explained = self.cases[first..].iter().any(|case| case.failure().is_some());
        if point.directive.is_some() || !point.is_ok && !is_explained {
            self.add_test(&group, point);
        } else if point.is_ok && !point.subtests.is_complete() {
            self.flaw =
                Some(format!("the subtests of {} don't match their plan", point.description));
        }
    }

    fn enter(&mut self, around: &Group, title: &str) -> Group {
        let mut group = around.clone();
        let (mut title, mut is_spelled_out) =
            (title, self.titles.is_spelled_out(title, &around.file));
        if around.file.is_root() && around.printed.is_empty() {
            if let Some(file) = self.test_file(title) {
                return Group { file, ..group };
            }
            if let Some((file, own_title)) = self.titles.locate(title) {
                (group.file, title, is_spelled_out) = (file, own_title, true);
            }
        }
        group.printed.push(title.to_owned());
        group
            .identity
            .push(if is_spelled_out && !title.is_empty() { title } else { BUILT_TITLE }.to_owned());
        group
    }

    fn test_file(&self, typed: &str) -> Option<RelPath> {
        self.request.scope.folder().resolve(typed).filter(|path| self.titles.is_a_test_file(path))
    }

    /// A failure that is no test's, and names a test file, is that file's: it has crashed or did not load.
    fn add_test(&mut self, group: &Group, point: &Point) {
        let is_no_tests = group.file.is_root() && !point.is_ok;
        let mut crashed = None;
        if group.printed.is_empty() {
            crashed = Some(group.file.clone());
        } else if is_no_tests {
            crashed = point.description.split(' ').find_map(|word| self.test_file(word));
        }
        let (file, outcome) = match (crashed, self.outcome(point, None)) {
            (Some(file), outcome @ (Outcome::Failed(_) | Outcome::Skipped(_))) => (file, outcome),
            (None, Outcome::Failed(failure))
                if is_no_tests && STRAY_ERROR.is_match(&point.description) =>
            {
                let test = Test { file: String::new(), name: OUTSIDE_THE_TESTS.to_owned() };
                let outcome =
                    Outcome::Failed(Failure { kind: FailureKind::DoesNotLoad, ..failure });
                return self.cases.push(Case { id: test.name.clone(), test, outcome });
            }
            _ => return self.add(group, None, point),
        };
        // ava gives the error first, and then the file that it has ended.
        let error = self.cases.pop_if(|case| case.test.name == OUTSIDE_THE_TESTS);
        if !self.cases.iter().any(|case| case.test == Test::whole_file(&file)) {
            self.cases.push(Case::whole_file(file, error.map_or(outcome, |case| case.outcome)));
        }
    }

    /// An assertion is a case of its test with no id of its own, since some are printed only when they fail.
    fn add(&mut self, group: &Group, assertion: Option<&String>, point: &Point) {
        let file = if group.file.is_root() { String::new() } else { group.file.to_string() };
        let joined = |titles: &[String]| {
            if titles.is_empty() { BUILT_TITLE.to_owned() } else { titles.join(" > ") }
        };
        self.cases.push(Case {
            id: Test { file: file.clone(), name: joined(&group.printed) }.to_string(),
            test: Test { file, name: joined(&group.identity) },
            outcome: self.outcome(point, assertion),
        });
    }

    fn outcome(&self, point: &Point, assertion: Option<&String>) -> Outcome {
        let skipped = |reason: String| Outcome::Skipped(Skip { reason, ..Skip::default() });
        match (&point.directive, point.is_ok) {
            (Some(Directive::Skip(reason)), true) => skipped(reason.clone()),
            (Some(Directive::Todo(_)), true) => Outcome::Xpassed,
            (Some(Directive::Todo(reason)), false) => {
                skipped(format!("todo {reason}").trim_end().to_owned())
            }
            (None, true) => Outcome::Passed,
            (_, false) => {
                let details = quotable(&point.diagnostics);
                let lines =
                    assertion.map(String::as_str).into_iter().chain(details).collect::<Vec<_>>();
                let message = if lines.is_empty() {
                    point.description.clone()
                } else {
                    with_headline(&lines)
                };
                let frames = failure_text::frames_in(self.request, &point.diagnostics);
                Outcome::Failed(Failure {
                    context: wording::clip(&point.diagnostics, LONGEST_MESSAGE),
                    ..Failure::new(
                        FailureKind::other("failure"),
                        wording::clip(&message, LONGEST_MESSAGE),
                        frames,
                    )
                })
            }
        }
    }
}

/// The lines of the diagnostics without those keys and their values, and without the place that bats gives.
fn quotable(diagnostics: &str) -> Vec<&str> {
    let (mut kept, mut dropped_indent) = (Vec::new(), None);
    for line in diagnostics.lines().filter(|line| !line.trim().is_empty()) {
        let content = line.trim_start();
        let indent = line.len() - content.len();
        if dropped_indent.is_some_and(|dropped| indent > dropped) {
            continue;
        }
        let is_dropped = UNQUOTED_KEYS.split_whitespace().any(|key| content.starts_with(key));
        dropped_indent = (is_dropped && content.contains(':')).then_some(indent);
        let is_a_place = content.contains("in test file ") || content.contains("from function `");
        if !is_dropped && !is_a_place {
            kept.push(content.trim_end());
        }
    }
    kept
}

/// A hint quotes one line, and the values are mostly in the next few.
fn with_headline(lines: &[&str]) -> String {
    let (first, rest) = lines.split_at(lines.len().min(6));
    let words = first.iter().flat_map(|line| line.split_whitespace());
    let headline =
        words.filter(|word| !["|-", ">-", "|"].contains(word)).collect::<Vec<_>>().join(" ");
    [&*headline].into_iter().chain(rest.iter().copied()).collect::<Vec<_>>().join("\n")
}
