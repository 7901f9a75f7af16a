//! The rules that judge one run of the tests against the baseline's. They are functions of reports, and run nothing.

pub(crate) mod exit_status;
mod index;
pub(crate) mod parameters;
pub(crate) mod tolerance;

pub(crate) use index::{Index, Prior};

#[cfg(test)]
mod examples {
    use gate_verdict::report::{Case, Failure, Outcome, Report, Skip, Test};

    /// A whole report of ids such as `a::b[1]`, each after `+` if it passed, `-` if it failed and `~` if it was skipped.
    pub fn report(text: &str) -> Report {
        let case = |word: &str| {
            let (mark, id) = word.split_at(1);
            let outcome = match mark {
                "+" => Outcome::Passed,
                "-" => Outcome::Failed(Failure::default()),
                _ => Outcome::Skipped(Skip::default()),
            };
            let (file, name) = id.split_once("::").unwrap_or((id, ""));
            let test =
                Test { file: file.to_owned(), name: name.split('[').next().unwrap().to_owned() };
            Case { test, id: id.to_owned(), outcome }
        };
        Report {
            cases: text.split_whitespace().map(case).collect(),
            ending: gate_verdict::Ending::Whole,
            ..Report::default()
        }
    }
}
