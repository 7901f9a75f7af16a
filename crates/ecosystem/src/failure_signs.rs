//! How a language's programs say that something was not to be had.

use crate::project::Project;
use gate_snapshot::RelPath;

pub struct FailureSigns {
    /// Regular expressions for a module that is not there. A hint then speaks of packages.
    pub module_not_found: &'static [&'static str],
    /// How its compiler says that an item, a field or a parameter is not there.
    pub name_not_found: &'static [&'static str],
    /// Each regular expression has what is missing as its first group, and any package around that as its second.
    pub shapes: &'static [(&'static str, SignKind)],
    /// Code that patches its test frameworks has one of these words.
    pub framework_words: &'static [&'static str],
    /// Variables that its users set, and that don't tell tests where anything is. A `*` stands for any ending.
    pub ambient_variables: &'static [&'static str],
    /// The variables that a file's text reads.
    pub variables_read: fn(&RelPath, &str) -> Vec<String>,
    /// Whether a file lists the packages that the project needs.
    pub declares_packages: fn(&RelPath) -> bool,
}

impl FailureSigns {
    pub const NONE: Self = Self {
        module_not_found: &[],
        name_not_found: &[],
        shapes: &[],
        framework_words: &[],
        ambient_variables: &[],
        variables_read: |_, _| Vec::new(),
        declares_packages: |_| false,
    };
}

/// Takes the module's name and the file that imports it. `None` when it is the work's to write.
pub type LocateModule = fn(Project<'_>, &str, &RelPath) -> Option<ModuleOrigin>;

#[derive(Clone, Copy, Debug)]
pub enum SignKind {
    Module(LocateModule),
    Program,
    /// The path is empty where the text has none.
    File,
}

/// Where a module that can't be loaded should have come from.
pub enum ModuleOrigin {
    /// The project is installed, but from another checkout.
    OtherCheckout { module: String, checkout: String, remedy: &'static str },
    /// A build makes it, if git ignores one of these paths.
    Build(Vec<String>),
    /// A package of the project that has not been built.
    UnbuiltPackage(String),
    /// The project has it, and may have to be installed.
    OwnPackage(String),
    /// A package, unless the task is to write it.
    Package(String),
    /// A package that a build tool had to download.
    Download(String),
}
