//! Finds what the set-up command has installed for the same inputs, or has it run.

use crate::environment_fingerprint;
use crate::executor::Executor;
use crate::installed::{Installed, Record};
use crate::observer::{ExecutorSetup, Progress};
use crate::setup_inputs::{Inputs, Mark};
use crate::task_spec::TaskSpec;
use crate::toolchain::Toolchains;
use gate_contract::{EnvironmentSettings, Layer, any_match};
use gate_snapshot::{Digest, RelPath, Snapshot, Tree};
use gate_verdict::{Checked, GateError};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

/// Raise it when `Record` changes.
const FORMAT: u32 = 2;
pub(super) const READY: &str = "ready";

/// What the set-up has to know of a task, beside its task spec.
#[derive(Clone, Copy)]
pub struct SetupContext<'a> {
    pub toolchains: Toolchains,
    pub executor_setup: &'a ExecutorSetup<'a>,
    /// The baseline's scripts that the set-up command runs.
    pub scripts: &'a BTreeSet<RelPath>,
    /// Whether a path belongs to what judges the work.
    pub judges: &'a dyn Fn(&RelPath) -> bool,
}

/// The set-up command on one choice of files.
pub(super) struct Setup<'a> {
    pub task_spec: &'a TaskSpec,
    pub settings: &'a EnvironmentSettings,
    pub context: SetupContext<'a>,
    pub snapshot: Option<&'a Snapshot>,
    /// Those of its changes that the command sees.
    pub laid_over: BTreeSet<&'a RelPath>,
}

impl Setup<'_> {
    /// `before` is what the baseline's files have installed.
    pub fn provide(&self, before: Option<&Installed>) -> Checked<TaskSpec> {
        let (executor, cache) = (self.executor(), &self.task_spec.cache);
        let family = format!("environment-{}", &self.key(&executor).hex()[..24]);
        let mut kept = self.find(&family, &executor)?;
        if kept.is_none() {
            self.context
                .executor_setup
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
            let (judges, usual) = (self.context.judges, before.map(|before| &before.record));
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
        let stores = self
            .stores(&installed.folder)
            .into_iter()
            .map(|(name, place)| (name.to_owned(), place.to_string_lossy().into_owned()));
        Ok(TaskSpec {
            host: self
                .task_spec
                .host
                .clone()
                .with(stores, self.context.toolchains.reserved_variables),
            dependencies,
            installed: Some(Arc::new(installed)),
            ..self.task_spec.clone()
        })
    }

    pub fn executor(&self) -> Executor<'_> {
        Executor::new(
            self.task_spec,
            self.context.toolchains,
            self.snapshot,
            &[],
            self.context.executor_setup,
        )
    }

    pub fn is_lock(&self, path: &RelPath) -> bool {
        if let Some(lock) = &self.settings.lock {
            return any_match(lock, path.as_path());
        }
        let mut installers = self.context.toolchains.iter().map(|toolchain| &toolchain.installer);
        installers.any(|it| it.lock_files.contains(&&*path.name()) || (it.is_other_lock_file)(path))
    }

    /// Where the tools that keep packages outside the workspace are to put them, by the variable that tells them.
    pub fn stores(&self, folder: &Path) -> Vec<(&'static str, PathBuf)> {
        self.context
            .toolchains
            .all(|it| it.installer.stores)
            .map(|(variable, name)| (variable, folder.join(name)))
            .collect()
    }

    pub fn package_markers(&self) -> Vec<&'static str> {
        self.context.toolchains.all(|it| it.installer.package_markers).collect()
    }

    /// The files that the command is shown.
    pub fn entries(&self) -> impl Iterator<Item = (&RelPath, &gate_snapshot::Entry)> {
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

    pub fn marks(&self, inputs: &Inputs) -> BTreeSet<Mark> {
        inputs.marks(self.entries().map(|(path, _)| path), &self.package_markers())
    }

    pub fn digest_of_inputs(&self, inputs: &Inputs) -> String {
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
            environment_fingerprint::of_compilers(self.context.toolchains, executor.tools()),
        );
        let command = (
            &self.settings.setup,
            &task_spec.contract.sandbox.env,
            &task_spec.contract.sandbox.read,
        );
        Digest::of(format!(
            "{:?}",
            (FORMAT, command, self.digest_of(|path| self.is_lock(path)), place)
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
