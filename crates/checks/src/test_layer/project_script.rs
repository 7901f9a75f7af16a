//! How the project's own test script starts the test runner: with which variables and options, and on which files.

use crate::TaskSpec;
use crate::command::{Invocation, Reach};
use gate_contract::{Pattern, Runner};
use gate_snapshot::{RelPath, Tree};
use std::collections::BTreeMap;

const USUAL_COMMANDS: &[&str] = &["npm test", "make test", "make tests", "make check"];
/// The sandbox has its own.
const OWN_VARIABLES: &[&str] =
    &["PATH", "HOME", "VIRTUAL_ENV", "CARGO_TARGET_DIR", "GOCACHE", "GOPATH"];

/// The options that decide which tests there are and what they load. One that ends in `=` takes a value.
fn options_to_keep(runner: Runner) -> &'static str {
    match runner {
        Runner::Pytest => {
            "-c= --config-file= -p= --ds= --import-mode= --doctest-modules --doctest-glob="
        }
        Runner::Node => {
            "--require= -r= --import= --loader= --experimental-loader= --env-file= --env-file-if-exists= --conditions= \
             --experimental-test-module-mocks --expose-gc"
        }
        Runner::Jest => "--config= -c= --env= --testEnvironment= --rootDir=",
        Runner::Vitest => "--config= -c= --environment= --dir= --mode= --globals --dom",
        Runner::Cargo => "--all-features --no-default-features --features= -F=",
        Runner::Go => "-tags= --tags=",
        Runner::Junit => "",
    }
}

#[derive(Default)]
pub(crate) struct ProjectScript {
    pub variables: BTreeMap<String, String>,
    pub options: Vec<String>,
    /// The files and globs that it names as tests.
    pub test_files: Vec<Pattern>,
}

impl ProjectScript {
    pub fn of(task_spec: &TaskSpec, runner: Runner) -> Self {
        let (baseline, workspace) = (&*task_spec.baseline, &task_spec.workspace);
        let calls_in = |line: &&str| {
            let mut calls = Reach::invocations_of(line, baseline, workspace);
            calls.retain(|call| starts(call, runner));
            Some(calls).filter(|calls| !calls.is_empty())
        };
        let calls = USUAL_COMMANDS.iter().find_map(calls_in).unwrap_or_default();
        // A script may first run a few tests under other settings, such as time zones.
        let widest = calls
            .iter()
            .rev()
            .min_by_key(|call| call.operands().count())
            .cloned()
            .unwrap_or_default();
        let folder = RelPath::new(&widest.folder).unwrap_or_default();

        let mut script = Self::default();
        let is_left_to_tox = widest.variables.is_empty() && runner == Runner::Pytest;
        for (name, value) in
            if is_left_to_tox { set_by_tox(baseline) } else { widest.variables.clone() }
        {
            let value = spell_out(&value, &workspace.join(&folder).to_string_lossy());
            if let Some(value) = value.filter(|_| !OWN_VARIABLES.contains(&name.as_str())) {
                script.variables.insert(name, value);
            }
        }
        // Their paths would be another folder's.
        if folder.is_root() {
            script.options = kept_options(&widest, runner);
        }
        let targets =
            calls.iter().filter_map(Invocation::test_targets).flatten().filter_map(RelPath::new);
        let files =
            targets.filter(|target| !target.is_root() && !baseline.manifest().has_folder(target));
        script.test_files = files.filter_map(|file| file.to_string().parse().ok()).collect();
        script
    }
}

fn kept_options(call: &Invocation, runner: Runner) -> Vec<String> {
    let known: Vec<&str> = options_to_keep(runner).split_whitespace().collect();
    let mut words = call.arguments.iter().take_while(|word| *word != "--");
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        let name = word.split('=').next().unwrap_or_default();
        let takes_a_value = known.contains(&format!("{name}=").as_str());
        if takes_a_value && name == word {
            if let Some(value) =
                words.next().filter(|value| !value.contains('$') && !value.starts_with('-'))
            {
                kept.extend([word, value]);
            }
        } else if (takes_a_value || known.contains(&name)) && !word.contains('$') {
            kept.push(word);
        }
    }
    kept.into_iter().cloned().collect()
}

fn starts(call: &Invocation, runner: Runner) -> bool {
    match runner {
        Runner::Node => call.tool() == "node" && call.has("--test"),
        Runner::Cargo | Runner::Go => call.tool() == runner.to_string() && call.has("test"),
        Runner::Pytest | Runner::Jest | Runner::Vitest => call.tool() == runner.to_string(),
        Runner::Junit => false,
    }
}

/// `None` where the value depends on more than the folder, which only a shell or tox could work out.
fn spell_out(value: &str, folder: &str) -> Option<String> {
    let spellings = ["${PWD}", "$PWD", "{toxinidir}", "{tox_root}"];
    let value = spellings.iter().fold(value.to_owned(), |value, spelling| {
        value.replace(spelling, folder.trim_end_matches('/'))
    });
    // As in `PYTHONPATH=src:$PYTHONPATH`.
    let value = value
        .split_once(":$")
        .filter(|(_, rest)| rest.contains("PATH"))
        .map_or(&*value, |(own, _)| own);
    (!value.contains(['$', '{', '`'])).then(|| value.to_owned())
}

/// The `setenv` that holds for every environment of tox.
fn set_by_tox(baseline: &dyn Tree) -> BTreeMap<String, String> {
    let text = baseline.text_or_empty(&RelPath::default().child("tox.ini"));
    let section = text.lines().skip_while(|line| line.trim_end() != "[testenv]").skip(1);
    let mut lines = section.take_while(|line| !line.starts_with('['));
    let first = lines.find(|line| line.starts_with("setenv") || line.starts_with("set_env"));
    let continued = lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t']));
    let settings =
        first.and_then(|line| Some(line.split_once('=')?.1)).into_iter().chain(continued);
    let pairs = settings
        .filter_map(|line| line.split_once('='))
        .map(|(name, value)| (name.trim(), value.trim()));
    let is_unconditional = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    pairs
        .filter(|(name, _)| is_unconditional(name))
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect()
}
