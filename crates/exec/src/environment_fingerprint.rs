//! What a result depends on beside the tree. A result is used again only while all of this is the same.

use crate::task_spec::TaskSpec;
use crate::toolbox::Toolbox;
use crate::toolchain::{Toolchains, Watched};
use gate_sandbox::Isolation;
use gate_snapshot::{Digest, Stat};
use std::fs;
use std::path::{Path, PathBuf};

/// These change whenever a system package or a library is installed.
const SYSTEM_RECORDS: &[&str] = &[
    "/var/lib/dpkg/status",
    "/var/lib/rpm/rpmdb.sqlite",
    "/var/lib/pacman/local",
    "/etc/ld.so.cache",
];

const SYSTEM_PROGRAMS: &[&str] = &["/bin", "/sbin", "/usr/bin", "/usr/sbin"];

/// The task spec, and the build of the gate that applies it.
pub(crate) fn of_task_spec(
    task_spec: &TaskSpec,
    toolchains: Toolchains,
    isolation: Isolation,
) -> Digest {
    let TaskSpec {
        contract,
        project_folder,
        suite,
        workspace,
        baseline,
        dependencies,
        hidden_tests,
        approved,
        host,
        is_remote,
        has_committed_baseline: _,
        installed: _,
        folder: _,
        cache: _,
    } = task_spec;
    let trees = (baseline.id(), hidden_tests.as_ref().map(|tree| tree.id()));
    // An `[environment]` has each machine make those folders for itself.
    let stores: Vec<&str> =
        toolchains.all(|it| it.installer.stores).map(|(variable, _)| variable).collect();
    let host =
        if contract.environment.is_some() { host.without(&stores).digest() } else { host.digest() };
    let gate = stat(Path::new("/proc/self/exe"));
    Digest::of(format!(
        "{:?}",
        (
            (contract.digest(), project_folder, suite.as_ref().map(|suite| &suite.name)),
            workspace,
            is_remote,
            trees,
            dependencies,
            approved,
            host,
            isolation,
            gate
        )
    ))
}

/// The tools and the packages, given the content of each dependency folder. `None` when commands can reach what the
/// gate can't keep track of.
pub(crate) fn of_commands(
    task_spec: &TaskSpec,
    toolchains: Toolchains,
    tools: &Toolbox,
    packages: &[(&Path, Digest)],
) -> Option<Digest> {
    let settings = &task_spec.contract.sandbox;
    if settings.network || !settings.read.is_empty() {
        return None;
    }
    // What the gate has installed is told by the lock files, and by the content of its dependency folders.
    let is_among_packages = |place: &Path| {
        packages.iter().any(|(at, _)| task_spec.as_mounted(place).starts_with(at))
            || place.starts_with(task_spec.cache.builds())
    };
    let system = SYSTEM_RECORDS.iter().map(|record| (PathBuf::from(record), 0));
    let places = system.chain(installation_places(task_spec, toolchains, tools));
    let places = places.filter(|(place, _)| !is_among_packages(place));
    let mut stats: Vec<_> = places.flat_map(|(place, depth)| stats_below(place, depth)).collect();
    // A program that no package manager looks after may be overwritten where it is.
    let is_unmanaged = |folder: &&PathBuf| {
        !SYSTEM_PROGRAMS.iter().any(|system| folder == &Path::new(system))
            && !is_among_packages(folder)
    };
    let programs =
        tools.path().iter().filter(is_unmanaged).flat_map(fs::read_dir).flatten().flatten();
    stats.extend(programs.map(|program| (program.path(), stat(&program.path()))));
    Some(Digest::of(format!("{packages:?} {stats:?}")))
}

/// The folders that change when a tool or a package is installed.
fn installation_places(
    task_spec: &TaskSpec,
    toolchains: Toolchains,
    tools: &Toolbox,
) -> Vec<Watched> {
    let folders = tools.path().iter().cloned().chain(tools.package_folders());
    let mut places: Vec<Watched> = folders.map(|folder| (folder, 0)).collect();
    for folder in tools.shown().iter().filter(|path| !path.starts_with(&task_spec.workspace)) {
        places.push((folder.clone(), 0));
        places
            .extend(toolchains.iter().flat_map(|toolchain| (toolchain.watched)(folder, task_spec)));
    }
    places
}

/// Changes when a package is installed, removed or upgraded, or the interpreter is another.
pub(crate) fn of_package_names(
    task_spec: &TaskSpec,
    toolchains: Toolchains,
    tools: &Toolbox,
) -> String {
    let is_cache =
        |name: &str| name.starts_with('.') || toolchains.known_files.is_package_cache(name);
    let entries = tools.package_folders().flat_map(fs::read_dir).flatten().flatten();
    let entries = entries.filter(|entry| !is_cache(&entry.file_name().to_string_lossy()));
    let mut packages: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    packages.sort();
    let places: Vec<PathBuf> =
        tools.path().iter().chain(&packages).map(|place| task_spec.as_mounted(place)).collect();
    Digest::of(format!("{places:?}")).hex()
}

/// Changes when an interpreter or a compiler is replaced.
pub(crate) fn of_compilers(toolchains: Toolchains, tools: &Toolbox) -> Vec<Option<Stat>> {
    toolchains.all(|it| it.compilers).map(|name| stat(&tools.find(name)?)).collect()
}

/// The commit, the branches and the tags, which commands can read.
pub(crate) fn of_history(workspace: &Path) -> Digest {
    let own = gate_snapshot::git_own_folder(workspace);
    let folders = own.into_iter().chain(gate_snapshot::git_folders(workspace).pop());
    let records = ["HEAD", "logs/HEAD", "packed-refs", "refs", "reftable", "shallow", "config"];
    let places = folders.flat_map(|folder| records.map(|record| folder.join(record)));
    Digest::of(format!(
        "{:?}",
        places.flat_map(|place| stats_below(place, u8::MAX)).collect::<Vec<_>>()
    ))
}

/// What is staged. Even `git status` may write it anew.
pub(crate) fn of_index(workspace: &Path) -> Digest {
    Digest::of(format!(
        "{:?}",
        gate_snapshot::git_own_folder(workspace).map(|own| stat(&own.join("index")))
    ))
}

fn stat(path: &Path) -> Option<Stat> {
    path.metadata().ok().map(|metadata| Stat::of(&metadata))
}

/// That of `place`, and those of the folders down to `depth` below it.
fn stats_below(place: PathBuf, depth: u8) -> Vec<(PathBuf, Option<Stat>)> {
    if depth == 0 {
        return vec![(place.clone(), stat(&place))];
    }
    let entries = fs::read_dir(&place).into_iter().flatten().flatten();
    // A folder for one version of a package, as in `name@v1.0.0`, never changes.
    let is_version = |entry: &fs::DirEntry| entry.file_name().to_string_lossy().contains("@v");
    let folders = entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()) && !is_version(entry));
    let mut stats: Vec<_> =
        folders.flat_map(|folder| stats_below(folder.path(), depth - 1)).collect();
    stats.push((place.clone(), stat(&place)));
    stats
}
