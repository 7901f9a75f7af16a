//! Finds the tools of a task: the project's own first, then those on the dispatcher's PATH.

use crate::host::Host;
use crate::packages::Packages;
use crate::prefix;
use crate::task_spec::TaskSpec;
use crate::toolbox::{PackageSource, Toolbox, find_in};
use crate::toolchain::{ToolSearch, Toolchains};
use gate_contract::{Contract, Runner};
use gate_snapshot::{Baseline, DependencyFolder, Entry, RelPath, Tree};
use gate_verdict::GateError;
use std::fs;
use std::path::{Path, PathBuf};

/// Where a tool is, or why it is not to be had.
pub struct ToolReport {
    pub name: &'static str,
    /// The project in the workspace looks as if it uses this tool.
    pub is_needed: bool,
    pub found: Result<PathBuf, GateError>,
}

/// The project whose tools are looked for.
struct Project<'a> {
    workspace: &'a Path,
    /// The folder in it whose own packages come first.
    folder: &'a RelPath,
    runner: Option<Runner>,
    /// In order of preference.
    dependencies: Vec<&'a DependencyFolder>,
    read: &'a dyn Fn(&str) -> Option<String>,
    task_folder: Option<&'a Path>,
    programs: Vec<String>,
    source: PackageSource,
}

pub(crate) fn tools_for_task(
    task_spec: &TaskSpec,
    toolchains: Toolchains,
    dependencies: &[DependencyFolder],
) -> Toolbox {
    let has_the_usual_name = |folder: &DependencyFolder| {
        toolchains
            .packages_of(folder.kind)
            .is_some_and(|packages| packages.preferred_name == Some(&*folder.path.name()))
    };
    let mut dependencies: Vec<&DependencyFolder> = dependencies.iter().collect();
    dependencies.sort_by_key(|folder| {
        (!task_spec.dependencies.contains(folder), !has_the_usual_name(folder))
    });
    let project = Project {
        workspace: &task_spec.packages_root(),
        folder: &task_spec.project_folder,
        runner: task_spec.suite.as_ref().and_then(|suite| suite.runner),
        dependencies,
        read: &|name| {
            let nearest = task_spec.project_folder.child(name);
            let mut places = nearest.folders().map(|folder| folder.child(name));
            places.find_map(|place| frozen_text(&task_spec.baseline, &place))
        },
        task_folder: Some(&task_spec.folder),
        programs: commands(&task_spec.contract)
            .flat_map(|line| toolchains.programs_in(line))
            .collect(),
        source: match (&task_spec.contract.environment, task_spec.is_remote) {
            (Some(_), _) => PackageSource::Setup,
            (None, true) => PackageSource::Machine,
            (None, false) => PackageSource::Workspace,
        },
    };
    let mut host = task_spec.host.clone();
    // The workspace's own tools are the agent's, which have no part where the gate installs them.
    if !task_spec.is_remote && task_spec.contract.environment.is_some() {
        let outside =
            host.path().into_iter().filter(|folder| !is_inside(folder, &task_spec.workspace));
        let path = std::env::join_paths(outside).unwrap_or_default();
        let variable = ("PATH".to_owned(), path.to_string_lossy().into_owned());
        host = host.with([variable], toolchains.reserved_variables);
    }
    let mut tools = find_tools(&host, toolchains, &project);
    if let Some(installed) = &task_spec.installed {
        tools.shown.retain(|path| installed.may_show(path));
    }
    tools
}

/// That of a file of the baseline, whether or not git ignores it.
fn frozen_text(baseline: &Baseline, path: &RelPath) -> Option<String> {
    match baseline.ignored().get(path) {
        Some(Entry::File { .. }) => fs::read_to_string(baseline.files().join(path)).ok(),
        _ => baseline.text(path).ok()?,
    }
}

/// The tools that a task dispatched from here, for `workspace`, would get.
pub fn report_tools(host: &Host, toolchains: Toolchains, workspace: &Path) -> Vec<ToolReport> {
    let dependencies = gate_snapshot::top_dependency_folders(workspace, toolchains.known_files);
    let project = Project {
        workspace,
        folder: &RelPath::default(),
        runner: None,
        dependencies: dependencies.iter().collect(),
        read: &|name| fs::read_to_string(workspace.join(name)).ok(),
        task_folder: None,
        programs: Vec::new(),
        source: PackageSource::Workspace,
    };
    let (tools, mut reports) = (find_tools(host, toolchains, &project), Vec::new());
    for toolchain in toolchains.iter() {
        let is_needed = toolchain.project_files.iter().any(|name| workspace.join(name).exists());
        let found = match toolchain.list_tools {
            Some(list_tools) => list_tools(&tools),
            None => toolchain
                .compilers
                .iter()
                .map(|&name| (name, tools.require_installed(name)))
                .collect(),
        };
        reports.extend(found.into_iter().map(|(name, found)| ToolReport {
            name,
            is_needed,
            found,
        }));
    }
    reports
}

