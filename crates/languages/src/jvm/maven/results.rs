//! Makes cases of the reports that a run has written.

use super::layout;
use super::surefire::{self, Entry};
use super::test_files::TestFiles;
use gate_ecosystem::{stem, text_of};
use gate_sandbox::MAX_REPORT_BYTES;
use gate_snapshot::{RelPath, Tree};
use gate_verdict::report::{Case, Outcome, Report, Test};
use gate_verdict::{Checked, Ending};
use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

const REPORT_FOLDERS: &[&str] = &["surefire-reports", "failsafe-reports"];

/// Resources are copied among the classes, and may be reports of something else.
pub(super) fn is_report(path: &RelPath) -> bool {
    path.name().starts_with("TEST-")
        && path.extension() == "xml"
        && !path.is_below_any(&["classes", "test-classes"])
        && !layout::is_in_a_source_set(path)
}

/// It is whole if each of the reports is.
pub(super) fn read(written: &[(RelPath, PathBuf)], files: &TestFiles<'_>) -> Checked<Report> {
    let is_file = |place: &PathBuf| place.symlink_metadata().is_ok_and(|found| found.is_file());
    let mut reports: Vec<_> =
        written.iter().filter(|(path, place)| is_report(path) && is_file(place)).collect();
    let is_in_the_usual_place =
        |path: &RelPath| path.parent().is_some_and(|it| REPORT_FOLDERS.contains(&&*it.name()));
    if reports.iter().any(|(path, _)| is_in_the_usual_place(path)) {
        reports.retain(|(path, _)| is_in_the_usual_place(path));
    }
    reports.sort();
    let mut report = Report { ending: Ending::Whole, ..Report::default() };
    for (path, place) in reports {
        if place.metadata()?.len() > MAX_REPORT_BYTES as u64 {
            return Ok(Report::too_large());
        }
        let file_of = |class: &str| files.file_of(class, path).map(RelPath::to_string);
        let Some(entries) = surefire::read(&String::from_utf8_lossy(&fs::read(place)?), &file_of)
        else {
            report.ending = Ending::Flawed(format!("{path} is not whole"));
            continue;
        };
        report.cases.extend(entries.into_iter().flat_map(|entry| cases_of(entry, path, files)));
    }
    drop_skips_of_files_that_ran(&mut report.cases);
    Ok(report)
}

/// As in `CartTest::Empty` for `shop.CartTest$Empty`.
pub(super) fn group_of(class: &str) -> String {
    class.rsplit('.').next().unwrap_or_default().replace('$', "::")
}

fn cases_of(entry: Entry, report: &RelPath, files: &TestFiles<'_>) -> Vec<Case> {
    let Entry { class, method, parameters, outcome } = entry;
    let (path, group) = match files.file_of(&class, report) {
        Some(path) => (Some(path), group_of(&class)),
        // The class goes by its display name, or is generated.
        None => (files.file_of(stem(report).trim_start_matches("TEST-"), report), class),
    };
    let file = path.map(RelPath::to_string).unwrap_or_default();
    let case = |name: String| {
        let test = Test { file: file.clone(), name };
        Case { id: format!("{test}{parameters}"), test, outcome: outcome.clone() }
    };
    if !method.is_empty() {
        return vec![case(format!("{group}::{method}"))];
    }
    let Some(path) = path else { return vec![case(group)] };
    // Some versions report a skipped class as one entry, and others each of its tests.
    let declared = files.outlines.get(path).into_iter().flat_map(|outline| &outline.tests);
    let inside: Vec<&String> =
        declared.filter(|name| name.starts_with(&format!("{group}::"))).collect();
    if matches!(outcome, Outcome::Skipped(_)) && !inside.is_empty() {
        return inside.into_iter().cloned().map(case).collect();
    }
    vec![case(String::new())]
}

/// One class's skip must not answer for the other classes in its file.
fn drop_skips_of_files_that_ran(cases: &mut Vec<Case>) {
    let tests = cases.iter().filter(|case| !case.test.is_whole_file());
    let ran: HashSet<String> = tests.map(|case| case.test.file.clone()).collect();
    cases.retain(|case| {
        !(case.test.is_whole_file() && case.skip().is_some() && ran.contains(&case.test.file))
    });
}

/// JUnit says only that an assumption is not true. Its line says what the test lacks.
pub(super) fn quote_assumptions(cases: &mut [Case], tests: &dyn Tree) {
    for case in cases {
        let Outcome::Skipped(skip) = &mut case.outcome else { continue };
        let Some(place) = skip.raised_at.as_ref().filter(|it| it.file == case.test.file) else {
            continue;
        };
        let text = text_of(tests, &place.file);
        let index = place.line.and_then(|line| line.checked_sub(1));
        if let Some(line) = index.and_then(|index| text.lines().nth(index as usize)) {
            skip.reason += &format!(", in `{}`", line.trim());
        }
    }
}
