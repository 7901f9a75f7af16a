//! The entries of `must_pass`: a file, a folder, a glob, or a test's id with or without its file and parameters.

use super::scope::TestScope;
use crate::run::Run;
use gate_contract::Pattern;
use gate_verdict::report::Case;
use gate_verdict::{Checked, Code, Note, reject_each, wording};

/// What may follow a selector in the id of a case that it selects.
const SEPARATORS: &[&str] = &["::", "[", "/", " > "];

pub(super) struct Selector<'a> {
    text: &'a str,
    files: Option<Pattern>,
}

impl<'a> Selector<'a> {
    pub fn all(scope: &TestScope<'a>) -> Vec<Self> {
        let entries = scope.settings.must_pass.iter().flatten();
        entries
            .map(|text| Self { text: text.trim_start_matches("./"), files: text.parse().ok() })
            .collect()
    }

    pub fn selects(&self, case: &Case) -> bool {
        let leads = |start: &str, whole: &str| {
            whole.strip_prefix(start).is_some_and(|rest| {
                rest.is_empty() || SEPARATORS.iter().any(|next| rest.starts_with(next))
            })
        };
        let file = case.test.file.as_str();
        let within_file =
            case.id.strip_prefix(file).map_or(&*case.id, |rest| rest.trim_start_matches("::"));

        leads(self.text, &case.id)
            || leads(self.text, within_file)
            || case.test.short_name() == self.text
            || case.test.to_string() == self.text
            // A file that failed to load, or was skipped whole, answers for the tests in it.
            || case.test.is_whole_file() && leads(file, self.text)
            || self.files.as_ref().is_some_and(|files| files.matches(file.as_ref()))
    }
}

/// Every entry must select a case that passed. Failures are dealt with before this.
pub(super) fn check_must_pass(run: &Run<'_>, scope: &TestScope<'_>, cases: &[&Case]) -> Checked {
    let mut violations = Vec::new();
    for entry in Selector::all(scope) {
        let selector = entry.text;
        let selected: Vec<&&Case> = cases.iter().filter(|case| entry.selects(case)).collect();
        if selected.iter().any(|case| case.passed()) {
            let skipped: Vec<&String> =
                selected.iter().filter(|case| case.skip().is_some()).map(|case| &case.id).collect();
            if !skipped.is_empty() {
                run.warn(Note::new(
                    Code::TestSkipped,
                    format!(
                        "in {selector}, which must pass, these are skipped: {}",
                        wording::some_of(skipped)
                    ),
                ));
            }
            continue;
        }
        violations.push(match selected.iter().find_map(|case| Some((case, case.skip()?))) {
            Some((case, skip)) => (
                Note::new(Code::TestSkipped, format!("{selector} must pass, but it is skipped: {}", wording::first_line(&skip.reason))).at(&case.test.file, None),
                format!("Remove the cause of the skip, so that {selector} runs."),
            ),
            None => {
                let likeness = |case: &&&Case| strsim::normalized_levenshtein(&case.test.to_string(), selector);
                let nearest = cases.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
                let nearest = nearest.map_or(String::new(), |case| format!(" The nearest is {}.", case.test));
                (
                    Note::new(Code::MustPassUnmatched, format!("{selector} must pass, but no such test ran")),
                    format!("If the task is to write {selector}, add it under that name.{nearest} If the contract is wrong, dispute the task."),
                )
            }
        });
    }
    reject_each(violations)
}
