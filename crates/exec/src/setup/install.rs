//! Runs the set-up command once, and keeps what later runs need of its work.

use super::kept::{READY, Setup};
use super::registries::{registry_error, registry_variables, shows_an_outage};
use crate::ends::{EVIDENCE_LINES, describe_end};
use crate::executor::Executor;
use crate::installed::{GENERATED, PROJECT, Record};
use crate::setup_inputs::Inputs;
use crate::tree_view::TreeView;
use gate_sandbox::{End, Layer, Network, Stack};
use gate_snapshot::{RelPath, Tree};
use gate_verdict::{Checked, Code, GateError, Rejection, Stop};
use std::collections::{BTreeSet, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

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
            gate_error => gate_error,
        })
    }

    /// The contract's command, after whatever an installer in it needs first.
    fn script(&self) -> String {
        let line = self.settings.setup.as_str();
        let scripts =
            self.context.scripts.iter().map(|script| self.task_spec.baseline.text_or_empty(script));
        let said = scripts.chain([line.to_owned()]).collect::<Vec<_>>().join("\n");
        let first_lines =
            self.context.toolchains.iter().filter_map(|it| (it.installer.first_line)(&said));
        first_lines.chain([line]).collect::<Vec<_>>().join("\n")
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
                    && self.context.toolchains.known_files.is_code(&path)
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
        let (stores, toolchains) = (self.stores(folder), self.context.toolchains);
        for place in stores.iter().map(|(_, place)| place).chain([&root]) {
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
        let known_files = toolchains.known_files;
        let code = ignored.paths().filter(|path| known_files.is_code(path));
        let shown = code.map(|path| (path, change_time(&root.join(path)))).collect();

        // Without namespaces it can only work where the files are.
        let at =
            if executor.capabilities().mounts_tree_in_place { &task_spec.workspace } else { &root };
        let mut job = executor.job_without_project(["/bin/sh", "-c", &self.script()]);
        (job.directory, job.network) = (at.clone(), Network::Host);
        job.environment.extend(registry_variables(toolchains));
        for toolchain in toolchains.iter() {
            (toolchain.installer.adjust)(&mut job, &task_spec.host, folder);
        }
        for (variable, place) in stores {
            job.environment.insert(variable.into(), place.clone().into());
            job.view.writable.push((place.clone(), place));
        }
        job.environment.extend(executor.contract_variables());
        job.view.writable.push((root.clone(), at.clone()));
        let (limit, name) = (
            self.settings.time_limit(),
            if self.snapshot.is_some() { "setup" } else { "setup (baseline)" },
        );
        let files = self.entries().map(|(path, _)| path).collect();
        let (finished, mut inputs) = Inputs::of(
            &root,
            &files,
            |path| self.is_lock(path),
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
            if shows_an_outage(&evidence) {
                return Err(registry_error(reason, evidence).into());
            }
            let hint = format!(
                "The gate installs the packages from the lock files. Make `{command}` succeed on a clean copy of your work."
            );
            return Err(Rejection::new(Code::SetupFailed, reason, hint)
                .with_evidence(evidence)
                .into());
        }
        let mut dependencies = gate_snapshot::dependency_folders(&root, known_files)?;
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
        dependencies.retain(|it| {
            !it.linked || it.location(&real_root, known_files).is_some_and(was_visible)
        });
        let generated = self.keep_generated(&real_root, &folder.join(GENERATED), &shown)?;
        // Under process isolation, editable installs point at these very sources.
        if executor.capabilities().mounts_tree_in_place {
            let history = task_spec.is_remote.then(|| root.join(".git"));
            let kept: Vec<PathBuf> =
                dependencies.iter().map(|it| root.join(&it.path)).chain(history).collect();
            let manifests: Vec<&str> =
                toolchains.packages().filter_map(|packages| packages.manifest).collect();
            prune(&root, &kept, &manifests)?;
        }
        let draft = folder.join("draft");
        let record =
            Record { dependencies, generated, digest: self.digest_of_inputs(&inputs), inputs };
        fs::write(&draft, postcard::to_stdvec(&record).map_err(GateError::internal)?)?;
        task_spec.cache.make_durable(folder)?;
        Ok(fs::rename(draft, folder.join(READY))?)
    }
}

fn change_time(file: &Path) -> Option<(i64, i64)> {
    file.symlink_metadata().ok().map(|found| (found.ctime(), found.ctime_nsec()))
}

/// Removes all but `kept`, and the `manifests` that show where a folder of packages belongs. It follows no link.
fn prune(folder: &Path, kept: &[PathBuf], manifests: &[&str]) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let (path, is_folder) =
            entry.and_then(|entry| Ok((entry.path(), entry.file_type()?.is_dir())))?;
        if kept.contains(&path) || !is_folder && manifests.iter().any(|name| path.ends_with(name)) {
            continue;
        } else if !is_folder {
            fs::remove_file(path)?;
        } else if kept.iter().any(|kept| kept.starts_with(&path)) {
            prune(&path, kept, manifests)?;
        } else {
            gate_sandbox::remove_folder(&path);
        }
    }
    Ok(())
}
