//! The back end for namespace isolation: turns a job into bubblewrap's arguments.

use crate::backend::{Backend, Capabilities, Launch, Trial};
use crate::spawn::{self, Namespaces};
use crate::stack::blank_out;
use crate::status::read_status;
use crate::{
    Job, Loopback, Network, OWN_FOLDER, REPORT_DESCRIPTOR_VARIABLE, SYSTEM_FOLDERS, SandboxError,
    Scratch, Writes,
};
use rustix::fs::MemfdFlags;
use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, BufReader, Read, Seek, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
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
const FLAGS: &str = "--unshare-user --unshare-pid --unshare-ipc --unshare-uts --unshare-cgroup-try --hostname localhost \
    --die-with-parent --new-session --cap-drop ALL --clearenv --proc /proc --dev /dev --dir /tmp --dir /var/tmp";

#[derive(Debug)]
pub(crate) struct Bubblewrap {
    program: PathBuf,
    overlays: bool,
}

impl Backend for Bubblewrap {
    fn capabilities() -> Capabilities {
        Capabilities {
            mounts_tree_in_place: true,
            mounts_large_stacks: true,
            replaces_host_files: true,
            has_private_network: true,
        }
    }

    fn probe(trial: Trial<'_>) -> Result<Arc<dyn Backend>, SandboxError> {
        let program = find_program().ok_or(SandboxError::NotInstalled)?;
        let with_overlays = Arc::new(Self { program, overlays: true });
        match trial(with_overlays.clone()) {
            Ok(()) => return Ok(with_overlays),
            // Overlays need bubblewrap 0.11, and a file system that is not itself an overlay.
            Err(SandboxError::Setup(_)) => {}
            Err(error) => return Err(error),
        }
        let with_copies = with_overlays.with_copies();
        match trial(with_copies.clone()) {
            Ok(()) => Ok(with_copies),
            Err(SandboxError::Setup(message)) => Err(SandboxError::NoNamespaces(message)),
            Err(error) => Err(error),
        }
    }

    fn has_overlays(&self) -> bool {
        self.overlays
    }

    fn with_copies(&self) -> Arc<dyn Backend> {
        Arc::new(Self { program: self.program.clone(), overlays: false })
    }

    fn launch<'a>(&self, job: &'a Job<'_>, scratch: &Arc<Scratch>) -> io::Result<Launch<'a>> {
        let (uid, gid) = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
        let mut arguments: Vec<OsString> = FLAGS.split(' ').map(OsString::from).collect();
        arguments.extend([
            "--uid".into(),
            uid.to_string().into(),
            "--gid".into(),
            gid.to_string().into(),
        ]);
        if matches!(job.network, Network::Private) {
            arguments.push("--unshare-net".into());
        }
        let writes = mount(job, scratch, self.overlays, &mut arguments)?;
        for (name, value) in &job.environment {
            arguments.extend(["--setenv".into(), name.clone(), value.clone()]);
        }
        arguments.extend(["--chdir".into(), job.directory.clone().into()]);

        let complete = move |command: &mut Command, report: Option<RawFd>| {
            arguments.extend(report.iter().flat_map(|fd| {
                ["--setenv".into(), REPORT_DESCRIPTOR_VARIABLE.into(), fd.to_string().into()]
            }));
            let (file, (status, status_end)) = (argument_file(&arguments)?, io::pipe()?);
            command
                .env_clear()
                .current_dir("/")
                .arg("--json-status-fd")
                .arg(status_end.as_raw_fd().to_string());
            command.arg("--args").arg(file.as_raw_fd().to_string()).arg("--").args(&job.argv);
            spawn::inherit(command, vec![status_end.into(), file]);
            if let Network::Shared(loopback) = job.network {
                spawn::enter(command, loopback.namespaces());
            }
            // `--die-with-parent` takes hold only once the sandbox is built, and the runner may be killed before that.
            spawn::supervise(command, None);
            Ok(Some(status))
        };
        // The root also holds the writes that are thrown away.
        let in_memory = vec!["/".into(), "/dev".into()];
        Ok(Launch {
            command: Command::new(&self.program),
            complete: Box::new(complete),
            writes,
            paths: None,
            in_memory,
        })
    }

