//! What `gate init` has found out, and the sentences that say it.

use super::choice::in_words;
use super::proof::Proof;
use super::trial::Trial;
use gate_checks::{BaselineSummary, Code, GateStatus, UnusableLinter};
use gate_contract::{DEFAULT_CONTRACT, Runner, Tests};
use gate_snapshot::RelPath;
use gate_verdict::wording;

#[derive(Default)]
pub struct Findings {
    /// Its text.
    pub contract: String,
    pub suites: Vec<Tests>,
    /// `None` without suites.
    pub tests: Option<BaselineSummary>,
    pub notes: Vec<String>,
    /// What keeps the contract from judging work. The first one's output is shown.
    pub obstacles: Vec<Obstacle>,
}

pub struct Obstacle {
    /// What is wrong, and what to do.
    pub message: String,
    pub output: String,
}

impl Findings {
    /// `subject` is as in "the python tests". Returns whether work can be judged by them.
    pub fn add_run(
        &mut self,
        subject: &str,
        summary: &BaselineSummary,
        works: bool,
        accepts_failures: bool,
    ) -> bool {
        let lacks_something =
            summary.warnings.iter().any(|warning| warning.code == Code::EnvironmentMissing);
        let message = if accepts_failures && summary.passed > 0 && !summary.not_passing.is_empty() {
            let count = summary.not_passing.len();
            self.notes.push(format!("`known_failures` lists the {count} that don't pass. The code that only they test is NOT checked."));
            return true;
        } else if summary.passed > 0 && lacks_something {
            format!(
                "No work can be verified yet. Give {subject} what they lack in {DEFAULT_CONTRACT}, or go without them: `gate init --accept-failures`."
            )
        } else if !works {
            let how = if summary.passed == 0 { "None" } else { "Too few" };
            format!(
                "{how} of {subject} passed, so no work can be verified yet. They run without the network, your variables and \
                 your home folder. Install their packages, or give their suite in {DEFAULT_CONTRACT} the `env`, `build` or \
                 `services` that it needs. If they run only by a command of your own, write that as `command`, with runner = \"command\". \
                 To go without them, remove the suite."
            )
        } else {
            if summary.failed > 0 {
                self.notes.push("Tests that fail today are tolerated. If they pass by hand, they may need something that [sandbox] can give.".into());
            }
            return true;
        };
        self.obstacles.push(Obstacle { message, output: summary.first_error.clone() });
        false
    }

    pub fn add_needs(&mut self, subject: &str, trial: &Trial, origin: Option<&str>) {
        if let Some(origin) = origin {
            self.notes.push(format!("{} run as in {origin}.", capitalised(subject)));
        }
        for tests in &trial.draft.suites {
            if tests.runner == Some(Runner::Command) {
                self.notes.push(format!(
                    "`{}` is judged by its exit status alone, which is weaker than test by test.",
                    in_words(tests)
                ));
            }
            for build in tests.build.iter().chain(&trial.draft.prepare) {
                self.notes.push(format!(
                    "The tests need the build, so `{}` runs first.",
                    wording::clip(build, 100)
                ));
            }
            for preset in tests
                .services
                .iter()
                .filter_map(|name| trial.draft.services.get(name.as_str())?.preset)
            {
                self.notes.push(format!(
                    "Each run of {subject} gets its own, empty {preset}. Yours is never touched."
                ));
            }
        }
    }

    pub fn add_unrun(&mut self, files: &[&RelPath]) {
        if !files.is_empty() {
            self.notes.push(format!(
                "The contract runs no test of {}: the test command leaves them out, or they skip themselves here. A [[tests]] table of their own can run them.",
                wording::some_of(files)
            ));
        }
    }

    pub fn add_left_out(&mut self, subject: &str, summary: &BaselineSummary) {
        let cause =
            summary.warnings.first().map_or(&summary.first_error, |warning| &warning.message);
        let cause = wording::first_line(cause.trim_start_matches("the tests can't run: "));
        self.notes.push(format!(
            "{} can't run here, so the contract does NOT have them: {}. Once they can, run `gate init --force`.",
            capitalised(subject),
            cause.trim_end_matches('.')
        ));
    }

    /// With `is_essential`, a contract that fails its own test is an obstacle.
    pub fn add_proof(&mut self, subject: &str, proof: Proof, is_essential: bool) {
        let (message, output) = match proof {
            Proof::Rejects(what) => {
                return self.notes.push(format!(
                    "Tried: a harmless change passes, and breaking {what} is rejected."
                ));
            }
            Proof::NothingToBreak => return,
            Proof::Unnoticed => (
                format!(
                    "{} pass even when every function is broken, so they may load another copy of the code. Put the command that builds it in their suite's `build`.",
                    capitalised(subject)
                ),
                String::new(),
            ),
            Proof::Obstructed(verdict) => {
                // The trial's suites go by numbers, which the contract's don't.
                let reason = verdict
                    .reason
                    .strip_prefix("in the suite ")
                    .and_then(|rest| rest.split_once(", "));
                let reason = reason.map_or(&*verdict.reason, |(_, own)| own);
                let fate = if verdict.gate_status == GateStatus::Failed {
                    "is rejected"
                } else {
                    "can't be judged"
                };
                (
                    format!("A harmless change {fate}: {reason}. {}", verdict.advice),
                    verdict.evidence,
                )
            }
        };
        if is_essential {
            self.obstacles.push(Obstacle { message, output });
        } else {
            self.notes.push(message);
        }
    }

    pub fn add_linter(&mut self, UnusableLinter { name, failure, consequence }: &UnusableLinter) {
        self.notes.push(match failure {
            None => format!("{name} is not installed, so {consequence}. Install it, and remove `linters` from the file."),
            Some(failure) => format!("{name} can't run, so {consequence}: {failure}. Mend that, and remove `linters` from the file."),
        });
    }
}

fn capitalised(subject: &str) -> String {
    subject.strip_prefix("the ").map_or(subject.to_owned(), |rest| format!("The {rest}"))
}
