//! Where a module comes from, by the project's files and by the records of what is installed.

use super::tools::python;
use crate::shared::folders::{names_in, text_at};
use gate_ecosystem::{BuildOutput, FailureSigns, ModuleOrigin, Project, SignKind};
use gate_snapshot::{RelPath, Tree};
use std::fs;
use std::path::PathBuf;

const MODULE_NOT_FOUND: &str = r"No module named '?([\w.]+)";

pub(super) const FAILURE_SIGNS: FailureSigns = FailureSigns {
    module_not_found: &[MODULE_NOT_FOUND],
    shapes: &[
        (MODULE_NOT_FOUND, SignKind::Module(locate)),
        (r"cannot import name '(\w+)' from '([\w.]+)'", SignKind::Module(locate)),
        (r"(?s)No such file or directory: '([\w+-]+)'.*\bsubprocess\b", SignKind::Program),
        (r"(?s)\b_execute_child\b.*No such file or directory: '([\w+-]+)'", SignKind::Program),
        (r#"(?:None|False) = (?:[^\n]*\bwhich\b[^\n(]*)\('([\w.+-]+)'\)"#, SignKind::Program),
    ],
    framework_words: &["pytest", "unittest"],
    ambient_variables: &["VIRTUAL_ENV", "PYTHON*", "PYTEST_*"],
    declares_packages: |path| {
        matches!(
            &*path.name(),
            "pyproject.toml" | "setup.py" | "setup.cfg" | "Pipfile" | "environment.yml"
        ) || path.name().starts_with("requirements")
    },
    ..FailureSigns::NONE
};

pub(super) const BUILD_OUTPUT: BuildOutput = BuildOutput {
    by_products: &["pyc"],
    manifests: &["pyproject.toml", "setup.py"],
    is_native_module: |path| {
        let name = path.name();
        name.ends_with(".so") && (name.contains(".cpython-") || name.contains(".abi3."))
    },
    installed_native_modules,
    ..BuildOutput::NONE
};

fn locate(project: Project<'_>, module: &str, _importer: &RelPath) -> Option<ModuleOrigin> {
    let top = module.split('.').next().unwrap_or_default().to_owned();
    if let Some(checkout) = checkout_that_provides(project, &top) {
        let remedy = "Give this checkout a virtual environment of its own, and run `pip install -e .` in it.";
        return Some(ModuleOrigin::OtherCheckout { module: top, checkout, remedy });
    }
    let manifest = project.task_spec.baseline.manifest();
    let own_files = || manifest.paths().filter(|path| path.extension() == "py");
    match own_files().flat_map(RelPath::folders).find(|folder| folder.name() == top) {
        Some(folder) if top != module => {
            let path = folder.parent()?.resolve(module.replace('.', "/"))?;
            let mut spellings = vec![format!("{path}.py")];
            // A rule for all native modules says nothing about this one, unless there is a source to build it from.
            if manifest.paths().any(|other| other.as_path().with_extension("") == path.as_path()) {
                spellings.push(format!("{path}.so"));
            }
            Some(ModuleOrigin::Build(spellings))
        }
        None if own_files().all(|path| path.name() != format!("{top}.py")) => {
            Some(ModuleOrigin::Package(top))
        }
        _ => Some(ModuleOrigin::OwnPackage(top)),
    }
}

/// The folder outside the workspace from which an editable install offers this module.
fn checkout_that_provides(project: Project<'_>, module: &str) -> Option<String> {
    let sites = python(project.tools()).ok()?.site_folders.iter();
    let files = sites.flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
    let is_pointer = |file: &std::path::PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        (name.ends_with(".pth") || name.starts_with("__editable__") && name.ends_with(".py"))
            && file.is_file()
    };
    let texts: Vec<String> =
        files.filter(is_pointer).filter_map(|file| fs::read_to_string(file).ok()).collect();
    let mapping = format!("'{module}': '");
    let mut places = texts.iter().flat_map(|text| {
        let mapped = text.split(&mapping).skip(1).filter_map(|rest| rest.split('\'').next());
        let has_module = |folder: &&str| {
            [module.to_owned(), format!("{module}.py")]
                .iter()
                .any(|name| fs::exists(format!("{folder}/{name}")).unwrap_or(false))
        };
        mapped.chain(text.lines().filter(|line| line.starts_with('/')).filter(has_module))
    });
    places.find(|place| project.relative(place).is_none()).map(str::to_owned)
}

/// Some builds put them there even for an editable install.
fn installed_native_modules(project: Project<'_>) -> Vec<(String, PathBuf)> {
    let Ok(interpreter) = python(project.tools()) else { return Vec::new() };
    let (from_here, mut modules) =
        (format!("\"file://{}", project.task_spec.workspace.display()), Vec::new());
    for site in &interpreter.site_folders {
        for metadata in names_in(site).map(|name| site.join(name)) {
            if text_at(&metadata.join("direct_url.json")).contains(&from_here) {
                let record = text_at(&metadata.join("RECORD"));
                let files = record.lines().filter_map(|row| row.split(',').next());
                modules.extend(
                    files
                        .filter(|file| file.ends_with(".so"))
                        .map(|file| (file.to_owned(), site.join(file))),
                );
            }
        }
    }
    modules
}
