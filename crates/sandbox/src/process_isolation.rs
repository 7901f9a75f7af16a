//! Process isolation, for machines without user namespaces. Nothing can be mounted, so the command works in a copy at
//! another path, and paths are translated on the way in and on the way out.

use crate::backend::{Backend, Capabilities, Launch, Trial};
use crate::path_map::PathMap;
use crate::{
    Job, Layer, Loopback, REPORT_DESCRIPTOR_VARIABLE, SYSTEM_FOLDERS, SandboxError, Scratch,
    Writes, spawn,
};
use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope, path_beneath_rules,
};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{fs, io};

const DEVICES: [&str; 9] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts",
    "/dev/shm",
];

#[derive(Debug)]
pub(crate) struct ProcessIsolation;

impl Backend for ProcessIsolation {
    fn capabilities() -> Capabilities {
        Capabilities {
            mounts_tree_in_place: false,
            mounts_large_stacks: false,
            replaces_host_files: false,
            has_private_network: false,
        }
    }

    fn probe(trial: Trial<'_>) -> Result<Arc<dyn Backend>, SandboxError> {
        trial(Arc::new(Self))?;
        Ok(Arc::new(Self))
    }

    fn has_overlays(&self) -> bool {
        false
    }

    fn with_copies(&self) -> Arc<dyn Backend> {
        Arc::new(Self)
    }

    fn launch<'a>(&self, job: &'a Job<'_>, scratch: &Arc<Scratch>) -> io::Result<Launch<'a>> {
        let (view, root) = (&job.view, scratch.path().join("root"));
        let place_for = |path: &Path| root.join(path.strip_prefix("/").unwrap_or(path));
        let mut paths =
            PathMap(vec![(crate::OWN_FOLDER.into(), place_for(crate::OWN_FOLDER.as_ref()))]);
        let (mut readable, mut writes) = (view.shown.clone(), Vec::new());
        for stack in &view.stacks {
            let is_as_it_lies = stack.is_large
                && stack.layers[1..]
                    .iter()
                    .all(|layer| matches!(layer, Layer::Without(paths) if paths.is_empty()));
            match stack.layers.first() {
                Some(Layer::Files(source)) if is_as_it_lies => {
                    readable.push(source.clone());
                    if paths.covers(&stack.at) {
                        link(source, &place_for(&stack.at))?;
                    }
                }
                _ => {
                    writes.extend(stack.copy_to(scratch, &place_for(&stack.at))?);
                    paths.0.push((stack.at.clone(), place_for(&stack.at)));
                }
            }
        }
        // An empty home folder, but for links to the tools that look for themselves there.
        let home = scratch.path().join("home");
        let real_home = job
            .environment
            .get(OsStr::new("HOME"))
            .map(Path::new)
            .filter(|home| home.parent().is_some());
        let mut shown: Vec<&PathBuf> = view.shown.iter().filter(|path| path.exists()).collect();
        shown.sort();
        shown.dedup_by(|later, earlier| later.starts_with(&**earlier) && !paths.covers(later));
        for path in shown {
            if paths.covers(path) {
                link(path, &place_for(path))?;
            } else if let Some(inside) = real_home.and_then(|real| path.strip_prefix(real).ok()) {
                link(path, &home.join(inside))?;
            }
        }
        readable.extend(view.readable.iter().map(|(source, _)| source.clone()));
        for (source, at) in view.writable.iter().chain(&view.readable) {
            link(source, &place_for(at))?;
        }
        // Nothing is written through a link, which may lead to the live workspace.
        let is_behind_link =
            |place: &Path| place.ancestors().take_while(|part| *part != root).any(Path::is_symlink);
        for excerpt in &view.excerpts {
            let place = place_for(&excerpt.folder);
            if is_behind_link(&place) {
                continue;
            }
            // The layer of an earlier command may have one.
            crate::remove_folder(&place);
            for part in excerpt.write_to(&place)? {
                link(&excerpt.folder.join(part), &place.join(part))?;
                readable.push(excerpt.folder.join(part));
            }
            paths.0.push((excerpt.folder.clone(), place));
        }
        for (at, content) in &view.files {
            let place = place_for(at);
            if !is_behind_link(&place) {
                place.parent().map_or(Ok(()), fs::create_dir_all)?;
                fs::write(place, paths.inwards(content))?;
            }
        }
        // What was added since the copy is the gate's own doing, and not the command's.
        writes.iter_mut().try_for_each(Writes::start_afresh)?;

        let temporary = scratch.make_temporary_folder()?;
        fs::create_dir_all(&home)?;
        for (at, content) in &view.home_files {
            let place = home.join(at.file_name().unwrap_or_default());
            // One that is shown is a link to the user's own.
            if place.symlink_metadata().is_err() {
                fs::write(place, content)?;
            }
        }
        let mut environment: BTreeMap<OsString, OsString> =
            job.environment.iter().map(|(name, value)| (name.clone(), paths.real(value))).collect();
        environment
            .extend([("HOME".into(), home.into()), ("TMPDIR".into(), temporary.clone().into())]);
        let writable = view
            .writable
            .iter()
            .map(|(source, _)| source.as_path())
            .chain([scratch.path(), &temporary])
            .chain(DEVICES.map(Path::new));
        let rules = landlock_rules(&readable, &view.hidden, writable).map_err(io::Error::other)?;

        let mut argv = job.argv.iter().map(|argument| paths.real(argument));
        let mut command = Command::new(argv.next().unwrap_or_default());
        command.args(argv).env_clear().envs(environment).current_dir(paths.real(&job.directory));
        let complete = move |command: &mut Command, report: Option<RawFd>| {
            command.envs(report.map(|fd| (REPORT_DESCRIPTOR_VARIABLE, fd.to_string())));
            spawn::supervise(command, rules);
            Ok(None)
        };
        Ok(Launch {
            command,
            complete: Box::new(complete),
            writes,
            paths: Some(paths),
            in_memory: Vec::new(),
        })
    }

