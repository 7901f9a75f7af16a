//! Which linters a project's first contract can ask for.

use super::linting::Linting;
use crate::project_runs::ProjectRuns;
use gate_contract::Linter;
use gate_ecosystem::{Languages, LinterKind, Suppressions};
use gate_exec::{ExecutorSetup, TaskSpec, TreeView};
use gate_snapshot::{RelPath, Snapshot, Tree};
use gate_verdict::{Checked, Stop, wording};
use std::collections::HashSet;

const MOST_SAMPLES: usize = 100;

/// What this machine makes of the linters that a project would get by default.
#[derive(Clone, Default)]
pub struct LinterChoice {
    pub usable: Vec<Linter>,
    pub unusable: Vec<UnusableLinter>,
}

/// It would run by default, and can't.
#[derive(Clone)]
pub struct UnusableLinter {
    pub name: String,
    /// `None` when it is not installed.
    pub failure: Option<String>,
    /// A sentence without its full stop.
    pub consequence: &'static str,
}

/// Runs each linter once, on a file of each kind in each part of the project.
pub fn choose_linters(
    task_spec: &TaskSpec,
    languages: &'static Languages,
    executor_setup: &ExecutorSetup<'_>,
) -> LinterChoice {
    let unchanged = Snapshot::unchanged(task_spec.baseline.clone(), task_spec.dependencies.clone());
    ProjectRuns::with(task_spec, languages, &unchanged, None, executor_setup, |runs| {
        let mut choice = LinterChoice::default();
        for language in languages.iter() {
            for kind in language.linters {
                let failure = match try_linter(runs, kind) {
                    Ok(()) => {
                        choice.usable.extend(
                            (kind.is_configured)(&*task_spec.baseline).then_some(kind.name),
                        );
                        continue;
                    }
                    Err(Stop::GateError(error))
                        if error.code == gate_verdict::Code::ToolMissing =>
                    {
                        None
                    }
                    Err(Stop::GateError(error)) => {
                        Some(format!("{} ({})", error.reason, first_error_in(&error.evidence)))
                    }
                    Err(Stop::Rejected(rejection)) => Some(rejection.reason),
                };
                let name = format!("{:?}", kind.name).to_lowercase();
                let consequence = language.suggestions.without_linter;
                choice.unusable.push(UnusableLinter { name, failure, consequence });
            }
        }
        choice
    })
}

fn try_linter(runs: &ProjectRuns<'_>, kind: &LinterKind) -> Checked {
    let (top, mut seen) = (runs.top(), HashSet::new());
    let code = top.task_spec.baseline.manifest().paths().filter(|path| {
        let syntax = top.languages.syntax_of(path);
        syntax.is_checked() && !syntax.is_data
    });
    let is_the_first_of_its_kind = |path: &&'_ RelPath| {
        let folder = &runs.nearest(path).task_spec.project_folder;
        let part = path.folders().take_while(|outer| outer != folder).last();
        seen.insert((folder, part, path.extension().to_owned()))
    };
    let samples: Vec<&RelPath> = code.filter(is_the_first_of_its_kind).take(MOST_SAMPLES).collect();
    for linting in Linting::all(runs, kind, &samples)? {
        linting.lint(&TreeView::baseline(), &linting.files, Suppressions::Honoured)?;
    }
    Ok(())
}

fn first_error_in(output: &str) -> String {
    let named = output.lines().find(|line| line.to_lowercase().contains("error"));
    wording::first_line(named.unwrap_or(output))
}
