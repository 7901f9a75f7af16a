//! Works out a project's first contract, by trying what the project's own files propose.
//!
//! `projects` finds each folder and language with tests, and `scripts` and `ways` how those may be run. `choice` tries the ways, and
//! `proof` tests the one that it takes.

mod accepting;
mod choice;
mod draft;
mod edits;
mod findings;
mod projects;
mod proof;
mod scripts;
mod services;
mod trial;
mod ways;

pub use accepting::accept_failures;
pub use findings::Findings;
pub use trial::Trials;

use crate::exit::Outcome;
use choice::{Choice, Chooser};
use draft::{Check, Draft};
use findings::Obstacle;
use gate_checks::{BaselineSummary, GateStatus, TaskSpec};
use gate_contract::{DEFAULT_CONTRACT, Folder, Runner, Tests};
use gate_ecosystem::ProjectFolder;
use gate_snapshot::RelPath;
use projects::Project;
use std::collections::BTreeSet;
use std::rc::Rc;
use trial::Trial;
use ways::Fidelity;

/// A project with fewer than one in this many of the workspace's test files is a small part of it.
const SMALL_PART: usize = 4;
const MOST_CHECKS: usize = 6;
const NO_COMMAND: &str = "echo 'Write the command that runs the tests into gate.toml.' >&2; exit 1";

struct Search<'a> {
    trials: &'a Trials<'a>,
    bare: &'a TaskSpec,
    top: ProjectFolder<'a>,
    projects: &'a [Project],
    scripts: Vec<scripts::Script>,
    accepts_failures: bool,
    /// Each project that has a suite, with the trial of that.
    chosen: Vec<(&'a Project, Rc<Trial>)>,
    /// What the suites share.
    shared: Draft,
    findings: Findings,
}

pub fn find_contract(trials: &Trials<'_>, accepts_failures: bool) -> Outcome<Findings> {
    let dispatched = trials.dispatch(&Draft::default().trial_text())?;
    let (bare, root) = (&dispatched.task_spec, RelPath::default());
    let calls_of = |folder: &RelPath, line: &str| {
        let folder = Folder::try_from(folder.to_string()).unwrap_or_default();
        gate_checks::calls_of(bare, gate_languages::all(), &folder.command_from_the_top(line))
    };
    let top = ProjectFolder {
        baseline: &bare.baseline,
        folder: &root,
        workspace: &bare.workspace,
        calls_of: &calls_of,
    };
    let projects = &projects::find(&bare.baseline, &bare.dependencies);
    let mut search = Search {
        trials,
        bare,
        top,
        projects,
        scripts: scripts::find(projects.iter().map(|it| &it.folder).collect(), top),
        accepts_failures,
        chosen: Vec::new(),
        shared: Draft::default(),
        findings: Findings::default(),
    };
    projects.iter().try_for_each(|project| search.add_suites(project))?;
    search.finish()
}

