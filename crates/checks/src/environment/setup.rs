//! The contract's `[environment]`: packages that the gate installs itself, and keeps by the lock files' content.
//!
//! The command sees the baseline, with only the delivery's lock files laid over it. So whatever has shaped a kept
//! environment is in every tree that uses it.

use crate::bench::{Bench, EVIDENCE_LINES, describe_end};
use crate::outcome::{Checked, Rejection, Stop};
use crate::variant::Variant;
use crate::{Code, Facilities, Fault, Progress, Standard, wording};
use gate_contract::{EnvironmentSettings, Layer, any_match};
use gate_sandbox::{End, Isolation, Network, Stack};
use gate_snapshot::{DependencyFolder, Digest, RelPath, Snapshot, Tree};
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
/// The judging machine's variables that say where its registries are, by how their names begin or end.
const REGISTRY_PREFIXES: &[&str] = &[
    "PIP_",
    "UV_",
    "NPM_CONFIG_",
    "YARN_",
    "COREPACK_",
    "CARGO_REGISTR",
    "CARGO_HTTP_",
    "GOPROXY",
    "GOPRIVATE",
    "GONOSUMDB",
    "GOSUMDB",
    "SSL_CERT_",
];
const REGISTRY_SUFFIXES: &[&str] = &["_PROXY", "_CA_BUNDLE", "_CA_CERTS", "_CAINFO"];
/// A failure with one of these is the network's, and not the lock files'.
const NETWORK_SIGNS: &[&str] = &[
    "temporary failure in name resolution",
    "could not resolve host",
    "connection refused",
    "connection reset",
    "network is unreachable",
    "timed out",
    "dns error",
    "eai_again",
    "econnreset",
    "econnrefused",
    "etimedout",
    "503 service unavailable",
    "429 too many requests",
];
const READY: &str = "ready.json";
const PROJECT: &str = "project";

/// What one run of the set-up command has installed.
pub struct Installed {
    folder: PathBuf,
    dependencies: Vec<DependencyFolder>,
    /// A shared lock, which keeps the collector away.
    _in_use: File,
}

impl Installed {
    /// It stands for the workspace, and has the dependency folders.
    pub(crate) fn root(&self) -> PathBuf {
        self.folder.join(PROJECT)
    }
}

/// The scripts that the command runs decide what it installs too.
fn lock_files<'a>(standard: &Standard, settings: &'a EnvironmentSettings) -> impl Fn(&RelPath) -> bool + use<'a> {
    let scripts = standard.locked_scripts(&settings.setup);
    let is_usual = |path: &RelPath| {
        let is_requirements = matches!(path.extension(), "txt" | "in")
            && ["requirements", "constraints"].iter().any(|word| path.to_string().contains(word));
        is_requirements || USUAL_LOCKS.contains(&&*path.name())
    };
    move |path| {
        scripts.contains(path)
            || settings.lock.as_ref().map_or_else(|| is_usual(path), |lock| any_match(lock, path.as_path()))
    }
}

/// `standard`, with the packages that the baseline's lock files ask for.
pub(crate) fn for_baseline(standard: &Standard, facilities: &Facilities<'_>) -> Result<Standard, Fault> {
    let Some(settings) = &standard.contract.environment else { return Ok(standard.clone()) };
    let setup = Setup { standard, settings, facilities, snapshot: None, variant: Variant::baseline() };
    let provided = setup.provide(Vec::new()).map_err(|stop| match stop {
        Stop::Fault(fault) => fault,
        Stop::Rejected(rejection) => {
            let fix = "It fails with the baseline's lock files, so that is not the work's doing. Correct `environment.setup`, or install what it needs.";
            Fault::new(Code::SetupFailed, rejection.reason, fix).with_evidence(rejection.evidence)
        }
    })?;
    // What a changed lock file installs is compared with this. The baseline's run and an attempt may both be here.
    let (note, key) =
        (standard.folder.join("environment"), provided.packages_root().into_os_string().into_encoded_bytes());
    let lock = File::create(note.with_extension("lock"))?;
    lock.lock()?;
    if fs::read(&note).ok() != Some(key.clone()) {
        super::record_folders(&provided, None)?;
        fs::write(note, key)?;
    }
    Ok(provided)
}

