//! What a result depends on beside the tree. A result is used again only while all of this is the same.

use crate::executor::Executor;
use crate::tools::Toolbox;
use crate::{GateError, TaskSpec};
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
pub(crate) fn of_task_spec(task_spec: &TaskSpec, isolation: Isolation) -> Digest {
    let TaskSpec {
        contract,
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
    let host = host.without_stores(contract).digest();
    let gate = stat(Path::new("/proc/self/exe"));
    Digest::of(format!(
        "{:?}",
        (
            contract.digest(),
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

/// Names what is learnt of the baseline, for other tasks to use. `None` when that depends on this task's own past, or
/// on what the gate can't keep track of.
pub(crate) fn shared_key(executor: &Executor<'_>) -> Result<Option<String>, GateError> {
    let (environment, task_spec) =
        (executor.environment()?, of_task_spec(executor.task_spec, executor.isolation()));
    let environment_fingerprint =
        environment.environment_fingerprint.filter(|_| environment.is_used_as_it_is());
    Ok(environment_fingerprint.map(|environment_fingerprint| {
        Digest::of([task_spec.0, environment_fingerprint.0, environment.history.0].concat()).hex()
    }))
}

/// The tools and the packages, given the content of each dependency folder. `None` when commands can reach what the
/// gate can't keep track of.
pub(crate) fn of_commands(
    task_spec: &TaskSpec,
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
    let places = system.chain(tools.installation_places(task_spec));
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
    let entries =
        (depth > 0).then(|| fs::read_dir(&place)).into_iter().flatten().flatten().flatten();
    // One version of a Go module, as in `name@v1.0.0`, never changes.
    let is_version = |entry: &fs::DirEntry| entry.file_name().to_string_lossy().contains("@v");
    let folders = entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()) && !is_version(entry));
    let mut stats: Vec<_> =
        folders.flat_map(|folder| stats_below(folder.path(), depth - 1)).collect();
    stats.push((place.clone(), stat(&place)));
    stats
}
