//! Puts the hook into an agent's settings, and takes it out again.

use crate::agent::Agent;
use crate::drift::drift;
use crate::settings::Settings;
use crate::turn;
use crate::watch::Watch;
use clap::ValueEnum;
use gate_client::paths::real_folder;
use gate_client::{ClientError, ClientResult};
use gate_contract::DEFAULT_CONTRACT;
use std::path::{Path, PathBuf};

pub struct Installed {
    pub settings_file: PathBuf,
    pub warnings: Vec<String>,
    /// A task with work that is not yet verified, which keeps its earlier contract.
    pub unverified_task: Option<String>,
}

pub struct Uninstalled {
    pub settings_file: PathBuf,
    pub was_there: bool,
}

pub fn install(agent: Agent, workspace: &Path) -> ClientResult<Installed> {
    let workspace = real_folder(workspace)?;
    if !workspace.join(DEFAULT_CONTRACT).exists() {
        return Err(ClientError::usage(format!(
            "{} has no {DEFAULT_CONTRACT}. Run `gate init` there first",
            workspace.display()
        )));
    }
    let settings = Settings::read(agent, &workspace)?;
    let was_installed = settings.is_installed();
    settings.add(&format!("{} hook run {}", own_program()?, agent.name()))?;
    let (mut watch, _lock) = Watch::open(&workspace)?;
    watch.adopt_contract()?;
    let text = settings.text().unwrap_or_default();
    if !was_installed {
        watch.settings.insert(agent.name(), (settings.original.clone(), text.clone()));
    }
    watch.save()?;
    settings.save(Some(&text))?;
    let warnings = drift(agent, &watch)
        .iter()
        .map(|notice| notice.trim_start_matches("gate: ").to_owned())
        .collect();
    let unverified_task = if watch.has_unverified_work { watch.task } else { None };
    Ok(Installed { settings_file: settings.file, warnings, unverified_task })
}

pub async fn uninstall(agent: Agent, workspace: &Path) -> ClientResult<Uninstalled> {
    let workspace = real_folder(workspace)?;
    let settings = Settings::read(agent, &workspace)?;
    let was_there = settings.remove();
    let mut watched = Watch::exists(&workspace).then(|| Watch::open(&workspace)).transpose()?;
    // Adding to a list can change its layout, so a file that nobody has touched since is put back whole.
    let before = watched.as_mut().and_then(|(watch, _)| watch.settings.remove(&agent.name()));
    let before = before.filter(|(_, installed)| Some(installed) == settings.original.as_ref());
    settings.save(before.map_or_else(|| settings.text(), |(before, _)| before).as_deref())?;
    let is_used = |agent: &Agent| {
        Settings::read(*agent, &workspace).is_ok_and(|settings| settings.is_installed())
    };
    if let Some((mut watch, _lock)) =
        watched.filter(|_| !Agent::value_variants().iter().any(is_used))
    {
        turn::close(&mut watch).await?;
        watch.forget()?;
    }
    Ok(Uninstalled { settings_file: settings.file, was_there })
}

/// Plain `gate` where the PATH leads to this program, since the settings may be shared with other machines.
fn own_program() -> ClientResult<String> {
    let program = std::env::current_exe()?;
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path)
        .find_map(|folder| folder.join("gate").canonicalize().ok().filter(|file| file.is_file()));
    if found.as_ref() == Some(&program) {
        return Ok("gate".to_owned());
    }
    Ok(shlex::try_quote(&program.to_string_lossy()).map_err(ClientError::usage)?.into_owned())
}
