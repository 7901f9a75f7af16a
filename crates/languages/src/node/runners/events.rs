//! Reads the events of the JavaScript reporters into a report.

use crate::node::modules::says_a_module_is_missing;
use crate::shared::channel;
use gate_ecosystem::{Request, text_of};
use gate_verdict::report::{Case, Failure, Frame, Interference, Outcome, Report, Skip, Test};
use gate_verdict::{Code, Ending, FailureKind};
use serde::Deserialize;
use std::collections::{BTreeMap, HashMap};

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Event {
    Open,
    Coverage,
    Forged,
    Loading(String),
    Start {
        file: String,
        titles: Vec<String>,
    },
    /// Without titles, it is the file's own.
    Case {
        file: String,
        titles: Vec<String>,
        outcome: Reported,
    },
    Canaries {
        passed: Vec<String>,
        replaced: Vec<String>,
    },
    Done(String),
    End,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Reported {
    Passed,
    Failed { kind: String, message: String, stack: String, context: String },
    Skipped(Skip),
}

impl Event {
    /// Reporters name files from the suite's folder.
    fn with_full_path(mut self, request: &Request<'_>) -> Self {
        if let Self::Loading(file)
        | Self::Done(file)
        | Self::Start { file, .. }
        | Self::Case { file, .. } = &mut self
            && let Some(path) = request.scope.folder().resolve(&*file)
        {
            *file = path.to_string();
        }
        self
    }
}

pub(super) fn read(request: &Request<'_>, stream: Option<&[u8]>) -> Report {
    let (events, mut flaw) = channel::read::<Event>(stream);
    let mut report = Report::default();
    let mut texts: HashMap<String, String> = HashMap::new();
    let mut test = |file: &str, titles: &[String]| {
        let text = texts.entry(file.to_owned()).or_insert_with(|| {
            Some(text_of(request.tests_from, file))
                .filter(|text| !text.is_empty())
                .unwrap_or_else(|| text_of(&*request.project.task_spec.baseline, file))
        });
        Test { file: file.to_owned(), name: identity(titles, text) }
    };
    let (mut running, mut ended, mut began) = (BTreeMap::new(), false, false);
    for event in events {
        match event.with_full_path(request) {
            Event::Open => {}
            Event::Coverage => report.measures_coverage = true,
            Event::Forged => flaw = Some(Report::FORGED.to_owned()),
            Event::Loading(file) => {
                began = true;
                running.insert(file.clone(), test(&file, &[]));
            }
            Event::Start { file, titles } => running
                .get_mut(&file)
                .into_iter()
                .for_each(|current| *current = test(&file, &titles)),
            Event::Done(file) => drop(running.remove(&file)),
            Event::Case { file, titles, outcome } => {
                let id = Test { file: file.clone(), name: titles.join(" > ") }.to_string();
                report.cases.push(Case {
                    test: test(&file, &titles),
                    id,
                    outcome: convert(request, outcome),
                });
            }
            Event::Canaries { passed, replaced } => {
                report.passed_canaries.extend(passed);
                let patch = |name| Interference {
                    code: Code::FrameworkPatched,
                    file: String::new(),
                    line: None,
                    what: format!("replaces {name}"),
                };
                report.interference.extend(replaced.into_iter().map(patch));
            }
            Event::End => ended = true,
        }
    }
    report.passed_canaries.sort();
    report.passed_canaries.dedup();
    report.interference.sort_by(|a, b| a.what.cmp(&b.what));
    report.interference.dedup();
    report.ending = Ending::of(ended && running.is_empty(), !began && !ended, flaw);
    if request.only_list {
        // A listing skips each test.
        for case in report.cases.iter_mut().filter(|case| case.skip().is_some()) {
            case.outcome = Outcome::Passed;
        }
    }
    report.running = running.into_values().collect();
    // A file that the configuration leaves out has no result at all.
    report.searched =
        Some(report.cases.iter().map(|case| Test::whole_file(&case.test.file)).collect());
    report.searched.iter_mut().for_each(Vec::dedup);
    report
}

/// A title that the file doesn't spell out was built from parameters, which are no part of a test's identity.
pub(super) fn identity(titles: &[String], text: &str) -> String {
    let is_literal = |title: &str| {
        title == "the script"
            || ['"', '\'', '`'].iter().any(|quote| text.contains(&format!("{quote}{title}{quote}")))
    };
    titles
        .iter()
        .map(|title| if !title.is_empty() && is_literal(title) { title } else { "…" })
        .collect::<Vec<_>>()
        .join(" > ")
}

fn convert(request: &Request<'_>, reported: Reported) -> Outcome {
    match reported {
        Reported::Passed => Outcome::Passed,
        Reported::Skipped(skip) => Outcome::Skipped(skip),
        Reported::Failed { kind, message, stack, context } => {
            let kind = if says_a_module_is_missing(&message) {
                FailureKind::MissingModule
            } else if message.contains("does not provide an export") {
                FailureKind::MissingExport
            } else {
                FailureKind::from(kind)
            };
            let mut frames: Vec<Frame> =
                stack.lines().filter_map(|line| request.frame_in(line)).take(20).collect();
            frames.reverse();
            Outcome::Failed(Failure {
                context,
                ..Failure::new(kind, message.replace("\n\n", "\n"), frames)
            })
        }
    }
}
