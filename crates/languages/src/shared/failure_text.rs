//! Reads what an unknown test runner has printed about a failure. It only shapes hints, and decides no verdict.

use gate_ecosystem::Request;
use gate_verdict::report::Frame;
use regex::Regex;
use std::collections::BTreeSet;
use std::sync::LazyLock;

const MOST_FRAMES: usize = 20;
const LINES_BEFORE: usize = 3;
const LINES_AFTER: usize = 8;
const LINES_OF_FAILURES: usize = 30;
const LAST_LINES: usize = 8;

/// A line that says what went wrong.
static CAUSE: LazyLock<Regex> = LazyLock::new(|| {
    let signs = r"\berror(\[\w+\]| TS\d+)?: |^\s*(E +)?[\w.]*(Error|Exception)( \[\w+\])?: |panicked at|Assertion .* failed|:FAIL\b";
    Regex::new(signs).unwrap()
});
/// A line that says that something went wrong.
static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"^\s*(not ok\b|Failure\b|Error:|[✘✖✗●×] |\d+\) )|\b(FAIL|FAILED|ERROR)\b|\*\*\*Failed",
    )
    .unwrap()
});
static PASS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\s*(ok\b|[✓✔√] |PASS\b)|(\.\.\. ok|:PASS)$| Passed +\d").unwrap()
});
/// `FILE line 3`, `File "FILE", line 3`, and YAML's `file: FILE` above `line: 3`.
static PLACE_IN_WORDS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""?([^\s"]+?)"?(?:,? line |\n\s*line(?:Number)?: )(\d+)"#).unwrap()
});

/// The most telling line of `output`, and below it the first failures and the end.
pub(crate) fn summary(output: &str) -> String {
    let is_of_use = |line: &&str| !line.trim().is_empty() && !PASS.is_match(line);
    let lines: Vec<&str> = output.lines().filter(is_of_use).collect();
    let matching = |sign: &Regex| -> Vec<usize> {
        (0..lines.len()).filter(|index| sign.is_match(lines[*index])).collect()
    };
    let mut signs = matching(&CAUSE);
    if signs.is_empty() {
        signs = matching(&FAILURE);
    }
    let mut shown = BTreeSet::new();
    for sign in &signs {
        if shown.len() < LINES_OF_FAILURES {
            shown
                .extend(sign.saturating_sub(LINES_BEFORE)..lines.len().min(sign + LINES_AFTER + 1));
        }
    }
    let last_lines = if signs.is_empty() { LINES_OF_FAILURES } else { LAST_LINES };
    shown.extend(lines.len().saturating_sub(last_lines)..lines.len());

    let telling = signs.first().map(|index| &lines[*index]).or(lines.last());
    let mut summary = telling.map_or("", |line| line.trim()).to_owned();
    let mut next = 0;
    for index in shown {
        summary += if index == next { "\n" } else { "\n[…]\n" };
        summary += lines[index];
        next = index + 1;
    }
    summary
}

/// The project's lines that a stack trace names, outermost first.
pub(crate) fn frames_in(request: &Request<'_>, text: &str) -> Vec<Frame> {
    let text = PLACE_IN_WORDS.replace_all(text, " $1:$2");
    // Some put the place in brackets, which may also be a part of a file's name.
    let frame_in =
        |line| request.frame_in(line).or_else(|| request.frame_in(&line.replace('[', " ")));
    let mut frames: Vec<Frame> = text.lines().filter_map(frame_in).take(MOST_FRAMES).collect();
    // Only Python prints them in that order itself.
    if !frames.iter().any(|frame| frame.file.ends_with(".py")) {
        frames.reverse();
    }
    frames
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_failure_far_from_the_end_is_quoted_without_the_passes() {
        let (passes, table) =
            ("  ✓ throws a TypeError: no\n".repeat(50), "a.js | 100\n".repeat(50));
        let output = format!("{passes}  1) adds\n  AssertionError: 1 == 2\n{table}1 failing\n");
        let summary = super::summary(&output);
        assert!(summary.starts_with("AssertionError: 1 == 2\n  1) adds\n"), "{summary}");
        assert!(summary.ends_with("1 failing") && summary.contains("[…]"), "{summary}");
        assert!(!summary.contains('✓') && summary.lines().count() < 25, "{summary}");
    }
}
