//! Finds the environment that the project's tool keeps for it, where that is not simply the workspace's own.

use super::managers;
use crate::python::interpreter::{Python, is_conda_environment};
use crate::shared::folders::names_in;
use gate_exec::ToolSearch;
use gate_snapshot::{Digest, RelPath};
use std::fs;
use std::path::{Path, PathBuf};

/// What a new environment has, before anything is installed.
const SEEDS: &[&str] = &["pip-", "setuptools-", "wheel-"];

/// The first answer holds for the rest of the task, so that the work can't have another environment chosen.
pub(super) fn find(search: &ToolSearch<'_>) -> Option<PathBuf> {
    // The workspace is elsewhere, or the gate is about to install its packages.
    if !search.workspace.is_dir() {
        return None;
    }
    let project = Digest::of(search.workspace.join(search.folder).as_os_str().as_encoded_bytes());
    let link =
        search.task_folder.map(|folder| folder.join(format!("environment-{}", project.hex())));
    if let Some(known) = link.as_ref().and_then(|link| fs::read_link(link).ok())
        && is_environment(&known)
    {
        return Some(known);
    }
    let found = look_for(search)?;
    if let Some(link) = link {
        let _ = std::os::unix::fs::symlink(&found, link);
    }
    Some(found)
}

fn look_for(search: &ToolSearch<'_>) -> Option<PathBuf> {
    let is_usable = |prefix: &PathBuf| is_environment(prefix) && has_packages(prefix, search);
    let folders = || [search.folder.clone()].into_iter().chain(search.folder.folders());
    let uv_project = folders().find(|folder| text(search, folder, "uv.lock").is_some());
    if let Some(project) = uv_project
        && let Some(named) = search.host.tool_variables().get("UV_PROJECT_ENVIRONMENT")
        && let Some(prefix) = Some(search.workspace.join(project).join(named)).filter(is_usable)
    {
        return Some(prefix.components().collect());
    }
    // Each of the tools gives way to an environment that is active.
    let conda = activated(search, "CONDA_PREFIX").filter(|prefix| is_environment(prefix));
    if activated(search, "VIRTUAL_ENV").is_some() {
        return None;
    }
    if conda.is_some() {
        return if search.own_programs.is_some() { None } else { conda };
    }
    let own_folder = search.own_programs.and_then(|programs| programs.ancestors().nth(2));
    for folder in folders() {
        let path: PathBuf = search.workspace.join(&folder).components().collect();
        let read = |name: &str| text(search, &folder, name);
        let project = managers::Project { host: search.host, path: &path, read: &read };
        if let Some(chosen) = managers::pdm(&project).filter(is_usable) {
            return Some(chosen);
        }
        if own_folder == Some(&path) {
            return None;
        }
        let others = [managers::poetry, managers::pipenv, managers::hatch, managers::conda];
        if let Some(found) = others.iter().flat_map(|kept_by| kept_by(&project)).find(is_usable) {
            return Some(found);
        }
    }
    if search.own_programs.is_some() {
        return None;
    }
    of_a_uv_workspace_above(search.workspace).filter(is_usable)
}

/// The baseline's file in `folder` itself.
fn text(search: &ToolSearch<'_>, folder: &RelPath, name: &str) -> Option<String> {
    if !search.workspace.join(folder).join(name).is_file() {
        return None;
    }
    (search.read)(&folder.child(name).to_string())
}

fn activated(search: &ToolSearch<'_>, variable: &str) -> Option<PathBuf> {
    let prefix = search.host.folder(variable)?;
    search.host.path().contains(&prefix.join("bin")).then(|| prefix.to_owned())
}

/// The workspace may be one member of a larger repository.
fn of_a_uv_workspace_above(workspace: &Path) -> Option<PathBuf> {
    let git_folders = gate_snapshot::git_folders(workspace);
    let top = git_folders.first()?.parent()?;
    let mut above = workspace.ancestors().skip(1).take_while(|folder| folder.starts_with(top));
    Some(above.find(|folder| folder.join("uv.lock").is_file())?.join(".venv"))
}

/// The sandbox will show it, so nothing else may pass for one.
fn is_environment(prefix: &Path) -> bool {
    !prefix.is_symlink()
        && prefix.join("bin/python").symlink_metadata().is_ok()
        && (prefix.join("pyvenv.cfg").is_file() || is_conda_environment(prefix))
}

/// A tool makes an empty one as soon as it is asked to run anything.
fn has_packages(prefix: &Path, search: &ToolSearch<'_>) -> bool {
    let is_a_package =
        |name: String| name.ends_with("-info") && !SEEDS.iter().any(|seed| name.starts_with(seed));
    let python = Python::at(prefix.join("bin/python"), search.host);
    python.site_folders.iter().flat_map(|folder| names_in(folder)).any(is_a_package)
}
