//! The contract's `[environment]`: packages that the gate installs itself, and keeps for every tree with the same inputs.
//!
//! The command sees the baseline, with only those of the delivery's changes that it depends on. So whatever has shaped
//! a kept environment is in every tree that uses it.

mod inputs;
mod install;

pub(crate) use install::registry_variables;

use crate::executor::Executor;
use crate::outcome::{Checked, Stop};
use crate::{Code, ExecutorSetup, GateError, Progress, TaskSpec, wording};
use gate_contract::{EnvironmentSettings, Layer, any_match};
use gate_snapshot::{DependencyFolder, Digest, RelPath, Snapshot, Tree};
use inputs::{Inputs, Mark};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

const USUAL_LOCKS: &[&str] = &[
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "uv.lock",
    "poetry.lock",
    "pdm.lock",
    "pylock.toml",
    "Pipfile",
    "Pipfile.lock",
    ".python-version",
    "uv.toml",
    "poetry.toml",
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    "package.json",
    "package-lock.json",
    "npm-shrinkwrap.json",
    "yarn.lock",
    "pnpm-lock.yaml",
    "pnpm-workspace.yaml",
    "Cargo.toml",
    "Cargo.lock",
    "go.mod",
    "go.sum",
    "go.work",
    "go.work.sum",
];
/// Raise it when `Record` changes.
const FORMAT: u32 = 2;
const READY: &str = "ready";
const PROJECT: &str = "project";
const GENERATED: &str = "generated";

/// What one run of the set-up command has installed.
pub struct Installed {
    folder: PathBuf,
    record: Record,
    /// The baseline's ignored files that the command makes for the baseline, and no longer for the delivery.
    pub(crate) obsolete: Vec<RelPath>,
    /// The host's folders that the command could see.
    visible: Vec<PathBuf>,
    /// A shared lock, which keeps the collector away.
    _in_use: File,
}

#[derive(Serialize, Deserialize)]
struct Record {
    dependencies: Vec<DependencyFolder>,
    /// Code that it has put beside the sources, such as a version file or a compiled extension.
    generated: Vec<RelPath>,
    inputs: Inputs,
    /// That of the inputs' content, and of the marks.
    digest: String,
}

impl Installed {
    /// It stands for the workspace, and has the dependency folders.
    pub(crate) fn root(&self) -> PathBuf {
        self.folder.join(PROJECT)
    }

    /// Each with the place of its content.
    pub(crate) fn generated(&self) -> Vec<(&RelPath, PathBuf)> {
        self.record
            .generated
            .iter()
            .map(|path| (path, self.folder.join(GENERATED).join(path)))
            .collect()
    }

    /// The work can have the command leave links, and none may lead a later one to more than it could see itself.
    pub(crate) fn may_show(&self, path: &Path) -> bool {
        let mut allowed =
            self.visible.iter().chain([&self.folder]).filter_map(|place| place.canonicalize().ok());
        path.canonicalize().is_ok_and(|real| allowed.any(|place| real.starts_with(place)))
    }
}

fn is_lock(settings: &EnvironmentSettings, path: &RelPath) -> bool {
    let is_requirements = || {
        matches!(path.extension(), "txt" | "in")
            && ["requirements", "constraints"].iter().any(|word| path.to_string().contains(word))
    };
    settings.lock.as_ref().map_or_else(
        || {
            USUAL_LOCKS.contains(&&*path.name())
                || is_requirements()
                || path.extension() == "patch" && path.is_below_any(&["patches"])
        },
        |lock| any_match(lock, path.as_path()),
    )
}

/// `task_spec`, with the packages that the baseline's lock files ask for.
pub(crate) fn for_baseline(
    task_spec: &TaskSpec,
    executor_setup: &ExecutorSetup<'_>,
) -> Result<TaskSpec, GateError> {
    let Some(settings) = &task_spec.contract.environment else { return Ok(task_spec.clone()) };
    let setup =
        Setup { task_spec, settings, executor_setup, snapshot: None, laid_over: BTreeSet::new() };
    let provided = setup.provide(None).map_err(|stop| match stop {
        Stop::GateError(gate_error) => gate_error,
        Stop::Rejected(rejection) => {
            let fix = "It fails with the baseline's files, so that is not the work's doing. Correct `environment.setup`, or install what it needs.";
            let has_crlf = |script: &RelPath| task_spec.baseline.text(script).ok().flatten().is_some_and(|text| text.contains("\r\n"));
            let crlf = task_spec.scripts_run_by(&settings.setup).into_iter().find(has_crlf).map(|script| format!(" {script} has CRLF line endings, which `sh` can't read."));
            GateError::new(Code::SetupFailed, rejection.reason, format!("{fix}{}", crlf.unwrap_or_default())).with_evidence(rejection.evidence)
        }
    })?;
    // What a changed lock file installs is compared with this. The baseline's run and an attempt may both be here.
    let (note, key) = (
        task_spec.folder.join("environment"),
        provided.packages_root().into_os_string().into_encoded_bytes(),
    );
    let lock = File::create(note.with_extension("lock"))?;
    lock.lock()?;
    if fs::read(&note).ok() != Some(key.clone()) {
        super::record_folders(&provided, None)?;
        fs::write(note, key)?;
    }
    Ok(provided)
}

