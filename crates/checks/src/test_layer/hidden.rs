//! Runs the tests that the agent never sees. What is said of them is limited to their names and the kind of error.

use super::held_back::HeldBack;
use super::judge::Judge;
use super::missing::Missing;
use crate::rules::{Index, Prior};
use gate_contract::Layer;
use gate_ecosystem::{Scope, Selection};
use gate_exec::{TreeView, describe_end};
use gate_sandbox::End;
use gate_snapshot::{Baseline, RelPath, Tree};
use gate_verdict::report::{Case, Outcome, Test};
use gate_verdict::{Checked, Code, GateError, Note, Rejection, Stop, wording};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::mem::discriminant;

const HINT: &str = "The visible tests pass and the hidden ones don't. Solve the task in general, not only for the inputs that you can see.";

impl Judge<'_> {
    /// Returns a few words on how many passed, if the contract has hidden tests.
    pub fn run_hidden(&self, held: &HeldBack, visible: &[&Case]) -> Checked<Option<String>> {
        let Some(hidden) = self.run.task_spec.hidden_tests.as_deref() else { return Ok(None) };
        self.run.step(Layer::L3, "running the hidden tests");
        match self.judge_hidden(hidden, held, visible).map_err(without_details)? {
            HiddenResult::Passed(count) => Ok(Some(format!("{count} hidden passed"))),
            HiddenResult::Lacking(missing) => {
                let reason = format!("hidden tests fail, probably for want of {}", missing.name());
                let fix = format!(
                    "That is for whoever owns the contract to mend. {}",
                    missing.remedy(self.run.task_spec)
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

    fn judge_hidden(
        &self,
        hidden: &Baseline,
        held: &HeldBack,
        visible: &[&Case],
    ) -> Checked<HiddenResult> {
        let runner = self.scope.runner;
        let holds_tests = |path: &&RelPath| {
            self.scope.holds_tests(hidden, path)
                || runner.is_test_file(path)
                || runner.looks_like_tests(hidden, path)
                || runner.has_inline_tests(hidden, path)
        };
        let files: Vec<RelPath> = hidden.manifest().paths().filter(holds_tests).cloned().collect();
        // Hidden data may feed any of the visible tests.
        let is_only_tests = !files.is_empty() && files.len() == hidden.manifest().paths().count();
        let mut to_run: BTreeSet<RelPath> = files.iter().cloned().collect();
        to_run.extend(
            self.scope
                .files_with_tests()
                .filter(|_| !is_only_tests)
                .filter(|file| visible.iter().any(|case| case.test.path() == **file))
                .cloned(),
        );
        let selection = if to_run.is_empty() {
            Selection::All
        } else {
            Selection::Files(to_run.into_iter().collect())
        };
        let tree_view = TreeView { with_hidden_tests: true, ..held.locked_tree_view() };
        let suite = self.execute(None, &tree_view, hidden, &selection, true)?;
        let (report, now) = (&suite.report, Index::of(&suite.report));

        let failing: BTreeSet<RelPath> = report.failures().map(|case| case.test.path()).collect();
        let mut failing_files = files.iter().filter(|file| failing.contains(file));
        if let Some(missing) =
            failing_files.find_map(|file| self.diagnosis.withheld_from(hidden, file))
        {
            return Ok(HiddenResult::Lacking(missing));
        }
        let mut declared = BTreeSet::new();
        for path in &files {
            declared.extend(self.scope.declared_tests(hidden, path));
        }
        // A name that was made up while the tests ran could carry their values, so only the file is given for it.
        let is_spelled_out = |test: &Test, file: &RelPath| {
            let text = hidden.text_or_empty(file);
            test.name
                .split("::")
                .flat_map(|part| part.split(" > "))
                .all(|part| part == "…" || text.contains(part))
        };
        let name = |test: &Test| match files.iter().find(|file| file.is_within(&test.path())) {
            Some(file) if !test.is_whole_file() && is_spelled_out(test, file) => test.to_string(),
            Some(file) => file.to_string(),
            None if !self.before.cases_of(test).is_empty() => test.to_string(),
            None => "the hidden tests".to_owned(),
        };
        // The run may take in visible tests. One that goes just as it did without the hidden files says nothing new.
        let seen: HashSet<_> =
            visible.iter().map(|case| (&case.id, discriminant(&case.outcome))).collect();
        let is_news = |case: &&Case| {
            files.contains(&case.test.path())
                || !seen.contains(&(&case.id, discriminant(&case.outcome)))
        };
        let asks_for_skips = files.iter().filter_map(|file| hidden.text(file).ok()?).any(|text| {
            ["skip", "xfail", "todo", "ignore", "disabled"]
                .iter()
                .any(|word| text.to_lowercase().contains(word))
        });
        let mut violations: BTreeMap<String, String> = BTreeMap::new();
        for case in report.cases.iter().filter(is_news) {
            let is_old_skip = matches!(self.before.prior(case), Prior::Skipped(_));
            let violation = match &case.outcome {
                Outcome::Failed(failure) => format!("failed ({})", known_kind(failure.kind.name())),
                Outcome::Skipped(skip)
                    if !asks_for_skips && !is_old_skip
                        || self.objection(case, skip, &now).is_some() =>
                {
                    "was skipped because of the delivery".to_owned()
                }
                _ => continue,
            };
            violations.insert(name(&case.test), violation);
        }
        let passed = report
            .cases
            .iter()
            .filter(|case| {
                case.passed()
                    && (is_news(case)
                        || !is_only_tests && files.is_empty()
                        || case.test.file.is_empty())
            })
            .count();
        let is_green = report.failures().next().is_none();
        if violations.is_empty() {
            let is_absent = |test: &&Test| {
                now.cases_of(test).is_empty()
                    && now.covering(test).is_none()
                    && !report.leaves_out(test)
            };
            let how = match suite.end() {
                End::Exited(_) => "stopped before the end".to_owned(),
                end => describe_end(end, self.scope.settings.time_limit()),
            };
            if !report.is_whole() || is_green && suite.end() != End::Exited(0) && passed > 0 {
                violations.insert(name(&report.running.first().cloned().unwrap_or_default()), how);
            } else if self.check_trust(&suite).and_then(|()| self.check_writes(&suite)).is_err() {
                violations.insert("the hidden tests".to_owned(), "were interfered with".to_owned());
            } else {
                violations.extend(
                    declared
                        .iter()
                        .filter(is_absent)
                        .map(|test| (test.to_string(), "did not run".to_owned())),
                );
            }
        }
        Ok(if violations.is_empty() && passed > 0 {
            HiddenResult::Passed(passed)
        } else {
            HiddenResult::Failed(violations)
        })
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

/// A backstop behind the runners, which report only the language's own kinds of error.
fn known_kind(kind: &str) -> &str {
    if !kind.is_empty() && kind.len() <= 30 && kind.chars().all(|c| c.is_ascii_alphabetic()) {
        kind
    } else {
        "error"
    }
}
