//! Reads one of Surefire's reports. The totals in its header are never trusted.

use crate::jvm::xml::Element;
use gate_verdict::report::{Failure, Frame, Outcome, Skip};
use gate_verdict::{FailureKind, wording};

const LONGEST_MESSAGE: usize = 4000;
const MOST_FRAMES: usize = 20;

pub(super) struct Entry {
    /// As in `shop.CartTest$Empty`.
    pub class: String,
    /// Empty where it stands for the whole class, as when `@BeforeAll` fails.
    pub method: String,
    /// As in `[2]`.
    pub parameters: String,
    pub outcome: Outcome,
}

/// `file_of` gives the source file of a class. `None` when the report is not whole.
pub(super) fn read(text: &str, file_of: &dyn Fn(&str) -> Option<String>) -> Option<Vec<Entry>> {
    let suite = Element::parse(text)?;
    let cases = suite.children.iter().filter(|child| child.name == "testcase");
    Some(cases.map(|case| entry(case, file_of)).collect())
}

fn entry(case: &Element, file_of: &dyn Fn(&str) -> Option<String>) -> Entry {
    let (class, name) = (case.attribute("classname"), case.attribute("name"));
    // Surefire 2 writes `adds{int}[2]`, and Surefire 3 `adds(int)[2]`.
    let (method, rest) = name.split_at(name.find(['(', '{', '[']).unwrap_or(name.len()));
    let parameters = rest.split_once([')', '}']).filter(|_| !rest.starts_with('['));
    let outcome = outcome(case, file_of);
    let is_the_class = name.is_empty() || name == class || name == "initializationError";
    let method = match method.trim_end() {
        _ if is_the_class && !matches!(outcome, Outcome::Passed) => "",
        "" => "…",
        method => method,
    };
    Entry {
        class: class.to_owned(),
        method: method.to_owned(),
        parameters: parameters.map_or(rest, |(_, after)| after).to_owned(),
        outcome,
    }
}

fn outcome(case: &Element, file_of: &dyn Fn(&str) -> Option<String>) -> Outcome {
    if let Some(problem) = case.child("failure").or(case.child("error")) {
        let printed = ["system-out", "system-err"].map(|stream| case.text_of(stream)).join("\n");
        return Outcome::Failed(failure(problem, &printed, file_of));
    }
    let Some(skipped) = case.child("skipped") else { return Outcome::Passed };
    let reason = match skipped.attribute("message") {
        "" => skipped.text().lines().next().unwrap_or_default(),
        message => message,
    };
    let raised_at = frames(skipped.text(), file_of).pop();
    Outcome::Skipped(Skip {
        reason: wording::clip(reason, LONGEST_MESSAGE),
        raised_at,
        ..Skip::default()
    })
}

fn failure(problem: &Element, printed: &str, file_of: &dyn Fn(&str) -> Option<String>) -> Failure {
    let (class, trace) = (problem.attribute("type"), problem.text());
    let is_an_assertion = problem.name == "failure";
    let kind = match class.strip_prefix("java.").and_then(|name| name.rsplit('.').next()) {
        _ if is_an_assertion => "AssertionError",
        // Only the JDK can define a class in that package.
        Some(name) if name.ends_with("Exception") || name.ends_with("Error") => name,
        _ => "error",
    };
    let mut message = match problem.attribute("message") {
        "" => class.to_owned(),
        message if is_an_assertion => message.trim().to_owned(),
        message => format!("{class}: {message}"),
    };
    message.extend(
        trace.lines().filter(|line| line.starts_with("Caused by")).map(|it| format!("\n{it}")),
    );
    Failure {
        context: wording::clip(printed.trim(), LONGEST_MESSAGE),
        ..Failure::new(
            FailureKind::other(kind),
            wording::clip(&message, LONGEST_MESSAGE),
            frames(trace, file_of),
        )
    }
}

/// The project's own lines, outermost first. Those of a cause lie further in.
fn frames(trace: &str, file_of: &dyn Fn(&str) -> Option<String>) -> Vec<Frame> {
    let frame = |line: &str| {
        // As in `at app//shop.Cart.total(Cart.java:7)`.
        let (method, place) = line.trim().strip_prefix("at ")?.split_once('(')?;
        let (class, _) = method.rsplit('/').next()?.rsplit_once('.')?;
        let line = place.trim_end_matches(')').rsplit(':').next()?.parse().ok();
        Some(Frame { file: file_of(class)?, line })
    };
    let parts = trace.split("\nCaused by");
    let mut frames: Vec<Frame> =
        parts.flat_map(|part| part.lines().rev().filter_map(frame)).collect();
    // An endless recursion has its test at one end, and its cause at the other.
    if frames.len() > MOST_FRAMES {
        frames.drain(MOST_FRAMES / 2..frames.len() - MOST_FRAMES / 2);
    }
    frames
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(cases: &str) -> Vec<Entry> {
        let file_of = |class: &str| class.strip_prefix("shop.").map(|name| format!("{name}.java"));
        read(&format!("<testsuite failures='0'>{cases}</testsuite>"), &file_of).unwrap()
    }

    #[test]
    fn names_are_the_same_in_each_version() {
        for (name, inside, expected) in [
            ("adds", "", ("adds", "")),
            ("adds{int[]}[2]", "", ("adds", "[2]")),
            ("adds(int, String)[2]", "", ("adds", "[2]")),
            ("adds[0: f(1)]", "", ("adds", "[0: f(1)]")),
            ("[1] a", "", ("…", "[1] a")),
            ("shop.ATest", "<error/>", ("", "")),
            ("", "<skipped/>", ("", "")),
        ] {
            let case =
                format!("<testcase name='{name}' classname='shop.ATest'>{inside}</testcase>");
            let entry = entries(&case).remove(0);
            assert_eq!((&*entry.method, &*entry.parameters), expected);
        }
    }

    #[test]
    fn a_failure_has_the_projects_lines_and_no_class_of_the_works() {
        let entry = entries(
            "<testcase name='a'><error message='no' type='shop.Leak'>shop.Leak: no\n\
             \tat java.base/java.util.List.of(List.java:1)\n\tat app//shop.Cart.total(Cart.java:7)\n\
             \tat shop.CartTest.a(CartTest.java:3)\nCaused by: why\n\tat shop.Tax.rate(Tax.java:2)</error></testcase>",
        )
        .remove(0);
        let Outcome::Failed(failure) = entry.outcome else { panic!() };
        let frames: Vec<String> = failure.frames.iter().map(Frame::to_string).collect();
        assert_eq!(frames, ["CartTest.java:3", "Cart.java:7", "Tax.java:2"]);
        assert_eq!(
            (failure.kind.name(), &*failure.message),
            ("error", "shop.Leak: no\nCaused by: why")
        );
    }
}
