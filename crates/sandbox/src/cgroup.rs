//! Control groups for single commands, beneath one that was delegated to the gate.

use crate::{Limit, Limits};
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

const PREFIX: &str = "gate-";

/// This process's own cgroup, if systemd has delegated it, made ready to have one for each command beneath it.
pub fn delegated_cgroup() -> Option<PathBuf> {
    let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = Path::new("/sys/fs/cgroup")
        .join(membership.lines().find_map(|line| line.strip_prefix("0::/"))?);
    ["user.delegate", "trusted.delegate"]
        .iter()
        .find(|mark| rustix::fs::getxattr(&own, **mark, &mut [0; 8]).is_ok())?;
    // A cgroup that hands controllers down can hold no process itself.
    let runner = own.join("runner");
    fs::create_dir_all(&runner).and_then(|()| fs::write(runner.join("cgroup.procs"), "0")).ok()?;
    fs::write(own.join("cgroup.subtree_control"), "+memory +pids").ok()?;
    Some(own)
}

/// Removes the empty groups that a killed runner left beneath `parent`.
pub fn remove_stale_cgroups(parent: &Path) {
    let groups = fs::read_dir(parent).into_iter().flatten().flatten();
    groups
        .filter(|group| group.file_name().to_string_lossy().starts_with(PREFIX))
        .for_each(|group| drop(fs::remove_dir(group.path())));
}

/// One group in each hierarchy: version 2 has one for all controllers, and version 1 one for each.
#[derive(Default)]
pub(crate) struct Cgroups(Vec<PathBuf>);

impl Cgroups {
    /// `scratch` is the command's folder, whose name no other command has.
    pub fn create(parents: &[PathBuf], scratch: &Path, limits: Limits) -> io::Result<Self> {
        let mut groups = Self::default();
        for group in
            parents.iter().map(|parent| parent.join(scratch.file_name().unwrap_or_default()))
        {
            let explain = |error: io::Error| {
                io::Error::new(error.kind(), format!("the cgroup {}: {error}", group.display()))
            };
            fs::create_dir(&group).map_err(explain)?;
            groups.0.push(group.clone());
            let settings = [
                ("memory.max", limits.memory),
                ("memory.swap.max", 0),
                ("memory.limit_in_bytes", limits.memory),
                ("pids.max", limits.processes),
            ];
            let mut offered =
                settings.iter().filter(|(name, _)| group.join(name).exists()).peekable();
            offered.peek().ok_or_else(|| {
                explain(io::Error::other("it has neither the memory nor the pids controller"))
            })?;
            offered
                .try_for_each(|(name, value)| fs::write(group.join(name), value.to_string()))
                .map_err(explain)?;
        }
        Ok(groups)
    }

    /// A process joins by writing `0` to each.
    pub fn entrances(&self) -> io::Result<Vec<OwnedFd>> {
        self.0
            .iter()
            .map(|group| {
                File::options().write(true).open(group.join("cgroup.procs")).map(OwnedFd::from)
            })
            .collect()
    }

    /// The limit that the kernel has had to enforce.
    pub fn breach(&self) -> Option<Limit> {
        let counters = [
            ("memory.events", "oom_kill ", Limit::Memory),
            ("memory.oom_control", "oom_kill ", Limit::Memory),
            ("pids.events", "max ", Limit::Processes),
        ];
        let has_counted = |group: &PathBuf, file: &str, field: &str| {
            fs::read_to_string(group.join(file)).is_ok_and(|text| {
                text.lines().filter_map(|line| line.strip_prefix(field)).any(|count| count != "0")
            })
        };
        counters
            .into_iter()
            .find(|(file, field, _)| self.0.iter().any(|group| has_counted(group, file, field)))
            .map(|(.., limit)| limit)
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        self.0.iter().for_each(|group| drop(fs::remove_dir(group)));
    }
}
