//! The repository: its branches, here or at a remote.

use crate::checkpoint::random_name;
use crate::error::{Outcome, Trouble};
use crate::process::{Supervision, as_file};
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

const NETWORK_TIME_LIMIT: Duration = Duration::from_secs(600);
const LOCATING_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"];

/// Without the variables that a git hook which starts the pipeline has set. They would lead git to the user's checkout.
pub(crate) fn command_outside_hook(program: &str) -> Command {
    let mut command = Command::new(program);
    for name in LOCATING_VARIABLES {
        command.env_remove(name);
    }
    command
}

/// Git in one folder.
#[derive(Clone)]
pub(crate) struct Git {
    pub folder: PathBuf,
    /// The run's. Each git process holds it too, so that one which outlives a crash ends before the run is resumed.
    pub lock: Option<Arc<File>>,
}

impl Git {
    pub fn command(&self) -> Command {
        let mut git = command_outside_hook("git");
        git.env("LC_ALL", "C").env("GIT_TERMINAL_PROMPT", "0").arg("-C").arg(&self.folder);
        git.args([
            "--literal-pathspecs",
            "-c",
            "gc.auto=0",
            "-c",
            "maintenance.auto=false",
            "-c",
            "core.fsmonitor=false",
        ]);
        git
    }

    /// Standard output, less its last line break.
    pub fn run(&self, arguments: &[&str]) -> Outcome<String> {
        self.run_with(arguments, None, |_| {})
    }

    pub fn run_with(
        &self,
        arguments: &[&str],
        input: Option<&str>,
        adjust: impl FnOnce(&mut Command),
    ) -> Outcome<String> {
        let mut git = self.command();
        // In a group of its own, so that Ctrl-C doesn't leave git's lock files behind.
        git.args(["-c", "core.hooksPath=/dev/null"]).args(arguments).process_group(0);
        let input = match (input, &self.lock) {
            (Some(text), _) => Stdio::from(as_file(text)?),
            (None, Some(lock)) => Stdio::from(lock.try_clone()?),
            (None, None) => Stdio::null(),
        };
        adjust(git.stdin(input));
        let output =
            git.output().map_err(|error| Trouble::Fatal(format!("can't run git: {error}")))?;
        let [said, complaint] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).trim_end_matches('\n').to_owned());
        if output.status.success() {
            Ok(said)
        } else {
            Err(Trouble::Fatal(format!("git {} failed: {complaint}", arguments[0])))
        }
    }

    /// For a command that ends each path with a NUL.
    pub fn paths(&self, arguments: &[&str]) -> Outcome<Vec<String>> {
        Ok(self.run(arguments)?.split_terminator('\0').map(str::to_owned).collect())
    }

    pub fn commit_of(&self, name: &str) -> Option<String> {
        self.run(&[
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &format!("{name}^{{commit}}"),
        ])
        .ok()
    }

    pub fn tree_of(&self, commit: &str) -> Outcome<String> {
        self.run(&["rev-parse", &format!("{commit}^{{tree}}")])
    }

    pub fn contains(&self, commit: &str, ancestor: &str) -> bool {
        self.run(&["merge-base", "--is-ancestor", ancestor, commit]).is_ok()
    }

    pub fn commit(&self, tree: &str, parents: &[&str], message: &str) -> Outcome<String> {
        let mut arguments = vec!["commit-tree", tree];
        arguments.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        if self.run(&["config", "--bool", "commit.gpgsign"]).is_ok_and(|value| value == "true") {
            arguments.push("-S");
        }
        let is_known = self.run(&["var", "GIT_COMMITTER_IDENT"]).is_ok();
        self.run_with(&arguments, Some(&format!("{}\n", message.trim())), |git| {
            if is_known {
                return;
            }
            for role in ["AUTHOR", "COMMITTER"] {
                git.env(format!("GIT_{role}_NAME"), "gate pipeline")
                    .env(format!("GIT_{role}_EMAIL"), "gate@localhost");
            }
        })
    }

    /// For git's remotes and for `gh`.
    pub fn over_network(
        &self,
        subject: &str,
        command: &mut Command,
        input: &str,
    ) -> Outcome<String> {
        let lock = self.lock.as_deref();
        Supervision {
            subject,
            time_limit: NETWORK_TIME_LIMIT,
            cancel_request: None,
            lock,
            spares_children: true,
        }
        .capture(command, input)
    }
}

