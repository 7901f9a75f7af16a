//! Where Node looks for the project's packages.

use super::manifest::MANIFEST;
use gate_exec::{PackageSource, ProjectTools, ToolSearch, Toolbox};
use gate_verdict::{Code, GateError};
use std::path::{Path, PathBuf};

struct NodeTools {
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
    Box::new(NodeTools { node_modules, shown })
}

impl ProjectTools for NodeTools {
    fn shown(&self) -> Vec<PathBuf> {
        self.shown.clone()
    }

    fn package_folders(&self, tools: &Toolbox) -> Vec<PathBuf> {
        let programs = tools.path().iter().filter(|folder| folder.ends_with(".bin"));
        programs.filter_map(|folder| folder.parent()).map(Path::to_owned).collect()
    }
}

/// The folder of an installed package.
pub(super) fn node_package(tools: &Toolbox, name: &str) -> Result<PathBuf, GateError> {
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
