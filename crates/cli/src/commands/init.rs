//! `gate init`: writes a contract for everyday work, and tries it on the project as it is.

use crate::arguments::MachineArguments;
use crate::exit::{Exit, Failure, Outcome};
use crate::local::Local;
use crate::render::{self, Printer, Spinner};
use clap::Args;
use gate_checks::{Attempt, BaselineSummary, Code, GateStatus, LinterChoice, MissingLinter};
use gate_client::contract_file::read_contract;
use gate_client::paths::real_folder;
use gate_client::submit::Progress;
use gate_contract::{Contract, DEFAULT_CONTRACT, Runner};
use gate_ecosystem::SuggestedCheck;
use gate_server::wire;
use serde_json::json;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

#[derive(Args)]
pub struct InitArguments {
    /// The project's folder
    #[arg(long, default_value = ".", value_name = "DIR")]
    pub workspace: PathBuf,
    /// Replace a gate.toml that exists
    #[arg(long)]
    pub force: bool,
    /// List the tests that fail in the sandbox under known_failures, so that work is judged without them
    #[arg(long)]
    pub accept_failures: bool,
    #[command(flatten)]
    pub machine: MachineArguments,
}

#[derive(Clone, Default)]
struct Plan {
    /// The likeliest first.
    runners: Vec<Runner>,
    linters: LinterChoice,
    checks: Vec<&'static SuggestedCheck>,
    /// The command that runs before the tests.
    build: Option<&'static str>,
}

/// What trying a contract on the project has shown.
struct Findings {
    contract: String,
    runner: Option<Runner>,
    tests: Option<BaselineSummary>,
    notes: Vec<String>,
}

struct Trial<'a> {
    local: Local,
    workspace: &'a Path,
    spinner: Spinner,
}

pub fn run(arguments: &InitArguments, printer: Printer) -> Outcome {
    let workspace = real_folder(&arguments.workspace)?;
    let file = workspace.join(DEFAULT_CONTRACT);
    let exists = file.symlink_metadata().is_ok();
    if exists && !arguments.force && !arguments.accept_failures {
        return Err(Failure::usage(format!(
            "{} exists already. `gate check` uses it, and --force replaces it",
            file.display()
        )));
    }
    let trial = Trial {
        local: Local::new(&arguments.machine)?,
        workspace: &workspace,
        spinner: Spinner::start("looking at the project"),
    };
    let Findings { contract, runner, mut tests, mut notes } =
        if exists && !arguments.force { trial.try_existing(&file)? } else { trial.find_plan()? };
    if trial.local.cancel.is_cancelled() {
        return Err(Failure::could_not_judge("interrupted"));
    }
    drop(trial);
    let accepted = tests.as_ref().filter(|tests| arguments.accept_failures && tests.passed > 0);
    let accepted = accepted.map(|tests| tests.not_passing.clone()).unwrap_or_default();
    let contract =
        if accepted.is_empty() { contract } else { with_known_failures(&contract, &accepted)? };
    fs::write(&file, contract).map_err(|error| {
        Failure::could_not_judge(format!("can't write {}: {error}", file.display()))
    })?;

    let mut can_judge = true;
    match &mut tests {
        None => notes.push(format!("No tests of {} were found, so only syntax and lint are checked. The file says how to add another runner.", test_runners_looked_for())),
        Some(tests) => {
            let has = |code: Code| tests.warnings.iter().any(|warning| warning.code == code);
            let (lacks_something, has_no_tests) = (has(Code::EnvironmentMissing), has(Code::SelfTested));
            can_judge = has_no_tests || tests.passed > 0 && (!lacks_something || !accepted.is_empty());
            if !accepted.is_empty() {
                notes.push(format!("`known_failures` lists the {} that don't pass. The code that only they test is NOT checked.", accepted.len()));
            } else if tests.passed == 0 && !has_no_tests {
                notes.push("No test passed, so no work can be verified yet. Mend that first: the tests run without the network, your variables and your home folder.".into());
            } else if lacks_something {
                notes.push(format!("No work can be verified yet. Give the tests what they lack in {DEFAULT_CONTRACT}, or go without them: `gate init --accept-failures`."));
            } else if tests.failed > 0 {
                notes.push("Tests that fail today are tolerated. If they pass by hand, they may need something that [sandbox] can give.".into());
            }
            if !tests.from_test_script.is_empty() {
                notes.push(format!("The tests get what the project's test script sets: {}.", tests.from_test_script.join(" ")));
            }
        }
    }
    if gate_snapshot::git_own_folder(&workspace).is_none() {
        notes.push(
            "This is no git repository. The hook works without one, and `gate check` needs `git init` and a commit."
                .into(),
        );
    }
    let baseline = tests.map(wire::baseline_run);
    let document =
        json!({ "contract": file, "runner": runner, "baseline": baseline, "notes": notes });
    printer.document(&document, || {
        let mut text = format!("Wrote {DEFAULT_CONTRACT}{}.\n", runner.map(|runner| format!(", for {runner}")).unwrap_or_default());
        text.extend(baseline.iter().map(render::baseline));
        text.extend(notes.iter().map(|note| format!("{}\n", render::one_line(note))));
        if !can_judge {
            return text;
        }
        text + "\nCommit it. Then:\n  gate check                 judges your changes since HEAD\n  gate hook install claude   judges each turn of an agent (or codex, gemini, cursor)\n"
    });
    Ok(if can_judge { Exit::Done } else { Exit::CouldNotJudge })
}

