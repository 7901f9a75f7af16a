//! Which linters a project's first contract can ask for.

use crate::run::Run;
use gate_contract::Linter;
use gate_ecosystem::Languages;
use gate_exec::{ExecutorSetup, TaskSpec};
use gate_snapshot::Snapshot;

/// What this machine makes of the linters that a project would get by default.
#[derive(Clone, Default)]
pub struct LinterChoice {
    pub usable: Vec<Linter>,
    pub missing: Vec<MissingLinter>,
}

/// It would run by default, and is not installed.
#[derive(Clone)]
pub struct MissingLinter {
    pub name: String,
    /// A sentence without its full stop.
    pub consequence: &'static str,
}

pub fn choose_linters(
    task_spec: &TaskSpec,
    languages: &'static Languages,
    executor_setup: &ExecutorSetup<'_>,
) -> LinterChoice {
    let unchanged = Snapshot::unchanged(task_spec.baseline.clone(), task_spec.dependencies.clone());
    let run = Run::new(task_spec, languages, &unchanged, executor_setup);
    let mut choice = LinterChoice::default();
    for language in languages.iter() {
        for kind in language.linters {
            if (kind.is_missing)(run.project()) {
                let name = format!("{:?}", kind.name).to_lowercase();
                let consequence = language.suggestions.without_linter;
                choice.missing.push(MissingLinter { name, consequence });
            } else if (kind.is_configured)(&*task_spec.baseline) {
                choice.usable.push(kind.name);
            }
        }
    }
    choice
}
