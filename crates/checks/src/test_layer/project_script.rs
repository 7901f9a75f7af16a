//! How the project's own test script starts the test runner: with which variables and options, and on which files.

use crate::reach::Reach;
use gate_contract::{Pattern, Tests};
use gate_ecosystem::{Invocation, Languages, TestRunner, spell_out};
use gate_exec::TaskSpec;
use gate_snapshot::{RelPath, Tree};
use std::collections::BTreeMap;

/// The sandbox has its own.
const OWN_VARIABLES: &[&str] = &["PATH", "HOME"];

#[derive(Default)]
pub(crate) struct ProjectScript {
    pub variables: BTreeMap<String, String>,
    pub options: Vec<String>,
    /// The files and globs that it names as tests.
    pub test_files: Vec<Pattern>,
}

impl ProjectScript {
    pub fn of(
        task_spec: &TaskSpec,
        languages: &'static Languages,
        runner: &dyn TestRunner,
    ) -> Self {
        let (baseline, workspace) = (&*task_spec.baseline, &task_spec.workspace);
        let suites_folder = task_spec.suite.as_ref().map(Tests::folder).unwrap_or_default();
        let calls_in = |line: &&str| {
            let line = suites_folder.command_from_the_top(line);
            let mut calls = Reach::invocations_of(languages, &line, baseline, workspace);
            calls.retain(|call| runner.is_started_by(call));
            Some(calls).filter(|calls| !calls.is_empty())
        };
        let calls = languages
            .all(|it| it.commands.usual_test_commands)
            .find_map(calls_in)
            .unwrap_or_default();
        // A script may first run a few tests under other settings, such as time zones.
        let widest =
            calls.iter().rev().min_by_key(|call| call.operands().count()).cloned().unwrap_or_else(
                || languages.call_with(Vec::new()).in_folder(&task_spec.project_folder),
            );
        let folder = RelPath::new(&widest.folder).unwrap_or_default();

        let mut script = Self::default();
        let variables = if widest.variables.is_empty() {
            runner.variables_from_settings(baseline, &folder)
        } else {
            widest.variables.clone()
        };
        for (name, value) in variables {
            let is_the_sandboxes = OWN_VARIABLES.contains(&name.as_str())
                || languages.lists(&name, |it| it.commands.own_variables);
            if !is_the_sandboxes
                && let Some(value) = spell_out(&value, &workspace.join(&folder).to_string_lossy())
            {
                script.variables.insert(name, value);
            }
        }
        // Their paths would be another folder's.
        if folder == task_spec.project_folder {
            script.options =
                runner.arguments_of(&widest).unwrap_or_else(|| kept_options(&widest, runner));
        }
        let targets =
            calls.iter().filter_map(Invocation::test_targets).flatten().filter_map(RelPath::new);
        let files =
            targets.filter(|target| !target.is_root() && !baseline.manifest().has_folder(target));
        script.test_files = files.filter_map(|file| file.to_string().parse().ok()).collect();
        script
    }
}

fn kept_options(call: &Invocation, runner: &dyn TestRunner) -> Vec<String> {
    let known: Vec<&str> = runner.options_to_keep().split_whitespace().collect();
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
