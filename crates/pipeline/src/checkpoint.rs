//! All that is known of one issue's run, and the folder that keeps it.

use crate::answers::{Analysis, Design, Finding, Question};
use crate::error::{Outcome, Trouble};
use crate::issue::Issue;
use crate::settings::Settings;
use crate::stage::Stage;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const FORMAT_VERSION: u32 = 1;
/// The children of a process that was killed hold its lock for a moment.
const LOCK_TRIES: u32 = 100;
pub(crate) const TICK: Duration = Duration::from_millis(20);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    pub version: u32,
    pub id: String,
    /// Tells this run's tasks, comments and pull request from those of any other with its id.
    pub nonce: String,
    pub issue: Issue,
    pub settings: Settings,
    /// What the command line said, which outranks a settings file that is read later.
    pub options: BTreeMap<String, toml::Value>,
    /// The project's contract, and its file.
    pub contract: (serde_json::Value, PathBuf),
    pub base_branch: String,

    pub stage: Stage,
    pub pause: Option<Pause>,
    pub stop: Option<Stop>,
    pub history: Vec<Event>,
    /// What people have said, for every later prompt.
    pub remarks: Vec<String>,
    /// Why the work has come back, for the next turn.
    pub feedback: Option<String>,
    pub spent: Spent,

    /// The latest commit of the base branch that the work has, and the work's own latest.
    pub base: String,
    pub head: String,
    /// The run has the branch, as it does but while it stands still. A person may then commit to it.
    pub owns_branch: bool,
    pub attempts: u32,
    /// The commit that the next task takes for its baseline.
    pub baseline: String,
    pub task: Option<OpenTask>,
    pub tasks_made: u32,
    /// `head` is finished work that has no verdict yet.
    pub awaits_verdict: bool,
    /// The files in which the merge that `head` has left conflicts.
    pub conflicts: Vec<String>,
    /// The ignored files that the latest turn made, which no commit has.
    pub left_out: Vec<String>,

    pub analysis: Option<Analysis>,
    pub design: Option<Design>,
    pub acceptance: Acceptance,
    pub verified: Option<Verified>,
    /// The one tip of a target on which `head` is known to pass.
    pub sound_on: Option<String>,
    pub findings: Vec<Finding>,
    /// How many reviewers have read `head`.
    pub reviews: usize,
    /// By branch: the merge that is about to land there, or has.
    pub landings: BTreeMap<String, Landing>,
    pub pull_request: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Pause {
    Review,
    Question(Question),
}

/// Why it failed or was escalated.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Stop {
    pub stage: Stage,
    pub reason: String,
}

impl Stop {
    /// For places that have room for one line.
    pub fn first_paragraph(&self) -> &str {
        self.reason.split("\n\n").next().unwrap_or_default()
    }
}

/// Since a person last moved the run on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Spent {
    /// Turns in a row that were of no use before the gate could judge them.
    pub useless_turns: u32,
    pub review_returns: u32,
    pub merge_returns: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct OpenTask {
    pub id: String,
    pub token: String,
    /// The latest attempt whose verdict has been acted on.
    pub heeded: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Acceptance {
    pub commit: String,
    pub files: Vec<String>,
    pub tests: Vec<String>,
    /// The tests that failed before these were written.
    pub old_failures: Vec<String>,
    /// Where the contract has several suites: `tests`, by the suite that runs them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tests_by_suite: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Verified {
    pub commit: String,
    /// The verdict, in words.
    pub verdict: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Landing {
    /// The `head` that it merges.
    pub work: String,
    pub commit: String,
    pub has_landed: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub time: String,
    pub id: String,
    pub stage: Stage,
    #[serde(rename = "event")]
    pub kind: EventKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EventKind {
    Stage,
    Step,
    Commit,
    Verdict,
    Finding,
    Retry,
    Warning,
    Paused,
    Decision,
    Landed,
    Stopped,
}

impl Checkpoint {
    pub(crate) fn new(id: String) -> Outcome<Self> {
        Ok(Self { version: FORMAT_VERSION, id, nonce: random_name()?, ..Self::default() })
    }

    pub(crate) fn branch(&self) -> String {
        branch_of(&self.id)
    }

    pub(crate) fn event(&self, kind: EventKind, message: impl Into<String>) -> Event {
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        Event { time, id: self.id.clone(), stage: self.stage, kind, message: message.into() }
    }

    pub(crate) fn is_runnable(&self) -> bool {
        self.stage.is_active() && self.pause.is_none()
    }
}

pub(crate) fn branch_of(id: &str) -> String {
    format!("gate/{id}")
}

pub(crate) fn random_name() -> io::Result<String> {
    Ok(format!("{:016x}", getrandom::u64().map_err(io::Error::other)?))
}

/// A run's own folder.
#[derive(Clone)]
pub(crate) struct Folder(pub PathBuf);

impl Folder {
    pub fn worktree(&self) -> PathBuf {
        self.0.join("worktree")
    }

    pub fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    pub fn logs_made(&self) -> usize {
        let files = fs::read_dir(self.logs()).into_iter().flatten().flatten();
        files.filter(|file| file.path().extension() == Some("log".as_ref())).count()
    }

    pub fn report(&self) -> PathBuf {
        self.0.join("report.md")
    }

    /// Its existence asks whoever drives the run to cancel it.
    pub fn cancel_request(&self) -> PathBuf {
        self.0.join("cancel")
    }

    pub fn has_checkpoint(&self) -> bool {
        self.0.join("checkpoint.json").exists()
    }

    pub fn read(&self) -> Outcome<Checkpoint> {
        let file = self.0.join("checkpoint.json");
        let unusable = |cause: &dyn std::fmt::Display| {
            Trouble::Fatal(format!("can't read {}: {cause}", file.display()))
        };
        let value: serde_json::Value =
            serde_json::from_slice(&fs::read(&file)?).map_err(|error| unusable(&error))?;
        if value["version"] != FORMAT_VERSION {
            return Err(unusable(&format!(
                "it has format {}, and this gate reads only {FORMAT_VERSION}. Upgrade gate",
                value["version"]
            )));
        }
        serde_json::from_value(value).map_err(|error| unusable(&error))
    }

    /// Returns once it is on disk.
    pub fn write(&self, checkpoint: &Checkpoint) -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(&self.0)?;
        draft.write_all(&serde_json::to_vec_pretty(checkpoint)?)?;
        draft.as_file().sync_all()?;
        draft.persist(self.0.join("checkpoint.json"))?;
        File::open(&self.0)?.sync_all()
    }

    /// The right to drive the run. `None` when another process has it.
    pub fn claim(&self) -> io::Result<Option<File>> {
        for _ in 0..LOCK_TRIES {
            if let Some(lock) = try_lock(&self.0.join("lock"))? {
                return Ok(Some(lock));
            }
            std::thread::sleep(TICK);
        }
        Ok(None)
    }

    pub fn is_claimed(&self) -> bool {
        try_lock(&self.0.join("lock")).is_ok_and(|lock| lock.is_none())
    }
}

pub(crate) fn try_lock(path: &Path) -> io::Result<Option<File>> {
    let file = File::options().read(true).append(true).create(true).open(path)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Ok(None),
        locked => locked.map(|()| Some(file)).map_err(io::Error::from),
    }
}
