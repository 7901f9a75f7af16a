//! What Maven itself says of a run. The code under test can add lines to that, and can take none away.

use regex::Regex;
use std::sync::LazyLock;

const FAILED_GOAL: &str = "Failed to execute goal";
const FAILED_TESTS: &str = "for the individual test results";
/// Whole sentences, since the code under test prints among them.
const CRASHES: &[&str] = &[
    "The forked VM terminated without properly saying goodbye",
    "There was an error in the forked process",
    "There was a timeout or other error in the fork",
    "There was a timeout in the fork",
];
const ADVICE: &[&str] = &["To see the full stack trace", "-> [Help"];

/// A module's, and not those of one class, which go on with its time.
static TOTALS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"Tests run: \d+, Failures: (\d+), Errors: (\d+), Skipped: \d+(, Flakes: \d+)?$")
        .unwrap()
});
/// As javac's `A.java:[7,12] text`, and Kotlin's `A.kt: (7, 12) text`.
static PLACE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:file://)?(.+?\.(?:java|kt|scala|groovy)): ?[\[(](\d+)[, \d]*[\])] ?(.*)")
        .unwrap()
});

#[derive(Debug, PartialEq)]
pub(super) struct CompileError {
    pub file: String,
    pub line: Option<u32>,
    pub message: String,
}

#[derive(Default)]
pub(super) struct Log {
    /// `None` if Maven was stopped.
    pub status: Option<u8>,
    /// It has said whether the build succeeded.
    pub has_summary: bool,
    pub has_crashed: bool,
    pub failed_tests: usize,
    /// Why the build failed, if it did.
    pub errors: Vec<String>,
}

impl Log {
    /// `text` has the lines that `launch.sh` picks.
    pub fn read(text: &str) -> Self {
        let last_line = text.lines().next_back().unwrap_or_default();
        let status =
            last_line.strip_prefix("gate: Maven exited with ").and_then(|it| it.parse().ok());
        let totals = text.lines().filter_map(|line| TOTALS.captures(line.trim_end()));
        let counts = totals.flat_map(|found| [1, 2].map(|group| found[group].parse().unwrap_or(0)));
        Self {
            status,
            has_summary: text.contains("BUILD SUCCESS") || text.contains("BUILD FAILURE"),
            has_crashed: CRASHES.iter().any(|words| text.contains(words)),
            failed_tests: counts.fold(0, usize::saturating_add),
            errors: if status == Some(0) { Vec::new() } else { errors_in(text) },
        }
    }

    /// Whether Maven got as far as running a plugin, or looking for an artifact.
    pub fn has_started(&self) -> bool {
        self.errors.iter().any(|line| line.contains(FAILED_GOAL) || line.contains("resolv"))
    }

    /// A pom may insist that failed tests fail the build.
    pub fn blames_only_tests(&self) -> bool {
        let count = |words| self.errors.iter().filter(|line| line.contains(words)).count();
        count(FAILED_GOAL) > 0 && count(FAILED_GOAL) == count(FAILED_TESTS)
    }

    pub fn compile_errors(&self) -> Vec<CompileError> {
        let mut errors: Vec<CompileError> = Vec::new();
        for line in &self.errors {
            if let Some(found) = PLACE.captures(line) {
                let (file, message) = (found[1].to_owned(), found[3].to_owned());
                errors.push(CompileError { file, line: found[2].parse().ok(), message });
            } else if let Some(error) = errors.last_mut().filter(|_| line.starts_with(' ')) {
                // javac names a missing symbol only on the next line.
                let detail: Vec<&str> = line.split_whitespace().collect();
                error.message += &format!("; {}", detail.join(" "));
            }
        }
        errors
    }
}

fn errors_in(text: &str) -> Vec<String> {
    let summary = text.rfind("BUILD FAILURE").or_else(|| {
        let goal = text.find(FAILED_GOAL)?;
        text[..goal].rfind('\n')
    });
    let lines = text[summary.unwrap_or(0)..].lines();
    let errors = lines
        .filter_map(|line| Some(line.rsplit_once("[ERROR] ").or(line.split_once("[FATAL] "))?.1));
    let errors = errors.take_while(|line| !line.starts_with(ADVICE[0]));
    let errors = errors.filter_map(|line| line.split(ADVICE[1]).next()).map(str::trim_end);
    errors.filter(|line| !line.is_empty()).map(str::to_owned).collect()
}

/// The class that had started last, if it never ended. `output` is all that Maven printed.
pub(super) fn running_class(output: &str) -> Option<&str> {
    let (_, rest) = output.rsplit_once("[INFO] Running ")?;
    rest.lines().next().filter(|_| !rest.contains("Time elapsed")).map(str::trim)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compile_errors_come_from_the_summary() {
        let log = Log::read(
            "[ERROR] /w/Printed.java:[1,1] by a test\n[INFO] BUILD FAILURE\n\
             [ERROR] Failed to execute goal a:compile on project shop: Compilation failure\n\
             [ERROR] /my work/A.java:[7,12] cannot find symbol\n[ERROR]   symbol:   class Tax\n\
             [ERROR] -> [Help 1]\n[ERROR] \n[ERROR] To see the full stack trace\n[ERROR]   mvn -rf\n\
             gate: Maven exited with 1\n",
        );
        let message = "cannot find symbol; symbol: class Tax".to_owned();
        let expected = CompileError { file: "/my work/A.java".into(), line: Some(7), message };
        assert_eq!(log.compile_errors(), [expected]);
        assert!(log.has_started() && !log.blames_only_tests() && log.status == Some(1));
    }

    #[test]
    fn only_the_totals_of_modules_are_counted() {
        let log = Log::read(
            "[ERROR] Tests run: 2, Failures: 1, Errors: 0, Skipped: 0, Time elapsed: 0 s - in a.ATest\n\
             [ERROR] Tests run: 2, Failures: 1, Errors: 0, Skipped: 0\n\
             [ERROR] Tests run: 5, Failures: 1, Errors: 2, Skipped: 1, Flakes: 1\n\
             [INFO] BUILD SUCCESS\ngate: Maven exited with 0\n",
        );
        assert_eq!((log.failed_tests, log.has_summary, log.errors.len()), (4, true, 0));
        assert_eq!(Log::read("gate: Maven exited with 0\n[ERROR] more").status, None);
    }

    #[test]
    fn only_surefires_own_sentence_is_a_crash() {
        assert!(Log::read("[ERROR] There was a timeout in the fork\n").has_crashed);
        assert!(!Log::read("[ERROR] There was a timeout fetching the rates\n").has_crashed);
    }

    #[test]
    fn a_class_runs_until_its_time_is_told() {
        let ended = "[INFO] Running a.ATest\n[INFO] Tests run: 1, Time elapsed: 0 s\n";
        assert_eq!(running_class(ended), None);
        assert_eq!(
            running_class(&format!("{ended}[INFO] Running a.BTest\nhello")),
            Some("a.BTest")
        );
    }
}
