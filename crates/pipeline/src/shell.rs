//! Runs the commands that a user configures, in the worktree. None has an issue's text on its command line.

use crate::checkpoint::{Checkpoint, EventKind};
use crate::error::Outcome;
use crate::git::{Repository, command_outside_hook};
use crate::journal::Journal;
use crate::process::Supervision;
use crate::settings::RoleSettings;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    Agent { role: &'a str, settings: &'a RoleSettings },
    SetUp,
    Deploy { branch: &'a str },
}

impl Purpose<'_> {
    /// What messages call the command.
    fn subject(self) -> String {
        match self {
            Self::Agent { role, settings } => match &settings.name {
                Some(name) => format!("the {role} agent `{name}`"),
                None => format!("the {role} agent"),
            },
            Self::SetUp => "the set-up command".to_owned(),
            Self::Deploy { branch } => format!("the command that deploys {branch}"),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Shell {
    worktree: PathBuf,
    /// The user's.
    checkout: PathBuf,
    run_lock: Option<Arc<File>>,
}

impl Shell {
    pub fn new(repository: &Repository, worktree: &Path) -> Self {
        Self {
            worktree: worktree.to_owned(),
            checkout: repository.root.clone(),
            run_lock: repository.git.lock.clone(),
        }
    }

    pub fn command(&self, run: &Checkpoint, script: &str) -> Command {
        let mut command = command_outside_hook("sh");
        command.args(["-c", script]).current_dir(&self.worktree).stdin(Stdio::null());
        command
            .env("PWD", &self.worktree)
            .env("GATE_PIPELINE_ID", &run.id)
            .env("GATE_CHECKOUT", &self.checkout);
        command
    }

    /// Runs `command` to its time limit, and keeps its output as the run's next log.
    pub fn run(
        &self,
        journal: &Journal<'_>,
        purpose: Purpose<'_>,
        mut command: Command,
    ) -> Outcome {
        let (log_name, role_settings) = match purpose {
            Purpose::Agent { role, settings } => (role, Some(settings)),
            Purpose::SetUp => ("setup", None),
            Purpose::Deploy { .. } => ("deploy", None),
        };
        let (folder, subject) = (&journal.folder, purpose.subject());
        fs::create_dir_all(folder.logs())?;
        let path = folder.logs().join(format!("{:03}-{log_name}.log", folder.logs_made() + 1));
        let log = File::options().read(true).append(true).create(true).open(path)?;
        journal.tell(EventKind::Step, format!("running {subject}"));
        let supervision = Supervision {
            subject: &subject,
            time_limit: journal.run.settings.time_limit(role_settings),
            cancel_request: Some(&folder.cancel_request()),
            lock: self.run_lock.as_deref(),
            spares_children: matches!(purpose, Purpose::Deploy { .. }),
        };
        supervision.run(command.stdout(log.try_clone()?), &log)
    }
}
