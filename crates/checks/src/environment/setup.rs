//! The contract's `[environment]`: packages that the gate installs itself, and keeps for every tree with the same inputs.
//!
//! The command sees the baseline, with only those of the delivery's changes that it depends on. So whatever has shaped
//! a kept environment is in every tree that uses it.

use super::inputs::Inputs;
use crate::bench::{Bench, EVIDENCE_LINES, describe_end};
use crate::outcome::{Checked, Rejection, Stop};
use crate::variant::Variant;
use crate::{Code, Facilities, Fault, Progress, Standard, wording};
use gate_contract::{EnvironmentSettings, Layer, any_match};
use gate_sandbox::{End, Isolation, Network, Stack};
use gate_snapshot::{DependencyFolder, Digest, RelPath, Snapshot, Tree};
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
    "internal server error",
    "bad gateway",
    "service unavailable",
    "gateway timeout",
    "too many requests",
    "certificate verify failed",
];
const READY: &str = "ready";
const PROJECT: &str = "project";

/// What one run of the set-up command has installed.
pub struct Installed {
    folder: PathBuf,
    record: Record,
    /// The host's folders that the command could see.
    visible: Vec<PathBuf>,
    /// A shared lock, which keeps the collector away.
    _in_use: File,
}

#[derive(Serialize, Deserialize)]
struct Record {
    dependencies: Vec<DependencyFolder>,
    inputs: Inputs,
    /// That of the inputs' content.
    digest: String,
}

impl Installed {
    /// It stands for the workspace, and has the dependency folders.
    pub(crate) fn root(&self) -> PathBuf {
        self.folder.join(PROJECT)
    }