/// As "a, b or c". The one that runs any command is left out, since only a contract can choose it.
fn test_runners_looked_for() -> String {
    let mut names = Vec::new();
    for runner in gate_languages::all().test_runners() {
        if runner.name() != Runner::Junit {
            names.push(runner.name().to_string());
        }
    }
    let last = names.pop().unwrap_or_default();
    format!("{} or {last}", names.join(", "))
}

/// `contract` with these among its `known_failures`. The rest of its text stays as it is.
fn with_known_failures(contract: &str, ids: &BTreeSet<String>) -> Outcome<String> {
    let mut document: toml_edit::DocumentMut = contract.parse().map_err(Failure::usage)?;
    let key = &mut document["tests"]["known_failures"];
    let listed =
        key.as_array().into_iter().flatten().filter_map(|id| id.as_str().map(str::to_owned));
    let mut list: toml_edit::Array =
        listed.chain(ids.iter().cloned()).collect::<BTreeSet<_>>().into_iter().collect();
    list.iter_mut().for_each(|id| id.decor_mut().set_prefix("\n    "));
    list.set_trailing("\n");
    list.set_trailing_comma(true);
    *key = toml_edit::value(list);
    Ok(document.to_string())
}

impl Trial<'_> {
    fn try_existing(&self, file: &Path) -> Outcome<Findings> {
        let text = read_contract(file)?;
        let contract = gate_languages::all()
            .parse_contract(&file.to_string_lossy(), &text)
            .map_err(Failure::usage)?;
        let Some(runner) = contract.tests.first().map(|tests| tests.named_runner()) else {
            return Err(Failure::usage(format!(
                "{} has no [tests], so there is no failure to accept",
                file.display()
            )));
        };
        Ok(Findings {
            contract: text,
            runner,
            tests: Some(self.run_contract(contract)?),
            notes: Vec::new(),
        })
    }

    fn find_plan(&self) -> Outcome<Findings> {
        let folder = self.local.new_folder()?;
        let bare = self.local.task_spec(
            Plan::default().parse()?,
            self.workspace,
            self.workspace,
            None,
            &folder,
        )?;
        let linters = self.local.with_executor_setup(&self.spinner, |executor_setup| {
            gate_checks::choose_linters(&bare, gate_languages::all(), executor_setup)
        });
        let mut plan = Plan {
            runners: gate_checks::likely_runners(
                &*bare.baseline,
                &Default::default(),
                gate_languages::all(),
            ),
            linters,
            ..Plan::default()
        };
        let mut tests = (!plan.runners.is_empty()).then(|| self.run_tests(&plan)).transpose()?;
        let mut notes = Vec::new();
        for MissingLinter { name, consequence } in &plan.linters.missing {
            notes.push(format!(
                "{name} is not installed, so {consequence}. Install it, and remove `linters` from the file."
            ));
        }
        if let Some(tests) = &mut tests {
            notes.extend(self.try_builds(&mut plan, tests)?);
        }
        notes.extend(self.try_checks(&mut plan)?);
        notes.extend(plan.runners.iter().skip(1).map(|other| {
            format!("There are tests for {other} too, which are not run. A [[checks]] command can run them.")
        }));
        Ok(Findings {
            contract: plan.contract(),
            runner: plan.runners.first().copied(),
            tests,
            notes,
        })
    }

    /// Takes the first build after which more `tests` pass. Returns the note on it.
    fn try_builds(&self, plan: &mut Plan, tests: &mut BaselineSummary) -> Outcome<Option<String>> {
        if tests.failed == 0 {
            return Ok(None);
        }
        for build in gate_languages::all().all(|it| it.suggestions.builds) {
            if !(build.applies_to)(self.workspace) {
                continue;
            }
            let with_build = Plan { build: Some(build.command), ..plan.clone() };
            let built = self.run_tests(&with_build)?;
            if built.passed > tests.passed {
                (*plan, *tests) = (with_build, built);
                let command = build.command;
                return Ok(Some(format!("The tests need the build, so `{command}` runs first.")));
            }
        }
        Ok(None)
    }

    /// Takes the checks that pass today. Returns a note on each that was tried.
    fn try_checks(&self, plan: &mut Plan) -> Outcome<Vec<String>> {
        let mut notes = Vec::new();
        for check in gate_languages::all().all(|it| it.suggestions.checks) {
            if !(check.applies_to)(self.workspace) {
                continue;
            }
            let SuggestedCheck { name, command, .. } = check;
            if self.passes(&Plan { runners: Vec::new(), checks: vec![check], ..plan.clone() })? {
                plan.checks.push(check);
                notes.push(format!("`{command}` passes, so {name} are checked too."));
            } else {
                notes.push(format!("`{command}` fails today, so {name} are not checked."));
            }
        }
        Ok(notes)
    }

    fn run_tests(&self, plan: &Plan) -> Outcome<BaselineSummary> {
        self.run_contract(plan.parse()?)
    }

    fn run_contract(&self, contract: Contract) -> Outcome<BaselineSummary> {
        self.spinner.say("running the tests once");
        let folder = self.local.new_folder()?;
        let task_spec =
            self.local.task_spec(contract, self.workspace, self.workspace, None, &folder)?;
        let run = self.local.with_executor_setup(&self.spinner, |executor_setup| {
            gate_checks::run_baseline(&task_spec, gate_languages::all(), executor_setup)
        });
        Ok(run
            .map_or_else(|gate_error| BaselineSummary::unavailable(&gate_error), |run| run.summary))
    }

    fn passes(&self, plan: &Plan) -> Outcome<bool> {
        let folder = self.local.new_folder()?;
        let task_spec =
            self.local.task_spec(plan.parse()?, self.workspace, self.workspace, None, &folder)?;
        let snapshot = self.local.snapshot(&task_spec, "snapshot")?;
        let judgement = self.local.with_executor_setup(&self.spinner, |executor_setup| {
            gate_checks::verify(
                &Attempt::ONCE,
                &task_spec,
                gate_languages::all(),
                &snapshot,
                executor_setup,
            )
        });
        Ok(judgement.verdict.gate_status == GateStatus::Passed)
    }
}

