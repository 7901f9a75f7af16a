//! Shows a command git's history, and none of git's credentials.

use super::Executor;
use gate_sandbox::{Excerpt, Job};
use gate_snapshot::{DependencyKind, GitView};
use std::fs;
use std::path::PathBuf;

impl Executor<'_> {
    pub(super) fn show_history(&self, job: &mut Job<'_>) {
        if let Some(GitView { folder, records, settings, pointer }) =
            GitView::of(self.task_spec.checkout())
        {
            job.view.excerpts.push(Excerpt { folder, parts: records, files: settings });
            job.view.files.extend(pointer);
        }
        self.keep_git_from_hidden_settings(job);
        if !self.capabilities().replaces_host_files {
            // Nothing can be put in a host file's place.
            job.view.hidden.extend(gate_snapshot::system_git_settings().map(|(file, _)| file));
            return;
        }
        job.view.files.extend(gate_snapshot::system_git_settings());
        for view in self.other_checkouts().iter().filter_map(|checkout| GitView::of(checkout)) {
            if job.view.excerpts.iter().all(|excerpt| excerpt.folder != view.folder) {
                job.view.excerpts.push(Excerpt {
                    folder: view.folder,
                    parts: view.records,
                    files: view.settings,
                });
            }
        }
    }

    /// Git stops at a file of settings that it may not read.
    pub(super) fn keep_git_from_hidden_settings(&self, job: &mut Job<'_>) {
        if !self.capabilities().replaces_host_files {
            job.environment.insert("GIT_CONFIG_NOSYSTEM".into(), "1".into());
        }
    }

    /// Those that `sandbox.read` names, and those that pip has cloned for editable installs.
    fn other_checkouts(&self) -> Vec<PathBuf> {
        let mut folders = self.task_spec.contract.sandbox.read.clone();
        for venv in
            self.dependencies.iter().filter(|folder| folder.kind == DependencyKind::VirtualEnv)
        {
            let clones = fs::read_dir(self.task_spec.checkout().join(&venv.path).join("src"));
            let clones = clones.into_iter().flatten().flatten().map(|entry| entry.path());
            // A link could lead to any repository on the machine.
            folders.extend(
                clones.filter(|clone| clone.canonicalize().is_ok_and(|real| real == *clone)),
            );
        }
        folders.retain(|folder| folder.join(".git").is_dir());
        folders
    }
}
