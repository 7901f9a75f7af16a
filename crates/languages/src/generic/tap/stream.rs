//! Parses the Test Anything Protocol, versions 12 to 14, into a tree of test points.

use regex::Regex;
use std::sync::LazyLock;

const SUBTEST_INDENT: usize = 4;
const DEEPEST_SUBTEST: usize = 32;

static POINT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(not )?ok(?:$|\s+(\d+\b)?\s*(-(?:\s+|$))?(.*))").unwrap());
static PLAN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^1\.\.(\d+)\s*(#.*)?$").unwrap());
static DIRECTIVE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)(?:^|\s)#\s*(skip|todo)\S*\s*(.*)").unwrap());
/// What node-tap and bats add, and what differs from run to run.
static TIMING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(\s*# time=\S+| in \d+ms| # timeout after \d+s)?( \{)?$").unwrap()
});

#[derive(Debug, Default)]
pub(super) struct Point {
    pub is_ok: bool,
    pub description: String,
    pub directive: Option<Directive>,
    /// The comment with which tape names the test that this assertion is of.
    pub heading: Option<String>,
    /// Whether `# Subtest` has announced it as a test, and no mere assertion.
    pub is_announced: bool,
    /// Its YAML block, or the comments below it.
    pub diagnostics: String,
    pub subtests: Level,
    is_numbered: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Directive {
    Skip(String),
    Todo(String),
}

/// The points of the whole stream, or of one subtest.
#[derive(Debug, Default)]
pub(super) struct Level {
    pub points: Vec<Point>,
    /// The sum of the plans, since a command may run several programs.
    planned: Option<usize>,
    has_its_plan_first: bool,
    heading: Option<String>,
    announces: bool,
}

#[derive(Debug, Default)]
pub(super) struct Stream {
    pub top: Level,
    /// The reason that it gave for bailing out.
    pub bailed_out: Option<String>,
}

impl Level {
    /// `None` where it has no plan.
    pub fn planned_and_run(&self) -> Option<(usize, usize)> {
        self.planned.map(|planned| (planned, self.points.len()))
    }

    pub fn is_complete(&self) -> bool {
        self.planned == Some(self.points.len())
    }

    fn is_empty(&self) -> bool {
        self.points.is_empty() && self.planned.is_none()
    }

    fn add_comment(&mut self, comment: &str) {
        if comment.starts_with("Subtest") {
            self.announces = true;
        } else if !self.has_its_plan_first {
            self.heading = Some(comment.to_owned());
        }
        // Comments below a failure of tape's are the next test's heading.
        if let Some(last) = self.points.last_mut()
            && !last.is_ok
            && last.heading.is_none()
            && !last.diagnostics.starts_with("---")
        {
            last.diagnostics += &format!("{comment}\n");
        }
    }