impl<'a> Search<'a> {
    fn add_suites(&mut self, project: &'a Project) -> Outcome<()> {
        let all_tests: usize = self.projects.iter().map(|it| it.test_files.len()).sum();
        let is_small = project.test_files.len() * SMALL_PART < all_tests;
        let is_started =
            ways::is_started_from_outside(project, self.projects, &self.scripts, self.top);
        let place = ProjectFolder { folder: &project.folder, ..self.top };
        // Such as a shell script among the tests of a project in another language.
        let is_a_stray = is_small
            && !project.is_marked
            && !is_started
            && (project.kind.usual_suites)(&place).is_empty();
        if is_a_stray || self.has_run_the_tests_of(project) {
            return Ok(());
        }
        let ways = ways::of(project, self.projects, &self.scripts, self.top);
        let shared = self.shared.clone();
        let chooser = Chooser { trials: self.trials, project, place, shared: &shared };
        let subject = project.tests_in_words();
        let Some(Choice { mut trial, mut origin, fidelity, left_out }) = chooser.choose(&ways)?
        else {
            return self.add_unknown(project, is_small);
        };

        if fidelity == Fidelity::Guessed {
            let wider = chooser
                .widen(Rc::clone(&trial), &ways::usual_suites(project, self.projects, self.top))?;
            origin = origin.filter(|_| Rc::ptr_eq(&wider, &trial));
            trial = wider;
        }
        trial = chooser
            .complete(trial, &ways::further(project, self.projects, &self.scripts, self.top))?;

        let has_packages = self.bare.dependencies.iter().any(|it| {
            !project.folder.is_root() && it.path.parent().as_ref() == Some(&project.folder)
        });
        let can_be_left_out = is_small && !is_started && !has_packages
            || project.test_files.is_empty() && all_tests > 0;
        if !trial.works() && can_be_left_out {
            self.findings.add_left_out(&subject, trial.summary());
            return Ok(());
        }
        let mut proofs = Vec::new();
        let is_self_tested =
            trial.has(gate_checks::Code::SelfTested) && project.test_files.is_empty();
        if !is_self_tested
            && self.findings.add_run(
                &subject,
                trial.summary(),
                trial.works(),
                self.accepts_failures,
            )
        {
            if self.accepts_failures {
                trial = trial.with_known_failures();
            }
            (trial, proofs) = proof::prove(&chooser, self.projects, trial)?;
            self.findings.add_needs(&subject, &trial, origin.as_deref());
            self.findings.add_unrun(&trial.unrun_files(project));
        }
        for other in left_out {
            let commands: Vec<String> = other.draft.suites.iter().map(choice::in_words).collect();
            self.findings
                .add_left_out(&format!("the tests of `{}`", commands.concat()), other.summary());
        }
        // Tests without a manifest of their own may well be about another project's code.
        let is_essential = !is_small && (project.is_marked || self.chosen.is_empty());
        for (index, proof) in proofs.into_iter().enumerate() {
            self.findings.add_proof(&subject, proof, index == 0 && is_essential);
        }
        self.shared = Draft { suites: Vec::new(), ..trial.draft.clone() };
        self.chosen.push((project, trial));
        Ok(())
    }

    /// Whether the suite of a project around it has.
    fn has_run_the_tests_of(&self, project: &Project) -> bool {
        let outer = self.chosen.iter().filter(|(outer, _)| {
            outer.kind.name == project.kind.name && project.folder.is_within(&outer.folder)
        });
        let runs: Vec<_> = outer.flat_map(|(_, trial)| trial.runs()).collect();
        let cases = runs.iter().flat_map(|run| &run.report.cases);
        let own: Vec<_> =
            cases.filter(|case| case.test.path().is_within(&project.folder)).collect();
        // Those that fail there may pass with the settings of their own folder.
        own.iter().any(|case| case.passed()) && own.iter().all(|case| case.failure().is_none())
    }

    /// For tests that nothing says how to run.
    fn add_unknown(&mut self, project: &'a Project, is_small: bool) -> Outcome<()> {
        let Some(example) = project.test_files.first() else { return Ok(()) };
        let subject = project.tests_in_words();
        if is_small {
            self.findings.notes.push(format!("No command was found for {subject}, such as {example}, so the contract does NOT have them."));
            return Ok(());
        }
        self.findings.obstacles.push(Obstacle {
            message: format!("No command was found for {subject}, such as {example}. Write it as `command` in {DEFAULT_CONTRACT}. Until then, no work can be verified."),
            output: String::new(),
        });
        let dir = Folder::try_from(project.folder.to_string()).ok();
        let tests = Tests {
            dir,
            runner: Some(Runner::Command),
            command: Some(NO_COMMAND.into()),
            ..Tests::default()
        };
        let draft = Draft { suites: vec![tests], ..self.shared.clone() };
        self.chosen.push((project, Rc::new(Trial { draft, run: Default::default() })));
        Ok(())
    }

