//! Runs the tests that the agent never sees. What is said of them is limited to their names and the kind of error.

use super::judging::{Judge, trust, writes};
use super::missing::Missing;
use super::running::Runs;
use super::suite::Suite;
use crate::rules::Index;
use crate::rules::hidden::{Hidden, HiddenResults, Setback};
use crate::rules::skips::Skips;
use gate_contract::Layer;
use gate_ecosystem::{Scope, Selection};
use gate_exec::describe_end;
use gate_sandbox::End;
use gate_snapshot::{Baseline, RelPath, Tree};
use gate_verdict::report::{Case, Test};
use gate_verdict::{Checked, Code, GateError, Note, Rejection, Stop, wording};
use std::collections::{BTreeMap, BTreeSet};

const HINT: &str = "The visible tests pass and the hidden ones don't. Solve the task in general, not only for the inputs that you can see.";

/// Returns a few words on how many passed, if the contract has hidden tests.
pub(super) fn check(
    runs: Runs<'_>,
    judge: &Judge<'_>,
    visible: &[&Case],
) -> Checked<Option<String>> {
    let Some(hidden) = judge.run.task_spec.hidden_tests.as_deref() else { return Ok(None) };
    judge.run.step(Layer::L3, "running the hidden tests");
    match run_and_judge(runs, judge, hidden, visible).map_err(without_details)? {
        HiddenResult::Passed(count) => Ok(Some(format!("{count} hidden passed"))),
        HiddenResult::Lacking(missing) => {
            let reason = format!("hidden tests fail, probably for want of {}", missing.name());
            let fix = format!(
                "That is for whoever owns the contract to mend. {}",
                missing.remedy(judge.run.task_spec)
            );
            Err(GateError::new(Code::EnvironmentMissing, reason, fix).into())
        }
        HiddenResult::Failed(violations) => {
            let reason = match violations.len() {
                0 => "no hidden test passed".to_owned(),
                count => {
                    format!(
                        "{} failed: {}",
                        wording::count(count, "hidden test"),
                        wording::some_of(violations.keys())
                    )
                }
            };
            let notes = violations.iter().map(|(name, violation)| {
                Note::new(Code::HiddenTestFailed, format!("{name} {violation}"))
            });
            Err(Rejection::new(Code::HiddenTestFailed, reason, HINT).with_notes(notes).into())
        }
    }
}

fn run_and_judge(
    runs: Runs<'_>,
    judge: &Judge<'_>,
    hidden: &Baseline,
    visible: &[&Case],
) -> Checked<HiddenResult> {
    let (scope, runner) = (runs.scope, runs.scope.runner);
    let holds_tests = |path: &&RelPath| {
        scope.holds_tests(hidden, path)
            || runner.is_test_file(path)
            || runner.looks_like_tests(hidden, path)
            || runner.has_inline_tests(hidden, path)
    };
    let files: Vec<RelPath> = hidden.manifest().paths().filter(holds_tests).cloned().collect();
    let mut to_run: BTreeSet<RelPath> = files.iter().cloned().collect();
    // Hidden data may feed any of the visible tests.
    if files.is_empty() || files.len() < hidden.manifest().paths().count() {
        let has_run = |file: &&RelPath| visible.iter().any(|case| case.test.path() == **file);
        to_run.extend(scope.files_with_tests().filter(has_run).cloned());
    }
    let selection = if to_run.is_empty() {
        Selection::All
    } else {
        Selection::Files(to_run.into_iter().collect())
    };
    let suite = runs.hidden(hidden, &selection)?;

    let failing: BTreeSet<RelPath> = suite.report.failures().map(|case| case.test.path()).collect();
    let mut failing_files = files.iter().filter(|file| failing.contains(file));
    if let Some(missing) =
        failing_files.find_map(|file| judge.diagnosis.withheld_from(hidden, file))
    {
        return Ok(HiddenResult::Lacking(missing));
    }
    Ok(result_of(judge, &suite, &HiddenFiles { tree: hidden, with_tests: &files }, visible))
}

