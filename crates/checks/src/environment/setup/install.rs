//! Runs the set-up command once, and keeps what later runs need of its work.

use super::inputs::Inputs;
use super::{GENERATED, PROJECT, READY, Record, Setup, is_lock, stores};
use crate::executor::{EVIDENCE_LINES, Executor, describe_end};
use crate::outcome::{Checked, Rejection, Stop};
use crate::tree_view::TreeView;
use crate::{Code, GateError};
use gate_sandbox::{End, Layer, Network, Stack};
use gate_snapshot::{RelPath, Tree};
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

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

impl Setup<'_> {
    /// Installers may word an outage like a wrong name. If the baseline's packages can't be had either, it is one.
    pub(super) fn confirm_registries(&self) -> Checked {
        let trial = self.task_spec.cache.draft()?;
        let installed = self.install(&self.executor(), trial.path(), &[]);
        gate_sandbox::remove_folder(trial.path());
        installed.map_err(|stop| match stop {
            Stop::Rejected(rejection) => {
                registry_error(rejection.reason, rejection.evidence).into()
            }
            violation => violation,
        })
    }

    /// With a virtual environment first, for a `pip` that would otherwise install into the machine's Python.
    fn script(&self) -> String {
        let (task_spec, line) = (self.task_spec, &self.settings.setup);
        let scripts = task_spec
            .scripts_run_by(line)
            .into_iter()
            .filter_map(|script| task_spec.baseline.text(&script).ok()?);
        let said = scripts.chain([line.clone()]).collect::<Vec<_>>().join("\n");
        let has = |words: &[&str]| {
            said.split(|c: char| !c.is_alphanumeric()).any(|word| words.contains(&word))
        };
        let needs_venv = has(&["pip", "pip3"]) && !has(&["venv", "virtualenv"]);
        if needs_venv {
            format!("python3 -m venv .venv && . .venv/bin/activate || exit\n{line}")
        } else {
            line.clone()
        }
    }

    /// `shown` is when each of the baseline's ignored files had last changed before the command ran.
    fn keep_generated(
        &self,
        root: &Path,
        place: &Path,
        shown: &HashMap<&RelPath, Option<(i64, i64)>>,
    ) -> io::Result<Vec<RelPath>> {
        let delivered = self.task_spec.baseline.manifest();
        let folders: BTreeSet<RelPath> = delivered.paths().flat_map(RelPath::folders).collect();
        let is_plain = |folder: &&RelPath| {
            root.join(folder).canonicalize().is_ok_and(|real| real == root.join(folder))
        };
        let mut generated = Vec::new();
        for folder in folders.iter().filter(is_plain) {
            for entry in fs::read_dir(root.join(folder)).into_iter().flatten().flatten() {
                let path = folder.child(entry.file_name());
                let is_new = !delivered.contains(&path) && !self.laid_over.contains(&path);
                let is_written = || shown.get(&path) != Some(&change_time(&entry.path()));
                if is_new
                    && gate_snapshot::is_code(&path)
                    && entry.file_type()?.is_file()
                    && is_written()
                {
                    fs::create_dir_all(place.join(folder))
                        .and_then(|()| fs::copy(entry.path(), place.join(&path)))?;
                    generated.push(path);
                }
            }
        }
        Ok(generated)
    }

    /// `to_remake` is what the command generates for the baseline, of which that may hold old copies.
    pub(super) fn install(
        &self,
        executor: &Executor<'_>,
        folder: &Path,
        to_remake: &[RelPath],
    ) -> Checked {
        let (task_spec, root, command) =
            (self.task_spec, folder.join(PROJECT), &self.settings.setup);
        for place in stores(folder).map(|(_, place)| place).iter().chain([&root]) {
            gate_sandbox::remove_folder(place);
            fs::create_dir(place)?;
        }
        let changes = self.snapshot.iter().flat_map(|snapshot| snapshot.changes().keys());
        let tree_view = TreeView::without(changes.filter(|path| !self.laid_over.contains(path)));
        let (mut layers, ignored) = (
            tree_view.layers(task_spec, self.snapshot, executor.sandbox()?)?,
            task_spec.baseline.ignored(),
        );
        let old_copies = to_remake
            .iter()
            .filter(|path| ignored.contains(path) && !self.laid_over.contains(path));
        layers.push(Layer::Without(old_copies.map(|path| path.as_path().to_owned()).collect()));
        Stack { at: root.clone(), layers, keep_writes: false, is_large: false }.write_to(&root)?;
        let code = ignored.paths().filter(|path| gate_snapshot::is_code(path));
        let shown = code.map(|path| (path, change_time(&root.join(path)))).collect();
        // It may name a mirror.
        let _ = fs::copy(
            task_spec.host.cargo_home().join("config.toml"),
            folder.join("cargo/config.toml"),
        );

        // Without namespaces it can only work where the files are.
        let at =
            if executor.capabilities().mounts_tree_in_place { &task_spec.workspace } else { &root };
        let mut job = executor.job_without_project(["/bin/sh", "-c", &self.script()]);
        // uv would install into the machine's.
        job.environment.remove(std::ffi::OsStr::new("VIRTUAL_ENV"));
        (job.directory, job.network) = (at.clone(), Network::Host);
        job.environment.extend(registry_variables());
        // A hard link into a cache that is thrown away would be copied anyway, and Go's read-only folders can't be collected.
        job.environment.extend(
            [("UV_LINK_MODE", "copy"), ("GOFLAGS", "-modcacherw")]
                .map(|(name, value)| (name.into(), value.into())),
        );
        job.environment.extend(stores(folder).map(|(name, place)| (name.into(), place.into())));
        job.environment.extend(executor.contract_variables());
        job.view.writable.extend(
            stores(folder)
                .map(|(_, place)| (place.clone(), place))
                .into_iter()
                .chain([(root.clone(), at.clone())]),
        );

        let (limit, name) = (
            self.settings.time_limit(),
            if self.snapshot.is_some() { "setup" } else { "setup (baseline)" },
        );
        let files = self.entries().map(|(path, _)| path).collect();
        let (finished, mut inputs) = Inputs::of(
            &root,
            &files,
            |path| is_lock(self.settings, path),
            || executor.run(Some(name), &job, limit),
        );
        let finished = finished?;
        inputs.add(self.laid_over.iter().copied());
        executor.check_command(command, &finished)?;
        if finished.end != End::Exited(0) {
            let (reason, evidence) = (
                format!("the set-up command {}", describe_end(finished.end, limit)),
                finished.output.last_lines(EVIDENCE_LINES),
            );
            if NETWORK_SIGNS.iter().any(|sign| evidence.to_lowercase().contains(sign)) {
                return Err(registry_error(reason, evidence).into());
            }
            let hint = format!(
                "The gate installs the packages from the lock files. Make `{command}` succeed on a clean copy of your work."
            );
            return Err(Rejection::new(Code::SetupFailed, reason, hint)
                .with_evidence(evidence)
                .into());
        }
        let mut dependencies = gate_snapshot::dependency_folders(&root)?;
        let real_root = root.canonicalize()?;
        // A link must not show later commands more than this one could see.
        let real = |places: &[PathBuf]| {
            places.iter().filter_map(|place| place.canonicalize().ok()).collect::<Vec<_>>()
        };
        let (shown_folders, hidden) = (real(&job.view.shown), real(&job.view.hidden));
        let was_visible = |place: PathBuf| {
            place.starts_with(&real_root)
                || shown_folders.iter().any(|folder| place.starts_with(folder))
                    && !hidden
                        .iter()
                        .any(|folder| place.starts_with(folder) || folder.starts_with(&place))
        };
        dependencies.retain(|it| !it.linked || it.location(&real_root).is_some_and(was_visible));
        let generated = self.keep_generated(&real_root, &folder.join(GENERATED), &shown)?;
        // Under process isolation, editable installs point at these very sources.
        if executor.capabilities().mounts_tree_in_place {
            let history = task_spec.is_remote.then(|| root.join(".git"));
            prune(
                &root,
                &dependencies
                    .iter()
                    .map(|it| root.join(&it.path))
                    .chain(history)
                    .collect::<Vec<_>>(),
            )?;
        }
        let draft = folder.join("draft");
        let record =
            Record { dependencies, generated, digest: self.digest_of_inputs(&inputs), inputs };
        fs::write(&draft, postcard::to_stdvec(&record).map_err(GateError::internal)?)?;
        task_spec.cache.make_durable(folder)?;
        Ok(fs::rename(draft, folder.join(READY))?)
    }
}

/// This machine's variables that say where its registries are.
pub(crate) fn registry_variables() -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os().filter(|(name, _)| {
        let name = name.to_string_lossy().to_uppercase();
        REGISTRY_PREFIXES.iter().any(|start| name.starts_with(start))
            || REGISTRY_SUFFIXES.iter().any(|end| name.ends_with(end))
    })
}

fn change_time(file: &Path) -> Option<(i64, i64)> {
    file.symlink_metadata().ok().map(|found| (found.ctime(), found.ctime_nsec()))
}

fn registry_error(reason: String, evidence: String) -> GateError {
    let fix = "A registry seems to be out of reach. Mend that for the machine that judges, and submit again.";
    GateError::new(Code::ToolFailed, reason, fix).with_evidence(evidence)
}

/// Removes all but `kept`, and the manifests that show where a `node_modules` belongs. It follows no link.
fn prune(folder: &Path, kept: &[PathBuf]) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let (path, is_folder) =
            entry.and_then(|entry| Ok((entry.path(), entry.file_type()?.is_dir())))?;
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
