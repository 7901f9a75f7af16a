//! All that the gate knows of languages, their test runners and their package managers. Each has one folder.

mod generic;
mod go;
mod jvm;
mod node;
mod python;
mod rust;
mod shared;
mod suggesting;

use gate_ecosystem::{Language, Languages, TestRunner};
use gate_snapshot::{RelPath, Tree};
use std::sync::LazyLock;

/// Where two could answer a question, the earlier one does.
static LIST: &[&Language] =
    &[&python::PYTHON, &node::NODE, &rust::RUST, &go::GO, &jvm::JVM, &generic::GENERIC];

/// What the checks are handed.
pub fn all() -> &'static Languages {
    static ALL: LazyLock<Languages> = LazyLock::new(|| Languages::new(LIST));
    &ALL
}

/// Whether the project uses a test runner that is preferred to unittest and mocha. Those two lie about in many projects
/// that are tested otherwise, and must not make a contract without `runner` ambiguous there.
fn uses_a_preferred_runner(tree: &dyn Tree, folder: &RelPath) -> bool {
    let giving_way = [python::unittest::Unittest.name(), node::runners::Mocha.name()];
    let mut preferred = all().test_runners().filter(|runner| !giving_way.contains(&runner.name()));
    preferred.any(|runner| runner.is_used_by(tree, folder))
}
