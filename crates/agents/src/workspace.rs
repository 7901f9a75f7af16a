//! Finds the workspace that an agent's event is about.

use crate::agent::{Agent, Moment, Payload, Reply};
use crate::watch::{Turn, Watch};
use gate_api::text::one_line;
use gate_client::{ClientError, ClientResult};
use gate_contract::DEFAULT_CONTRACT;
use gate_snapshot::git_folders;
use std::fs::File;
use std::path::{Path, PathBuf};

/// A turn belongs to the workspace that it began in, though the agent may have gone to any folder since.
pub fn find_watch(
    agent: Agent,
    moment: Moment,
    payload: &Payload,
    reply: &mut Reply,
) -> ClientResult<(Watch, File)> {
    let is_gated = |folder: &&Path| {
        Watch::exists(folder)
            || [agent.settings_file(), DEFAULT_CONTRACT]
                .iter()
                .all(|file| folder.join(file).exists())
    };
    let nearest =
        |start: &PathBuf| start.canonicalize().ok()?.ancestors().find(is_gated).map(Path::to_owned);
    let known = Watch::of_session(payload.session());
    let goes_on = |turn: &Turn| moment == Moment::Stop || turn.awaits_subagents;
    let begun = known.iter().find(|watch| watch.turns.get(payload.session()).is_some_and(goes_on));
    let named =
        std::env::var_os(format!("{}_PROJECT_DIR", agent.name().to_uppercase())).map(PathBuf::from);
    let folders = begun.map(|watch| watch.workspace.clone()).into_iter().chain(payload.folders());
    let folders = folders
        .chain(known.iter().map(|watch| watch.workspace.clone()))
        .chain(named)
        .chain(std::env::current_dir());
    let workspace = folders.into_iter().find_map(|folder| nearest(&folder)).ok_or_else(|| {
        ClientError::usage(format!(
            "the project has no {DEFAULT_CONTRACT}. Run `gate init` and `gate hook install {}` there",
            agent.name()
        ))
    })?;
    if let Some(other) = payload
        .folders()
        .next()
        .filter(|folder| moment == Moment::Stop && is_other_worktree(folder, &workspace))
    {
        reply.alarm(format!(
            "gate: work in {} is NOT verified, since it is another git worktree than the turn began in.",
            one_line(&other.to_string_lossy())
        ));
    }

    let (mut watch, lock) = Watch::open(&workspace)?;
    // Nobody has installed the hook here: its settings came with a worktree that the session made, or with a clone.
    if watch.contract.is_empty() {
        match known.into_iter().find(|known| is_other_worktree(&known.workspace, &workspace)) {
            Some(origin) => {
                (watch.contract, watch.contract_path) = (origin.contract, origin.contract_path)
            }
            None => watch.adopt_contract()?,
        }
    }
    Ok((watch, lock))
}

fn is_other_worktree(folder: &Path, workspace: &Path) -> bool {
    let [one, other] =
        [folder, workspace].map(|place| git_folders(&place.canonicalize().unwrap_or_default()));
    one.last() == other.last() && one.first() != other.first()
}
