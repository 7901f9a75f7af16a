//! In a Rakefile, what speaks of tests or of the default task.

use crate::shared::statements;
use crate::shared::statements::mentions;
use gate_ecosystem::{BuildTool, Claim, Revision, Strictness};
use gate_snapshot::RelPath;

const STEERING_WORDS: &[&str] =
    &["test", "tests", "spec", "specs", "rspec", "minitest", "default", "testopts", "rubyopt"];

pub(super) const RAKE: BuildTool = BuildTool { programs: &["rake"], claim };

fn claim(path: &RelPath, role: &str) -> Option<Claim<'static>> {
    let is_a_script = path.name().to_lowercase().trim_end_matches(".rb") == "rakefile"
        || path.extension() == "rake";
    is_a_script.then(|| Claim::sections(Strictness::Reported, role, restore))
}

fn restore(revision: &Revision<'_>) -> Option<String> {
    let steers = |text: &str| !text.starts_with('#') && mentions(text, STEERING_WORDS);
    // Rake loads a new file of tasks without being told to.
    if revision.old.is_empty() {
        return split(revision.new).into_iter().any(steers).then(String::new);
    }
    let heading = |text: &str| text.lines().next().unwrap_or_default().trim().to_owned();
    statements::restore(revision, &split(revision.old), &split(revision.new), steers, heading)
}

/// A statement starts at the margin, and takes in the lines that are indented or that go on with it.
fn split(text: &str) -> Vec<&str> {
    let (mut statements, mut start, mut end) = (Vec::new(), 0, 0);
    for line in text.split_inclusive('\n') {
        let word = line.split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
        let goes_on = line.starts_with([' ', '\t', '\r', '\n', '}', ']', ')'])
            || ["end", "else", "elsif", "when", "rescue", "ensure"].contains(&word);
        if !goes_on && end > start {
            statements.push(&text[start..end]);
            start = end;
        }
        end += line.len();
    }
    statements.push(&text[start..]);
    statements
}
