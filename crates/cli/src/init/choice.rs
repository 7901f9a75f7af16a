//! Tries the ways to run one project's tests, gives them what they turn out to need, and takes the best.

use super::draft::Draft;
use super::projects::Project;
use super::services;
use super::trial::{Trial, Trials};
use super::ways::{Fidelity, Way};
use crate::exit::Outcome;
use gate_checks::Code;
use gate_contract::{Runner, Tests};
use gate_ecosystem::{ProjectFolder, SuggestedBuild};
use gate_verdict::wording;
use std::rc::Rc;

const MOST_AMENDMENTS: usize = 5;
/// With fewer failures than one in this many, the tests are taken to fail by hand too.
const USUAL_FAILURES: u32 = 20;

pub struct Chooser<'a> {
    pub trials: &'a Trials<'a>,
    pub project: &'a Project,
    pub place: ProjectFolder<'a>,
    /// What the other projects have settled, without their suites.
    pub shared: &'a Draft,
}

pub struct Choice {
    pub trial: Rc<Trial>,
    /// The script that it comes from.
    pub origin: Option<String>,
    pub fidelity: Fidelity,
    /// The script's calls that can't run here, each with its trial.
    pub left_out: Vec<Rc<Trial>>,
}

impl Choice {
    fn is_green(&self) -> bool {
        self.trial.is_green() && self.left_out.is_empty()
    }

    fn is_nearly_green(&self) -> bool {
        let (trial, summary) = (&self.trial, self.trial.summary());
        trial.works()
            && !trial.lacks_something()
            && summary.failed * USUAL_FAILURES <= summary.passed
    }
}

