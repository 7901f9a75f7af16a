//! Task runners in whose files the commands are not told apart.

use gate_ecosystem::{Invocation, TaskStep, text_of};
use gate_snapshot::Tree;

/// A program, and the names that its file may have.
pub(crate) type TaskFiles = (&'static str, &'static [&'static str]);

pub(crate) fn texts(
    known: &[TaskFiles],
    invocation: &Invocation,
    tree: &dyn Tree,
) -> Vec<TaskStep> {
    let names = known
        .iter()
        .filter(|(program, _)| *program == invocation.tool())
        .flat_map(|(_, names)| *names);
    names.map(|name| TaskStep::Text(text_of(tree, invocation.folder.join(name)))).collect()
}
