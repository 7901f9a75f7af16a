//! Runs a draft of the contract on the project, in the sandbox.

use super::draft::Draft;
use super::projects::Project;
use crate::exit::{Failure, Outcome};
use crate::local::Local;
use crate::render::Spinner;
use gate_checks::{BaselineRun, BaselineSummary, Code, Observer, TaskSpec, Verdict};
use gate_client::submit::Progress;
use gate_contract::DEFAULT_CONTRACT;
use gate_ecosystem::{is_named_for_tests, words_of};
use gate_sandbox::Scratch;
use gate_snapshot::RelPath;
use gate_verdict::report::Outcome as TestOutcome;
use std::cell::RefCell;
use std::collections::HashSet;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

const MOST_QUOTED_TESTS: usize = 50;
const HELPER_WORDS: &[&str] =
    &["base", "common", "helper", "helpers", "setup", "support", "util", "utils"];

pub struct Trials<'a> {
    pub local: Local,
    workspace: &'a Path,
    spinner: Spinner,
    earlier: RefCell<Vec<Rc<Trial>>>,
}

/// How the tests went under one draft.
pub struct Trial {
    pub draft: Draft,
    pub run: Arc<BaselineRun>,
}

/// A task spec, with the folder that it needs.
pub struct Dispatched {
    pub task_spec: TaskSpec,
    _folder: Scratch,
}

/// Spares a verification the baseline's run.
struct KnownBaseline(Option<Arc<BaselineRun>>);

impl Observer for KnownBaseline {
    fn baseline_run(&self) -> Option<Arc<BaselineRun>> {
        self.0.clone()
    }
}

impl<'a> Trials<'a> {
    pub fn new(local: Local, workspace: &'a Path) -> Self {
        Self {
            local,
            workspace,
            spinner: Spinner::start("looking at the project"),
            earlier: RefCell::default(),
        }
    }

    pub fn say(&self, activity: &str) {
        self.spinner.say(&crate::render::one_line(activity));
    }

    pub fn dispatch(&self, contract: &str) -> Outcome<Dispatched> {
        self.stop_if_interrupted()?;
        let contract = gate_languages::all()
            .parse_contract(DEFAULT_CONTRACT, contract)
            .map_err(Failure::usage)?;
        let folder = self.local.new_folder()?;
        let task_spec =
            self.local.task_spec(contract, self.workspace, self.workspace, None, &folder)?;
        Ok(Dispatched { task_spec, _folder: folder })
    }

    pub fn stop_if_interrupted(&self) -> Outcome<()> {
        if self.local.cancel.is_cancelled() {
            return Err(Failure::could_not_judge("interrupted"));
        }
        Ok(())
    }

    pub fn run_tests(&self, dispatched: &Dispatched) -> BaselineRun {
        let run = self.local.with_executor_setup(&KnownBaseline(None), |setup| {
            gate_checks::run_baseline(&dispatched.task_spec, gate_languages::all(), setup)
        });
        run.unwrap_or_else(|error| BaselineRun {
            summary: BaselineSummary::unavailable(&error),
            ..BaselineRun::default()
        })
    }

    /// Whether the builds of `draft` have kept the tests from starting before.
    pub fn has_failed_to_build(&self, draft: &Draft) -> bool {
        let builds = |draft: &Draft| -> Vec<_> {
            let built = draft.suites.iter().filter(|tests| tests.build.is_some());
            built.map(|tests| (tests.folder(), tests.build.clone())).collect()
        };
        self.earlier.borrow().iter().any(|trial| {
            let has_failed = trial.draft.suites.len() == 1
                && trial.run.end.is_none()
                && trial.has(Code::BaselineBroken);
            let has_other_steps = trial.draft.suites.iter().any(|tests| tests.before.is_some());
            has_failed
                && !has_other_steps
                && trial.draft.prepare == draft.prepare
                && builds(&trial.draft) == builds(draft)
        })
    }

    /// No draft is run twice.
    pub fn run(&self, draft: Draft) -> Outcome<Rc<Trial>> {
        if let Some(same) = self.earlier.borrow().iter().find(|trial| trial.draft == draft) {
            return Ok(Rc::clone(same));
        }
        let text = draft.trial_text();
        let run = match self.dispatch(&text) {
            Ok(dispatched) => self.run_tests(&dispatched),
            // A script may have words that no contract can hold.
            Err(failure) => {
                self.stop_if_interrupted()?;
                let summary =
                    BaselineSummary { first_error: failure.message, ..BaselineSummary::default() };
                BaselineRun { summary, ..BaselineRun::default() }
            }
        };
        let trial = Rc::new(Trial { draft, run: Arc::new(run) });
        self.earlier.borrow_mut().push(Rc::clone(&trial));
        Ok(trial)
    }