    /// Among numbered points, an `ok` without a number is something that a test has printed.
    fn without_chatter(mut self) -> Self {
        if self.points.iter().any(|point| point.is_numbered) {
            self.points.retain(|point| point.is_numbered || !point.is_ok);
        }
        self
    }
}

pub(super) fn parse(text: &str) -> Stream {
    let (mut levels, mut bailed_out) = (vec![Level::default()], None);
    let mut lines = text.lines().peekable();
    while let Some(line) = lines.next() {
        let content = line.trim_start_matches(' ').trim_end();
        let indent = line.len() - line.trim_start_matches(' ').len();
        let depth = indent / SUBTEST_INDENT;
        if let Some(reason) = content.strip_prefix("Bail out!") {
            bailed_out = Some(reason.trim().to_owned());
            break;
        }
        if indent % SUBTEST_INDENT != 0 || depth > DEEPEST_SUBTEST {
            continue;
        }
        if levels.len() <= depth {
            levels.resize_with(depth + 1, Level::default);
        }
        if let Some(mut point) = point_in(content) {
            if lines.peek().is_some_and(|next| next.starts_with(' ') && next.trim() == "---") {
                let margin = " ".repeat(indent + 2);
                // ava leaves some lines of a message unindented.
                let is_inside =
                    |next: &&str| next.starts_with(&margin) || !is_protocol(next.trim());
                while let Some(next) = lines.next_if(is_inside) {
                    let next = next.strip_prefix(&margin).unwrap_or(next);
                    if next.trim_end() == "..." {
                        break;
                    }
                    point.diagnostics += &format!("{next}\n");
                }
            }
            point.subtests = levels.drain(depth + 1..).next().unwrap_or_default().without_chatter();
            let level = &mut levels[depth];
            point.is_announced = std::mem::take(&mut level.announces);
            point.heading = point.heading.and(level.heading.clone());
            level.points.push(point);
        } else if let Some(plan) = PLAN.captures(content) {
            let level = &mut levels[depth];
            level.has_its_plan_first |= level.is_empty();
            let count: usize = plan[1].parse().unwrap_or(usize::MAX);
            level.planned = Some(count.saturating_add(level.planned.unwrap_or(0)));
        } else if let Some(comment) = content.strip_prefix('#') {
            levels[depth].add_comment(comment.trim());
        } else if content == "}" {
            // The subtests of a point that ends in a brace come after it.
            let subtests = levels.drain(depth + 1..).next().filter(|level| !level.is_empty());
            if let Some((point, subtests)) = levels[depth].points.last_mut().zip(subtests) {
                point.subtests = subtests;
            }
        }
    }
    Stream { top: levels.swap_remove(0).without_chatter(), bailed_out }
}

fn is_protocol(line: &str) -> bool {
    POINT.is_match(line) || PLAN.is_match(line)
}

/// Its `heading` is empty if it can have one, which only those of tape's form can.
fn point_in(line: &str) -> Option<Point> {
    let found = POINT.captures(line)?;
    let mut description = found.get(4).map_or("", |rest| rest.as_str());
    let mut directive = None;
    if let Some(marked) = DIRECTIVE.captures(description) {
        let reason = marked[2].to_owned();
        let is_a_skip = marked[1].eq_ignore_ascii_case("skip");
        directive = Some(if is_a_skip { Directive::Skip(reason) } else { Directive::Todo(reason) });
        description = &description[..description.len() - marked[0].len()];
    }
    Some(Point {
        is_ok: found.get(1).is_none(),
        description: TIMING.replace(description, "").trim().replace(r"\#", "#"),
        directive,
        heading: found.get(3).is_none().then(String::new),
        is_numbered: found.get(2).is_some(),
        ..Point::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Such as `+a(-b)`, with `?` after a level that misses its plan.
    fn outline(level: &Level) -> String {
        let point = |point: &Point| {
            let mark = match (&point.directive, point.is_ok) {
                (Some(Directive::Skip(_)), _) => '~',
                (Some(Directive::Todo(_)), _) => '*',
                (None, true) => '+',
                (None, false) => '-',
            };
            let heading = point.heading.as_ref().map(|it| format!("{it}:")).unwrap_or_default();
            let inner = if point.subtests.is_empty() {
                String::new()
            } else {
                format!("({})", outline(&point.subtests))
            };
            format!("{mark}{heading}{}{inner}", point.description)
        };
        let points: Vec<String> = level.points.iter().map(point).collect();
        points.join(" ") + if level.is_complete() { "" } else { "?" }
    }

    #[test]
    fn each_dialect_gives_its_points() {
        for (text, expected) in [
            ("1..3\nok 1 a\nnot ok 2 b\n# why\nok 3 c # skip later\n", "+a -b ~c"),
            (
                "# t\nok 1 a\nok\nnot ok 2 a\n  ---\n    ok 3 x\n  ...\n# u\nok 3 b\n1..3\n",
                "+t:a -t:a +u:b",
            ),
            ("not ok 1 - a # TODO\nok 2 - b \\# SKIP\n1..2\n", "*a +b # SKIP"),
            ("# Subtest: f\n    ok 1 - a\n    1..2\nok 1 - f # time=3ms\n1..1\n", "+f(+a?)"),
            ("not ok 1 - f {\n    not ok 1 - a\n    1..1\n}\n1..1\n", "-f(-a)"),
            ("ok 1 - a\n1..1\nTAP version 13\nok 1 - b\n1..1\n", "+a +b"),
            ("ok 1 - a\n1..1\nTAP version 13\nok 1 - b\n", "+a +b?"),
            ("1..2\nok 1 a\nBail out! no disk\nok 2 b\n", "+a?"),
            ("1..99999999999999999999999\nokay\n", "?"),
        ] {
            assert_eq!(outline(&parse(text).top), expected, "{text}");
        }
    }
}