impl Plan {
    fn parse(&self) -> Outcome<Contract> {
        gate_languages::all()
            .parse_contract(DEFAULT_CONTRACT, &self.contract())
            .map_err(Failure::could_not_judge)
    }

    fn contract(&self) -> String {
        let mut text =
            "# What gate asks of every change. Changed files must also parse, and have no new lint findings.\n\n"
                .to_owned();
        let rules = [
            "on_edit = \"restore\"  # tests may be extended, but they judge the work as they were before it",
            "must_pass = []       # nothing that passes may break, and old failures are tolerated",
        ];
        let missing: Vec<&str> = self.linters.missing.iter().map(|it| it.name.as_str()).collect();
        if !missing.is_empty() {
            text += &format!(
                "[static]\nlinters = {}  # remove this once {} is installed\n\n",
                json!(self.linters.usable),
                missing.join(" and ")
            );
        } else if self.runners.is_empty() {
            text += "[static]\n\n";
        }
        text += &match self.runners.first() {
            Some(runner) => format!("[tests]\nrunner = \"{runner}\"\n{}\n", rules.join("\n")),
            None => format!(
                "# For any command that writes JUnit XML:\n# [tests]\n# runner = \"junit\"\n\
                 # command = \"make test REPORT=$GATE_JUNIT\"\n# {}\n",
                rules.join("\n# ")
            ),
        };
        for SuggestedCheck { name, layer, command, .. } in &self.checks {
            text += &format!(
                "\n[[checks]]\nname = \"{name}\"\nlayer = \"{layer}\"\ncommand = {}\n",
                json!(command)
            );
        }
        text += "\n# Checks run without the network and your variables. If the tests need more:\n[sandbox]\n";
        if let Some(command) = self.build {
            text += &format!("prepare = {}\n", json!(command));
        }
        text + "# network = true\n# env = { APP_ENV = \"test\" }\n# pass_env = [\"DATABASE_URL\"]\n"
    }
}
