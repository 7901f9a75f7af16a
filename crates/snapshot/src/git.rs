//! The few questions that are put to git. None of them makes it run a hook, a filter or a monitor.

use crate::{RelPath, SnapshotError};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, io};

const TIME_LIMIT: Duration = Duration::from_secs(20);

pub(crate) fn command(folder: &Path) -> Command {
    let mut git = Command::new("git");
    // A hook's GIT_DIR would point git at another repository.
    git.env_clear().envs(std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "HOME"));
    // In a partial clone, a missing object would make git run the remote's helper.
    git.env("GIT_NO_LAZY_FETCH", "1")
        .env("GIT_ALLOW_PROTOCOL", "")
        .env("GIT_OPTIONAL_LOCKS", "0")
        .env("LC_ALL", "C");
    git.args([
        "--no-replace-objects",
        "-c",
        "core.fsmonitor=false",
        "-c",
        "core.hooksPath=/dev/null",
    ]);
    git.args(["-c", "safe.directory=*", "-C"]).arg(folder).stdin(Stdio::null());
    git
}

pub(crate) fn not_started(error: io::Error) -> SnapshotError {
    let cause =
        io::Error::new(error.kind(), format!("{error}. Install it with `apt-get install git`"));
    SnapshotError::Io { action: "run", path: "git".into(), cause }
}

/// Standard output, or git's own words when it fails.
pub(crate) fn output(
    folder: &Path,
    arguments: &[&str],
) -> Result<Result<Vec<u8>, String>, SnapshotError> {
    answer(command(folder).args(arguments), &[])
}

/// Like [`output`], for a command that reads `input`.
pub(crate) fn answer(
    command: &mut Command,
    input: &[u8],
) -> Result<Result<Vec<u8>, String>, SnapshotError> {
    let mut git = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(not_started)?;
    let process = pidfd_open(Pid::from_child(&git), PidfdFlags::empty())
        .map_err(|error| not_started(error.into()))?;
    let (ended, has_ended) = mpsc::channel::<()>();
    // Git waits for ever on a FIFO that stands in place of one of its files.
    let watchdog = std::thread::spawn(move || {
        has_ended.recv_timeout(TIME_LIMIT) == Err(RecvTimeoutError::Timeout)
            && pidfd_send_signal(process, Signal::KILL).is_ok()
    });
    let mut requests = git.stdin.take().expect("piped");
    let output = std::thread::scope(|scope| {
        if !input.is_empty() {
            scope.spawn(move || requests.write_all(input));
        } else {
            drop(requests);
        }
        git.wait_with_output().map_err(not_started)
    })?;
    drop(ended);
    Ok(match watchdog.join() {
        Ok(true) => Err(format!("it gave no answer within {} s", TIME_LIMIT.as_secs())),
        _ if output.status.success() => Ok(output.stdout),
        _ => Err(String::from_utf8_lossy(&output.stderr).trim().into()),
    })
}

/// The paths in the index, relative to `folder`. Empty when git doesn't take the folder for a repository.
pub(crate) fn tracked_paths(folder: &Path) -> Result<BTreeSet<RelPath>, SnapshotError> {
    match output(folder, &["ls-files", "-z", "--cached"])? {
        Ok(listing) => {
            Ok(listing.split(|&byte| byte == 0).filter_map(RelPath::from_bytes).collect())
        }
        Err(message)
            if message.contains("not a git repository") || message.contains("invalid gitfile") =>
        {
            Ok(BTreeSet::new())
        }
        Err(message) => {
            Err(SnapshotError::Unusable(format!("git can't read {}: {message}", folder.display())))
        }
    }
}

/// The submodules whose commit in the index is not the one that `commit` has.
pub fn moved_submodules(workspace: &Path, commit: &str) -> Result<Vec<RelPath>, SnapshotError> {
    let arguments = [
        "diff-index",
        "--cached",
        "--relative",
        "--no-renames",
        "--ignore-submodules=none",
        "-z",
        commit,
    ];
    let listing = output(workspace, &arguments)?.map_err(SnapshotError::Unusable)?;
    let fields: Vec<&[u8]> = listing.split(|&byte| byte == 0).collect();
    let is_submodule = |change: &&[&[u8]]| change[0].get(8..14) == Some(b"160000");
    Ok(fields
        .chunks_exact(2)
        .filter(is_submodule)
        .filter_map(|change| RelPath::from_bytes(change[1]))
        .collect())
}

/// The nearest folder, from `folder` upwards, that has a `.git`.
pub fn repository_root(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|ancestor| ancestor.join(".git").symlink_metadata().is_ok())
}

/// The folder that holds the objects and `info/exclude` of the repository at `root`.
pub(crate) fn common_folder(root: &Path) -> Option<PathBuf> {
    let own = own_folder(root)?;
    let common = read_pointer(&own.join("commondir"))
        .map_or(own.clone(), |pointer| own.join(pointer.trim()));
    common
        .canonicalize()
        .ok()
        .filter(|common| common.join("HEAD").is_file() && common.join("objects").is_dir())
}

