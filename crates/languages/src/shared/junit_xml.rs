//! Reads the JUnit XML that a run of the tests has written.

use super::failure_text;
use gate_ecosystem::{Request, text_of};
use gate_sandbox::{Finished, MAX_REPORT_BYTES};
use gate_snapshot::{RelPath, Tree};
use gate_verdict::report::{Case, Failure, Frame, Outcome, Report, Skip, Test};
use gate_verdict::{Checked, Ending, FailureKind, wording};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use std::fs;

/// The reports that lie in the workspace before the run. They are taken away, so that touching one can't pass it off as new.
pub(crate) fn old_reports(
    request: &Request<'_>,
    is_report: impl Fn(&RelPath) -> bool,
) -> Vec<RelPath> {
    let (tree, baseline) = (request.tree(), &request.project.task_spec.baseline);
    let delivered = tree.manifest().paths().filter(|path| {
        is_report(path)
            && !request.scope.is_locked(path)
            && !request.tree_view.reverted.contains(path)
            && text_of(tree, path).contains("<testcase")
    });
    let ignored = baseline.ignored().paths().filter(|path| {
        is_report(path)
            && fs::read_to_string(baseline.location(path))
                .is_ok_and(|text| text.contains("<testcase"))
    });
    delivered.chain(ignored).cloned().collect()
}

/// All the reports that the run itself wrote, as one. `None` when it wrote none.
pub(crate) fn written_reports(
    request: &Request<'_>,
    finished: &Finished,
    is_report: impl Fn(&RelPath) -> bool,
) -> Checked<Option<Report>> {
    let mut written = request.project.written_by(finished)?;
    written.retain(|(path, _)| is_report(path));
    written.sort();
    let (mut cases, mut ending, mut room) = (Vec::new(), None, MAX_REPORT_BYTES as u64);
    for (path, file) in written {
        let Some(found) = file.symlink_metadata().ok().filter(fs::Metadata::is_file) else {
            continue;
        };
        let Some(left) = room.checked_sub(found.len()) else {
            return Ok(Some(Report::too_large()));
        };
        let text = String::from_utf8_lossy(&fs::read(file)?).into_owned();
        if !text.contains("<testsuite") {
            continue;
        }
        room = left;
        let relative = |file: &str| {
            let in_the_suite =
                request.scope.folder().resolve(file).filter(|it| request.has_file(it));
            in_the_suite.or_else(|| request.project.relative(file))
        };
        match read(&text, &relative, &|line| request.frame_in(line), &mut cases) {
            Ok(()) => ending = ending.or(Some(Ending::Whole)),
            Err(cause) => ending = Some(Ending::Flawed(format!("{path} is not whole: {cause}"))),
        }
    }
    Ok(ending.map(|ending| Report { cases, ending, ..Report::default() }))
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
                        let printed = details.take().unwrap_or_default();
                        // CTest has nothing else to say of a failure.
                        if ["", "Failed"].contains(&&*failure.message) {
                            failure.message = wording::clip(&failure_text::summary(&printed), 4000);
                            failure.frames =
                                failure.message.lines().filter_map(frame_in).take(20).collect();
                        }
                        failure.context += &wording::clip(printed.trim(), 4000);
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
