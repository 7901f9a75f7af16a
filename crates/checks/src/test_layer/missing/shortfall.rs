//! What is missing, and for which tests.

use gate_exec::TaskSpec;
use gate_verdict::report::{Address, Case, Failure, Outcome};
use gate_verdict::{Code, GateError, wording};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Missing {
    /// The project is installed, but from another checkout.
    OwnInstall {
        module: String,
        checkout: String,
        remedy: &'static str,
    },
    Variable(String),
    Server(Option<Address>),
    Socket(String),
    /// Outside the workspace. Empty where the failure doesn't say which.
    File(String),
    /// An ignored file of the workspace.
    Build(String),
    Program(String),
    Package(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Certainty {
    /// It looks like what the task is to write.
    PerhapsTheTask,
    /// The code could fail like this by its own fault too.
    Possible,
    /// No change to the code would provide it.
    Certain,
    /// The dispatcher has it, and the sandbox keeps it back.
    Withheld,
}

impl Missing {
    /// Completes "for want of".
    pub fn name(&self) -> String {
        match self {
            Self::OwnInstall { module, checkout, .. } => {
                format!("the module {module}, which is installed from {checkout}")
            }
            Self::Variable(name) => format!("the variable {name}"),
            Self::Server(Some(address)) => format!("a server at {address}"),
            Self::Server(None) => "a server".to_owned(),
            Self::Socket(path) => format!("a server at {path}"),
            Self::File(path) if path.is_empty() => "a file or a program".to_owned(),
            Self::File(path) => format!("the file {path}"),
            Self::Build(path) => format!("{path}, which git ignores"),
            Self::Program(name) => format!("the program {name}"),
            Self::Package(name) => format!("the package {name}"),
        }
    }

    /// For whoever owns the contract.
    pub fn remedy(&self, task_spec: &TaskSpec) -> String {
        let sandbox = &task_spec.contract.sandbox;
        match self {
            Self::OwnInstall { remedy, .. } => (*remedy).to_owned(),
            Self::Variable(name) if sandbox.pass_env.contains(name) => {
                format!("`sandbox.pass_env` names {name}, so set it where gate is called.")
            }
            Self::Variable(name) => format!("Name {name} in `sandbox.pass_env`, or set it in `sandbox.env`."),
            Self::Server(_) if sandbox.network => "`sandbox.network` is on, so start that server.".to_owned(),
            Self::Server(_) => {
                "A `[services.NAME]` table, named in the suite's `services`, gives each run a server of its own. \
                 `sandbox.network = true` lets tests reach the host's servers, and change their data."
                    .to_owned()
            }
            Self::Socket(_) | Self::File(_) => "Name its folder in `sandbox.read`, once it exists.".to_owned(),
            Self::Build(_) => "Have the suite's `build` or `sandbox.prepare` make it.".to_owned(),
            Self::Program(name) => format!("Install {name} on the PATH, or name its folder in `sandbox.read`."),
            Self::Package(name) if task_spec.contract.environment.is_some() => {
                format!("Have `environment.setup` install {name}.")
            }
            Self::Package(name) if task_spec.is_remote => {
                format!("Packages don't travel, so the contract needs an `environment.setup` that installs {name}.")
            }
            Self::Package(name) => format!("Install {name} in the project's environment, or with `environment.setup`."),
        }
    }
}

/// The cases that lack something, by what that is.
#[derive(Default)]
pub(crate) struct Shortfall<'a> {
    pub cases: BTreeMap<Missing, Vec<&'a Case>>,
    /// Those that more than a guess speaks for.
    certain: BTreeSet<Missing>,
}

impl<'a> Shortfall<'a> {
    pub fn add(&mut self, (missing, certainty): (Missing, Certainty), case: &'a Case) {
        if certainty >= Certainty::Certain {
            self.certain.insert(missing.clone());
        }
        self.cases.entry(missing).or_default().push(case);
    }

    pub fn cases(&self) -> impl Iterator<Item = &'a Case> {
        self.cases.values().flatten().copied()
    }

    /// For each thing that is missing, a sentence that names it and its tests.
    pub fn descriptions(&self) -> impl Iterator<Item = (&Missing, String)> {
        self.cases.iter().map(|(missing, cases)| {
            let noun = if cases.iter().all(|case| case.test.is_whole_file()) {
                "test file"
            } else {
                "test"
            };
            let subject = if cases[0].id.is_empty() {
                "the tests".into()
            } else {
                wording::count(cases.len(), noun)
            };
            let verb =
                if self.certain.contains(missing) { "can't run" } else { "can't pass, probably" };
            (missing, format!("{subject} {verb} for want of {}", missing.name()))
        })
    }

    /// `None` when nothing is missing.
    pub fn error(&self, task_spec: &TaskSpec) -> Option<GateError> {
        let code = match self.cases.keys().next()? {
            Missing::OwnInstall { .. } => Code::InstalledCopy,
            _ => Code::EnvironmentMissing,
        };
        let reason = wording::some_of(self.descriptions().map(|(_, description)| description));
        let mut remedies: Vec<String> =
            self.cases.keys().map(|missing| missing.remedy(task_spec)).collect();
        remedies.dedup();
        remedies.truncate(wording::MOST_NAMED);
        let fix = format!(
            "It is the same without this work, so it is for whoever owns the contract to mend. {} To go without \
             these tests, list them in `tests.known_failures`, as `gate init --accept-failures` does.",
            remedies.join(" ")
        );
        let quoted = self
            .cases
            .values()
            .flat_map(|cases| cases.iter().take(wording::MOST_NAMED))
            .take(MOST_QUOTED);
        Some(
            GateError::new(code, reason, fix)
                .with_evidence(quoted.map(|case| quote(case)).collect::<Vec<_>>().join("\n")),
        )
    }
}

const MOST_QUOTED: usize = 30;
fn quote(case: &Case) -> String {
    match &case.outcome {
        Outcome::Failed(failure) if case.id.is_empty() => failure.message.clone(),
        Outcome::Failed(failure) => {
            format!("{}: {}", case.id, wording::first_line(&failure.message))
        }
        Outcome::Skipped(skip) => {
            format!("{} is skipped: {}", case.id, wording::first_line(&skip.reason))
        }
        Outcome::Passed | Outcome::Xpassed => case.id.clone(),
    }
}

/// A run that ended without a report, as one failure that has its last lines.
pub(crate) fn failed_run(last_lines: &str) -> Case {
    Case::whole_file(
        "",
        Outcome::Failed(Failure { message: last_lines.to_owned(), ..Failure::default() }),
    )
}
