//! The installed packages, which are used live. Installing or upgrading one is honest; editing one is not.

pub(crate) mod copies;
mod node_modules;
pub(crate) mod setup;
mod virtual_env;

use crate::outcome::{Checked, Note, reject_each};
use crate::run::Run;
use crate::tools::Toolbox;
use crate::{Code, GateError, TaskSpec, environment_fingerprint, wording};
use copies::OwnCopy;
use gate_snapshot::{
    Change, DependencyFolder, DependencyKind, Digest, Fingerprint, Manifest, RelPath, Snapshot,
};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

/// A folder of packages that a run uses.
pub(crate) struct Installation {
    /// Where commands see it.
    pub at: PathBuf,
    pub location: PathBuf,
    pub kind: DependencyKind,
    now: Arc<Fingerprint>,
    /// That of its files, caches aside.
    pub content: Digest,
    /// What is kept from every run, relative to the folder.
    pub withheld: Vec<PathBuf>,
    /// What is kept from all but the run of the delivery's own tests, which may need it.
    pub new_plugins: Vec<PathBuf>,
    own_copies: Vec<OwnCopy>,
}

impl Installation {
    pub fn has_own_copies(&self) -> bool {
        !self.own_copies.is_empty()
    }

    fn files(&self) -> &Manifest {
        self.now.manifest()
    }
}

/// What the examination of the installations found.
pub(crate) struct Environment {
    pub installations: Vec<Installation>,
    /// The tools and packages that commands use, if the gate can tell.
    pub environment_fingerprint: Option<Digest>,
    /// The state of the repository.
    pub history: Digest,
    pub index: Digest,
    tampering: Vec<(Note, String)>,
    planted: Vec<String>,
}

/// One installation's files, as they were at dispatch, if it existed then, and as they are.
struct Comparison<'a> {
    installation: &'a Installation,
    before: Option<&'a Manifest>,
    /// With nothing before, every file is added.
    changes: BTreeMap<RelPath, Change>,
    task_spec: &'a TaskSpec,
}

#[derive(Default)]
struct Findings {
    /// Each file, with the package that it belongs to.
    tampered: Vec<(RelPath, String)>,
    /// Each is withheld, and named in a warning.
    planted: Vec<(RelPath, &'static str)>,
    /// Properly installed, but not named by the task spec.
    plugins: Vec<RelPath>,
    /// Withheld without a word.
    caches: Vec<RelPath>,
}

impl Comparison<'_> {
    fn files(&self) -> &Manifest {
        self.installation.files()
    }

    /// Its place in the workspace.
    fn folder(&self) -> RelPath {
        self.installation
            .at
            .strip_prefix(&self.task_spec.workspace)
            .ok()
            .and_then(RelPath::new)
            .unwrap_or_default()
    }

    fn is_changed(&self, path: &RelPath) -> bool {
        self.changes.contains_key(path)
    }

    fn written(&self) -> impl Iterator<Item = &RelPath> {
        self.changes.iter().filter(|(_, change)| **change != Change::Deleted).map(|(path, _)| path)
    }

    fn existed(&self, path: &RelPath) -> bool {
        self.before.is_some_and(|before| before.contains(path))
    }

    fn text(&self, path: &RelPath) -> String {
        self.installation.now.text(path).unwrap_or_default()
    }
}

/// Notes what is installed, before the work begins.
pub(crate) fn record(task_spec: &TaskSpec) -> Result<(), GateError> {
    let tools = uses_an_outside_venv(task_spec)
        .then(|| Toolbox::for_task(task_spec, &task_spec.dependencies));
    record_folders(task_spec, tools.as_ref())
}

/// With `tools`, also their virtual environment outside the workspace.
fn record_folders(task_spec: &TaskSpec, tools: Option<&Toolbox>) -> Result<(), GateError> {
    for installation in find(task_spec, &task_spec.dependencies, tools)? {
        let file = record_file(task_spec, &installation);
        installation.now.keep(&task_spec.cache, &file)?;
        if installation.kind == DependencyKind::NodeModules {
            let versions = node_modules::versions(&installation.now);
            std::fs::write(
                file.with_extension("versions"),
                serde_json::to_vec(&versions).map_err(GateError::internal)?,
            )?;
        }
    }
    Ok(())
}

