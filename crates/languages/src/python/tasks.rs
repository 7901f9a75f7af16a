//! The task runners that keep their tasks in `pyproject.toml`, and those with a file of their own.

use crate::shared::sections::restore_toml;
use crate::shared::task_files;
use crate::shared::task_files::TaskFiles;
use gate_ecosystem::{Claim, Invocation, Strictness, TaskReader, TaskStep, text_of};
use gate_snapshot::{RelPath, Tree};
use std::collections::BTreeSet;
use std::path::Path;
use toml::Value;

/// By program: where in `pyproject.toml` it has its tasks.
const TASK_TABLES: &[(&str, &[&str])] = &[
    ("poe", &["tool", "poe", "tasks"]),
    ("pdm", &["tool", "pdm", "scripts"]),
    ("task", &["tool", "taskipy", "tasks"]),
    ("hatch", &["tool", "hatch", "envs", "default", "scripts"]),
];
const TASK_FILES: &[TaskFiles] = &[
    ("tox", &["tox.ini", "tox.toml"]),
    ("nox", &["noxfile.py"]),
    ("pre-commit", &[".pre-commit-config.yaml"]),
];

#[derive(Default)]
pub(super) struct Tasks {
    /// Where `pyproject.toml` defines each task that is run.
    keys: BTreeSet<Vec<String>>,
}

impl TaskReader for Tasks {
    fn follow(
        &mut self,
        invocation: &Invocation,
        tree: &dyn Tree,
        _workspace: &Path,
    ) -> Vec<TaskStep> {
        let mut steps = task_files::texts(TASK_FILES, invocation, tree);
        for task in run_by(invocation, tree) {
            if self.keys.insert(task.keys) {
                steps.extend(
                    task.lines.into_iter().map(|line| TaskStep::Line(line, invocation.clone())),
                );
            }
        }
        steps
    }

    fn claims(&self, path: &RelPath, role: &str) -> Vec<Claim<'_>> {
        if path.name() != "pyproject.toml" {
            return Vec::new();
        }
        let claims = self.keys.iter().map(|keys| {
            let keys: Vec<&str> = keys.iter().map(String::as_str).collect();
            Claim::sections(Strictness::Reported, role, move |revision| {
                restore_toml(revision, &[&keys])
            })
        });
        claims.collect()
    }
}

struct Task {
    /// Where `pyproject.toml` defines it.
    keys: Vec<String>,
    lines: Vec<String>,
}

/// The tasks of `pyproject.toml` that `invocation` runs.
fn run_by(invocation: &Invocation, tree: &dyn Tree) -> Vec<Task> {
    let is_called = |program: &str| {
        invocation.name() == program || invocation.launchers.iter().any(|it| it == program)
    };
    let Some((_, table)) = TASK_TABLES.iter().find(|(program, _)| is_called(program)) else {
        return Vec::new();
    };
    let manifest = Value::Table(
        text_of(tree, invocation.folder.join("pyproject.toml")).parse().unwrap_or_default(),
    );
    let Some(defined) = table.iter().try_fold(&manifest, |value, key| value.get(key)) else {
        return Vec::new();
    };
    let mut names: Vec<String> =
        invocation.arguments.iter().chain([&invocation.program]).cloned().collect();
    let mut tasks: Vec<Task> = Vec::new();
    while let Some(name) = names.pop() {
        let is_known = tasks.iter().any(|task| task.keys.last() == Some(&name));
        if is_known {
            continue;
        }
        let Some(definition) = defined.get(&name) else { continue };
        let lines = strings_in(definition);
        // A task may be a list of other tasks.
        names.extend(lines.iter().cloned());
        tasks.push(Task {
            keys: table.iter().map(|key| (*key).to_owned()).chain([name]).collect(),
            lines,
        });
    }
    tasks
}

fn strings_in(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(strings_in).collect(),
        Value::Table(table) => table
            .iter()
            .filter(|(key, _)| *key != "help")
            .flat_map(|(_, it)| strings_in(it))
            .collect(),
        _ => Vec::new(),
    }
}