    /// The work can have the command leave links, and none may lead a later one to more than it could see itself.
    pub(crate) fn may_show(&self, path: &Path) -> bool {
        let mut allowed = self.visible.iter().chain([&self.folder]).filter_map(|place| place.canonicalize().ok());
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

/// `standard`, with the packages that the baseline's lock files ask for.
pub(crate) fn for_baseline(standard: &Standard, facilities: &Facilities<'_>) -> Result<Standard, Fault> {
    let Some(settings) = &standard.contract.environment else { return Ok(standard.clone()) };
    let setup = Setup { standard, settings, facilities, snapshot: None, laid_over: BTreeSet::new() };
    let provided = setup.provide(Vec::new()).map_err(|stop| match stop {
        Stop::Fault(fault) => fault,
        Stop::Rejected(rejection) => {
            let fix = "It fails with the baseline's files, so that is not the work's doing. Correct `environment.setup`, or install what it needs.";
            let has_crlf = |script: &RelPath| standard.baseline.text(script).ok().flatten().is_some_and(|text| text.contains("\r\n"));
            let crlf = standard.locked_scripts(&settings.setup).into_iter().find(has_crlf).map(|script| format!(" {script} has CRLF line endings, which `sh` can't read."));
            Fault::new(Code::SetupFailed, rejection.reason, format!("{fix}{}", crlf.unwrap_or_default())).with_evidence(rejection.evidence)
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
    let changes: BTreeSet<&RelPath> = snapshot.changes().keys().collect();
    let inputs_among = |provided: Option<&Standard>| -> BTreeSet<&RelPath> {
        let installed = provided.and_then(|provided| provided.installed.as_ref());
        let is_read = |path: &RelPath| installed.is_some_and(|installed| installed.record.inputs.include(path));
        changes.iter().copied().filter(|path| is_lock(settings, path) || is_read(path)).collect()
    };
    let baseline = for_baseline(standard, facilities);
    let mut inputs = inputs_among(baseline.as_ref().ok());
    inputs.extend(standard.locked_scripts(&settings.setup).iter().filter_map(|script| changes.get(script).copied()));
    let before = match baseline {
        provided if inputs.is_empty() => return Ok(provided?),
        // Mending that may be the task.
        Err(fault) if fault.code == Code::SetupFailed => None,
        provided => Some(provided?.dependencies),
    };
    let setup = |snapshot, laid_over| Setup { standard, settings, facilities, snapshot, laid_over };
    let provide = |laid_over| setup(Some(snapshot), laid_over).provide(before.clone().unwrap_or_default());
    // A new manifest may need, or read, other changes too.
    let provided = match provide(inputs.clone()) {
        Ok(provided) if !inputs_among(Some(&provided)).is_subset(&inputs) => provide(changes.clone()),
        Err(Stop::Rejected(_)) if inputs != changes => provide(changes.clone()),
        provided => provided,
    };
    if matches!(provided, Err(Stop::Rejected(_))) && before.is_some() {
        setup(None, BTreeSet::new()).confirm_registries()?;
    }
    provided.map_err(|stop| stop.with_more_advice(&format!(" You changed {}.", wording::some_of(inputs))))
}

/// The dependency folders that the gate has installed for `standard`.
pub(crate) fn dependencies(standard: &Standard) -> Vec<DependencyFolder> {
    standard.installed.iter().flat_map(|installed| installed.record.dependencies.clone()).collect()
}

struct Setup<'a> {
    standard: &'a Standard,
    settings: &'a EnvironmentSettings,
    facilities: &'a Facilities<'a>,
    snapshot: Option<&'a Snapshot>,
    /// Those of its changes that the command sees.
    laid_over: BTreeSet<&'a RelPath>,
}

impl Setup<'_> {
    /// `before` are the baseline's dependency folders.
    fn provide(&self, before: Vec<DependencyFolder>) -> Checked<Standard> {
        let (bench, cache) = (self.bench(), &self.standard.cache);
        let family = format!("environment-{}", &self.key(&bench).hex()[..24]);
        let mut kept = self.find(&family, &bench)?;
        if kept.is_none() {
            self.facilities.observer.progress(Progress::Step(Layer::L2, "installing the packages".to_owned()));
            let folder = cache.builds().join(format!("{family}-{}", &self.digest_of(|_| true)[..24]));
            // The family takes turns, since what one installs is likely to do for the next.
            let turn = File::create(cache.folder().join(&family))?;
            await_lock(&turn, &bench)?;
            kept = self.find(&family, &bench)?;
            if kept.is_none() {
                // The collector may have taken the family's lock away.
                let (_in_use, own_turn) = (hold(&folder)?, File::create(folder.join("lock"))?);
                await_lock(&own_turn, &bench)?;
                if !folder.join(READY).exists() {
                    self.install(&bench, &folder)?;
                }
                kept = self.open(folder, &bench)?;
            }
        }
        let installed = kept.ok_or_else(|| Fault::internal("the packages that were just installed are gone"))?;
        let stores =
            stores(&installed.folder).map(|(name, place)| (name.to_owned(), place.to_string_lossy().into_owned()));
        Ok(Standard {
            host: self.standard.host.clone().with(stores),
            dependencies: if self.snapshot.is_some() { before } else { installed.record.dependencies.clone() },
            installed: Some(Arc::new(installed)),
            ..self.standard.clone()
        })
    }

    fn bench(&self) -> Bench<'_> {
        Bench::new(self.standard, self.snapshot, &[], self.facilities)
    }

    /// The files that the command is shown.
    fn entries(&self) -> impl Iterator<Item = (&RelPath, &gate_snapshot::Entry)> {
        let baseline = &self.standard.baseline;
        let old = baseline.manifest().entries().iter().chain(baseline.ignored().entries());
        let new = self.laid_over.iter().filter_map(|path| Some((*path, self.snapshot?.manifest().get(path)?)));
        old.filter(|(path, _)| !self.laid_over.contains(path)).map(|(path, entry)| (path, entry)).chain(new)
    }

    fn digest_of(&self, select: impl Fn(&RelPath) -> bool) -> String {
        let mut entries: Vec<_> = self.entries().filter(|(path, _)| select(path)).collect();
        entries.sort_by_key(|(path, _)| *path);
        Digest::of(format!("{entries:?}")).hex()
    }

    fn key(&self, bench: &Bench<'_>) -> Digest {
        let standard = self.standard;
        // Installers write the workspace's path into what they install.
        let place =
            (&standard.workspace, standard.is_remote, bench.isolation(), &standard.host, bench.tools().versions());
        let command = (&self.settings.setup, &standard.contract.sandbox.env, &standard.contract.sandbox.read);
        Digest::of(format!("{:?}", (command, self.digest_of(|path| is_lock(self.settings, path)), place)))
    }

    fn find(&self, family: &str, bench: &Bench<'_>) -> io::Result<Option<Installed>> {
        let folders = fs::read_dir(self.standard.cache.builds()).into_iter().flatten().flatten();
        let mut kept = folders.filter(|folder| folder.file_name().as_encoded_bytes().starts_with(family.as_bytes()));
        kept.find_map(|folder| self.open(folder.path(), bench).transpose()).transpose()
    }

    /// `None` unless it is complete, and was made from the same inputs.
    fn open(&self, folder: PathBuf, bench: &Bench<'_>) -> io::Result<Option<Installed>> {
        let record = fs::read(folder.join(READY)).ok().and_then(|bytes| postcard::from_bytes::<Record>(&bytes).ok());
        let Some(record) = record.filter(|record| record.digest == self.digest_of(|path| record.inputs.include(path)))
        else {
            return Ok(None);
        };
        let (_in_use, visible) = (hold(&folder)?, bench.tools().shown().to_vec());
        Ok(folder.join(READY).exists().then_some(Installed { folder, record, visible, _in_use }))
    }

    /// Installers may word an outage like a wrong name. If the baseline's packages can't be had either, it is one.
    fn confirm_registries(&self) -> Checked {
        let trial = self.standard.cache.draft()?;
        let installed = self.install(&self.bench(), trial.path());
        gate_sandbox::remove_folder(trial.path());
        installed.map_err(|stop| match stop {
            Stop::Rejected(rejection) => registry_fault(rejection.reason, rejection.evidence).into(),
            fault => fault,
        })
    }

    /// With a virtual environment first, for a `pip` that would otherwise install into the machine's Python.
    fn script(&self) -> String {
        let (standard, line) = (self.standard, &self.settings.setup);
        let scripts =
            standard.locked_scripts(line).into_iter().filter_map(|script| standard.baseline.text(&script).ok()?);
        let said = scripts.chain([line.clone()]).collect::<Vec<_>>().join("\n");
        let has = |words: &[&str]| said.split(|c: char| !c.is_alphanumeric()).any(|word| words.contains(&word));
        let needs_venv = has(&["pip", "pip3"]) && !has(&["venv", "virtualenv"]);
        if needs_venv { format!("python3 -m venv .venv && . .venv/bin/activate || exit\n{line}") } else { line.clone() }
    }

    fn install(&self, bench: &Bench<'_>, folder: &Path) -> Checked {
        let (standard, root, command) = (self.standard, folder.join(PROJECT), &self.settings.setup);
        for place in stores(folder).map(|(_, place)| place).iter().chain([&root]) {
            gate_sandbox::remove_folder(place);
            fs::create_dir(place)?;
        }
        let changes = self.snapshot.iter().flat_map(|snapshot| snapshot.changes().keys());
        let variant = Variant::without(changes.filter(|path| !self.laid_over.contains(path)));
        let layers = variant.layers(standard, self.snapshot, bench.sandbox()?)?;
        Stack { at: root.clone(), layers, keep_writes: false, is_large: false }.write_to(&root)?;
        // It may name a mirror.
        let _ = fs::copy(standard.host.cargo_home().join("config.toml"), folder.join("cargo/config.toml"));

        // Without namespaces it can only work where the files are.
        let at = if bench.isolation() == Isolation::Namespace { &standard.workspace } else { &root };
        let mut job = bench.job_without_project(["/bin/sh", "-c", &self.script()]);
        // uv would install into the machine's.
        job.environment.remove(std::ffi::OsStr::new("VIRTUAL_ENV"));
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
        let files = self.entries().map(|(path, _)| path).collect();
        let (finished, mut inputs) =
            Inputs::of(&root, &files, |path| is_lock(self.settings, path), || bench.run(Some(name), &job, limit));
        let finished = finished?;
        inputs.add(self.laid_over.iter().copied());
        bench.check_command(command, &finished)?;
        if finished.end != End::Exited(0) {
            let (reason, evidence) = (
                format!("the set-up command {}", describe_end(finished.end, limit)),
                finished.output.last_lines(EVIDENCE_LINES),
            );
            if NETWORK_SIGNS.iter().any(|sign| evidence.to_lowercase().contains(sign)) {
                return Err(registry_fault(reason, evidence).into());
            }
            let hint = format!(
                "The gate installs the packages from the lock files. Make `{command}` succeed on a clean copy of your work."
            );
            return Err(Rejection::new(Code::SetupFailed, reason, hint).with_evidence(evidence).into());
        }
        let mut dependencies = gate_snapshot::dependency_folders(&root)?;
        let real_root = root.canonicalize()?;
        dependencies
            .retain(|it| !it.linked || it.location(&real_root).is_some_and(|place| place.starts_with(&real_root)));
        // Under process isolation, editable installs point at these very sources.
        if bench.isolation() == Isolation::Namespace {
            let history = standard.is_remote.then(|| root.join(".git"));
            prune(&root, &dependencies.iter().map(|it| root.join(&it.path)).chain(history).collect::<Vec<_>>())?;
        }
        let draft = folder.join("draft");
        let record = Record { dependencies, digest: self.digest_of(|path| inputs.include(path)), inputs };
        fs::write(&draft, postcard::to_stdvec(&record).map_err(Fault::internal)?)?;
        standard.cache.make_durable(folder)?;
        Ok(fs::rename(draft, folder.join(READY))?)
    }
}

fn registry_fault(reason: String, evidence: String) -> Fault {
    let fix = "A registry seems to be out of reach. Mend that for the machine that judges, and submit again.";
    Fault::new(Code::ToolFailed, reason, fix).with_evidence(evidence)
}

fn await_lock(file: &File, bench: &Bench<'_>) -> Checked {
    while file.try_lock().is_err() {
        if bench.cancel().is_cancelled() {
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
