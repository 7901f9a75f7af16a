//! Any command that writes JUnit XML. Only a report that the run itself wrote is read.

use super::cargo::Cargo;
use super::{InlineReview, RUNNERS, Steering, TestRunner, text_of};
use crate::executor::written_paths;
use crate::outcome::Checked;
use crate::run::Run;
use crate::test_layer::scope::TestScope;
use crate::test_layer::suite::Request;
use crate::wording;
use gate_contract::Runner;
use gate_sandbox::{Finished, Layer, MAX_REPORT_BYTES};
use gate_snapshot::{RelPath, Tree};
use gate_verdict::FailureKind;
use gate_verdict::report::{Case, Failure, Frame, Outcome, Report, Skip, Test};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use std::fs;

pub(super) struct Junit;

impl TestRunner for Junit {
    fn is_used_by(&self, _tree: &dyn Tree) -> bool {
        false
    }

    fn is_test_file(&self, path: &RelPath) -> bool {
        let stem = path.as_path().file_stem().unwrap_or_default().to_string_lossy();
        let has_word =
            stem.split(['_', '-', '.']).any(|word| matches!(word, "test" | "tests" | "spec"));
        path.extension() != "xml" && (has_word || stem.ends_with("Test") || stem.ends_with("Tests"))
    }

    /// Nothing is known of the language, so anything among the tests may be one.
    fn looks_like_tests(&self, _tree: &dyn Tree, _path: &RelPath) -> bool {
        true
    }

    /// The command may be any of the runners that the gate knows.
    fn steering(&self, path: &RelPath) -> Option<Steering> {
        // Of those that share `package.json`, jest reads the most of it.
        let others =
            RUNNERS.iter().filter(|(name, _)| !matches!(name, Runner::Junit | Runner::Node));
        others.filter_map(|(_, runner)| runner.steering(path)).next()
    }

    fn has_inline_tests(&self, tree: &dyn Tree, path: &RelPath) -> bool {
        Cargo.has_inline_tests(tree, path)
    }

    fn review_inline_tests(&self, run: &Run<'_>, scope: &TestScope<'_>) -> Checked<InlineReview> {
        Cargo.review_inline_tests(run, scope)
    }

    fn run(&self, request: &Request<'_>) -> Checked<(Finished, Report)> {
        let (settings, executor) = (request.scope.settings, request.executor);
        let is_report = |path: &RelPath| {
            settings
                .report
                .as_ref()
                .map_or(path.extension() == "xml", |pattern| pattern.matches(path.as_path()))
        };
        let command = self.command_by_hand(request.scope, &[]);
        let mut job = request.job(["/bin/sh", "-c", &command])?;
        job.environment.insert(
            "GATE_JUNIT".into(),
            executor.task_spec.workspace.join("gate-junit.xml").into(),
        );

        // An old report is taken away, so that touching it can't pass it off as new.
        let baseline = &executor.task_spec.baseline;
        let is_old = |tree: &dyn Tree, path: &RelPath| {
            is_report(path)
                && !request.scope.is_locked(path)
                && !request.tree_view.reverted.contains(path)
                && text_of(tree, path).contains("<testcase")
        };
        let delivered =
            request.tree().manifest().paths().filter(|path| is_old(request.tree(), path));
        let old = delivered.chain(baseline.ignored().paths().filter(|path| {
            is_report(path)
                && fs::read_to_string(baseline.location(path))
                    .is_ok_and(|text| text.contains("<testcase"))
        }));
        job.view.stacks[0]
            .layers
            .push(Layer::Without(old.map(|path| path.as_path().to_owned()).collect()));

        let finished = request.execute(&job)?;
        executor.check_command(&command, &finished)?;
        let mut written = written_paths(&finished)?;
        written.retain(|path| is_report(path) || path.as_bytes() == b"gate-junit.xml");
        written.sort();
        let mut report = Report::default();
        let mut room = MAX_REPORT_BYTES as u64;
        for path in written {
            let file = finished.writes[0].location(path.as_path());
            let Some(size) =
                file.symlink_metadata().ok().filter(fs::Metadata::is_file).map(|found| found.len())
            else {
                continue;
            };
            let Some(left) = room.checked_sub(size) else {
                return Ok((finished, Report::too_large()));
            };
            let text = String::from_utf8_lossy(&fs::read(file)?).into_owned();
            if text.contains("<testsuite") {
                (room, report.whole) = (left, true);
                if let Err(cause) = read(
                    &text,
                    &|file| executor.relative(file),
                    &|line| request.frame_in(line),
                    &mut report.cases,
                ) {
                    report.flaw = Some(format!("{path} is not whole: {cause}"));
                }
            }
        }
        if !report.whole {
            report.flaw =
                Some("it wrote no JUnit report, to $GATE_JUNIT or into the workspace".to_owned());
            report.refused = finished.end == gate_sandbox::End::Exited(0);
        }
        report.whole &= report.flaw.is_none();
        Ok((finished, report))
    }

    fn command_by_hand(&self, scope: &TestScope<'_>, _tests: &[&Test]) -> String {
        scope.settings.junit_command()
    }
}

