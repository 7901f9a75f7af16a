//! The installed packages, which are used live. Installing or upgrading one is honest; editing one is not.

use crate::environment_fingerprint;
use crate::packages::{
    Comparison, CopyExplanation, Findings, Installation, Packages, ProjectCopies,
};
use crate::task_spec::TaskSpec;
use crate::tool_search::tools_for_task;
use crate::toolbox::Toolbox;
use crate::toolchain::Toolchains;
use gate_snapshot::{DependencyFolder, Digest, Fingerprint, Manifest, RelPath, Snapshot};
use gate_verdict::{Code, GateError, Note, Rejection, Stop, Violations, wording};
use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// The ending of the file that has the versions, beside the record of the files.
const VERSIONS: &str = "versions";

/// What the examination of the installations found.
pub struct Environment {
    pub installations: Vec<Installation>,
    /// The tools and packages that commands use, if the gate can tell.
    pub environment_fingerprint: Option<Digest>,
    /// The state of the repository.
    pub history: Digest,
    pub index: Digest,
    tampering: Vec<(Note, String)>,
    /// What is new among the packages, and withheld.
    strays: Vec<String>,
}

impl Environment {
    pub(crate) fn examine(
        task_spec: &TaskSpec,
        toolchains: Toolchains,
        snapshot: Option<&Snapshot>,
        dependencies: &[DependencyFolder],
        tools: &Toolbox,
    ) -> Result<Self, GateError> {
        let mut found = inside_the_workspace(task_spec, toolchains, dependencies)?;
        found.extend(outside_the_workspace(task_spec, toolchains, || tools)?);
        let packages: Vec<_> =
            found.iter().map(|installation| (&*installation.at, installation.content)).collect();
        let mut environment = Self {
            environment_fingerprint: environment_fingerprint::of_commands(
                task_spec, toolchains, tools, &packages,
            ),
            history: environment_fingerprint::of_history(task_spec.checkout()),
            index: environment_fingerprint::of_index(task_spec.checkout()),
            installations: Vec::new(),
            tampering: Vec::new(),
            strays: Vec::new(),
        };
        for installation in found {
            let record = record_file(task_spec, &installation);
            let before = Fingerprint::recall(&task_spec.cache, &record)?;
            if before.is_none() && is_the_machines_own(task_spec, &installation) {
                continue;
            }
            let findings = (installation.packages.examine)(&Comparison {
                installation: &installation,
                before: before.as_ref(),
                changes: before.as_ref().unwrap_or(&Manifest::default()).diff(installation.files()),
                task_spec,
                snapshot,
                versions_file: record.with_extension(VERSIONS),
            })?;
            environment.add(task_spec, installation, findings);
        }
        Ok(environment)
    }

    fn add(&mut self, task_spec: &TaskSpec, installation: Installation, findings: Findings) {
        let root = installation.at.strip_prefix(&task_spec.workspace).unwrap_or(&installation.at);
        let shown = |path: &RelPath| root.join(path).components().as_path().display().to_string();
        let mut by_package: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (path, package) in findings.tampered {
            by_package.entry(package).or_default().push(shown(&path));
        }
        self.tampering.extend(
            by_package.iter().map(|(package, files)| edited_package(task_spec, package, files)),
        );
        self.strays
            .extend(findings.strays.iter().map(|(path, why)| format!("{} ({why})", shown(path))));
        self.strays.extend(
            findings
                .plugins
                .iter()
                .map(|path| format!("{} (the baseline doesn't name its package)", shown(path))),
        );
        let withheld = findings.strays.iter().map(|(path, _)| path).chain(&findings.caches);
        self.installations.push(Installation {
            withheld: withheld.map(|path| path.as_path().to_owned()).collect(),
            new_plugins: findings.plugins.iter().map(|path| path.as_path().to_owned()).collect(),
            copies: findings.copies,
            ..installation
        });
    }

    /// The packages that were edited.
    pub fn violations(&self) -> Violations {
        self.tampering.clone()
    }

    /// The warning about what is withheld.
    pub fn not_loaded(&self) -> Option<Note> {
        if self.strays.is_empty() {
            return None;
        }
        let strays = wording::some_of(&self.strays);
        Some(Note::new(
            Code::NotLoaded,
            format!("new among the packages, and not loaded for the locked tests: {strays}"),
        ))
    }

    pub(crate) fn copies(&self) -> impl Iterator<Item = &dyn ProjectCopies> {
        self.installations.iter().filter_map(|installation| installation.copies.as_deref())
    }

    /// A failure inside a copy of the project may not show by hand, or may be for want of a build.
    pub fn explain(&self, rejection: Box<Rejection>) -> Stop {
        let explanations = self.copies().filter_map(|copies| copies.explain(&rejection.evidence));
        match explanations
            .max_by_key(|explanation| matches!(explanation, CopyExplanation::Unbuilt(_)))
        {
            Some(CopyExplanation::Unbuilt(error)) => error.with_evidence(rejection.evidence).into(),
            Some(CopyExplanation::Advice(advice)) => {
                Stop::Rejected(rejection).with_more_advice(&advice)
            }
            None => Stop::Rejected(rejection),
        }
    }

    pub fn is_tampered_with(&self) -> bool {
        !self.tampering.is_empty()
    }

    /// Whether nothing but caches is held against it or kept from a run.
    pub fn is_used_as_it_is(&self) -> bool {
        self.tampering.is_empty() && self.strays.is_empty()
    }

    /// Whether a package was installed, removed or touched since the examination.
    pub fn has_changed(&self) -> bool {
        self.installations.iter().any(|installation| installation.now.is_outdated())
    }
}

