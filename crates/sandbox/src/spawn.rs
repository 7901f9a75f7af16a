//! What must happen between fork and exec. This is the only unsafe code in the project.

use crate::addresses;
use crate::overlay::Step;
use rustix::fs::{Mode, OFlags};
use rustix::io::FdFlags;
use rustix::net::{
    AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};
use rustix::process::{Resource, Rlimit, Signal};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;

/// A network namespace, and the user namespace that owns it. A process that joins them has every capability there,
/// until it runs a program.
#[derive(Debug)]
pub(crate) struct Namespaces {
    pub user: OwnedFd,
    pub network: OwnedFd,
}

/// Which network a child gets, when it enters [`Namespaces`].
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NetworkChoice {
    Keep,
    Join,
    New,
}

/// Lets the child, and no other, inherit `descriptors`. The parent's copies close when `command` is dropped.
pub(crate) fn inherit(command: &mut Command, descriptors: Vec<OwnedFd>) {
    let keep_open = move || {
        Ok(descriptors.iter().try_for_each(|fd| rustix::io::fcntl_setfd(fd, FdFlags::empty()))?)
    };
    // SAFETY: the closure makes system calls on descriptors that it owns. It neither allocates nor takes a lock.
    unsafe { command.pre_exec(keep_open) };
}

/// Starts the child in `namespaces`. Only a process with one thread may join them, so the parent can't.
pub(crate) fn enter(command: &mut Command, namespaces: Arc<Namespaces>, network: NetworkChoice) {
    let requests = addresses::requests();
    let join = move || {
        move_into_link_name_space(namespaces.user.as_fd(), Some(LinkNameSpaceType::User))?;
        match network {
            NetworkChoice::Keep => return Ok(()),
            NetworkChoice::Join => move_into_link_name_space(
                namespaces.network.as_fd(),
                Some(LinkNameSpaceType::Network),
            )?,
            // SAFETY: the process has one thread, and keeps its descriptors.
            NetworkChoice::New => succeeded(unsafe { libc::unshare(libc::CLONE_NEWNET) })?,
        }
        addresses::send(&requests)
    };
    // SAFETY: the closure makes system calls on descriptors that it keeps open. It neither allocates nor takes a lock.
    unsafe { command.pre_exec(join) };
}

/// Gives the child a mount namespace of its own, and takes `steps` there. It must come after [`enter`]. The new
/// namespace has another owner than the host's, so the kernel lets no mount spread from it.
pub(crate) fn mount(command: &mut Command, steps: Vec<Step>) {
    let take_steps = move || {
        // SAFETY: the process has one thread, and keeps its descriptors.
        succeeded(unsafe { libc::unshare(libc::CLONE_NEWNS) })?;
        for step in &steps {
            match step {
                Step::Enter(folder) => rustix::process::chdir(&**folder)?,
                Step::MakeFolder(folder) => rustix::fs::mkdir(&**folder, Mode::from(0o755))?,
                Step::Mount { kind, at, options } => {
                    let (kind, flags) = (kind.as_ptr(), libc::MS_NOSUID | libc::MS_NODEV);
                    // SAFETY: each pointer is to a terminated string that the closure owns.
                    succeeded(unsafe {
                        libc::mount(kind, at.as_ptr(), kind, flags, options.as_ptr().cast())
                    })?;
                }
            }
        }
        Ok(())
    };
    // SAFETY: the closure makes system calls with strings that it owns. It neither allocates nor takes a lock.
    unsafe { command.pre_exec(take_steps) };
}

fn succeeded(status: libc::c_int) -> std::io::Result<()> {
    if status == 0 { Ok(()) } else { Err(std::io::Error::last_os_error()) }
}