fn result_of(
    judge: &Judge<'_>,
    suite: &Suite,
    hidden: &HiddenFiles<'_>,
    visible: &[&Case],
) -> HiddenResult {
    let (report, now) = (&suite.report, &Index::of(&suite.report));
    let skips = Skips { before: &judge.before, now, files: &judge.files };
    let rule = Hidden {
        test_files: hidden.with_tests,
        asks_for_skips: hidden.ask_for_skips(),
        visible,
        skips,
    };
    let HiddenResults { setbacks, passed } = rule.judge(report);
    let name = |test: &Test| hidden.name_to_tell(test, &judge.before);

    let mut violations = BTreeMap::new();
    let fails_outside_the_tests =
        report.failures().next().is_none() && suite.end() != End::Exited(0) && passed > 0;
    if !setbacks.is_empty() {
        violations.extend(setbacks.into_iter().map(|(test, setback)| match setback {
            Setback::Failed(kind) => (name(test), format!("failed ({kind})")),
            Setback::Skipped => (name(test), "was skipped because of the delivery".to_owned()),
        }));
    } else if !report.is_whole() || fails_outside_the_tests {
        let how = match suite.end() {
            End::Exited(_) => "stopped before the end".to_owned(),
            end => describe_end(end, judge.scope.settings.time_limit()),
        };
        violations.insert(name(&report.running.first().cloned().unwrap_or_default()), how);
    } else if trust::check(judge, suite).and_then(|()| writes::check(judge, suite)).is_err() {
        violations.insert("the hidden tests".to_owned(), "were interfered with".to_owned());
    } else {
        let declared =
            hidden.with_tests.iter().flat_map(|path| judge.scope.declared_tests(hidden.tree, path));
        let absent = declared.filter(|test| {
            now.cases_of(test).is_empty()
                && now.covering(test).is_none()
                && !report.leaves_out(test)
        });
        violations.extend(absent.map(|test| (test.to_string(), "did not run".to_owned())));
    }
    if violations.is_empty() && passed > 0 {
        HiddenResult::Passed(passed)
    } else {
        HiddenResult::Failed(violations)
    }
}

struct HiddenFiles<'a> {
    tree: &'a Baseline,
    with_tests: &'a [RelPath],
}

impl HiddenFiles<'_> {
    fn ask_for_skips(&self) -> bool {
        let mut texts =
            self.with_tests.iter().map(|file| self.tree.text_or_empty(file).to_lowercase());
        texts.any(|text| {
            ["skip", "xfail", "todo", "ignore", "disabled"].iter().any(|word| text.contains(word))
        })
    }

    /// A name that was made up while the tests ran could carry their values, so only the file is given for it.
    fn name_to_tell(&self, test: &Test, before: &Index<'_>) -> String {
        let is_spelled_out = |file: &RelPath| {
            let text = self.tree.text_or_empty(file);
            test.name
                .split("::")
                .flat_map(|part| part.split(" > "))
                .all(|part| part == "…" || text.contains(part))
        };
        match self.with_tests.iter().find(|file| file.is_within(&test.path())) {
            Some(file) if !test.is_whole_file() && is_spelled_out(file) => test.to_string(),
            Some(file) => file.to_string(),
            None if !before.cases_of(test).is_empty() => test.to_string(),
            None => "the hidden tests".to_owned(),
        }
    }
}

enum HiddenResult {
    Passed(usize),
    Lacking(Missing),
    /// How each went wrong, by the name that may be told.
    Failed(BTreeMap<String, String>),
}

/// Whatever else ends the hidden run keeps only its code, since any of its text may have come from that run.
fn without_details(stop: Stop) -> Stop {
    match stop {
        Stop::Rejected(rejection) => {
            let reason = format!("the run of the hidden tests ended with {}", rejection.code);
            Rejection::new(rejection.code, reason, HINT).into()
        }
        Stop::GateError(gate_error) => {
            let reason = format!("the hidden tests could not be run: {}", gate_error.code);
            let fix = "Nothing of that run is shown. Whoever owns the contract can run them with `gate check`, as visible tests.";
            GateError::new(gate_error.code, reason, fix).into()
        }
    }
}
