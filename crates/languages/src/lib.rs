//! All that the gate knows of languages, their test runners and their package managers. Each has one folder.

mod generic;
mod go;
mod jvm;
mod node;
mod python;
mod rust;
mod shared;
mod suggesting;

use gate_ecosystem::{Language, Languages};
use std::sync::LazyLock;

/// Where two could answer a question, the earlier one does.
static LIST: &[&Language] =
    &[&python::PYTHON, &node::NODE, &rust::RUST, &go::GO, &jvm::JVM, &generic::GENERIC];

/// What the checks are handed.
pub fn all() -> &'static Languages {
    static ALL: LazyLock<Languages> = LazyLock::new(|| Languages::new(LIST));
    &ALL
}
