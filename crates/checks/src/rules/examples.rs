//! Reports and files for the rules' tests, written in a few words.

use super::files::Files;
use gate_snapshot::{Change, RelPath};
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
        let test = Test { file: file.to_owned(), name: name.split('[').next().unwrap().to_owned() };
        Case { test, id: id.to_owned(), outcome }
    };
    Report {
        cases: text.split_whitespace().map(case).collect(),
        ending: gate_verdict::Ending::Whole,
        ..Report::default()
    }
}

/// The report of one test that is skipped like this.
pub fn skipped(id: &str, skip: Skip) -> Report {
    let mut report = report(&format!("~{id}"));
    report.cases[0].outcome = Outcome::Skipped(skip);
    report
}

pub fn names<'a>(tests: impl IntoIterator<Item = &'a Test>) -> String {
    tests.into_iter().map(Test::to_string).collect::<Vec<_>>().join(" ")
}

/// Each field has paths or tests, parted by spaces. Whatever is in `src` is the code under test.
#[derive(Default)]
pub struct Project {
    pub added: &'static str,
    pub edited: &'static str,
    pub unlocked: &'static str,
    pub artifacts: &'static str,
    /// The tests that the baseline's files declare.
    pub declared: &'static str,
    pub still_defined: &'static str,
    pub cannot_skip: &'static str,
}

fn has(list: &str, item: impl ToString) -> bool {
    list.split(' ').any(|listed| listed == item.to_string())
}

impl Project {
    fn declared(&self) -> Vec<Test> {
        let ids: String = self.declared.split_whitespace().map(|id| format!("+{id} ")).collect();
        report(&ids).cases.into_iter().map(|case| case.test).collect()
    }
}

impl Files for Project {
    fn change(&self, path: &RelPath) -> Option<Change> {
        if has(self.added, path) {
            Some(Change::Added)
        } else {
            has(self.edited, path).then_some(Change::Modified)
        }
    }

    fn is_source(&self, path: &RelPath) -> bool {
        path.is_below_any(&["src"])
    }

    fn is_unlocked(&self, path: &RelPath) -> bool {
        has(self.unlocked, path)
    }

    fn is_artifact(&self, path: &RelPath) -> bool {
        has(self.artifacts, path)
    }

    fn is_hidden(&self, _path: &RelPath) -> bool {
        false
    }

    fn added_sources(&self) -> Vec<RelPath> {
        self.added
            .split_whitespace()
            .filter_map(RelPath::new)
            .filter(|path| self.is_source(path))
            .collect()
    }

    fn files_with_tests(&self) -> Vec<RelPath> {
        self.declared().iter().map(Test::path).collect()
    }

    fn declared_tests(&self, path: &RelPath) -> Vec<Test> {
        self.declared().into_iter().filter(|test| test.path() == *path).collect()
    }

    fn still_defines(&self, test: &Test) -> bool {
        has(self.still_defined, test)
    }

    fn cannot_skip_itself(&self, test: &Test) -> bool {
        has(self.cannot_skip, test)
    }
}
