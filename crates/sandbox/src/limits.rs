//! Samples what a command and its children use. A cgroup, where there is one, holds the line between samples.

use crate::Scratch;
use serde::{Deserialize, Serialize};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Free space that is kept for the gate's own records.
pub const RESERVED_DISK: u64 = 32 << 20;
/// Walking a command's files may take no more than this share of the time.
const WALK_SHARE: u32 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Limit {
    Memory,
    Processes,
    Output,
    Disk,
}

/// For one command and its children. Sizes are in bytes, and a thread counts as a process.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub memory: u64,
    pub processes: u64,
    pub output: u64,
    pub disk: u64,
}

impl Default for Limits {
    fn default() -> Self {
        let machine = rustix::system::sysinfo();
        Self {
            memory: machine.totalram * u64::from(machine.mem_unit) / 2,
            processes: 2048,
            output: 256 << 20,
            disk: 16 << 30,
        }
    }
}

pub(crate) enum Breach {
    Over(Limit),
    /// The disk is full, and mostly of other things than this command's files.
    DiskFull,
}

pub(crate) struct Meter {
    pub limits: Limits,
    scratch: PathBuf,
    /// The scratch folder, and any other that is the command's own.
    folders: Vec<PathBuf>,
    /// What the gate itself put into the scratch folder.
    prepared: u64,
    /// The places in the sandbox whose files are kept in memory.
    in_memory: Vec<PathBuf>,
    written: u64,
    next_walk: Instant,
}

impl Meter {
    pub fn new(limits: Limits, scratch: &Scratch, in_memory: Vec<PathBuf>) -> Self {
        let folders = scratch.folders();
        Self {
            limits,
            scratch: scratch.path().to_owned(),
            prepared: folders.iter().map(|folder| disk_usage(folder)).sum(),
            folders,
            in_memory,
            written: 0,
            next_walk: Instant::now(),
        }
    }

    /// `root` is the first process, from which all the others descend.
    pub fn sample(&mut self, root: i32) -> Option<Breach> {
        let (processes, threads) = descendants(root, self.limits.processes);
        if threads > self.limits.processes {
            return Some(Breach::Over(Limit::Processes));
        }
        // Until the sandbox has changed its root, that path still leads to the host's files.
        let view = PathBuf::from(format!("/proc/{root}/root"));
        let places = self
            .in_memory
            .iter()
            .filter(|_| processes.len() > 1)
            .map(|place| view.join(place.strip_prefix("/").unwrap_or(place)));
        let files: u64 = places
            .filter_map(|place| rustix::fs::statvfs(&place).ok())
            .map(|fs| (fs.f_blocks - fs.f_bfree) * fs.f_frsize)
            .sum();
        let total = |file: &str, field: &str| {
            files
                + processes
                    .iter()
                    .filter_map(|pid| bytes(&format!("/proc/{pid}/{file}"), field))
                    .sum::<u64>()
        };
        // The cheap figure counts a page once for each fork that shares it, so the exact one has the last word.
        if total("status", "RssAnon:") > self.limits.memory
            && total("smaps_rollup", "Pss_Anon:") > self.limits.memory
        {
            return Some(Breach::Over(Limit::Memory));
        }
        self.sample_disk(files, false)
    }

    pub fn sample_disk(&mut self, in_memory: u64, is_last: bool) -> Option<Breach> {
        let (is_full, started) = (free_disk(&self.scratch) < RESERVED_DISK, Instant::now());
        if is_full || is_last || started >= self.next_walk {
            let used: u64 = self.folders.iter().map(|folder| disk_usage(folder)).sum();
            self.written = used.saturating_sub(self.prepared);
            self.next_walk = started + (started.elapsed() * WALK_SHARE).min(Duration::from_secs(5));
        }
        let filled_it = || {
            rustix::fs::statvfs(&self.scratch)
                .is_ok_and(|fs| self.written > fs.f_blocks * fs.f_frsize / 2)
        };
        if self.written + in_memory >= self.limits.disk || is_full && filled_it() {
            return Some(Breach::Over(Limit::Disk));
        }
        is_full.then_some(Breach::DiskFull)
    }
}

pub fn free_disk(folder: &Path) -> u64 {
    rustix::fs::statvfs(folder).map_or(u64::MAX, |fs| fs.f_bavail * fs.f_frsize)
}

/// The bytes that the files below `root` take. Those with several links count in part.
pub fn disk_usage(root: &Path) -> u64 {
    let (mut total, mut folders) = (0, vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(metadata) = entry.metadata() else { continue };
            total += metadata.blocks() * 512
                / if metadata.is_dir() { 1 } else { metadata.nlink().max(1) };
            folders.extend(metadata.is_dir().then(|| entry.path()));
        }
    }
    total
}

/// `root` and its descendants, and how many threads they have. It stops once that is more than `enough`.
fn descendants(root: i32, enough: u64) -> (Vec<i32>, u64) {
    let (mut processes, mut threads, mut next) = (vec![root], 0, 0);
    while let Some(pid) = processes.get(next).copied().filter(|_| threads <= enough) {
        for thread in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
            let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            processes
                .extend(children.split_whitespace().filter_map(|child| child.parse::<i32>().ok()));
            threads += 1;
        }
        next += 1;
    }
    (processes, threads)
}

fn bytes(file: &str, field: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    let kibibytes =
        text.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? * 1024)
}