    fn finish(mut self) -> Outcome<Findings> {
        let mut draft = Draft { suites: self.named_suites(), ..self.shared.clone() };
        let mut tests = self.summary(&draft.suites);
        if draft.suites.is_empty() {
            // The work's own tests can then judge it.
            let likely = gate_checks::likely_runners(
                &*self.bare.baseline,
                self.top.folder,
                gate_languages::all(),
            );
            draft.suites.extend(
                likely.first().map(|runner| Tests { runner: Some(*runner), ..Tests::default() }),
            );
            if draft.suites.is_empty() {
                self.findings.notes.push("No tests were found, so only syntax and lint are checked. The file says how to add some.".into());
            } else {
                tests = Some(self.trials.run(draft.clone())?.summary().clone());
            }
        }

        self.trials.say("trying the linters");
        let with_linters = self.trials.dispatch(&draft.text(&Default::default()))?;
        let linters =
            self.trials.local.with_executor_setup(&crate::render::Spinner::hidden(), |setup| {
                gate_checks::choose_linters(&with_linters.task_spec, gate_languages::all(), setup)
            });
        linters.unusable.iter().for_each(|linter| self.findings.add_linter(linter));
        draft.checks = self.try_checks()?;
        self.trials.stop_if_interrupted()?;

        let mut seen = BTreeSet::new();
        self.findings.notes.retain(|note| seen.insert(note.clone()));
        Ok(Findings {
            contract: draft.text(&linters),
            suites: draft.suites,
            tests,
            ..self.findings
        })
    }

    /// Each is named after its folder, or else after its language.
    fn named_suites(&self) -> Vec<Tests> {
        let mut suites: Vec<Tests> = Vec::new();
        for (project, trial) in &self.chosen {
            let is_plain = |c: &char| c.is_alphanumeric() || "-_./@".contains(*c);
            let folder: String =
                project.folder.to_string().chars().filter(is_plain).take(80).collect();
            let stem = if folder.is_empty() { project.kind.name } else { &folder };
            for tests in &trial.draft.suites {
                let mut names = (1..).map(|number| {
                    if number == 1 { stem.to_owned() } else { format!("{stem}-{number}") }
                });
                let name =
                    names.find(|name| suites.iter().all(|other| other.name.as_ref() != Some(name)));
                suites.push(Tests { name, ..tests.clone() });
            }
        }
        suites
    }

    fn summary(&self, suites: &[Tests]) -> Option<BaselineSummary> {
        let mut each = self.chosen.iter().flat_map(|(_, trial)| trial.summaries());
        if suites.len() < 2 {
            return each.next();
        }
        let mut all = BaselineSummary::default();
        for (tests, summary) in suites.iter().zip(each) {
            all.add_suite(tests.name.as_deref().unwrap_or_default(), &summary);
        }
        Some(all)
    }

    /// Takes the checks that pass today.
    fn try_checks(&mut self) -> Outcome<Vec<Check>> {
        let has_a_suite =
            |project: &&Project| self.chosen.iter().any(|(it, _)| it.folder == project.folder);
        let mut checks: Vec<Check> = Vec::new();
        for project in self.projects.iter().filter(|it| it.folder.is_root() || has_a_suite(it)) {
            let dir = Folder::try_from(project.folder.to_string()).unwrap_or_default();
            let place = if dir.is_root() { String::new() } else { format!(" in {dir}") };
            for suggested in
                (project.kind.checks)(&ProjectFolder { folder: &project.folder, ..self.top })
            {
                // One at the top most often covers the packages too.
                if checks.len() == MOST_CHECKS || checks.iter().any(|it| it.name == suggested.name)
                {
                    continue;
                }
                let check = Check {
                    name: format!("{}{place}", suggested.name),
                    dir: dir.clone(),
                    command: suggested.command,
                };
                let Check { name, command, .. } = &check;
                self.trials.say(&format!("trying `{command}`{place}"));
                let verdict = self.trials.judge(
                    &Draft { checks: vec![check.clone()], ..self.shared.clone() },
                    None,
                    &[],
                )?;
                if verdict.gate_status == GateStatus::Passed {
                    self.findings
                        .notes
                        .push(format!("`{command}` passes, so {name} are checked too."));
                    checks.push(check);
                } else {
                    self.findings
                        .notes
                        .push(format!("`{command}` fails today, so {name} are not checked."));
                }
            }
        }
        Ok(checks)
    }
}