/// `standard`, with the packages that the delivery declares.
pub(crate) fn for_delivery(standard: &Standard, snapshot: &Snapshot, facilities: &Facilities<'_>) -> Checked<Standard> {
    let Some(settings) = &standard.contract.environment else { return Ok(standard.clone()) };
    let is_lock = lock_files(standard, settings);
    let (locks, others): (Vec<&RelPath>, Vec<&RelPath>) = snapshot.changes().keys().partition(|path| is_lock(path));
    let before = match for_baseline(standard, facilities) {
        provided if locks.is_empty() => return Ok(provided?),
        // Mending that may be the task.
        Err(fault) if fault.code == Code::SetupFailed => Vec::new(),
        provided => provided?.dependencies,
    };
    let setup =
        |variant| Setup { standard, settings, facilities, snapshot: Some(snapshot), variant }.provide(before.clone());
    let provided = match setup(Variant::without(others.iter().copied())) {
        // A new manifest may need its new sources. What is installed with those is kept for this very tree alone.
        Err(Stop::Rejected(_)) if !others.is_empty() => setup(Variant::delivery()),
        provided => provided,
    };
    provided.map_err(|stop| stop.with_more_advice(&format!(" You changed {}.", wording::some_of(locks))))
}

/// The dependency folders that the gate has installed for `standard`.
pub(crate) fn dependencies(standard: &Standard) -> Vec<DependencyFolder> {
    standard.installed.iter().flat_map(|installed| installed.dependencies.clone()).collect()
}

struct Setup<'a> {
    standard: &'a Standard,
    settings: &'a EnvironmentSettings,
    facilities: &'a Facilities<'a>,
    snapshot: Option<&'a Snapshot>,
    variant: Variant,
}