/// Counts every `<testcase>` at any depth. The totals in the headers are never trusted.
fn read(
    text: &str,
    relative: &dyn Fn(&str) -> Option<RelPath>,
    frame_in: &dyn Fn(&str) -> Option<Frame>,
    cases: &mut Vec<Case>,
) -> Result<(), String> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let (mut depth, mut open, mut suites, mut details) =
        (0, Vec::<Case>::new(), Vec::new(), None::<String>);
    loop {
        match reader.read_event().map_err(|error| error.to_string())? {
            Event::Start(element) => {
                depth += 1;
                let message = || attribute(&element, "message");
                match (element.local_name().as_ref(), open.last_mut()) {
                    ("testsuite", _) => suites.push(attribute(&element, "name")),
                    ("testcase", _) => open.push(new_case(
                        relative,
                        &element,
                        suites.last().map_or("", String::as_str),
                    )),
                    ("failure" | "error", Some(case)) => {
                        let is_a_file = [".js", ".mjs", ".cjs", ".ts", "initializationError"]
                            .iter()
                            .any(|end| case.test.name.ends_with(end));
                        let kind = match element.local_name().as_ref() {
                            _ if is_a_file || message() == "collection failure" => {
                                FailureKind::DoesNotLoad
                            }
                            "failure" => FailureKind::other("failure"),
                            _ => FailureKind::other("error"),
                        };
                        case.outcome = Outcome::Failed(Failure::new(kind, message(), Vec::new()));
                        details = Some(String::new());
                    }
                    ("system-out" | "system-err", Some(case)) if case.failure().is_some() => {
                        details = Some(String::new())
                    }
                    ("skipped", Some(case)) if case.passed() => {
                        case.outcome =
                            Outcome::Skipped(Skip { reason: message(), ..Skip::default() })
                    }
                    _ => {}
                }
            }
            Event::Text(part) => {
                details.iter_mut().for_each(|details| *details += &part.xml10_content())
            }
            Event::CData(part) => {
                details.iter_mut().for_each(|details| *details += &part.xml10_content())
            }
            Event::GeneralRef(entity) => {
                let written = format!("&{};", entity.xml10_content());
                details.iter_mut().for_each(|details| {
                    *details += &quick_xml::escape::unescape(&written).unwrap_or_default()
                });
            }
            Event::End(element) => {
                depth -= 1;
                match (element.local_name().as_ref(), open.last_mut().map(|case| &mut case.outcome))
                {
                    ("testsuite", _) => drop(suites.pop()),
                    ("testcase", _) => cases.extend(open.pop()),
                    ("failure" | "error", Some(Outcome::Failed(failure))) => {
                        let details = details.take().unwrap_or_default();
                        failure.frames =
                            details.lines().filter_map(frame_in).take(20).collect::<Vec<Frame>>();
                        failure.message =
                            wording::clip(format!("{}\n{details}", failure.message).trim(), 4000);
                        // Java puts the cause below a long stack.
                        failure.context.extend(
                            details
                                .split_inclusive('\n')
                                .filter(|line| line.starts_with("Caused by")),
                        );
                    }
                    ("system-out" | "system-err", Some(Outcome::Failed(failure))) => {
                        let printed =
                            wording::clip(details.take().unwrap_or_default().trim(), 4000);
                        // CTest has nothing else to say of a failure.
                        if failure.message.is_empty() {
                            failure.frames =
                                printed.lines().filter_map(frame_in).take(20).collect();
                            failure.message = printed;
                        } else {
                            failure.context += &printed;
                        }
                    }
                    _ => {}
                }
            }
            Event::Eof if depth == 0 => return Ok(()),
            Event::Eof => return Err("it ends in the middle".to_owned()),
            _ => {}
        }
    }
}

fn new_case(
    relative: &dyn Fn(&str) -> Option<RelPath>,
    element: &BytesStart<'_>,
    suite: &str,
) -> Case {
    let file = relative(&attribute(element, "file")).unwrap_or_default().to_string();
    let group = Some(attribute(element, "classname"))
        .filter(|class| !class.is_empty())
        .unwrap_or_else(|| suite.to_owned());
    let name = attribute(element, "name");
    let qualified = |name: &str| {
        [&group, name].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("::")
    };
    // Never empty, which would stand for a whole file.
    let identity = Some(qualified(name.split(['[', '(']).next().unwrap_or_default().trim_end()))
        .filter(|name| !name.is_empty());
    let is_off = matches!(attribute(element, "status").as_str(), "notrun" | "disabled" | "skipped");
    Case {
        id: Test { file: file.clone(), name: qualified(&name) }.to_string(),
        test: Test { file, name: identity.unwrap_or_else(|| "…".to_owned()) },
        outcome: if is_off { Outcome::Skipped(Skip::default()) } else { Outcome::Passed },
    }
}

fn attribute(element: &BytesStart<'_>, name: &str) -> String {
    let value = element.try_get_attribute(name).ok().flatten();
    value
        .and_then(|value| Some(value.normalized_value(XmlVersion::Implicit1_0).ok()?.into_owned()))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn cases_in(text: &str) -> Result<Vec<Case>, String> {
        let mut cases = Vec::new();
        read(text, &|_| None, &|_| None, &mut cases).map(|()| cases)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn text_never_changes_an_outcome_and_a_cut_report_is_refused(
            written in prop::collection::vec(("[a-z<>&\"'/ é]{1,20}", prop::sample::select(&["system-out", "failure", "error", "skipped"][..])), 1..8),
            cut: prop::sample::Index,
        ) {
            let case = |(text, tag): &(String, &str)| format!("<testcase name='{0}'><{tag} message='{0}'>{0}</{tag}></testcase>", quick_xml::escape::escape(text.as_str()));
            let text = format!("<testsuite failures='0'>{}</testsuite>", written.iter().map(case).collect::<String>());
            let found: Vec<_> = cases_in(&text).unwrap().iter().map(|case| (case.passed(), case.skip().is_some())).collect();
            assert_eq!(found, written.iter().map(|(_, tag)| (*tag == "system-out", *tag == "skipped")).collect::<Vec<_>>());
            assert!(cases_in(&text[..text.floor_char_boundary(1 + cut.index(text.len() - 1))]).is_err());
        }
    }
}
