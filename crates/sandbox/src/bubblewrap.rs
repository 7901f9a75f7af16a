//! The back end for namespace isolation: starts a job under bubblewrap.

use crate::backend::{Backend, Capabilities, Launch, Trial};
use crate::bubblewrap_mounts::mount;
use crate::overlay::Overlays;
use crate::spawn::{self, Namespaces, NetworkChoice};
use crate::{Job, Loopback, Network, REPORT_DESCRIPTOR_VARIABLE, SandboxError, Scratch};
use rustix::fs::MemfdFlags;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

const FLAGS: &str = "--unshare-user --unshare-pid --unshare-ipc --unshare-uts --unshare-cgroup-try --hostname localhost \
    --die-with-parent --new-session --cap-drop ALL --clearenv --proc /proc --dev /dev --dir /tmp --dir /var/tmp";
const NOBODY: u32 = 65534;

#[derive(Clone, Debug)]
pub(crate) struct Bubblewrap {
    program: PathBuf,
    /// Bubblewrap is started in this user namespace, where the gate may first mount overlays and set up a loopback.
    /// `None` where the system lets nobody join one.
    outer: Option<Arc<Namespaces>>,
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
        let is_refused = |error: &_| matches!(error, SandboxError::Setup(_) | SandboxError::Io(_));
        // Overlays need Linux 5.11, and a file system that is not itself an overlay.
        if let Ok(outer) = Namespaces::new(&program).map(Arc::new) {
            for overlays in [true, false] {
                let backend = Arc::new(Self {
                    program: program.clone(),
                    outer: Some(outer.clone()),
                    overlays,
                });
                match trial(backend.clone()) {
                    Ok(()) => return Ok(backend),
                    Err(error) if is_refused(&error) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        let alone = Arc::new(Self { program, outer: None, overlays: false });
        match trial(alone.clone()) {
            Ok(()) => Ok(alone),
            Err(SandboxError::Setup(message)) => Err(SandboxError::NoNamespaces(message)),
            Err(error) => Err(error),
        }
    }

    fn has_overlays(&self) -> bool {
        self.overlays
    }

    fn with_copies(&self) -> Arc<dyn Backend> {
        Arc::new(Self { overlays: false, ..self.clone() })
    }

    fn launch<'a>(&self, job: &'a Job<'_>, scratch: &Arc<Scratch>) -> io::Result<Launch<'a>> {
        let mut arguments: Vec<OsString> = Vec::new();
        let mut overlays = None;
        if self.overlays && !job.view.stacks.is_empty() {
            let root = overlays.insert(Overlays::new(scratch.path())?).root();
            arguments.extend(["--bind".into(), root.into(), "/".into()]);
        }
        arguments.extend(FLAGS.split(' ').map(OsString::from));
        let (uid, gid) = if job.as_nobody {
            (NOBODY, NOBODY)
        } else {
            (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw())
        };
        arguments
            .extend(["--uid", &uid.to_string(), "--gid", &gid.to_string()].map(OsString::from));
        let outer = match (job.network, self.outer.clone()) {
            (Network::Shared(loopback), _) => Some((loopback.namespaces(), NetworkChoice::Join)),
            (Network::Private, Some(outer)) => Some((outer, NetworkChoice::New)),
            (Network::Host, Some(outer)) => Some((outer, NetworkChoice::Keep)),
            (Network::Private, None) => {
                arguments.push("--unshare-net".into());
                None
            }
            (Network::Host, None) => None,
        };
        let mut descriptors = Vec::new();
        // These come before the mounts, so that none is written to a folder of the host or of a stack.
        for (at, content) in &job.view.home_files {
            let file = memory_file(content)?;
            arguments.extend(["--file".into(), file.as_raw_fd().to_string().into(), at.into()]);
            descriptors.push(file);
        }
        let writes = mount(job, scratch, overlays.as_mut(), &mut arguments)?;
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
            descriptors.extend([status_end.into(), file]);
            spawn::inherit(command, descriptors);
            if let Some((namespaces, network)) = outer {
                spawn::enter(command, namespaces, network);
            }
            if let Some(overlays) = overlays {
                spawn::mount(command, overlays.into_steps());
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

    fn new_loopback(&self) -> Result<Option<Loopback>, SandboxError> {
        Ok(Some(Loopback::of(Namespaces::new(&self.program)?)))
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
    let terminated: Vec<&[u8]> =
        arguments.iter().flat_map(|argument| [argument.as_encoded_bytes(), b"\0"]).collect();
    memory_file(&terminated.concat())
}

fn memory_file(content: &[u8]) -> io::Result<OwnedFd> {
    let mut file = File::from(rustix::fs::memfd_create("gate", MemfdFlags::CLOEXEC)?);
    file.write_all(content)?;
    file.rewind()?;
    Ok(file.into())
}