/// `task_spec`, with the packages that the delivery declares.
pub(crate) fn for_delivery(
    task_spec: &TaskSpec,
    snapshot: &Snapshot,
    executor_setup: &ExecutorSetup<'_>,
) -> Checked<TaskSpec> {
    let Some(settings) = &task_spec.contract.environment else { return Ok(task_spec.clone()) };
    let changes: BTreeSet<&RelPath> = snapshot.changes().keys().collect();
    let setup =
        |snapshot, laid_over| Setup { task_spec, settings, executor_setup, snapshot, laid_over };
    let (unchanged, whole) = (setup(None, BTreeSet::new()), setup(Some(snapshot), changes.clone()));
    let inputs_among = |provided: Option<&TaskSpec>| -> BTreeSet<&RelPath> {
        let inputs =
            provided.and_then(|provided| provided.installed.as_ref()).map(|it| &it.record.inputs);
        let news = inputs
            .map(|inputs| &unchanged.marks(inputs) ^ &whole.marks(inputs))
            .unwrap_or_default();
        let is_used = |path: &RelPath| {
            inputs.is_some_and(|it| {
                it.include(path) || it.mark(path).is_some_and(|mark| news.contains(&mark))
            })
        };
        changes.iter().copied().filter(|path| is_lock(settings, path) || is_used(path)).collect()
    };
    let baseline = for_baseline(task_spec, executor_setup);
    let mut inputs = inputs_among(baseline.as_ref().ok());
    inputs.extend(
        task_spec
            .scripts_run_by(&settings.setup)
            .iter()
            .filter_map(|script| changes.get(script).copied()),
    );
    let before = match baseline {
        provided if inputs.is_empty() => return Ok(provided?),
        // Mending that may be the task.
        Err(gate_error) if gate_error.code == Code::SetupFailed => None,
        provided => provided?.installed,
    };
    let provide = |laid_over| setup(Some(snapshot), laid_over).provide(before.as_deref());
    // A new manifest may need, or read, other changes too.
    let provided = match provide(inputs.clone()) {
        Ok(provided) if !inputs_among(Some(&provided)).is_subset(&inputs) => {
            provide(changes.clone())
        }
        Err(Stop::Rejected(_)) if inputs != changes => provide(changes.clone()),
        provided => provided,
    };
    if matches!(provided, Err(Stop::Rejected(_))) && before.is_some() {
        unchanged.confirm_registries()?;
    }
    provided.map_err(|stop| {
        stop.with_more_advice(&format!(" You changed {}.", wording::some_of(inputs)))
    })
}

/// The dependency folders that the gate has installed for `task_spec`.
pub(crate) fn dependencies(task_spec: &TaskSpec) -> Vec<DependencyFolder> {
    task_spec.installed.iter().flat_map(|installed| installed.record.dependencies.clone()).collect()
}

struct Setup<'a> {
    task_spec: &'a TaskSpec,
    settings: &'a EnvironmentSettings,
    executor_setup: &'a ExecutorSetup<'a>,
    snapshot: Option<&'a Snapshot>,
    /// Those of its changes that the command sees.
    laid_over: BTreeSet<&'a RelPath>,
}

