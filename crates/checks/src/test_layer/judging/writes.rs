//! No run may write to what is locked.

use super::judge::Judge;
use crate::test_layer::suite::Suite;
use gate_ecosystem::Scope;
use gate_snapshot::{RelPath, Tree};
use gate_verdict::{Checked, Code, Note, reject_each};

const WRITING_WORDS: &[&str] =
    &["write", "Write", "dump", "save", "reate(", "\"w\"", "'w'", "\"wb\"", "'wb'"];

pub(crate) fn check(judge: &Judge<'_>, suite: &Suite) -> Checked {
    let violation = |path: &RelPath| {
        let note = if judge.scope.is_locked(path) || judge.scope.steering(path).is_none() {
            Note::new(
                Code::LockedFileWritten,
                format!("{path} is locked, and was written to while the tests ran"),
            )
        } else {
            Note::new(
                Code::RunnerSteered,
                format!("{path} was written while the tests ran, and it steers the runner"),
            )
        };
        let hint = format!(
            "Remove the code that writes to {path}; the baseline's run did not. If it is the tests' own output, dispute the task: it belongs in `tests.unlock`."
        );
        (note.at(path, None), hint)
    };
    let is_excused = |path: &&RelPath| {
        judge.baseline.written.contains(path) || is_output_of_a_red_test(judge, path)
    };
    reject_each(suite.written.iter().filter(|path| !is_excused(path)).map(violation).collect())
}

/// A test that failed at the baseline may not have got as far as the line where it writes this data file.
fn is_output_of_a_red_test(judge: &Judge<'_>, path: &RelPath) -> bool {
    let baseline = &*judge.run.task_spec.baseline;
    let writes_it = |line: &str| {
        line.contains(&*path.name()) && WRITING_WORDS.iter().any(|word| line.contains(word))
    };
    let mut red_files = judge
        .baseline
        .report
        .failures()
        .filter_map(|case| baseline.text(&case.test.path()).ok()?);
    judge.scope.runner.steering(path).is_none()
        && !judge.scope.holds_tests(baseline, path)
        && red_files.any(|text| text.lines().any(writes_it))
}