    /// The verdict on work that makes these edits. The workspace stays as it is.
    pub fn judge(
        &self,
        draft: &Draft,
        baseline: Option<&Trial>,
        edits: &[(RelPath, String)],
    ) -> Outcome<Verdict> {
        let (dispatched, folder) = (self.dispatch(&draft.trial_text())?, self.local.new_folder()?);
        // Without the record of what was installed, as for `gate check`, which is the stricter.
        let task_spec = TaskSpec { folder: folder.path().to_owned(), ..dispatched.task_spec };
        let (tree, dependencies) =
            (Arc::clone(&task_spec.baseline), task_spec.dependencies.clone());
        let snapshot = self.local.trees().snapshot_of_edits(
            tree,
            edits,
            dependencies,
            &folder.path().join("snapshot"),
        )?;
        let verdict = self.local.verify(
            &task_spec,
            &snapshot,
            &KnownBaseline(baseline.map(|it| Arc::clone(&it.run))),
        );
        self.stop_if_interrupted()?;
        Ok(verdict)
    }
}

impl Trial {
    pub fn summary(&self) -> &BaselineSummary {
        &self.run.summary
    }

    /// That of each suite that could be started.
    pub fn runs(&self) -> Vec<&BaselineRun> {
        if self.draft.suites.len() > 1 {
            self.run.suites.values().collect()
        } else {
            vec![&self.run]
        }
    }

    /// That of each suite, in their order.
    pub fn summaries(&self) -> Vec<BaselineSummary> {
        if self.draft.suites.len() == 1 {
            return vec![self.summary().clone()];
        }
        let of_suite =
            |index: usize| self.run.suites.get(&index.to_string()).map(|run| run.summary.clone());
        (0..self.draft.suites.len()).map(|index| of_suite(index).unwrap_or_default()).collect()
    }

    /// The same, with each test that does not pass listed in the draft.
    pub fn with_known_failures(&self) -> Rc<Self> {
        let mut draft = self.draft.clone();
        for (tests, summary) in draft.suites.iter_mut().zip(self.summaries()) {
            tests.known_failures = summary.not_passing.into_iter().collect();
        }
        Rc::new(Self { draft, run: Arc::clone(&self.run) })
    }

    /// The project's test files that report no test. Empty where a suite's report may not name the files.
    pub fn unrun_files<'p>(&self, project: &'p Project) -> Vec<&'p RelPath> {
        if self.draft.suites.iter().any(|tests| tests.command.is_some()) {
            return Vec::new();
        }
        let runs = self.runs();
        let reported: HashSet<RelPath> =
            runs.iter().flat_map(|run| &run.report.cases).map(|case| case.test.path()).collect();
        let surely_has_tests = |path: &RelPath| {
            let written = path.to_string();
            let is_a_helper =
                words_of(&written).iter().any(|word| HELPER_WORDS.contains(&word.as_str()));
            // The compiler checks a test of types, and nothing runs it.
            let is_about_types = ["-d.", ".d.", "types/"].iter().any(|mark| written.contains(mark));
            is_named_for_tests(&written) && !is_a_helper && !is_about_types
        };
        project
            .test_files
            .iter()
            .filter(|path| !reported.contains(path) && surely_has_tests(path))
            .collect()
    }

    pub fn has(&self, code: Code) -> bool {
        self.summary().warnings.iter().any(|warning| warning.code == code)
    }

    /// Whether each suite runs to its end, and most of its tests pass.
    pub fn works(&self) -> bool {
        let works = |run: &&BaselineRun| {
            run.summary.passed > 0
                && run.summary.passed >= run.summary.failed
                && run.report.is_whole()
        };
        self.runs().into_iter().filter(works).count() == self.draft.suites.len()
    }

    pub fn lacks_something(&self) -> bool {
        self.has(Code::EnvironmentMissing)
    }

    pub fn is_green(&self) -> bool {
        self.works() && self.summary().failed == 0 && !self.lacks_something()
    }

    /// What its failures and skips say. It may have secrets, so it is searched and never shown.
    pub fn trouble(&self) -> String {
        let mut lines: Vec<String> =
            self.summary().warnings.iter().map(|it| it.message.clone()).collect();
        lines.push(self.summary().first_error.clone());
        for run in self.runs() {
            let said = run.report.cases.iter().filter_map(|case| match &case.outcome {
                TestOutcome::Failed(failure) => {
                    Some(format!("{}\n{}", failure.message, failure.context))
                }
                TestOutcome::Skipped(skip) if !skip.reason.is_empty() => Some(skip.reason.clone()),
                _ => None,
            });
            let mut said: Vec<String> = said.collect();
            said.dedup();
            lines.extend(said.into_iter().take(MOST_QUOTED_TESTS));
        }
        lines.join("\n")
    }
}