    /// Has bubblewrap make the namespaces, since it may be the only program that is allowed to, and keeps them open.
    fn new_loopback(&self) -> Result<Option<Loopback>, SandboxError> {
        let (status, status_end) = io::pipe()?;
        let mut command = Command::new(&self.program);
        // Sandboxes can't be nested under uid 0 once its capabilities are gone.
        command.args(
            "--unshare-user --unshare-net --uid 1000 --gid 1000 --die-with-parent --dev-bind / /"
                .split(' '),
        );
        command.arg("--json-status-fd").arg(status_end.as_raw_fd().to_string()).args([
            "/bin/sh",
            "-c",
            "echo; read _",
        ]);
        command
            .env_clear()
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        spawn::inherit(&mut command, vec![status_end.into()]);
        spawn::supervise(&mut command, None);
        let mut holder = command.spawn()?;
        drop(command);

        let mut status = BufReader::new(status);
        let namespaces = read_status(&mut status, "child-pid").and_then(|pid| {
            holder.stdout.as_mut()?.read_exact(&mut [0]).ok()?;
            let open =
                |kind: &str| File::open(format!("/proc/{pid}/ns/{kind}")).ok().map(OwnedFd::from);
            Some(Namespaces { user: open("user")?, network: open("net")? })
        });
        let complaint =
            String::from_utf8_lossy(&holder.wait_with_output()?.stderr).trim().to_owned();
        namespaces
            .map(|namespaces| Some(Loopback::of(namespaces)))
            .ok_or(SandboxError::Setup(complaint))
    }
}

fn find_program() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path)
        .filter(|folder| folder.is_absolute())
        .map(|folder| folder.join("bwrap"))
        .find(|candidate| candidate.is_file())
}

/// Arguments go through a file: it has no size limit, and keeps variables' values out of process listings.
fn argument_file(arguments: &[OsString]) -> io::Result<OwnedFd> {
    if arguments.iter().any(|argument| argument.as_encoded_bytes().contains(&0)) {
        return Err(io::Error::other("a path or a variable holds a NUL"));
    }
    let mut file = File::from(rustix::fs::memfd_create("arguments", MemfdFlags::CLOEXEC)?);
    let terminated: Vec<&[u8]> =
        arguments.iter().flat_map(|argument| [argument.as_encoded_bytes(), b"\0"]).collect();
    file.write_all(&terminated.concat())?;
    file.rewind()?;
    Ok(file.into())
}

fn mount(
    job: &Job<'_>,
    scratch: &Arc<Scratch>,
    overlays: bool,
    arguments: &mut Vec<OsString>,
) -> io::Result<Vec<Writes>> {
    let view = &job.view;
    arguments.extend(view.empty_folders.iter().flat_map(|folder| ["--dir".into(), folder.into()]));
    let mut mounts: Vec<(PathBuf, Vec<OsString>)> = Vec::new();
    let bind = |flag: &str, source: &Path, at: &Path| {
        (at.to_owned(), vec![flag.into(), source.into(), at.into()])
    };

    let shown = shown_paths(job);
    for (path, _) in &shown {
        mounts.push(match fs::read_link(path) {
            Ok(target) if SYSTEM_FOLDERS.iter().any(|system| path == Path::new(system)) => {
                bind("--symlink", &target, path)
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
        let (mount, kept) =
            if overlays { stack.overlay(scratch, &own)? } else { stack.copy(scratch, &own)? };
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
    let (mut in_stacks, mut outside): (Vec<_>, Vec<_>) = existing
        .flatten()
        .partition(|(path, _)| job.view.stacks.iter().any(|stack| path.starts_with(&stack.at)));
    for paths in [&mut outside, &mut in_stacks] {
        paths.sort();
        paths.dedup_by(|(later, _), (earlier, _)| later.starts_with(earlier));
    }
    outside.into_iter().chain(in_stacks).collect()
}
