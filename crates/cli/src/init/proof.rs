//! Tests a contract: a harmless change must pass, and a broken function must be rejected.
//!
//! Where either goes wrong, the tests most often load an old build. So each build that the project has is tried.

use super::choice::Chooser;
use super::edits::{self, Edits, Functions};
use super::projects::Project;
use super::trial::Trial;
use crate::exit::Outcome;
use gate_checks::{Code, GateStatus, Verdict};
use gate_contract::Timeout;
use gate_ecosystem::FindFunctions;
use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

const SPARE_TIME: Duration = Duration::from_secs(10);
const MOST_NEIGHBOURS: usize = 100;

pub enum Proof {
    /// With what was broken, as in "`double` in calc.py".
    Rejects(String),
    /// The project has no function that the gate knows how to break.
    NothingToBreak,
    /// The tests pass with every function broken.
    Unnoticed,
    /// The verdict on the harmless change.
    Obstructed(Box<Verdict>),
}

/// The edits for one kind of source file.
struct Probe {
    harmless: Edits,
    favourite: Option<(String, Edits)>,
    everything: Edits,
    /// How long the harmless change last took to judge.
    usual_time: Cell<Duration>,
}

/// Gives the trial of the draft to keep, with a proof for each kind of source file that has functions, the main one first.
pub fn prove(
    chooser: &Chooser<'_>,
    projects: &[Project],
    mut trial: Rc<Trial>,
) -> Outcome<(Rc<Trial>, Vec<Proof>)> {
    let mut proofs = Vec::new();
    for (index, (endings, find)) in chooser.project.kind.sources.iter().enumerate() {
        // The other kinds are compiled, and count only where something compiles them.
        if index > 0 && (chooser.project.kind.builds)(&chooser.place, "").is_empty() {
            break;
        }
        let proof;
        (trial, proof) = Probe::new(chooser, projects, endings, *find).prove(chooser, trial)?;
        proofs.push(proof);
    }
    Ok((trial, proofs))
}

impl Probe {
    fn new(
        chooser: &Chooser<'_>,
        projects: &[Project],
        endings: &[&str],
        find: FindFunctions,
    ) -> Self {
        let (project, baseline) = (chooser.project, chooser.place.baseline);
        let sources = project.sources(baseline, endings);
        let functions = Functions::of(baseline, &sources, find);
        let of_its_kind = || projects.iter().filter(|other| other.kind.name == project.kind.name);
        let inner = of_its_kind().filter(|other| other.folder.is_within(&project.folder));
        let test_files: Vec<_> = inner.flat_map(|it| it.test_files.clone()).collect();
        let favourite = functions.favourite(baseline, &test_files);

        // The tests may load a build of the workspace's other packages.
        let others = of_its_kind()
            .filter(|it| it.is_marked && it.folder != project.folder)
            .take(MOST_NEIGHBOURS);
        let neighbours =
            others.filter_map(|other| other.sources(baseline, endings).first().copied());
        let own = favourite
            .as_ref()
            .map(|it| it.path)
            .or(functions.first_file())
            .or(sources.first().copied());
        Self {
            harmless: edits::harmless(baseline, own.into_iter().chain(neighbours)),
            favourite: favourite.map(|it| {
                (format!("`{}` in {}", it.name, it.path), functions.broken(|name| name == it.name))
            }),
            everything: functions.broken(|_| true),
            usual_time: Cell::default(),
        }
    }

    fn prove(&self, chooser: &Chooser<'_>, plain: Rc<Trial>) -> Outcome<(Rc<Trial>, Proof)> {
        let first = self.try_on(chooser, &plain)?;
        let trouble = match &first {
            Proof::Rejects(_) | Proof::NothingToBreak => return Ok((plain, first)),
            Proof::Obstructed(verdict) => verdict.reason.clone(),
            Proof::Unnoticed => String::new(),
        };
        let mut candidates = Vec::new();
        for draft in chooser.with_builds(&plain.draft, &trouble) {
            chooser.trials.say("trying a build");
            let built = chooser.trials.run(draft)?;
            if built.works() && built.summary().passed >= plain.summary().passed {
                match self.try_on(chooser, &built)? {
                    Proof::Obstructed(_) => {}
                    Proof::Unnoticed => candidates.push(built),
                    proof => return Ok((built, proof)),
                }
            }
        }
        if matches!(first, Proof::Unnoticed) {
            candidates.insert(0, Rc::clone(&plain));
        }
        // The tests may just not use that function.
        for trial in candidates.into_iter().filter(|_| self.favourite.is_some()) {
            if let proof @ Proof::Rejects(_) = self.break_everything(chooser, &trial)? {
                return Ok((trial, proof));
            }
        }
        Ok((plain, first))
    }

    fn try_on(&self, chooser: &Chooser<'_>, trial: &Trial) -> Outcome<Proof> {
        let trials = chooser.trials;
        if !self.harmless.is_empty() {
            trials
                .say(&format!("judging a harmless change by {}", chooser.project.tests_in_words()));
            let started = Instant::now();
            let mut verdict = trials.judge(&trial.draft, Some(trial), &self.harmless)?;
            self.usual_time.set(started.elapsed());
            // A comment breaks no test, so that one is flaky.
            if verdict.code == Some(Code::TestFailed) {
                verdict = trials.judge(&trial.draft, Some(trial), &self.harmless)?;
            }
            if verdict.gate_status != GateStatus::Passed {
                return Ok(Proof::Obstructed(Box::new(verdict)));
            }
        }
        let Some((what, edits)) = &self.favourite else {
            return self.break_everything(chooser, trial);
        };
        trials.say(&format!("breaking {what}"));
        let verdict = judge_broken(chooser, trial, edits, self.usual_time.get())?;
        // A build that fails says nothing of the tests.
        let is_noticed =
            verdict.gate_status == GateStatus::Failed && verdict.code != Some(Code::PrepareFailed);
        Ok(if is_noticed { Proof::Rejects(what.clone()) } else { Proof::Unnoticed })
    }

    fn break_everything(&self, chooser: &Chooser<'_>, trial: &Trial) -> Outcome<Proof> {
        let what = match &self.everything[..] {
            [] => return Ok(Proof::NothingToBreak),
            [(only, _)] => format!("the functions in {only}"),
            files => format!("the functions in {} files", files.len()),
        };
        chooser.trials.say(&format!("breaking {what}"));
        let verdict = judge_broken(chooser, trial, &self.everything, self.usual_time.get())?;
        Ok(match verdict.gate_status {
            GateStatus::Failed => Proof::Rejects(what),
            GateStatus::Passed => Proof::Unnoticed,
            GateStatus::Error => Proof::Obstructed(Box::new(verdict)),
        })
    }
}

/// Tests of a broken function often hang, which is a rejection too. So they get little more than their usual time.
fn judge_broken(
    chooser: &Chooser<'_>,
    trial: &Trial,
    edits: &Edits,
    usual: Duration,
) -> Outcome<Verdict> {
    let limit = (2 * usual + SPARE_TIME).min(Timeout::DEFAULT.duration());
    let draft = trial.draft.with(|tests| tests.timeout = Some(Timeout::from_secs(limit.as_secs())));
    chooser.trials.judge(&draft, Some(trial), edits)
}