    fn new_loopback(&self) -> Result<Option<Loopback>, SandboxError> {
        Ok(None)
    }
}

fn link(target: &Path, place: &Path) -> io::Result<()> {
    place.parent().map_or(Ok(()), fs::create_dir_all)?;
    if place.symlink_metadata().is_ok() { Ok(()) } else { symlink(target, place) }
}

/// Whether this kernel can keep a command to the files that it is shown.
pub fn has_landlock() -> bool {
    landlock_rules(&[], &[], std::iter::empty()).is_ok_and(|rules| rules.is_some())
}

fn landlock_rules<'a>(
    readable: &[PathBuf],
    hidden: &[PathBuf],
    writable: impl Iterator<Item = &'a Path>,
) -> Result<Option<OwnedFd>, landlock::RulesetError> {
    let system = SYSTEM_FOLDERS.iter().chain(&["/proc", "/sys", "/etc/resolv.conf"]).map(Path::new);
    let rules = Ruleset::default()
        .handle_access(AccessFs::from_all(ABI::V5))?
        .scope(Scope::Signal | Scope::AbstractUnixSocket)?
        .create()?;
    let shown: Vec<&Path> = system.chain(readable.iter().map(PathBuf::as_path)).collect();
    let allowed = shown.iter().flat_map(|path| all_but(hidden, path));
    let rules = rules.add_rules(path_beneath_rules(allowed, AccessFs::from_read(ABI::V5)))?;
    // A folder can still be listed if all that is hidden in it is files.
    let hides_only_files = |folder: &&&Path| {
        let mut inside = hidden.iter().filter(|hidden| hidden.starts_with(folder)).peekable();
        folder.is_dir() && inside.peek().is_some() && inside.all(|hidden| hidden.is_file())
    };
    let rules = rules
        .add_rules(path_beneath_rules(shown.iter().filter(hides_only_files), AccessFs::ReadDir))?;
    Ok(rules.add_rules(path_beneath_rules(writable, AccessFs::from_all(ABI::V5)))?.into())
}

/// Landlock can only allow, so a folder with something hidden in it is allowed entry by entry.
fn all_but(hidden: &[PathBuf], path: &Path) -> Vec<PathBuf> {
    if hidden.iter().any(|hidden| hidden == path) {
        return Vec::new();
    } else if !hidden.iter().any(|hidden| hidden.starts_with(path)) {
        return vec![path.to_owned()];
    }
    let entries = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
    entries.filter(|entry| !entry.is_symlink()).flat_map(|entry| all_but(hidden, &entry)).collect()
}
