//! Finds where each failure of a JUnit report is. Ids stay as the report has them, since contracts list those.

use crate::shared::failure_text;
use gate_ecosystem::Request;
use gate_snapshot::RelPath;
use gate_verdict::report::{Case, Frame, Outcome};
use regex::{Captures, Regex};
use std::cell::LazyCell;
use std::collections::HashMap;
use std::sync::LazyLock;

/// As `at shop.CartTest.addsUp(CartTest.java:12)`, perhaps behind a class loader's name.
static JAVA_FRAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"at (?:\S*/)?((?:\w+\.)*)[\w$]+\.[^.(\n]+\((\w+)\.\w+:(\d+)\)").unwrap()
});

/// The project's files, by their name without its ending.
type Files<'a> = HashMap<String, Vec<&'a RelPath>>;

pub(super) fn add(request: &Request<'_>, cases: &mut [Case]) {
    let files = LazyCell::new(|| {
        let mut files = Files::new();
        let paths = request.tree().manifest().below(request.scope.folder());
        for path in paths.chain(request.tests_from.manifest().paths()) {
            files
                .entry(stem(path).rsplit('/').next().unwrap_or_default().to_owned())
                .or_default()
                .push(path);
        }
        files
    });
    for case in cases {
        let Outcome::Failed(failure) = &mut case.outcome else { continue };
        let group = case.test.name.split("::").next().unwrap_or_default();
        // PHPUnit starts with the test's name, and Gradle says its message twice.
        if let Some((first, rest)) = failure.message.split_once('\n') {
            let name = case.test.short_name();
            if first.contains(&format!("::{name}")) || rest.starts_with(first) {
                failure.message = rest.trim_start().to_owned();
            }
        }
        let with_paths = JAVA_FRAME.replace_all(&failure.message, |found: &Captures<'_>| {
            let file = ending_in(&files, &format!("{}{}", found[1].replace('.', "/"), &found[2]));
            let absolute = file.map(|file| request.project.task_spec.workspace.join(file));
            format!("{}:{}", absolute.unwrap_or_default().display(), &found[3])
        });
        let frames = failure_text::frames_in(request, &with_paths);
        if !frames.is_empty() {
            failure.frames = frames;
        }
        let has_its_place = !case.test.file.is_empty()
            || failure.frames.iter().any(|frame| !request.scope.is_source(&frame.path()));
        if !has_its_place && let Some(file) = file_of(request, &files, group) {
            failure.frames.insert(0, Frame { file: file.to_string(), line: None });
        }
    }
}

/// The test file of a class, of a module around one, or of a program of CTest's.
fn file_of<'a>(request: &Request<'_>, files: &Files<'a>, group: &str) -> Option<&'a RelPath> {
    let parts: Vec<&str> = group.split('$').next()?.split(['.', '\\', '/']).collect();
    let outer = (1..=parts.len()).rev().map(|end| parts[..end].join("/"));
    let mut candidates = outer.chain(parts.last().map(|name| (*name).to_owned()));
    candidates.find_map(|end| ending_in(files, &end).filter(|path| !request.scope.is_source(path)))
}

fn ending_in<'a>(files: &Files<'a>, end: &str) -> Option<&'a RelPath> {
    let namesakes = files.get(end.rsplit('/').next()?)?;
    namesakes.iter().copied().find(|path| format!("/{}", stem(path)).ends_with(&format!("/{end}")))
}

/// The whole path without its ending.
fn stem(path: &RelPath) -> String {
    path.as_path().with_extension("").to_string_lossy().into_owned()
}