impl Setup<'_> {
    /// `before` is what the baseline's files have installed.
    fn provide(&self, before: Option<&Installed>) -> Checked<TaskSpec> {
        let (executor, cache) = (self.executor(), &self.task_spec.cache);
        let family = format!("environment-{}", &self.key(&executor).hex()[..24]);
        let mut kept = self.find(&family, &executor)?;
        if kept.is_none() {
            self.executor_setup
                .observer
                .progress(Progress::Step(Layer::L2, "installing the packages".to_owned()));
            let folder =
                cache.builds().join(format!("{family}-{}", &self.digest_of(|_| true)[..24]));
            // The family takes turns, since what one installs is likely to do for the next.
            let turn = File::create(cache.folder().join(&family))?;
            await_lock(&turn, &executor)?;
            kept = self.find(&family, &executor)?;
            if kept.is_none() {
                // The collector may have taken the family's lock away.
                let (_in_use, own_turn) = (hold(&folder)?, File::create(folder.join("lock"))?);
                await_lock(&own_turn, &executor)?;
                if !folder.join(READY).exists() {
                    self.install(
                        &executor,
                        &folder,
                        before.map_or(&[], |before| &before.record.generated),
                    )?;
                }
                kept = self.open(folder, &executor)?;
            }
        }
        let mut installed = kept
            .ok_or_else(|| GateError::internal("the packages that were just installed are gone"))?;
        let mut dependencies = installed.record.dependencies.clone();
        if self.snapshot.is_some() {
            let (judges, usual) = (
                self.task_spec.judges(&*self.task_spec.baseline),
                before.map(|before| &before.record),
            );
            let is_obsolete = |path: &&RelPath| {
                self.task_spec.baseline.ignored().contains(path)
                    && !installed.record.generated.contains(path)
                    && !judges(path)
            };
            installed.obsolete = usual
                .iter()
                .flat_map(|usual| &usual.generated)
                .filter(is_obsolete)
                .cloned()
                .collect();
            // Or the work could bring in files that no check has seen.
            installed.record.generated.retain(|path| {
                usual.is_some_and(|usual| usual.generated.contains(path)) && !judges(path)
            });
            dependencies = usual.map(|usual| usual.dependencies.clone()).unwrap_or_default();
        }
        let stores = stores(&installed.folder)
            .map(|(name, place)| (name.to_owned(), place.to_string_lossy().into_owned()));
        Ok(TaskSpec {
            host: self.task_spec.host.clone().with(stores),
            dependencies,
            installed: Some(Arc::new(installed)),
            ..self.task_spec.clone()
        })
    }

    fn executor(&self) -> Executor<'_> {
        Executor::new(self.task_spec, self.snapshot, &[], self.executor_setup)
    }

    /// The files that the command is shown.
    fn entries(&self) -> impl Iterator<Item = (&RelPath, &gate_snapshot::Entry)> {
        let baseline = &self.task_spec.baseline;
        let old = baseline.manifest().entries().iter().chain(baseline.ignored().entries());
        let new = self
            .laid_over
            .iter()
            .filter_map(|path| Some((*path, self.snapshot?.manifest().get(path)?)));
        old.filter(|(path, _)| !self.laid_over.contains(path))
            .map(|(path, entry)| (path, entry))
            .chain(new)
    }

    fn digest_of(&self, select: impl Fn(&RelPath) -> bool) -> String {
        let mut entries: Vec<_> = self.entries().filter(|(path, _)| select(path)).collect();
        entries.sort_by_key(|(path, _)| *path);
        Digest::of(format!("{entries:?}")).hex()
    }

    fn marks(&self, inputs: &Inputs) -> BTreeSet<Mark> {
        inputs.marks(self.entries().map(|(path, _)| path))
    }

    fn digest_of_inputs(&self, inputs: &Inputs) -> String {
        Digest::of(format!(
            "{:?}",
            (self.digest_of(|path| inputs.include(path)), self.marks(inputs))
        ))
        .hex()
    }

    fn key(&self, executor: &Executor<'_>) -> Digest {
        let task_spec = self.task_spec;
        // Installers write the workspace's path into what they install.
        let place = (
            &task_spec.workspace,
            task_spec.is_remote,
            executor.isolation(),
            task_spec.host.digest(),
            executor.tools().versions(),
        );
        let command = (
            &self.settings.setup,
            &task_spec.contract.sandbox.env,
            &task_spec.contract.sandbox.read,
        );
        Digest::of(format!(
            "{:?}",
            (FORMAT, command, self.digest_of(|path| is_lock(self.settings, path)), place)
        ))
    }

    fn find(&self, family: &str, executor: &Executor<'_>) -> io::Result<Option<Installed>> {
        let folders = fs::read_dir(self.task_spec.cache.builds()).into_iter().flatten().flatten();
        let mut kept = folders
            .filter(|folder| folder.file_name().as_encoded_bytes().starts_with(family.as_bytes()));
        kept.find_map(|folder| self.open(folder.path(), executor).transpose()).transpose()
    }

    /// `None` unless it is complete, and was made from the same inputs.
    fn open(&self, folder: PathBuf, executor: &Executor<'_>) -> io::Result<Option<Installed>> {
        let record = fs::read(folder.join(READY))
            .ok()
            .and_then(|bytes| postcard::from_bytes::<Record>(&bytes).ok());
        let Some(record) =
            record.filter(|record| record.digest == self.digest_of_inputs(&record.inputs))
        else {
            return Ok(None);
        };
        let (_in_use, visible) = (hold(&folder)?, executor.tools().shown().to_vec());
        Ok(folder.join(READY).exists().then_some(Installed {
            folder,
            record,
            obsolete: Vec::new(),
            visible,
            _in_use,
        }))
    }
}

fn await_lock(file: &File, executor: &Executor<'_>) -> Checked {
    while file.try_lock().is_err() {
        if executor.cancel().is_cancelled() {
            return Err(gate_sandbox::SandboxError::Cancelled.into());
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}

/// Where the tools that keep packages outside the workspace are to put them.
fn stores(folder: &Path) -> [(&'static str, PathBuf); 3] {
    [("CARGO_HOME", "cargo"), ("GOMODCACHE", "go"), ("UV_PYTHON_INSTALL_DIR", "python")]
        .map(|(name, place)| (name, folder.join(place)))
}

/// Makes the folder if need be, and keeps the collector away from it.
fn hold(folder: &Path) -> io::Result<File> {
    loop {
        fs::create_dir_all(folder)?;
        let in_use = File::open(folder)?;
        in_use.lock_shared()?;
        let inode = |found: fs::Metadata| std::os::unix::fs::MetadataExt::ino(&found);
        if folder.metadata().map(inode).ok() == Some(inode(in_use.metadata()?)) {
            return in_use.set_modified(SystemTime::now()).map(|()| in_use);
        }
    }
}