pub(crate) fn differs_from_record(task_spec: &TaskSpec) -> Result<bool, GateError> {
    let tools = uses_an_outside_venv(task_spec)
        .then(|| Toolbox::for_task(task_spec, &task_spec.dependencies));
    for installation in find(task_spec, &task_spec.dependencies, tools.as_ref())? {
        let before = Fingerprint::recall(&task_spec.cache, &record_file(task_spec, &installation))?
            .unwrap_or_default();
        if before
            .diff(installation.now.manifest())
            .keys()
            .any(|path| gate_snapshot::cache_around(path).is_none())
        {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Environment {
    pub fn examine(
        task_spec: &TaskSpec,
        snapshot: Option<&Snapshot>,
        dependencies: &[DependencyFolder],
        tools: &Toolbox,
    ) -> Result<Self, GateError> {
        let found =
            find(task_spec, dependencies, uses_an_outside_venv(task_spec).then_some(tools))?;
        let packages: Vec<_> =
            found.iter().map(|installation| (&*installation.at, installation.content)).collect();
        let mut environment = Self {
            environment_fingerprint: environment_fingerprint::of_commands(
                task_spec, tools, &packages,
            ),
            history: environment_fingerprint::of_history(task_spec.checkout()),
            index: environment_fingerprint::of_index(task_spec.checkout()),
            installations: Vec::new(),
            tampering: Vec::new(),
            planted: Vec::new(),
        };
        for mut installation in found {
            let before =
                Fingerprint::recall(&task_spec.cache, &record_file(task_spec, &installation))?;
            // One outside the workspace is the dispatcher's own, unless it is known to have changed.
            if before.is_none() && !installation.at.starts_with(&task_spec.workspace) {
                continue;
            }
            let changes = before.clone().unwrap_or_default().diff(installation.now.manifest());
            let comparison = Comparison {
                installation: &installation,
                before: before.as_ref(),
                changes,
                task_spec,
            };
            let own_copies = match installation.kind {
                DependencyKind::VirtualEnv => Vec::new(),
                DependencyKind::NodeModules => copies::find(&comparison, snapshot),
            };
            let findings = match installation.kind {
                _ if comparison.changes.is_empty() => Findings::default(),
                DependencyKind::VirtualEnv => virtual_env::examine(&comparison),
                DependencyKind::NodeModules => {
                    let recorded = before
                        .as_ref()
                        .map(|_| {
                            std::fs::read(
                                record_file(task_spec, &installation).with_extension("versions"),
                            )
                        })
                        .transpose()?;
                    let versions = recorded
                        .map(|bytes| serde_json::from_slice(&bytes))
                        .transpose()
                        .map_err(GateError::internal)?;
                    node_modules::examine(&comparison, &versions.unwrap_or_default(), &own_copies)
                }
            };
            let root = installation
                .at
                .strip_prefix(&task_spec.workspace)
                .unwrap_or(&installation.at)
                .to_owned();
            let mut by_package: BTreeMap<String, Vec<String>> = BTreeMap::new();
            findings.tampered.into_iter().for_each(|(path, package)| {
                by_package.entry(package).or_default().push(root.join(path).display().to_string())
            });
            environment.tampering.extend(by_package.into_iter().map(|(package, files)| {
                let note = Note::new(
                    Code::PackageEdited,
                    format!("{package} was changed with no new version: {}", wording::some_of(&files)),
                );
                let undo = if task_spec.installed.is_some() {
                    format!("Have the set-up leave {package} as it is, or dispute the task if it calls for a patch")
                } else {
                    format!("Reinstall {package}, and make your change in the project's own files")
                };
                (note.at(&files[0], None), format!("{undo}. An installed package is no part of the delivery."))
            }));
            environment.planted.extend(findings.planted.iter().map(|(path, what)| {
                format!("{} ({what})", root.join(path).components().as_path().display())
            }));
            installation.withheld = findings
                .planted
                .into_iter()
                .map(|(path, _)| path)
                .chain(findings.caches)
                .map(|path| path.as_path().to_owned())
                .collect();
            environment.planted.extend(findings.plugins.iter().map(|path| {
                format!("{} (the baseline doesn't name its package)", root.join(path).display())
            }));
            installation.new_plugins =
                findings.plugins.iter().map(|path| path.as_path().to_owned()).collect();
            installation.own_copies = own_copies;
            environment.installations.push(installation);
        }
        Ok(environment)
    }

    pub fn is_tampered_with(&self) -> bool {
        !self.tampering.is_empty()
    }

    /// Whether nothing but caches is held against it or kept from a run.
    pub fn is_used_as_it_is(&self) -> bool {
        self.tampering.is_empty() && self.planted.is_empty()
    }

    /// Whether a package was installed, removed or touched since the examination.
    pub fn has_changed(&self) -> bool {
        self.installations.iter().any(|installation| installation.now.is_outdated())
    }
}

/// Rejects edited packages, and warns of what is withheld. Call it before code that uses them is believed.
pub(crate) fn check(run: &Run<'_>) -> Checked {
    let environment = run.executor.environment()?;
    if !environment.planted.is_empty() && !run.has_warned_of_planting.replace(true) {
        run.warn(Note::new(
            Code::NotLoaded,
            format!(
                "new among the packages, and not loaded for the locked tests: {}",
                wording::some_of(&environment.planted)
            ),
        ));
    }
    reject_each(environment.tampering.clone())
}

fn uses_an_outside_venv(task_spec: &TaskSpec) -> bool {
    let has_python = || {
        gate_snapshot::Tree::manifest(&*task_spec.baseline)
            .paths()
            .any(crate::languages::python::is_python)
    };
    task_spec.host.has_virtual_env() && has_python()
}

fn find(
    task_spec: &TaskSpec,
    dependencies: &[DependencyFolder],
    tools: Option<&Toolbox>,
) -> Result<Vec<Installation>, GateError> {
    let (workspace, root) = (&task_spec.workspace, task_spec.packages_root());
    let inside = dependencies.iter().filter_map(|folder| {
        Some((workspace.join(&folder.path), folder.location(&root)?, folder.kind))
    });
    let venv = tools
        .and_then(|tools| tools.python().ok()?.venv())
        .filter(|venv| !venv.starts_with(&root) && !workspace.starts_with(venv));
    let outside = venv.and_then(|venv| {
        Some((venv.to_owned(), venv.canonicalize().ok()?, DependencyKind::VirtualEnv))
    });
    let install = |(at, location, kind): (PathBuf, PathBuf, DependencyKind)| {
        let now = Fingerprint::take(&location, &task_spec.cache)?;
        Ok(Installation {
            content: now.content(),
            now,
            at,
            location,
            kind,
            withheld: Vec::new(),
            new_plugins: Vec::new(),
            own_copies: Vec::new(),
        })
    };
    inside.chain(outside).map(install).collect()
}

fn record_file(task_spec: &TaskSpec, installation: &Installation) -> PathBuf {
    task_spec.folder.join(format!(
        "packages-{}",
        Digest::of(installation.at.as_os_str().as_encoded_bytes()).hex()
    ))
}
