//! The entries of `must_pass`: a file, a folder, a glob, or a test's id with or without its file and parameters.

use gate_contract::{Pattern, Tests};
use gate_verdict::report::Case;

/// What may follow a selector in the id of a case that it selects.
const SEPARATORS: &[&str] = &["::", "[", "/", " > "];

pub(crate) struct Selector<'a> {
    pub text: &'a str,
    files: Option<Pattern>,
}

pub(crate) enum Fulfilment<'a> {
    Passed { skipped: Vec<&'a Case> },
    OnlySkipped(&'a Case),
    Unmatched { nearest: Option<&'a Case> },
}

impl<'a> Selector<'a> {
    pub fn all(settings: &'a Tests) -> Vec<Self> {
        let entries = settings.must_pass.iter().flatten();
        entries
            .map(|text| Self { text: text.trim_start_matches("./"), files: text.parse().ok() })
            .collect()
    }

    /// It must select a case that passed. Failures are dealt with before this.
    pub fn judge<'c>(&self, cases: &[&'c Case]) -> Fulfilment<'c> {
        let selected: Vec<&Case> =
            cases.iter().copied().filter(|case| self.selects(case)).collect();
        let skipped: Vec<&Case> =
            selected.iter().copied().filter(|case| case.skip().is_some()).collect();
        if selected.iter().any(|case| case.passed()) {
            return Fulfilment::Passed { skipped };
        }
        if let Some(first) = skipped.first() {
            return Fulfilment::OnlySkipped(first);
        }
        let likeness =
            |case: &Case| strsim::normalized_levenshtein(&case.test.to_string(), self.text);
        Fulfilment::Unmatched {
            nearest: cases.iter().copied().max_by(|a, b| likeness(a).total_cmp(&likeness(b))),
        }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::examples::report;

    fn judged(entry: &str, cases: &str) -> String {
        let (settings, report) =
            (Tests { must_pass: Some(vec![entry.into()]), ..Tests::default() }, report(cases));
        match Selector::all(&settings)[0].judge(&Vec::from_iter(&report.cases)) {
            Fulfilment::Passed { skipped } => format!("passed, {} skipped", skipped.len()),
            Fulfilment::OnlySkipped(case) => format!("{} skipped", case.id),
            Fulfilment::Unmatched { nearest } => format!("unmatched, near {}", nearest.unwrap().id),
        }
    }

    #[test]
    fn an_entry_needs_a_case_that_passed() {
        for (entry, cases, expected) in [
            ("./t/a", "+t/a::x ~t/a::y", "passed, 1 skipped"),
            ("t/*", "+t/a::x", "passed, 0 skipped"),
            ("total", "+t/a::total[1]", "passed, 0 skipped"),
            ("t/a::x", "~t/a +t/b::x", "t/a skipped"),
            ("t/a::total", "+t/a::totals +t/b::x", "unmatched, near t/a::totals"),
        ] {
            assert_eq!(judged(entry, cases), expected, "{entry} among {cases}");
        }
    }
}
