//! Turns what a job is to see into bubblewrap's arguments.

use crate::overlay::Overlays;
use crate::stack::blank_out;
use crate::{Job, Network, OWN_FOLDER, SYSTEM_FOLDERS, Scratch, Writes};
use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

/// A runner that is root owns these, so their modes would not protect them.
const ROOT_SECRETS: &[&str] = &[
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/ssh",
    "/etc/ssl/private",
    "/etc/apt/auth.conf.d",
];

pub(crate) fn mount(
    job: &Job<'_>,
    scratch: &Arc<Scratch>,
    mut overlays: Option<&mut Overlays>,
    arguments: &mut Vec<OsString>,
) -> io::Result<Vec<Writes>> {
    let view = &job.view;
    arguments.extend(view.empty_folders.iter().flat_map(|folder| ["--dir".into(), folder.into()]));
    let mut mounts: Vec<(PathBuf, Vec<OsString>)> = Vec::new();
    let bind = |flag: &str, source: &Path, at: &Path| {
        (at.to_owned(), vec![flag.into(), source.into(), at.into()])
    };

    let shown = shown_paths(job);
    for (path, real) in &shown {
        if let Some(overlays) = &mut overlays
            && view.overlaid.contains(path)
            && real.is_dir()
        {
            mounts.push(bind(
                "--bind",
                &overlays.add(std::slice::from_ref(real), false)?.merged,
                path,
            ));
            continue;
        }
        mounts.push(match fs::read_link(path) {
            Ok(target) if SYSTEM_FOLDERS.iter().any(|system| path == Path::new(system)) => {
                bind("--symlink", &target, path)
            }
            // A program finds its own files by following the link.
            Ok(_) if is_a_program(real) && !is_in_a_stack(job, path) => {
                bind("--symlink", real, path)
            }
            _ => bind("--ro-bind-try", path, path),
        });
    }
    let empty_file = scratch.path().join("empty");
    fs::write(&empty_file, "")?;
    let root_secrets =
        ROOT_SECRETS.iter().map(Path::new).filter(|_| rustix::process::getuid().is_root());
    for secret in view.hidden.iter().map(PathBuf::as_path).chain(root_secrets) {
        let Ok(secret) = secret.canonicalize() else { continue };
        // A folder that is shown through a link holds the secret under that spelling too.
        let places = shown
            .iter()
            .filter_map(|(path, real)| Some(path.join(secret.strip_prefix(real).ok()?)));
        let places = places.map(|place| place.components().collect::<PathBuf>());
        mounts.extend(places.map(|place| (place.clone(), blank_out(&secret, &place, &empty_file))));
    }
    let mut writes = Vec::new();
    for (index, stack) in view.stacks.iter().enumerate() {
        let own = scratch.path().join(format!("stack-{index}"));
        let (mount, kept) = match &mut overlays {
            Some(overlays) => stack.overlay(scratch, &own, overlays)?,
            None => stack.copy(scratch, &own)?,
        };
        mounts.push((stack.at.clone(), mount));
        writes.extend(kept);
    }
    let (own_files, other_files): (Vec<_>, Vec<_>) =
        view.files.iter().partition(|(at, _)| at.starts_with(OWN_FOLDER));
    if !own_files.is_empty() {
        let (folder, own) = (scratch.path().join("own"), Path::new(OWN_FOLDER));
        let place = |at: &Path| at.strip_prefix(own).ok().map(|inside| folder.join(inside));
        let mounted =
            view.stacks.iter().map(|stack| &stack.at).chain(view.writable.iter().map(|(_, at)| at));
        mounted.filter_map(|at| place(at)).try_for_each(fs::create_dir_all)?;
        for (file, content) in
            own_files.into_iter().filter_map(|(at, content)| Some((place(at)?, content)))
        {
            write_own_file(&file, content)?;
        }
        mounts.push(bind("--ro-bind", &folder, own));
    }
    for (index, (at, content)) in other_files.into_iter().enumerate() {
        let source = scratch.path().join(format!("file-{index}"));
        fs::write(&source, content)?;
        mounts.push(bind("--ro-bind", &source, at));
    }
    for (index, excerpt) in view.excerpts.iter().enumerate() {
        let place = scratch.path().join(format!("excerpt-{index}"));
        mounts.push(bind("--ro-bind", &place, &excerpt.folder));
        for part in excerpt.write_to(&place)? {
            let source = excerpt.folder.join(part);
            if source.is_dir() {
                fs::create_dir(place.join(part))?;
            } else {
                File::create(place.join(part))?;
            }
            mounts.push(bind("--ro-bind-try", &source, &source));
        }
    }
    mounts.extend(view.readable.iter().map(|(source, at)| bind("--ro-bind", source, at)));
    mounts.extend(view.writable.iter().map(|(source, at)| bind("--bind", source, at)));

    // A mount covers what was mounted below its path before, so outer ones go first.
    mounts.sort_by_key(|(at, _)| at.components().count());
    arguments.extend(mounts.into_iter().flat_map(|(_, mount)| mount));
    Ok(writes)
}

fn is_a_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0)
}

fn is_in_a_stack(job: &Job<'_>, path: &Path) -> bool {
    job.view.stacks.iter().any(|stack| path.starts_with(&stack.at))
}

/// Its mtime follows from its content, so that bytecode which is kept for it holds just as long as that is the same.
fn write_own_file(path: &Path, content: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let (mut file, mut hasher) = (File::create(path)?, DefaultHasher::new());
    file.write_all(content)?;
    hasher.write(content);
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(hasher.finish() % (1 << 30)))
}

/// The system and what the job asks for, without those that another one covers. Each comes with its real path, and is
/// shown there too.
fn shown_paths(job: &Job<'_>) -> Vec<(PathBuf, PathBuf)> {
    // resolv.conf is often a link into /run.
    let resolver = matches!(job.network, Network::Host).then_some("/etc/resolv.conf");
    let system = SYSTEM_FOLDERS.iter().copied().chain(resolver).map(PathBuf::from);
    let existing = system.chain(job.view.shown.iter().cloned()).filter_map(|path| {
        let real = path.canonicalize().ok()?;
        Some([(real.clone(), real.clone()), (path, real)])
    });
    let (mut in_stacks, mut outside): (Vec<_>, Vec<_>) =
        existing.flatten().partition(|(path, _)| is_in_a_stack(job, path));
    for paths in [&mut outside, &mut in_stacks] {
        paths.sort();
        paths.dedup_by(|(later, _), (earlier, _)| later.starts_with(earlier));
    }
    outside.into_iter().chain(in_stacks).collect()
}
