//! The checkout in which one issue is worked on. It can be thrown away at any time, since the work is in commits.

use crate::error::{Outcome, Trouble};
use crate::git::{Git, Repository, reference};
use std::fs;
use std::path::Path;

#[derive(Clone)]
pub(crate) struct Worktree {
    pub git: Git,
    repository: Repository,
}

pub(crate) struct Merge {
    /// It has the markers of any conflict.
    pub tree: String,
    pub conflicts: Vec<String>,
}

impl Worktree {
    pub fn new(repository: &Repository, folder: &Path) -> Self {
        Self {
            git: Git { folder: folder.to_owned(), ..repository.git.clone() },
            repository: repository.clone(),
        }
    }

    pub fn path(&self) -> &Path {
        &self.git.folder
    }

    /// Makes it anew, so that nothing which an agent has left can sway a verdict.
    pub fn recreate(&self, commit: &str) -> Outcome {
        self.remove()?;
        let (repository, path) = (&self.repository, self.path().to_string_lossy());
        let add = || {
            repository.git.run(&[
                "worktree",
                "add",
                "--force",
                "--force",
                "--detach",
                "--no-checkout",
                &path,
                commit,
            ])
        };
        repository.with_worktrees_still(add)?;
        // A new worktree inherits the sparseness of the user's.
        self.git.run(&["-c", "core.sparseCheckout=false", "reset", "--quiet", "--hard"]).map(drop)
    }

    pub fn remove(&self) -> Outcome {
        let (repository, path) = (&self.repository, self.path().to_string_lossy());
        if self.path().exists() && fs::remove_dir_all(self.path()).is_err() {
            // Go's module cache, for one, has folders that can't be written to.
            std::process::Command::new("chmod").args(["-R", "u+rwX", &path]).output()?;
            fs::remove_dir_all(self.path())?;
        }
        // It fails when there was none.
        repository
            .with_worktrees_still(|| {
                Ok(repository.git.run(&["worktree", "remove", "--force", "--force", &path]).ok())
            })
            .map(drop)
    }

    /// Tracked files become those of `commit`, and others stay.
    pub fn switch_to(&self, commit: &str) -> Outcome {
        self.git.run(&["update-ref", "--no-deref", "HEAD", commit])?;
        self.git.run(&["-c", "core.sparseCheckout=false", "reset", "--quiet", "--hard"]).map(drop)
    }

    /// Puts the worktree on `branch` at `commit`, whatever an agent has done with git, and changes no file.
    pub fn attach(&self, branch: &str, commit: &str) -> Outcome {
        self.git.run(&["update-ref", "-m", "gate pipeline", &reference(branch), commit])?;
        self.git.run(&["symbolic-ref", "HEAD", &reference(branch)])?;
        self.git.run(&["reset", "--quiet", "--mixed"]).map(drop)
    }

    /// The tree of `baseline`, with these paths as they are on disk. No ignore rule and no flag in the index counts.
    pub fn tree_with(&self, baseline: &str, paths: &[String]) -> Outcome<String> {
        if let Some(path) = paths.iter().find(|path| path.contains(char::REPLACEMENT_CHARACTER)) {
            return Err(Trouble::Fatal(format!(
                "the name of {path} is not UTF-8, so it can't be committed"
            )));
        }
        let place = tempfile::tempdir()?;
        let git = |arguments: &[&str], input: Option<&str>| {
            self.git.run_with(arguments, input, |git| {
                _ = git.env("GIT_INDEX_FILE", place.path().join("index"))
            })
        };
        let is_there = |path: &&String| {
            let is_plain = |folder: &Path| !self.path().join(folder).is_symlink();
            self.path().join(path).symlink_metadata().is_ok_and(|found| !found.is_dir())
                && Path::new(path).ancestors().skip(1).all(is_plain)
        };
        let (written, deleted): (Vec<&String>, Vec<&String>) = paths.iter().partition(is_there);
        let listed = |paths: Vec<&String>| {
            paths.into_iter().flat_map(|path| [path, "\0"]).collect::<String>()
        };
        git(&["read-tree", baseline], None)?;
        git(&["update-index", "--force-remove", "-z", "--stdin"], Some(&listed(deleted)))?;
        git(&["update-index", "--add", "-z", "--stdin"], Some(&listed(written)))?;
        git(&["write-tree"], None)
    }

    /// Afterwards the worktree is of no use until it is recreated.
    pub fn merge(&self, ours: &str, theirs: &str) -> Outcome<Merge> {
        self.recreate(ours)?;
        let identity = [
            "-c",
            "user.name=gate",
            "-c",
            "user.email=gate@localhost",
            "-c",
            "rerere.enabled=false",
        ];
        let merged = self.git.run(
            &[
                &identity[..],
                &["merge", "--quiet", "--no-ff", "--no-commit", "--no-verify-signatures", theirs],
            ]
            .concat(),
        );
        let conflicts = self.git.paths(&["diff", "--name-only", "--diff-filter=U", "-z"])?;
        if conflicts.is_empty() {
            merged?;
        }
        self.git.run(&["add", "--update"])?;
        Ok(Merge { tree: self.git.run(&["write-tree"])?, conflicts })
    }
}
