//! Where Node looks for the project's packages.

mod package_managers;
pub(super) mod plug_n_play;

use super::manifest::MANIFEST;
use crate::shared::folders::text_at;
use gate_ecosystem::Project;
use gate_exec::{PackageSource, Plan, ProjectAs, ProjectTools, TaskSpec, ToolSearch, Toolbox};
use gate_snapshot::RelPath;
use gate_verdict::{Code, GateError};
use package_managers::PackageManagers;
use plug_n_play::PlugNPlay;
use serde_json::Value;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub(super) const NODE_OPTIONS: &str = "NODE_OPTIONS";

struct NodeTools {
    folder: RelPath,
    /// The baseline's, for that folder.
    manifest: String,
    plug_n_play: Option<PlugNPlay>,
    package_managers: PackageManagers,
    /// The nearest first.
    node_modules: Vec<PathBuf>,
    /// Those above the workspace.
    shown: Vec<PathBuf>,
}

pub(super) fn find(search: &mut ToolSearch<'_>) -> Box<dyn ProjectTools> {
    // In a monorepo, packages are installed above the workspace.
    let git_folders = gate_snapshot::git_folders(search.workspace);
    let top = git_folders.first().and_then(|git| git.parent()).unwrap_or(search.workspace);
    let project = search.workspace.join(search.folder);
    let folders = project.ancestors().take_while(|folder| folder.starts_with(top));
    let node_modules: Vec<PathBuf> = folders.map(|folder| folder.join("node_modules")).collect();
    let is_above =
        |folder: &&PathBuf| !folder.starts_with(search.workspace) && !folder.is_symlink();
    let shown = node_modules.iter().filter(is_above).cloned().collect();
    Box::new(NodeTools {
        folder: search.folder.clone(),
        manifest: (search.read)(MANIFEST).unwrap_or_default(),
        plug_n_play: PlugNPlay::find(search),
        package_managers: PackageManagers::find(search),
        node_modules,
        shown,
    })
}

impl ProjectTools for NodeTools {
    fn shown(&self) -> Vec<PathBuf> {
        self.shown.iter().chain(self.package_managers.shown()).cloned().collect()
    }

    fn active_packages(&self) -> Option<&Path> {
        self.plug_n_play.as_ref()?.shared_cache.as_deref()
    }

    fn variables_to_load(&self, task_spec: &TaskSpec, _as: ProjectAs) -> Vec<(OsString, OsString)> {
        let mut variables = self.package_managers.variables(task_spec);
        if let Some(plug_n_play) =
            self.plug_n_play.as_ref().filter(|it| it.is_vouched_for(task_spec))
        {
            variables.push((NODE_OPTIONS, plug_n_play.node_options(&task_spec.workspace)));
        }
        variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
    }

    fn package_folders(&self, tools: &Toolbox) -> Vec<PathBuf> {
        let programs = tools.path().iter().filter(|folder| folder.ends_with(".bin"));
        programs.filter_map(|folder| folder.parent()).map(Path::to_owned).collect()
    }
}

fn plug_n_play(tools: &Toolbox) -> Option<&PlugNPlay> {
    tools.found::<NodeTools>()?.plug_n_play.as_ref()
}

pub(super) fn has_plug_n_play(tools: &Toolbox) -> bool {
    plug_n_play(tools).is_some()
}

/// Has the Node that `plan` starts find the packages, also where the contract has its own `NODE_OPTIONS`.
pub(super) fn load_packages(
    project: Project<'_>,
    plan: &mut Plan,
    has_own_options: bool,
) -> Result<(), GateError> {
    let Some(plug_n_play) = plug_n_play(project.tools()) else { return Ok(()) };
    plug_n_play.check(project)?;
    if has_own_options {
        plan.add_option(NODE_OPTIONS, plug_n_play.node_options(&project.task_spec.workspace));
    }
    Ok(())
}

/// Whether the contract gives every command a `NODE_OPTIONS`.
pub(super) fn contract_has_options(task_spec: &TaskSpec) -> bool {
    task_spec.contract.sandbox.env.contains_key(NODE_OPTIONS)
        || task_spec.host.passed_variables().contains_key(NODE_OPTIONS)
}

/// That of the package in `folder`. Empty where it is not known.
pub(super) fn version_of(tools: &Toolbox, folder: &Path) -> String {
    if let Some(version) = plug_n_play(tools).and_then(|it| it.version(folder)) {
        return version;
    }
    let fields: Value = serde_json::from_str(&text_at(&folder.join(MANIFEST))).unwrap_or_default();
    fields["version"].as_str().unwrap_or_default().to_owned()
}

/// The package that Plug'n'Play gives to code in `folder`.
pub(super) fn zipped_package(tools: &Toolbox, folder: &RelPath, name: &str) -> Option<PathBuf> {
    plug_n_play(tools)?.package(folder, name)
}

/// A package that one of the project's dependencies brings along, where the installer has not put it at the top.
pub(super) fn indirect_package(tools: &Toolbox, name: &str) -> Option<PathBuf> {
    let node = tools.found::<NodeTools>()?;
    if let Some(plug_n_play) = &node.plug_n_play {
        return plug_n_play.indirect_package(&node.folder, name);
    }
    let fields: Value = serde_json::from_str(&node.manifest).ok()?;
    let lists = ["devDependencies", "dependencies"].map(|kind| fields[kind].as_object());
    for direct in lists.into_iter().flatten().flat_map(|list| list.keys()) {
        let Some(real) = node_package(tools, direct).ok().and_then(|it| it.canonicalize().ok())
        else {
            continue;
        };
        // npm puts it inside the dependency, and pnpm beside it.
        let beside = real.ancestors().find(|folder| folder.ends_with("node_modules"));
        let folders = [real.join("node_modules")].into_iter().chain(beside.map(Path::to_owned));
        let mut places = folders.map(|folder| folder.join(name));
        if let Some(package) = places.find(|package| package.join(MANIFEST).is_file()) {
            return Some(package);
        }
    }
    None
}

/// The folder of an installed package. Under Plug'n'Play, only a Node that has loaded that can read it.
pub(super) fn node_package(tools: &Toolbox, name: &str) -> Result<PathBuf, GateError> {
    if let Some(node) = tools.found::<NodeTools>().filter(|node| node.plug_n_play.is_some()) {
        return zipped_package(tools, &node.folder, name).ok_or_else(|| {
            let reason = format!("{name} is not among the packages that Yarn has installed");
            let fix =
                format!("Install it with `yarn add --dev {name}`, then dispatch the task again.");
            GateError::new(Code::ToolMissing, reason, fix)
        });
    }
    let folders = tools.found::<NodeTools>().into_iter().flat_map(|node| &node.node_modules);
    if let Some(package) =
        folders.map(|folder| folder.join(name)).find(|package| package.join(MANIFEST).is_file())
    {
        return Ok(package);
    }
    let fix = if tools.source() == PackageSource::Workspace {
        format!("Run `npm ci`, or install it with `npm install --save-dev {name}`, then try again.")
    } else {
        format!(
            "Declare {name} in package.json, and have the contract's `environment.setup` run `npm ci`."
        )
    };
    Err(GateError::new(
        Code::ToolMissing,
        format!("{name} is not in the project's node_modules"),
        fix,
    ))
}