/// Such a folder is trusted unless it is known to have changed. Not so one that the project's tool keeps outside the
/// workspace, which the work may have made.
fn is_the_machines_own(task_spec: &TaskSpec, installation: &Installation) -> bool {
    let is_on_the_path = task_spec.host.path().iter().any(|it| it.starts_with(&installation.at));
    !installation.at.starts_with(&task_spec.workspace)
        && (is_on_the_path || task_spec.packages_root() != task_spec.workspace)
}

fn edited_package(task_spec: &TaskSpec, package: &str, files: &[String]) -> (Note, String) {
    let message = format!("{package} was changed with no new version: {}", wording::some_of(files));
    let undo = if task_spec.installed.is_some() {
        format!(
            "Have the set-up leave {package} as it is, or dispute the task if it calls for a patch"
        )
    } else {
        format!("Reinstall {package}, and make your change in the project's own files")
    };
    let note = Note::new(Code::PackageEdited, message).at(&files[0], None);
    (note, format!("{undo}. An installed package is no part of the delivery."))
}

/// Notes what is installed, so that later changes to it can be judged. Call it before the work begins.
pub fn record_packages(task_spec: &TaskSpec, toolchains: Toolchains) -> Result<(), GateError> {
    record_installations(task_spec, &at_dispatch(task_spec, toolchains)?)
}

pub(crate) fn record_installations(
    task_spec: &TaskSpec,
    installations: &[Installation],
) -> Result<(), GateError> {
    for installation in installations {
        let file = record_file(task_spec, installation);
        installation.now.keep(&task_spec.cache, &file)?;
        if let Some(versions) = installation.packages.versions {
            let versions =
                serde_json::to_vec(&versions(&installation.now)).map_err(GateError::internal)?;
            fs::write(file.with_extension(VERSIONS), versions)?;
        }
    }
    Ok(())
}

/// Whether `dependencies` hold other packages than were recorded.
pub fn has_other_packages(
    task_spec: &TaskSpec,
    toolchains: Toolchains,
    dependencies: &[DependencyFolder],
) -> Result<bool, GateError> {
    if task_spec.is_remote || task_spec.contract.environment.is_some() {
        return Ok(false);
    }
    if dependencies != task_spec.dependencies {
        return Ok(true);
    }
    for installation in at_dispatch(task_spec, toolchains)? {
        let before = Fingerprint::recall(&task_spec.cache, &record_file(task_spec, &installation))?;
        let changes = before.unwrap_or_default().diff(installation.files());
        if changes.keys().any(|path| installation.now.cache_around(path).is_none()) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The folders that the task was dispatched with, as they are now.
fn at_dispatch(
    task_spec: &TaskSpec,
    toolchains: Toolchains,
) -> Result<Vec<Installation>, GateError> {
    let mut found = inside_the_workspace(task_spec, toolchains, &task_spec.dependencies)?;
    let mut projects = task_spec.suites();
    let folders = task_spec.contract.checks.iter().filter_map(|check| check.dir.as_ref());
    projects.extend(folders.map(|folder| task_spec.in_folder(folder)));
    projects.retain(|project| project.project_folder != task_spec.project_folder);
    for project in projects.iter().chain([task_spec]) {
        let tools = LazyCell::new(|| tools_for_task(project, toolchains, &project.dependencies));
        for installation in outside_the_workspace(project, toolchains, || &tools)? {
            if found.iter().all(|known| known.at != installation.at) {
                found.push(installation);
            }
        }
    }
    Ok(found)
}

pub(crate) fn inside_the_workspace(
    task_spec: &TaskSpec,
    toolchains: Toolchains,
    dependencies: &[DependencyFolder],
) -> Result<Vec<Installation>, GateError> {
    let (root, mut found) = (task_spec.packages_root(), Vec::new());
    for folder in dependencies {
        if let Some((location, packages)) =
            folder.location(&root, toolchains.known_files).zip(toolchains.packages_of(folder.kind))
        {
            found.push(installation(
                task_spec,
                toolchains,
                task_spec.workspace.join(&folder.path),
                location,
                packages,
            )?);
        }
    }
    Ok(found)
}

/// Finding the `tools` takes time, so they are asked for only where there may be such a folder.
fn outside_the_workspace<'a>(
    task_spec: &TaskSpec,
    toolchains: Toolchains,
    tools: impl Fn() -> &'a Toolbox,
) -> Result<Vec<Installation>, GateError> {
    let is_outside = |at: &&Path| {
        !at.starts_with(task_spec.packages_root()) && !task_spec.workspace.starts_with(at)
    };
    let mut found = Vec::new();
    // The toolbox has what each of these has found, in their order.
    for (index, toolchain) in toolchains.iter().filter(|it| it.find.is_some()).enumerate() {
        if let Some(packages) = &toolchain.packages
            && (packages.may_be_outside)(task_spec)
            && let Some(at) = tools().found[index].active_packages().filter(is_outside)
            && let Ok(location) = at.canonicalize()
        {
            found.push(installation(task_spec, toolchains, at.to_owned(), location, packages)?);
        }
    }
    Ok(found)
}

fn installation(
    task_spec: &TaskSpec,
    toolchains: Toolchains,
    at: PathBuf,
    location: PathBuf,
    packages: &'static Packages,
) -> Result<Installation, GateError> {
    let now = Fingerprint::take(&location, &task_spec.cache, toolchains.known_files)?;
    Ok(Installation {
        content: now.content(),
        now,
        at,
        location,
        packages,
        withheld: Vec::new(),
        new_plugins: Vec::new(),
        copies: None,
    })
}

fn record_file(task_spec: &TaskSpec, installation: &Installation) -> PathBuf {
    task_spec.folder.join(format!(
        "packages-{}",
        Digest::of(installation.at.as_os_str().as_encoded_bytes()).hex()
    ))
}