fn find_tools(host: &Host, toolchains: Toolchains, project: &Project<'_>) -> Toolbox {
    let (inside, mut outside): (Vec<PathBuf>, Vec<PathBuf>) =
        host.path().into_iter().partition(|folder| is_inside(folder, project.workspace));
    let (mut path, mut found) = (Vec::new(), Vec::new());
    for toolchain in toolchains.iter() {
        let mut own_programs = toolchain
            .packages
            .as_ref()
            .map_or(Vec::new(), |packages| own_programs(packages, project, &inside));
        if let Some(find) = toolchain.find {
            found.push(find(&mut ToolSearch {
                host,
                toolchains,
                workspace: project.workspace,
                folder: project.folder,
                runner: project.runner,
                own_programs: own_programs.first().map(PathBuf::as_path),
                path: &mut outside,
                read: project.read,
                task_folder: project.task_folder,
            }));
            // The project's tool may keep other packages for it than those that the workspace has.
            if toolchain.packages.as_ref().is_some_and(|packages| packages.needs_activation)
                && let Some(active) = found.last().and_then(|found| found.active_packages())
            {
                own_programs.retain(|programs| programs.starts_with(active));
            }
        }
        path.extend(own_programs);
    }

    let mut shown: Vec<PathBuf> =
        outside.iter().flat_map(|folder| prefix::needed_for_folder(folder, toolchains)).collect();
    let in_use = toolchains
        .all(|it| it.programs)
        .chain(toolchains.all(|it| it.compilers))
        .map(str::to_owned);
    for tool in in_use.chain(project.programs.clone()).filter_map(|name| find_in(&outside, &name)) {
        shown.extend(prefix::needed_for_tool(&tool, toolchains));
    }
    shown.extend(found.iter().flat_map(|found| found.shown()));
    shown.extend(toolchains.iter().flat_map(|toolchain| (toolchain.downloads)(host)));
    shown.extend(toolchains.iter().flat_map(|toolchain| (toolchain.written_downloads)(host)));
    // Scripts in a linked folder name their interpreter by its real path.
    let linked = project.dependencies.iter().filter(|folder| folder.linked);
    shown.extend(
        linked.filter_map(|folder| folder.location(project.workspace, toolchains.known_files)),
    );
    shown.sort();
    shown.dedup();
    shown.retain(|path| prefix::is_safe_to_show(path, host, project.workspace));
    Toolbox {
        host: host.without(toolchains.reserved_variables.search_variables()),
        own_folders: path.len(),
        path: [path, outside].concat(),
        shown,
        source: project.source,
        found,
        how_to_install: toolchains.all(|it| it.how_to_install).collect(),
    }
}

/// The folders of programs among the project's `packages`, the first choice first. `on_path` are the PATH's in the
/// workspace.
fn own_programs(packages: &Packages, project: &Project<'_>, on_path: &[PathBuf]) -> Vec<PathBuf> {
    // Nobody can activate one that the set-up command has made in a subfolder.
    let counts_anywhere = packages.needs_activation && project.source == PackageSource::Setup;
    let mut ranked = Vec::new();
    for folder in project.dependencies.iter().filter(|folder| folder.kind == packages.kind) {
        let programs = project.workspace.join(&folder.path).join(packages.programs_folder);
        let owner = folder.path.parent().unwrap_or_default();
        let (is_on_path, depth) = (on_path.contains(&programs), owner.folders().count());
        let rank = if project.folder.is_within(&owner) && !owner.is_root() {
            (0, usize::from(!is_on_path), usize::MAX - depth)
        } else if is_on_path {
            (1, 0, depth)
        } else if owner.is_root() || counts_anywhere {
            (2, 0, depth)
        } else {
            continue;
        };
        ranked.push((rank, programs));
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    if packages.needs_activation {
        ranked.truncate(1);
    }
    ranked.into_iter().map(|(_, programs)| programs).collect()
}

fn is_inside(folder: &Path, workspace: &Path) -> bool {
    folder.starts_with(workspace)
        || folder.canonicalize().is_ok_and(|real| real.starts_with(workspace))
}

fn commands(contract: &Contract) -> impl Iterator<Item = &String> {
    let integration = contract.integration.iter();
    let services = contract.all_services().into_values().map(|service| &service.command);
    let checks = contract.checks.iter().map(|check| &check.command);
    let preparations = contract
        .environment
        .iter()
        .map(|environment| &environment.setup)
        .chain(&contract.sandbox.prepare);
    integration
        .map(|integration| &integration.command)
        .chain(services)
        .chain(checks)
        .chain(contract.tests.iter().flat_map(|it| [&it.command, &it.build, &it.before]).flatten())
        .chain(preparations)
}