impl Chooser<'_> {
    /// `None` without a way.
    pub fn choose(&self, ways: &[Way]) -> Outcome<Option<Choice>> {
        let rank = |choice: &Choice| {
            let trial = &choice.trial;
            // A guess may be green for leaving the failing tests out.
            let is_surely_green = choice.is_green() && choice.fidelity != Fidelity::Guessed;
            (
                trial.works(),
                trial.works() && !trial.lacks_something(),
                is_surely_green,
                trial.summary().passed,
            )
        };
        let mut best: Option<Choice> = None;
        for way in ways {
            // Only the script itself can show that a few failures are not the project's own.
            if best.as_ref().is_some_and(Choice::is_nearly_green)
                && way.fidelity != Fidelity::WholeScript
            {
                continue;
            }
            let choice = self.try_way(way)?;
            if best.as_ref().is_none_or(|best| rank(&choice) > rank(best)) {
                best = Some(choice);
            }
            if best.as_ref().is_some_and(Choice::is_green) {
                break;
            }
        }
        Ok(best)
    }

    /// `trial`, or else the same with one of the `usual` suites, if that runs test files which it leaves out.
    pub fn widen(&self, mut trial: Rc<Trial>, usual: &[Tests]) -> Outcome<Rc<Trial>> {
        for tests in usual.iter().filter(|tests| tests.command.is_none()) {
            let unrun = trial.unrun_files(self.project).len();
            if unrun == 0 {
                break;
            }
            let mut draft = trial.draft.with(|it| {
                (it.dir, it.runner) = (tests.dir.clone(), tests.runner);
                (it.args, it.paths) = (tests.args.clone(), tests.paths.clone());
            });
            draft.suites.truncate(1);
            let wider = self.trials.run(draft)?;
            let (old, new) = (trial.summary(), wider.summary());
            let is_no_worse = wider.works()
                && new.passed > old.passed
                && new.failed <= old.failed
                && !wider.lacks_something();
            if is_no_worse && wider.unrun_files(self.project).len() < unrun {
                trial = wider;
            }
        }
        Ok(trial)
    }

    /// `trial`, with each of the `further` ways that is green and runs test files which it leaves out.
    pub fn complete(&self, mut trial: Rc<Trial>, further: &[Way]) -> Outcome<Rc<Trial>> {
        for way in further {
            let unrun = trial.unrun_files(self.project);
            if unrun.is_empty() || !trial.works() {
                break;
            }
            // Only the best suite for each call, since a bare command would not show which files it runs.
            let calls = way.calls.iter().map(|suites| suites[..1].to_vec()).collect();
            let shared = &Draft { suites: Vec::new(), ..trial.draft.clone() };
            let other = Chooser { shared, ..*self }.try_way(&Way { calls, ..way.clone() })?;
            let has_a_command =
                other.trial.draft.suites.iter().any(|tests| tests.command.is_some());
            let still_unrun = other.trial.unrun_files(self.project);
            if other.is_green()
                && !has_a_command
                && unrun.iter().any(|path| !still_unrun.contains(path))
            {
                let suites = [&trial.draft.suites[..], &other.trial.draft.suites].concat();
                trial = self.trials.run(Draft { suites, ..other.trial.draft.clone() })?;
            }
        }
        Ok(trial)
    }

    fn try_way(&self, way: &Way) -> Outcome<Choice> {
        let mut tried = Vec::new();
        for suites in &way.calls {
            tried.push(self.try_call(suites)?);
        }
        let (mut working, mut left_out): (Vec<_>, Vec<_>) =
            tried.into_iter().partition(|it| it.summary().passed > 0);
        if working.is_empty() {
            working.push(left_out.remove(0));
        }
        let mut draft = self.shared.clone();
        for Draft { suites, services, prepare, .. } in
            working.iter().map(|trial| trial.draft.clone())
        {
            draft.suites.extend(suites);
            draft.services.extend(services);
            // Each starts with that of the other projects.
            draft.prepare = draft.prepare.max(prepare);
        }
        // Each suite would run it by itself.
        if let [first, _, ..] = &draft.suites[..]
            && draft.prepare.is_none()
            && draft
                .suites
                .iter()
                .all(|tests| tests.build == first.build && tests.folder().is_root())
        {
            draft = Draft {
                prepare: first.build.clone(),
                ..draft.with(|tests| (tests.build, tests.build_inputs) = Default::default())
            };
        }
        Ok(Choice {
            trial: self.trials.run(draft)?,
            origin: way.origin.clone(),
            fidelity: way.fidelity,
            left_out,
        })
    }

    /// Tests that pass only under their own command are better judged by that than tolerated as old failures.
    fn try_call(&self, suites: &[Tests]) -> Outcome<Rc<Trial>> {
        let rank = |trial: &Trial| (trial.works(), trial.is_green(), trial.summary().passed);
        let mut best: Option<Rc<Trial>> = None;
        for tests in suites {
            let trial = match &best {
                // What they need has been worked out.
                Some(best)
                    if tests.runner == Some(Runner::Command) && best.summary().passed > 0 =>
                {
                    self.trials.run(best.draft.with(|it| {
                        (it.runner, it.command) = (tests.runner, tests.command.clone());
                        (it.args, it.paths, it.report) = Default::default();
                    }))?
                }
                _ => self.try_suite(tests)?,
            };
            let is_done =
                trial.is_green() || trial.works() && tests.runner == Some(Runner::Command);
            if best.as_ref().is_none_or(|best| rank(&trial) > rank(best)) {
                best = Some(trial);
            }
            if is_done
                || tests.runner == Some(Runner::Command)
                    && best.as_ref().is_some_and(|it| it.works())
            {
                break;
            }
        }
        best.map_or_else(|| self.trials.run(self.shared.clone()), Ok)
    }

    fn try_suite(&self, tests: &Tests) -> Outcome<Rc<Trial>> {
        self.trials.say(&format!("running {}: {}", self.project.tests_in_words(), in_words(tests)));
        let plain =
            self.trials.run(Draft { suites: vec![tests.clone()], ..self.shared.clone() })?;
        if plain.has(Code::ToolMissing) {
            return Ok(plain);
        }
        let best = self.try_services(plain)?;
        let may_need_a_build =
            !best.works() || best.lacks_something() || best.has(Code::BaselineBroken);
        if !may_need_a_build {
            return Ok(best);
        }
        for draft in self.with_builds(&best.draft, &best.trouble()) {
            let built = self.trials.run(draft)?;
            if built.summary().passed > best.summary().passed {
                return self.try_services(built);
            }
        }
        Ok(best)
    }

    fn try_services(&self, plain: Rc<Trial>) -> Outcome<Rc<Trial>> {
        let (mut best, mut latest) = (Rc::clone(&plain), plain);
        for _ in 0..MOST_AMENDMENTS {
            let Some(amended) = services::amend(&latest.draft, &self.place, &latest.trouble())
            else {
                break;
            };
            latest = self.trials.run(amended)?;
            // Where none works, the last one's error is the one to show.
            if latest.summary().passed > best.summary().passed || best.summary().passed == 0 {
                best = Rc::clone(&latest);
            }
        }
        if !services::has_a_database(&latest.draft)
            || latest.draft.suites.iter().any(|it| it.before.is_some())
        {
            return Ok(best);
        }
        // Even where the tests make their own tables, since a broken migration would then go unnoticed.
        for command in (self.project.kind.migrations)(&self.place) {
            let migrated =
                self.trials.run(latest.draft.with(|tests| tests.before = Some(command.clone())))?;
            if migrated.summary().passed >= best.summary().passed.max(1) {
                return Ok(migrated);
            }
        }
        Ok(best)
    }

    /// `draft` with each build that may mend `trouble`.
    pub fn with_builds(&self, draft: &Draft, trouble: &str) -> Vec<Draft> {
        let with_build = |build: SuggestedBuild| {
            if build.is_for_the_workspace {
                let prepare = match &draft.prepare {
                    Some(own) if own.contains(&build.command) => own.clone(),
                    Some(own) => format!("{own} && {}", build.command),
                    None => build.command,
                };
                return Draft { prepare: Some(prepare), ..draft.clone() };
            }
            draft.with(|tests| {
                (tests.build, tests.build_inputs) = match &tests.build {
                    Some(own) if own.contains(&build.command) => return,
                    Some(own) => (Some(format!("{own} && {}", build.command)), Vec::new()),
                    None => (Some(build.command.clone()), build.inputs.clone()),
                };
            })
        };
        let drafts = (self.project.kind.builds)(&self.place, trouble).into_iter().map(with_build);
        drafts.filter(|built| built != draft && !self.trials.has_failed_to_build(built)).collect()
    }
}

/// Its command, or its test runner and arguments.
pub fn in_words(tests: &Tests) -> String {
    let runner = tests.runner.map(|runner| runner.to_string());
    tests.command.clone().unwrap_or_else(|| wording::shell_line(runner.iter().chain(&tests.args)))
}
