//! Shows a command git's history and the user's settings, and none of git's credentials.

use super::Executor;
use gate_sandbox::{Excerpt, Job};
use gate_snapshot::GitView;
use std::fs;
use std::path::PathBuf;

impl Executor<'_> {
    pub(super) fn show_history(&self, job: &mut Job<'_>) {
        if let Some(GitView { folder, records, settings, pointer }) =
            GitView::of(self.task_spec.checkout())
        {
            job.view.excerpts.push(Excerpt { folder, parts: records, files: settings });
            job.view.files.extend(pointer);
            // The workspace and the folders of packages are mounts, and git would look no further up than those.
            job.environment.insert("GIT_DISCOVERY_ACROSS_FILESYSTEM".into(), "1".into());
        }
        job.view.home_files.push(GitView::user_settings(self.tools().home()));
        if !self.capabilities().replaces_host_files {
            // Nothing can be put in a host file's place, and git stops at settings that it may not read.
            job.environment.insert("GIT_CONFIG_NOSYSTEM".into(), "1".into());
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

    /// Those that `sandbox.read` names, and those that an installer has cloned among the packages.
    fn other_checkouts(&self) -> Vec<PathBuf> {
        let mut folders = self.task_spec.contract.sandbox.read.clone();
        for folder in self.dependencies {
            let packages = self.toolchains.packages_of(folder.kind);
            let Some(place) = packages.and_then(|packages| packages.clones_folder) else {
                continue;
            };
            let clones = fs::read_dir(self.task_spec.checkout().join(&folder.path).join(place));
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
