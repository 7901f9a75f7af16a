//! Task runners other than make and the package managers.

use super::Invocation;
use gate_snapshot::{RelPath, Tree};
use toml::Value;

/// By program: where in `pyproject.toml` it has its tasks.
const TASK_TABLES: &[(&str, &[&str])] = &[
    ("poe", &["tool", "poe", "tasks"]),
    ("pdm", &["tool", "pdm", "scripts"]),
    ("task", &["tool", "taskipy", "tasks"]),
    ("hatch", &["tool", "hatch", "envs", "default", "scripts"]),
];
const TASK_FILES: &[(&str, &[&str])] = &[
    ("tox", &["tox.ini", "tox.toml"]),
    ("nox", &["noxfile.py"]),
    ("just", &["justfile", "Justfile"]),
    ("task", &["Taskfile.yml", "Taskfile.yaml"]),
    ("pre-commit", &[".pre-commit-config.yaml"]),
];

pub(super) struct Task {
    /// Where `pyproject.toml` defines it.
    pub keys: Vec<String>,
    pub lines: Vec<String>,
}

fn text_beside(invocation: &Invocation, tree: &dyn Tree, name: &str) -> String {
    RelPath::new(invocation.folder.join(name))
        .and_then(|path| tree.text(&path).ok()?)
        .unwrap_or_default()
}

/// The text of a task runner's own file, whose commands are not told apart.
pub(super) fn task_file_of(invocation: &Invocation, tree: &dyn Tree) -> String {
    let names = TASK_FILES
        .iter()
        .filter(|(program, _)| *program == invocation.tool())
        .flat_map(|(_, names)| *names);
    names.map(|name| text_beside(invocation, tree, name)).collect()
}

/// The tasks of `pyproject.toml` that `invocation` runs.
pub(super) fn run_by(invocation: &Invocation, tree: &dyn Tree) -> Vec<Task> {
    let is_called = |program: &str| {
        invocation.name() == program || invocation.launchers.iter().any(|it| it == program)
    };
    let Some((_, table)) = TASK_TABLES.iter().find(|(program, _)| is_called(program)) else {
        return Vec::new();
    };
    let manifest =
        Value::Table(text_beside(invocation, tree, "pyproject.toml").parse().unwrap_or_default());
    let Some(defined) = table.iter().try_fold(&manifest, |value, key| value.get(key)) else {
        return Vec::new();
    };
    let mut names: Vec<String> =
        invocation.arguments.iter().chain([&invocation.program]).cloned().collect();
    let mut tasks: Vec<Task> = Vec::new();
    while let Some(name) = names.pop() {
        let is_known = tasks.iter().any(|task| task.keys.last() == Some(&name));
        let Some(definition) = defined.get(&name).filter(|_| !is_known) else { continue };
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