#[derive(Clone)]
pub(crate) struct Repository {
    /// In the folder that all worktrees share, so no command can touch the user's checkout.
    pub git: Git,
    /// The user's checkout.
    pub root: PathBuf,
    /// Where its runs are kept.
    pub state: PathBuf,
}

pub(crate) fn reference(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

impl Repository {
    /// Git can't list its worktrees while one is being added.
    pub fn with_worktrees_still<T>(&self, act: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        let lock = File::create(self.state.join("worktrees.lock"))?;
        lock.lock()?;
        act()
    }

    /// Remotes may be given relative to the user's checkout, and hooks such as LFS's need one.
    fn in_checkout(&self) -> Git {
        Git { folder: self.root.clone(), ..self.git.clone() }
    }

    pub fn tip(&self, branch: &str, remote: Option<&str>) -> Outcome<String> {
        let Some(remote) = remote else {
            return self
                .git
                .commit_of(&reference(branch))
                .ok_or_else(|| Trouble::Usage(format!("there is no branch `{branch}`")));
        };
        let (git, place) = (self.in_checkout(), format!("refs/gate/{}", random_name()?));
        let mut fetch = git.command();
        fetch.args([
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            "--refmap=",
            "--",
            remote,
        ]);
        fetch.arg(format!("+{}:{place}", reference(branch)));
        self.with_worktrees_still(|| {
            git.over_network(&format!("fetching `{branch}` from {remote}"), &mut fetch, "")
        })?;
        let tip = git.run(&["rev-parse", &place]);
        git.run(&["update-ref", "-d", &place]).and(tip)
    }

    /// Never by force.
    pub fn push(&self, commit: &str, branch: &str, remote: &str) -> Outcome {
        let git = self.in_checkout();
        let mut push = git.command();
        push.args([
            "push",
            "--quiet",
            "--no-follow-tags",
            "--",
            remote,
            &format!("{commit}:{}", reference(branch)),
        ]);
        git.over_network(&format!("pushing `{branch}` to {remote}"), &mut push, "").map(drop)
    }

    /// Moves `branch` on, provided that it is still at `from`.
    pub fn advance(&self, branch: &str, remote: Option<&str>, from: &str, to: &str) -> Outcome {
        match remote {
            Some(remote) => self.push(to, branch, remote),
            None => {
                self.refuse_checked_out(branch, None)?;
                self.git
                    .run(&["update-ref", "-m", "gate pipeline", &reference(branch), to, from])
                    .map(drop)
            }
        }
    }

    /// Moving a branch under a checkout would make that look edited. `own` is the pipeline's own worktree.
    pub fn refuse_checked_out(&self, branch: &str, own: Option<&Path>) -> Outcome {
        let listing =
            self.with_worktrees_still(|| self.git.run(&["worktree", "list", "--porcelain"]))?;
        let holders = listing.split("\n\n").filter(|entry| {
            entry.lines().any(|line| line == format!("branch {}", reference(branch)))
        });
        let mut folders =
            holders.filter_map(|entry| entry.lines().next()?.strip_prefix("worktree "));
        let Some(folder) = folders.find(|folder| Some(Path::new(folder)) != own) else {
            return self.refuse_being_rebased(branch, own);
        };
        let other_way = if own.is_none() { ", or push to a remote with --remote" } else { "" };
        Err(Trouble::Usage(format!(
            "`{branch}` is checked out in {folder}, and the pipeline never changes a checkout. Run `git switch --detach` there{other_way}"
        )))
    }

    /// Git lists such a checkout as detached, and the rebase would fail at its end or undo the move.
    fn refuse_being_rebased(&self, branch: &str, own: Option<&Path>) -> Outcome {
        let linked =
            fs::read_dir(self.git.folder.join("worktrees")).into_iter().flatten().flatten();
        let is_own = |folder: &PathBuf| {
            fs::read_to_string(folder.join("gitdir"))
                .is_ok_and(|file| Path::new(file.trim_end()).parent() == own)
        };
        let folders = linked
            .map(|entry| entry.path())
            .filter(|folder| !is_own(folder))
            .chain([self.git.folder.clone()]);
        let mut names = folders.flat_map(|folder| {
            ["rebase-merge", "rebase-apply"].map(|kind| folder.join(kind).join("head-name"))
        });
        if names.any(|file| {
            fs::read_to_string(file).is_ok_and(|name| name.trim_end() == reference(branch))
        }) {
            return Err(Trouble::Usage(format!(
                "`{branch}` is being rebased. Finish or abort that, and switch away"
            )));
        }
        Ok(())
    }
}
