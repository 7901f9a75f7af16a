//! What the hook remembers of a workspace. It lies in the state folder, so no edit in the workspace changes it.

use crate::files::replace;
use gate_client::contract_file::load_contract;
use gate_client::{ClientError, ClientResult, address};
use gate_contract::DEFAULT_CONTRACT;
use gate_snapshot::Digest;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// A turn that has not been heard of for this long, and has changed nothing, was interrupted.
const LONGEST_IDLE_TURN: Duration = Duration::from_secs(3600);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Watch {
    pub workspace: PathBuf,
    /// The contract's text as it was when the hook was installed, and its file.
    pub contract: String,
    pub contract_path: String,
    /// The task that the next stop is submitted to.
    pub task: Option<String>,
    /// For the next task: the agent, and its model if it names that.
    pub labels: BTreeMap<String, String>,
    /// The session that was briefed last.
    pub session: String,
    /// The turns that are under way, by session. One that was interrupted never says that it has ended.
    pub turns: BTreeMap<String, Turn>,
    /// A turn has ended with changes that are not verified.
    pub has_unverified_work: bool,
    /// The last stop listed a background job, such as a shell command.
    pub has_background_jobs: bool,
    /// The agent has been asked to pass a notice on, since the person's last prompt.
    pub has_relayed: bool,
    /// By agent: its settings before the hook was installed, and after.
    pub settings: BTreeMap<String, (Option<String>, String)>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Turn {
    pub tree_at_start: String,
    /// How often the agent has been sent back.
    pub blocks: u32,
    /// When it began, or last went on after a stop for its subagents.
    pub began: Option<SystemTime>,
    /// The agent has stopped while subagents were at work, so the turn goes on.
    pub awaits_subagents: bool,
}

impl Watch {
    /// Also takes the workspace's lock, which lasts as long as the file.
    pub fn open(workspace: &Path) -> ClientResult<(Self, File)> {
        address::home()?.create()?;
        fs::create_dir_all(folder()?)?;
        let file = file(workspace)?;
        let lock = File::create(file.with_extension("lock"))?;
        lock.lock()?;
        let watch = match fs::read(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Self { workspace: workspace.to_owned(), ..Self::default() }
            }
            read => serde_json::from_slice(&read?).map_err(|error| {
                ClientError::could_not_judge(format!(
                    "can't read {}: {error}. Delete it, and install the hook again",
                    file.display()
                ))
            })?,
        };
        Ok((watch, lock))
    }

    pub fn exists(workspace: &Path) -> bool {
        file(workspace).is_ok_and(|file| file.exists())
    }

    /// Those of the workspaces in which `session` has been.
    pub fn of_session(session: &str) -> Vec<Self> {
        let files = folder()
            .ok()
            .and_then(|folder| fs::read_dir(folder).ok())
            .into_iter()
            .flatten()
            .flatten();
        let watches = files
            .filter_map(|file| serde_json::from_slice::<Self>(&fs::read(file.path()).ok()?).ok());
        watches
            .filter(|watch| {
                !session.is_empty()
                    && (watch.session == session || watch.turns.contains_key(session))
            })
            .collect()
    }

    /// Whether any change in the workspace may be an agent's.
    pub fn is_agents_turn(&self) -> bool {
        self.has_unverified_work || !self.turns.is_empty()
    }

    pub fn awaits_subagents(&self, session: &str) -> bool {
        self.turns.get(session).is_some_and(|turn| turn.awaits_subagents)
    }

    /// For when nothing has changed. `live_session` has just been heard of, so its subagents may be at work at any age.
    pub fn forget_idle_turns(&mut self, live_session: &str) {
        self.turns.retain(|session, turn| {
            let age = turn.began.and_then(|began| began.elapsed().ok());
            age.is_some_and(|age| age < LONGEST_IDLE_TURN)
                || turn.awaits_subagents && session == live_session
        });
    }

    /// Takes the workspace's `gate.toml` as the standard for every later task.
    pub fn adopt_contract(&mut self) -> ClientResult<()> {
        (self.contract, self.contract_path) =
            load_contract(&self.workspace.join(DEFAULT_CONTRACT))?;
        Ok(())
    }

    pub fn save(&self) -> ClientResult<()> {
        let text = serde_json::to_string(self).map_err(ClientError::usage)?;
        Ok(replace(&file(&self.workspace)?, &text, 0o600)?)
    }

    pub fn forget(self) -> ClientResult<()> {
        Ok(fs::remove_file(file(&self.workspace)?)?)
    }
}

fn folder() -> ClientResult<PathBuf> {
    Ok(address::home()?.path().join("hooks"))
}

fn file(workspace: &Path) -> ClientResult<PathBuf> {
    Ok(folder()?
        .join(format!("{}.json", Digest::of(workspace.as_os_str().as_encoded_bytes()).hex())))
}
