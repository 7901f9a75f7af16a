//! `gate hook`: puts the gate between a coding agent and the end of its turn.

mod agent;
mod background;
mod settings;
mod turn;
mod watch;

pub use agent::Agent;

use crate::exit::{Exit, Failure, Outcome};
use crate::render::{self, Printer};
use agent::{Moment, Payload, Reply};
use clap::ValueEnum;
use gate_client::contract_file::read_contract;
use gate_client::paths::real_folder;
use gate_contract::DEFAULT_CONTRACT;
use gate_snapshot::git_folders;
use serde_json::json;
use settings::Settings;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;
use watch::{Turn, Watch};

/// What the agent is told to allow. It would let the turn end without a word after that, so the hook gives up sooner.
const TIME_LIMIT: Duration = Duration::from_secs(3600);
const TIME_TO_ANSWER: Duration = Duration::from_secs(30);
/// How often one turn is sent back. At the eighth time Claude Code ends the turn itself.
const MOST_BLOCKS: u32 = 7;

pub fn install(agent: Agent, workspace: &Path, printer: Printer) -> Outcome {
    let workspace = real_folder(workspace)?;
    if !workspace.join(DEFAULT_CONTRACT).exists() {
        return Err(Failure::usage(format!(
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
    drift(agent, &watch)
        .iter()
        .for_each(|notice| printer.warning(notice.trim_start_matches("gate: ")));
    printer.document(&json!({ "agent": agent.name(), "settings": settings.file, "installed": true }), || {
        let mut text = format!(
            "The hook is in {}. From the agent's next session on, a turn that changes something ends only once it is verified.\n\
             The standard is {DEFAULT_CONTRACT} as it is now. After you edit it, run this command again.\n",
            agent.settings_file()
        );
        text.extend(watch.task.iter().filter(|_| watch.has_unverified_work).map(|id| {
            format!("Work that is not yet verified keeps its standard, unless you `gate resume {id} --contract {DEFAULT_CONTRACT}` or cancel it.\n")
        }));
        text
    });
    Ok(Exit::Done)
}

pub async fn uninstall(agent: Agent, workspace: &Path, printer: Printer) -> Outcome {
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
    printer.document(
        &json!({ "agent": agent.name(), "settings": settings.file, "installed": false }),
        || {
            format!(
                "The hook {} {}.\n",
                if was_there { "is gone from" } else { "was not in" },
                agent.settings_file()
            )
        },
    );
    Ok(Exit::Done)
}

/// Answers one event. It always exits with 0: to an agent, 2 means "block", which would never end.
pub async fn run(agent: Agent) -> Outcome {
    let (mut reply, read) = (Reply::default(), read_payload());
    let payload = read.as_ref().unwrap_or(&Payload::default()).clone();
    let moment = if read.is_ok() { agent.moment(&payload) } else { Some(Moment::Stop) };
    let mut answer = json!({});
    if let Some(moment) = moment {
        if let Err(failure) = async {
            read?;
            respond(agent, moment, &payload, &mut reply).await
        }
        .await
        {
            reply.notices.push(failure_notice(moment, &failure));
            reply.is_urgent = payload.loop_count == 0;
        }
        reply.brief.take_if(|_| !agent.takes_a_brief(moment));
        if agent == Agent::Cursor {
            reply
                .notices
                .iter()
                .for_each(|notice| Printer { json: true }.aside(&format!("{notice}\n")));
        }
        answer = agent.answer(moment, &payload, reply);
    }
    Printer { json: true }.line(&answer, String::new);
    Ok(Exit::Done)
}

fn read_payload() -> Outcome<Payload> {
    let text = std::io::read_to_string(std::io::stdin())?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
        Failure::usage(format!("the hook's input is not an agent's JSON: {error}"))
    })
}

async fn respond(
    agent: Agent,
    moment: Moment,
    payload: &Payload,
    reply: &mut Reply,
) -> Outcome<()> {
    if moment == Moment::Prompt && payload.is_the_gates_own_prompt() {
        return Ok(());
    }
    let (mut watch, _lock) = find_watch(agent, moment, payload, reply)?;
    if watch.labels.insert("agent".to_owned(), agent.name()) != Some(agent.name())
        || moment == Moment::SessionStart
    {
        watch.labels.remove("model");
    }
    watch.labels.extend(payload.model().map(|model| ("model".to_owned(), model)));
    let step = async {
        match moment {
            Moment::Stop if payload.was_cut_short() => Ok(()),
            Moment::Stop => turn::end(&mut watch, payload, reply).await,
            _ => turn::begin(&mut watch, moment, payload, reply).await,
        }
    };
    let result = tokio::time::timeout(TIME_LIMIT - TIME_TO_ANSWER, step).await;
    if let Err(failure) = result
        .unwrap_or_else(|_| Err(Failure::could_not_judge("there was no verdict within an hour")))
    {
        reply.alarm(failure_notice(moment, &failure));
        // What the agent does must not pass for the person's work at the next prompt.
        watch.has_unverified_work = watch.task.is_some();
    }
    reply.is_urgent &= !watch.has_relayed;
    watch.has_relayed = moment == Moment::Stop
        && (watch.has_relayed || reply.is_urgent && reply.rejection.is_none());
    if moment != Moment::SessionStart && reply.rejection.is_none() {
        reply.notices.extend(drift(agent, &watch));
    }
    watch.save()
}

fn failure_notice(moment: Moment, failure: &Failure) -> String {
    let outlook = if moment == Moment::Stop {
        "the work is NOT verified"
    } else {
        "this turn may NOT be verified"
    };
    format!("gate: {outlook}: {}", render::plain(&failure.message))
}

/// What has been done to the contract and the hook since they were installed.
fn drift(agent: Agent, watch: &Watch) -> Vec<String> {
    let again = format!("`gate hook install {}`", agent.name());
    let on_disk = read_contract(&watch.workspace.join(DEFAULT_CONTRACT)).unwrap_or_default();
    let contract = (turn::digest_of(&on_disk) != turn::digest_of(&watch.contract))
        .then(|| format!("gate: {DEFAULT_CONTRACT} has changed, and the earlier one still holds. If you want the change, run {again}."));
    let hook = match Settings::read(agent, &watch.workspace) {
        Ok(settings) if settings.disables_hooks() => Some(format!(
            "gate: the settings in .{} turn all hooks off, so work will NOT be verified.",
            agent.name()
        )),
        Ok(settings) if settings.is_installed() => None,
        _ => Some(format!(
            "gate: the hook in {} has been changed or removed. {again} puts it back.",
            agent.settings_file()
        )),
    };
    contract.into_iter().chain(hook).collect()
}

/// A turn belongs to the workspace that it began in, though the agent may have gone to any folder since.
fn find_watch(
    agent: Agent,
    moment: Moment,
    payload: &Payload,
    reply: &mut Reply,
) -> Outcome<(Watch, File)> {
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
        Failure::usage(format!(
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
            render::one_line(&other.to_string_lossy())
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

/// Plain `gate` where the PATH leads to this program, since the settings may be shared with other machines.
fn own_program() -> Outcome<String> {
    let program = std::env::current_exe()?;
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path)
        .find_map(|folder| folder.join("gate").canonicalize().ok().filter(|file| file.is_file()));
    if found.as_ref() == Some(&program) {
        return Ok("gate".to_owned());
    }
    Ok(shlex::try_quote(&program.to_string_lossy()).map_err(Failure::usage)?.into_owned())
}
