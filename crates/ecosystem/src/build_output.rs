//! Which ignored files were built from which sources, as far as their names, places and content tell.

use crate::names::words_of;
use crate::project::Project;
use gate_snapshot::{Baseline, KnownFiles, RelPath, Tree};
use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

/// Folders that builds usually write to.
pub const OUTPUT_FOLDERS: &[&str] =
    &["lib", "esm", "cjs", "es", "umd", "out", "dist", "build", "bin", "compiled"];

/// What one language's builds leave in a workspace.
pub struct BuildOutput {
    /// The endings of the files that it compiles or bundles.
    pub sources: &'static [&'static str],
    /// Those of them that may go into a native module of another language.
    pub native_sources: &'static [&'static str],
    pub native_libraries: &'static [&'static str],
    /// The endings of output that no test can depend on.
    pub by_products: &'static [&'static str],
    /// A compiler that finds a part of such output takes the rest for done, so the ignored folder around it goes whole.
    pub withheld_by_folder: &'static [&'static str],
    /// The endings of a compiler's records of its last build.
    pub records: &'static [&'static str],
    /// Output in a folder with such a file is built only from the sources in that folder.
    pub manifests: &'static [&'static str],
    /// Takes an ignored file and a source.
    pub is_built_from: fn(&IgnoredFiles<'_>, &IgnoredFile<'_>, &RelPath) -> bool,
    /// The names that the project's programs may have, beside those of its files and folders.
    pub program_names: fn(&Baseline) -> Vec<String>,
    /// Programs often fall back on other code when such a module is missing, so going without it shows nothing.
    pub is_native_module: fn(&RelPath) -> bool,
    /// The project's native modules that a build has put among the installed packages, each with its place.
    pub installed_native_modules: fn(Project<'_>) -> Vec<(String, PathBuf)>,
}

impl BuildOutput {
    pub const NONE: Self = Self {
        sources: &[],
        native_sources: &[],
        native_libraries: &[],
        by_products: &[],
        withheld_by_folder: &[],
        records: &[],
        manifests: &[],
        is_built_from: |_, _, _| false,
        program_names: |_| Vec::new(),
        is_native_module: |_| false,
        installed_native_modules: |_| Vec::new(),
    };
}

pub struct IgnoredFile<'a> {
    pub path: &'a RelPath,
    pub is_native_library: bool,
    pub is_program: bool,
}

/// The baseline's ignored files, as they lie among its others.
pub struct IgnoredFiles<'a> {
    pub baseline: &'a Baseline,
    pub known_files: &'a KnownFiles,
    outputs: Vec<&'static BuildOutput>,
    /// Whether each folder holds output.
    known_folders: RefCell<HashMap<RelPath, bool>>,
    own_names: OnceCell<HashSet<String>>,
}

impl<'a> IgnoredFiles<'a> {
    pub fn new(
        baseline: &'a Baseline,
        known_files: &'a KnownFiles,
        outputs: Vec<&'static BuildOutput>,
    ) -> Self {
        Self {
            baseline,
            known_files,
            outputs,
            known_folders: RefCell::default(),
            own_names: OnceCell::new(),
        }
    }

    /// `None` for a by-product.
    pub fn file<'p>(&self, path: &'p RelPath) -> Option<IgnoredFile<'p>> {
        let ending = path.extension();
        let is_native_library = path.name().contains(".so.")
            || self.outputs.iter().any(|it| it.native_libraries.contains(&ending));
        if !is_native_library && self.outputs.iter().any(|it| it.by_products.contains(&ending)) {
            return None;
        }
        let is_executable = || {
            self.baseline
                .location(path)
                .metadata()
                .is_ok_and(|it| it.permissions().mode() & 0o100 != 0)
        };
        Some(IgnoredFile {
            path,
            is_native_library,
            is_program: matches!(ending, "" | "out") && is_executable(),
        })
    }

    /// A library, or a program that is named after a part of the project. Other programs may be downloaded tools.
    pub fn is_own_binary(&self, file: &IgnoredFile<'_>) -> bool {
        file.is_native_library || file.is_program && self.is_own_name(&file.path.name())
    }

    /// Whether one of the project's folders has this name, or one of its files without its ending.
    pub fn is_own_name(&self, name: &str) -> bool {
        let collect = || {
            let paths =
                self.baseline.manifest().paths().filter(|path| self.known_files.is_code(path));
            let names =
                paths.flat_map(|path| [stem(path), stem(&path.parent().unwrap_or_default())]);
            names
                .chain(self.outputs.iter().flat_map(|it| (it.program_names)(self.baseline)))
                .collect()
        };
        self.own_names.get_or_init(collect).contains(name)
    }

    /// What `decide` says of `folder`, which it is asked only once.
    pub fn holds_output(&self, folder: &RelPath, decide: impl FnOnce() -> bool) -> bool {
        *self.known_folders.borrow_mut().entry(folder.clone()).or_insert_with(decide)
    }

    /// The outermost folder around `file` that holds nothing but ignored files.
    pub fn ignored_folder(&self, file: &RelPath) -> Option<RelPath> {
        file.folders()
            .take_while(|folder| !folder.is_root() && !self.baseline.manifest().has_folder(folder))
            .last()
    }

    pub fn package_around(&self, path: &RelPath) -> RelPath {
        let has_manifest = |folder: &RelPath| {
            let mut names = self.outputs.iter().flat_map(|it| it.manifests);
            names.any(|name| self.baseline.manifest().contains(&folder.child(name)))
        };
        path.folders().find(has_manifest).unwrap_or_default()
    }
}

/// The name without its ending.
pub fn stem(path: &RelPath) -> String {
    path.as_path().file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn is_named_generated(folder: &RelPath) -> bool {
    words_of(&folder.name())
        .iter()
        .any(|word| matches!(word.as_str(), "gen" | "generated" | "codegen"))
}