/// The folder with the `HEAD` and the index of the checkout around `workspace`.
pub fn git_own_folder(workspace: &Path) -> Option<PathBuf> {
    own_folder(repository_root(workspace)?)
}

fn own_folder(root: &Path) -> Option<PathBuf> {
    let dot_git = root.join(".git");
    read_pointer(&dot_git)
        .map_or(Some(dot_git), |pointer| Some(root.join(pointer.strip_prefix("gitdir:")?.trim())))
}

pub(crate) fn read_pointer(path: &Path) -> Option<String> {
    path.symlink_metadata().ok().filter(|file| file.is_file() && file.len() < 4096)?;
    fs::read_to_string(path).ok()
}

/// What git needs in order to read the history from inside `workspace`: its `.git`, and where that points.
pub fn git_folders(workspace: &Path) -> Vec<PathBuf> {
    let Some(root) = repository_root(workspace) else { return Vec::new() };
    let dot_git = root.join(".git");
    let Some(common) = common_folder(root).filter(|_| !dot_git.is_symlink()) else {
        return Vec::new();
    };
    // A pointer could name any repository on the machine, so that must know this folder as its own.
    let points_back = |own: PathBuf| {
        let as_worktree =
            read_pointer(&own.join("gitdir")).map(|back| own.join(back.trim()).with_file_name(""));
        let configuration = read_configuration(&own.join("config")).unwrap_or_default();
        let as_submodule = configuration
            .lines()
            .find_map(|line| Some(own.join(line.trim().strip_prefix("worktree = ")?)));
        as_worktree
            .or(as_submodule)
            .and_then(|back| back.canonicalize().ok())
            .is_some_and(|back| back == root)
    };
    if common == dot_git {
        vec![dot_git]
    } else if own_folder(root).is_some_and(points_back) {
        vec![dot_git, common]
    } else {
        Vec::new()
    }
}

pub(crate) fn read_configuration(file: &Path) -> Option<String> {
    file.symlink_metadata().ok().filter(|found| found.is_file() && found.len() < 1 << 20)?;
    Some(String::from_utf8_lossy(&fs::read(file).ok()?).into_owned())
}

/// The commit that `revision` names.
pub(crate) fn resolve(workspace: &Path, revision: &str) -> Result<String, SnapshotError> {
    let place = workspace.display();
    match output(
        workspace,
        &["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")],
    )? {
        Ok(commit) => Ok(String::from_utf8_lossy(&commit).trim().to_owned()),
        Err(message) if message.contains("not a git repository") => {
            Err(SnapshotError::Unusable(format!(
                "{place} is not in a git repository, so it has no `{revision}` to compare with. \
             Commit the starting point, or use `gate dispatch` and `gate submit`, which need no git"
            )))
        }
        Err(_) if is_shallow(workspace) => {
            Err(too_shallow(&format!("`{revision}` names no commit in {place}")))
        }
        Err(_) => Err(SnapshotError::Unusable(format!(
            "`{revision}` names no commit in {place}. Pass a branch, tag or commit to --base, and fetch it if need be"
        ))),
    }
}

/// The commit at which the checkout's history parts from that of `revision`.
pub fn merge_base(workspace: &Path, revision: &str) -> Result<String, SnapshotError> {
    match output(workspace, &["merge-base", &resolve(workspace, revision)?, "HEAD"])? {
        Ok(commit) => Ok(String::from_utf8_lossy(&commit).trim().to_owned()),
        Err(_) if is_shallow(workspace) => {
            Err(too_shallow(&format!("the commit where HEAD left `{revision}` is missing")))
        }
        Err(_) => Err(SnapshotError::Unusable(format!(
            "`{revision}` and HEAD have no commit in common. Pass the branch that this work started from to --base"
        ))),
    }
}

fn is_shallow(workspace: &Path) -> bool {
    repository_root(workspace)
        .and_then(common_folder)
        .is_some_and(|common| common.join("shallow").exists())
}

fn too_shallow(problem: &str) -> SnapshotError {
    SnapshotError::Unusable(format!(
        "{problem}, and this is a shallow clone. Run `git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`, \
         or set `fetch-depth: 0` for actions/checkout, or `GIT_DEPTH: 0` on GitLab"
    ))
}

/// The content of `path`, relative to `workspace`, at `revision`. `None` when that commit has no such file.
pub fn read_file_at(
    workspace: &Path,
    revision: &str,
    path: &str,
) -> Result<Option<Vec<u8>>, SnapshotError> {
    let commit = resolve(workspace, revision)?;
    Ok(output(workspace, &["cat-file", "blob", &format!("{commit}:./{path}")])?.ok())
}