impl Setup<'_> {
    /// `before` are the baseline's dependency folders.
    fn provide(&self, before: Vec<DependencyFolder>) -> Checked<Standard> {
        let bench = Bench::new(self.standard, self.snapshot, &[], self.facilities);
        let folder = self.standard.cache.builds().join(format!("environment-{}", &self.key(&bench).hex()[..32]));
        let in_use = hold(&folder)?;
        if !folder.join(READY).exists() {
            self.facilities.observer.progress(Progress::Step(Layer::L2, "installing the packages".to_owned()));
            let turn = File::create(folder.join("lock"))?;
            while turn.try_lock().is_err() && !bench.cancel().is_cancelled() {
                std::thread::sleep(Duration::from_millis(50));
            }
            if bench.cancel().is_cancelled() {
                return Err(gate_sandbox::SandboxError::Cancelled.into());
            } else if !folder.join(READY).exists() {
                self.install(&bench, &folder)?;
            }
        }
        let dependencies: Vec<DependencyFolder> =
            serde_json::from_slice(&fs::read(folder.join(READY))?).map_err(Fault::internal)?;
        let stores = stores(&folder).map(|(name, place)| (name.to_owned(), place.to_string_lossy().into_owned()));
        Ok(Standard {
            host: self.standard.host.clone().with(stores),
            dependencies: if self.snapshot.is_some() { before } else { dependencies.clone() },
            installed: Some(Arc::new(Installed { folder, dependencies, _in_use: in_use })),
            ..self.standard.clone()
        })
    }

    fn key(&self, bench: &Bench<'_>) -> Digest {
        let (standard, is_lock) = (self.standard, lock_files(self.standard, self.settings));
        let manifest = self.snapshot.map_or(standard.baseline.manifest(), Snapshot::manifest);
        let is_whole = self.snapshot.is_some_and(|snapshot| {
            snapshot.changes().keys().any(|path| !is_lock(path) && !self.variant.reverted.contains(path))
        });
        let locks: Vec<_> = manifest.entries().iter().filter(|(path, _)| is_lock(path)).collect();
        // Installers write the workspace's path into what they install.
        let place =
            (&standard.workspace, standard.is_remote, bench.isolation(), &standard.host, bench.tools().versions());
        let command = (&self.settings.setup, &standard.contract.sandbox.env, &standard.contract.sandbox.read);
        Digest::of(format!("{:?}", (command, locks, is_whole.then(|| manifest.digest()), place)))
    }

    fn install(&self, bench: &Bench<'_>, folder: &Path) -> Checked {
        let (standard, root, command) = (self.standard, folder.join(PROJECT), &self.settings.setup);
        for place in stores(folder).map(|(_, place)| place).iter().chain([&root]) {
            gate_sandbox::remove_folder(place);
            fs::create_dir(place)?;
        }
        let layers = self.variant.layers(standard, self.snapshot, bench.sandbox()?)?;
        Stack { at: root.clone(), layers, keep_writes: false, is_large: false }.write_to(&root)?;
        // It may name a mirror.
        let _ = fs::copy(standard.host.cargo_home().join("config.toml"), folder.join("cargo/config.toml"));

        // Without namespaces it can only work where the files are.
        let at = if bench.isolation() == Isolation::Namespace { &standard.workspace } else { &root };
        let mut job = bench.job_without_project(["/bin/sh", "-c", command]);
        (job.directory, job.network) = (at.clone(), Network::Host);
        let is_for_registries = |name: &str| {
            let name = name.to_uppercase();
            REGISTRY_PREFIXES.iter().any(|start| name.starts_with(start))
                || REGISTRY_SUFFIXES.iter().any(|end| name.ends_with(end))
        };
        job.environment.extend(std::env::vars_os().filter(|(name, _)| is_for_registries(&name.to_string_lossy())));
        // A hard link into a cache that is thrown away would be copied anyway, and Go's read-only folders can't be collected.
        job.environment.extend(
            [("UV_LINK_MODE", "copy"), ("GOFLAGS", "-modcacherw")].map(|(name, value)| (name.into(), value.into())),
        );
        job.environment.extend(stores(folder).map(|(name, place)| (name.into(), place.into())));
        job.environment.extend(standard.contract.sandbox.env.iter().map(|(name, value)| (name.into(), value.into())));
        job.view.writable.extend(
            stores(folder).map(|(_, place)| (place.clone(), place)).into_iter().chain([(root.clone(), at.clone())]),
        );

        let (limit, name) =
            (self.settings.time_limit(), if self.snapshot.is_some() { "setup" } else { "setup (baseline)" });
        let finished = bench.run(Some(name), &job, limit)?;
        bench.check_command(command, &finished)?;
        if finished.end != End::Exited(0) {
            let (reason, evidence) = (
                format!("the set-up command {}", describe_end(finished.end, limit)),
                finished.output.last_lines(EVIDENCE_LINES),
            );
            if NETWORK_SIGNS.iter().any(|sign| evidence.to_lowercase().contains(sign)) {
                let fix =
                    "It could not reach a registry. Mend the network of the machine that judges, and submit again.";
                return Err(Fault::new(Code::ToolFailed, reason, fix).with_evidence(evidence).into());
            }
            let hint = format!(
                "The gate installs the packages from the lock files. Make `{command}` succeed on a clean copy of your work."
            );
            return Err(Rejection::new(Code::SetupFailed, reason, hint).with_evidence(evidence).into());
        }
        let dependencies = gate_snapshot::dependency_folders(&root)?;
        // Under process isolation, editable installs point at these very sources.
        if bench.isolation() == Isolation::Namespace {
            let history = standard.is_remote.then(|| root.join(".git"));
            prune(&root, &dependencies.iter().map(|it| root.join(&it.path)).chain(history).collect::<Vec<_>>())?;
        }
        let draft = folder.join("draft");
        fs::write(&draft, serde_json::to_vec(&dependencies).map_err(Fault::internal)?)?;
        standard.cache.make_durable(folder)?;
        Ok(fs::rename(draft, folder.join(READY))?)
    }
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

/// Removes all but `kept`, and the manifests that show where a `node_modules` belongs. It follows no link.
fn prune(folder: &Path, kept: &[PathBuf]) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let (path, is_folder) = entry.and_then(|entry| Ok((entry.path(), entry.file_type()?.is_dir())))?;
        if kept.contains(&path) || !is_folder && path.ends_with("package.json") {
            continue;
        } else if !is_folder {
            fs::remove_file(path)?;
        } else if kept.iter().any(|kept| kept.starts_with(&path)) {
            prune(&path, kept)?;
        } else {
            gate_sandbox::remove_folder(&path);
        }
    }
    Ok(())
}