/// Has the child create a TCP socket and send it over `channel`. A socket stays in the namespace that made it.
pub(crate) fn send_new_socket(command: &mut Command, family: AddressFamily, channel: OwnedFd) {
    let send = move || {
        let socket =
            rustix::net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        let descriptors = [socket.as_fd()];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        rustix::net::sendmsg(&channel, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
        Ok(())
    };
    // SAFETY: the closure makes system calls with buffers on its stack. It neither allocates nor takes a lock.
    unsafe { command.pre_exec(send) };
}

/// Puts the child into cgroups, and bounds the size of any one file that it writes.
pub(crate) fn limit(command: &mut Command, cgroups: Vec<OwnedFd>, largest_file: u64) {
    let apply = move || {
        cgroups.iter().try_for_each(|group| rustix::io::write(group, b"0").map(drop))?;
        for (resource, most) in [(Resource::Fsize, largest_file), (Resource::Core, 0)] {
            let most = rustix::process::getrlimit(resource)
                .current
                .map_or(most, |current| current.min(most));
            rustix::process::setrlimit(
                resource,
                Rlimit { current: Some(most), maximum: Some(most) },
            )?;
        }
        Ok(())
    };
    // SAFETY: the closure makes system calls on descriptors that it owns. It neither allocates nor takes a lock.
    unsafe { command.pre_exec(apply) };
}

/// Leaves the child behind as a supervisor, and runs the command in a child of that, under Landlock's `rules`.
/// The supervisor adopts every orphan. When the command ends, on SIGTERM, and when the calling thread dies, it kills
/// them all and exits with the command's status. It must be the last thing asked of `command`.
pub(crate) fn supervise(command: &mut Command, rules: Option<OwnedFd>) {
    let parent = rustix::process::getpid();
    let split = move || {
        // SAFETY: these are async-signal-safe calls on signal sets that live on this stack. The process has one thread.
        unsafe {
            let (mut watched, mut before) = (std::mem::zeroed(), std::mem::zeroed());
            libc::sigemptyset(&mut watched);
            libc::sigaddset(&mut watched, libc::SIGCHLD);
            libc::sigaddset(&mut watched, libc::SIGTERM);
            libc::sigprocmask(libc::SIG_BLOCK, &watched, &mut before);
            rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
            rustix::process::set_parent_process_death_signal(Some(Signal::TERM))?;
            if rustix::process::getppid() != Some(parent) {
                libc::_exit(1);
            }
            match libc::syscall(libc::SYS_clone, libc::SIGCHLD, 0, 0, 0, 0) {
                -1 => return Err(std::io::Error::last_os_error()),
                0 => libc::sigprocmask(libc::SIG_SETMASK, &before, std::ptr::null_mut()),
                child => watch_over(child as i32, &watched),
            };
            rustix::process::setsid()?;
            if rules.is_some() {
                rustix::thread::set_no_new_privs(true)?;
            }
            if rules.as_ref().is_some_and(|rules| {
                libc::syscall(libc::SYS_landlock_restrict_self, rules.as_raw_fd(), 0) != 0
            }) {
                return Err(std::io::Error::last_os_error());
            }
        }
        Ok(())
    };
    // SAFETY: the closure neither allocates nor takes a lock, and its supervising half never returns.
    unsafe { command.pre_exec(split) };
}

/// # Safety
/// Only for a freshly forked process: it closes every descriptor, and exits without unwinding.
unsafe fn watch_over(child: i32, watched: &libc::sigset_t) -> ! {
    // SAFETY: these are async-signal-safe calls with buffers on this stack.
    unsafe {
        // It holds copies of all the runner's descriptors, its locks among them.
        libc::syscall(libc::SYS_close_range, 0, u32::MAX, 0);
        rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable).ok();
        let (mut status, mut exit) = (0, None);
        while exit.is_none() && libc::sigwaitinfo(watched, std::ptr::null_mut()) != libc::SIGTERM {
            while let ended @ 1.. = libc::waitpid(-1, &mut status, libc::WNOHANG) {
                if ended == child {
                    exit = Some(if libc::WIFEXITED(status) {
                        libc::WEXITSTATUS(status)
                    } else {
                        128 + libc::WTERMSIG(status)
                    });
                }
            }
        }
        libc::kill(-child, libc::SIGKILL);
        // Each round kills the children, whose own children are then adopted for the next.
        loop {
            let mut listing = [0_u8; 4096];
            let children =
                rustix::fs::open(c"/proc/thread-self/children", OFlags::RDONLY, Mode::empty());
            let length =
                children.and_then(|file| rustix::io::read(file, &mut listing)).unwrap_or(0);
            let whole = listing[..length]
                .split_inclusive(|&byte| byte == b' ')
                .filter_map(|word| word.strip_suffix(b" "));
            for pid in
                whole.filter_map(|digits| std::str::from_utf8(digits).ok()?.parse::<i32>().ok())
            {
                libc::kill(pid, libc::SIGKILL);
            }
            if libc::waitpid(-1, &mut status, if length == 0 { libc::WNOHANG } else { 0 }) < 0 {
                libc::_exit(exit.unwrap_or(128 + libc::SIGKILL));
            }
        }
    }
}
