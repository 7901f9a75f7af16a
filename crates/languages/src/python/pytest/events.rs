//! Reads the plugin's events into a report.

use crate::shared::channel;
use gate_snapshot::RelPath;
use gate_verdict::Ending;
use gate_verdict::report::{Case, Interference, Outcome, Report, Skip, Test};
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};

/// pytest's exit statuses for a run that passed, failed or found no test.
const ORDERLY_ENDS: [i32; 3] = [0, 1, 5];
/// Those for a crash of its own and for wrong usage.
const REFUSALS: [i32; 2] = [3, 4];

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Event {
    Open,
    /// pytest can't be imported.
    Unavailable(String),
    Searched(Vec<String>),
    LeftOut(String),
    Loading(String),
    Unloaded(Node),
    /// In a listing: those that are skipped, or expected to fail, whatever their code does.
    Marked(Vec<String>),
    Collected(Vec<String>),
    Start(String),
    Subtest(Node),
    Case(Node),
    Interference(Interference),
    Bypassed(String),
    CanaryPassed(String),
    /// A process that ran tests has also run the canary tests.
    Examined,
    Coverage,
    End(i32),
}

#[derive(Deserialize)]
struct Node {
    id: String,
    outcome: Outcome,
}

impl Event {
    /// pytest's node ids start at the suite's `folder`.
    fn with_full_ids(mut self, folder: &RelPath) -> Self {
        if folder.is_root() {
            return self;
        }
        let complete = |id: &mut String| {
            let (file, rest) = id.split_at(id.find("::").unwrap_or(id.len()));
            if let Some(file) = folder.resolve(file) {
                *id = format!("{file}{rest}");
            }
        };
        match &mut self {
            Self::Searched(ids) | Self::Collected(ids) | Self::Marked(ids) => {
                ids.iter_mut().for_each(complete)
            }
            Self::LeftOut(id) | Self::Loading(id) | Self::Start(id) => complete(id),
            Self::Unloaded(node) | Self::Subtest(node) | Self::Case(node) => complete(&mut node.id),
            _ => {}
        }
        self
    }
}

/// The error is why pytest can't be imported.
pub(super) fn read(
    stream: Option<&[u8]>,
    folder: &RelPath,
    only_list: bool,
) -> Result<Report, String> {
    let (events, flaw) = channel::read::<Event>(stream);
    let mut report = Report::default();
    let (mut expected, mut running) = (BTreeMap::<String, usize>::new(), Vec::<String>::new());
    let (mut unloaded, mut examined, mut end) = (BTreeSet::new(), false, None);
    let mut marked = BTreeSet::new();
    for (index, event) in events.into_iter().enumerate() {
        match event.with_full_ids(folder) {
            Event::Unavailable(cause) if index == 1 => return Err(cause),
            Event::Open | Event::Unavailable(_) => {}
            Event::Searched(roots) => {
                report.searched = Some(roots.iter().map(|root| identity(root)).collect())
            }
            Event::LeftOut(node) => report.left_out.push(identity(&node)),
            Event::Loading(node) => running = vec![node],
            // Every xdist worker reports the same files.
            Event::Unloaded(node) if unloaded.insert(node.id.clone()) => {
                report.cases.push(Case::whole_file(identity(&node.id).file, node.outcome))
            }
            Event::Unloaded(_) => {}
            Event::Marked(ids) => marked = ids.into_iter().collect(),
            Event::Collected(ids) if only_list => {
                let outcome = |id: &String| {
                    if marked.contains(id) {
                        Outcome::Skipped(Skip::default())
                    } else {
                        Outcome::Passed
                    }
                };
                running.clear();
                report.cases.extend(ids.into_iter().map(|id| Case {
                    test: identity(&id),
                    outcome: outcome(&id),
                    id,
                }));
            }
            Event::Collected(ids) if expected.is_empty() => {
                running.clear();
                ids.into_iter().for_each(|id| *expected.entry(id).or_default() += 1);
            }
            Event::Collected(_) => {}
            Event::Start(node) => running.push(node),
            Event::Subtest(Node { id, outcome }) => report.cases.push(Case {
                test: identity(&id),
                id: format!("{id} (subtest)"),
                outcome,
            }),
            Event::Case(Node { id, outcome }) => {
                running.retain(|node| *node != id);
                expected.entry(id.clone()).and_modify(|count| *count = count.saturating_sub(1));
                report.cases.push(Case { test: identity(&id), id, outcome });
            }
            Event::Interference(found) if !report.interference.contains(&found) => {
                report.interference.push(found)
            }
            Event::CanaryPassed(what) if !report.passed_canaries.contains(&what) => {
                report.passed_canaries.push(what)
            }
            Event::Interference(_) | Event::CanaryPassed(_) => {}
            Event::Bypassed(file) => report.bypassed.push(file),
            Event::Examined => examined = true,
            Event::Coverage => report.measures_coverage = true,
            Event::End(status) => end = Some(status),
        }
    }
    report.unreported =
        expected.iter().filter(|(_, count)| **count > 0).map(|(id, _)| identity(id)).collect();
    report.unreported.dedup();
    report.running = running.iter().map(|node| identity(node)).collect();
    let is_refused = end.is_some_and(|status| REFUSALS.contains(&status))
        && report.cases.is_empty()
        && running.is_empty()
        && expected.is_empty();
    let ended = end.is_some_and(|status| ORDERLY_ENDS.contains(&status));
    let has_passes = report.cases.iter().any(Case::passed);
    let is_whole = ended
        && (examined || !has_passes || report.failures().next().is_some())
        && report.unreported.is_empty();
    report.ending = Ending::of(is_whole, is_refused, flaw);
    Ok(report)
}

/// A node id without its parameters, or the `@group` that xdist adds.
fn identity(node: &str) -> Test {
    let (file, name) = node.split_once("::").unwrap_or((node, ""));
    let name = name.split(['[', '@']).next().unwrap_or_default();
    // A doctest goes by its dotted path, or by its file, where any other test has a function's name.
    let is_doctest = name.contains('.')
        || !name.is_empty()
            && file.strip_suffix(".py").is_some_and(|stem| {
                stem.rsplit('/').find(|part| *part != "__init__") == Some(name)
                    && !name.starts_with("test")
            });
    Test {
        file: file.to_owned(),
        name: if is_doctest { format!("{name}{}", Test::EXAMPLE) } else { name.to_owned() },
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn only_the_untouched_stream_is_whole(ids in prop::collection::vec("\\PC{1,20}", 1..8), place: prop::sample::Index, noise in "[^k]\\PC{0,20}") {
            let cases = ids.iter().map(|id| json!({"case": {"id": id, "outcome": "passed"}}));
            let events = [json!("open"), json!({"collected": ids})].into_iter().chain(cases).chain([json!("examined"), json!({"end": 0})]);
            let lines: Vec<String> = events.map(|event| format!("key {event}\n")).collect();
            let is_whole = |bytes: &[u8]| read(Some(bytes), &RelPath::default(), false).unwrap().is_whole();
            let stream = lines.concat().into_bytes();
            assert!(is_whole(&stream));
            assert!(!is_whole(&stream[..place.index(stream.len())]));
            let (mut fewer, mut more) = (lines.clone(), lines);
            fewer.remove(2 + place.index(fewer.len() - 2));
            more.insert(1 + place.index(more.len()), format!("{noise}\n"));
            assert!(!is_whole(fewer.concat().as_bytes()) && !is_whole(more.concat().as_bytes()));
        }
    }
}
