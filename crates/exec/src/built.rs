//! Bytecode and build output from the baseline's run, on which later runs build.
//!
//! No delivery's code had run when it was made, and later runs write to an overlay, so they can't add to it. Compilers
//! go by times and can miss a change, so whatever a delivery may have outdated is taken away first.

use crate::packages::{Installation, Written};
use crate::task_spec::TaskSpec;
use crate::toolchain::{BaselineBuild, Toolchains};
use crate::tree_view::Differences;
use gate_sandbox::{Layer, Stack, disk_usage};
use gate_snapshot::{Digest, RelPath, Tree};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

const WORKSPACE: &str = "workspace";

/// A folder with one layer for each place that the run wrote to.
pub struct Built {
    folder: PathBuf,
    /// A shared lock, which keeps the collector away.
    _in_use: File,
}

/// Collects the layers in a new folder.
pub(crate) struct Keeper<'a>(pub &'a Path);

impl Keeper<'_> {
    /// `is_whole` says that everything was built, and from the baseline's own files.
    pub fn workspace(
        &self,
        task_spec: &TaskSpec,
        toolchains: Toolchains,
        stack: &Stack,
        changed: &[RelPath],
        is_whole: bool,
    ) -> io::Result<()> {
        let written = written_to(stack)?;
        let build =
            BaselineBuild { baseline: &task_spec.baseline, written: &written, changed, is_whole };
        self.link(
            WORKSPACE,
            &written,
            toolchains.kept_builds().flat_map(|kept| (kept.reusable)(&build)),
        )
    }

    /// The layer is of no use for packages of any other content.
    pub fn packages(&self, stack: &Stack, installation: &Installation) -> io::Result<()> {
        let Some(reusable) = installation.packages.reusable else { return Ok(()) };
        let written = written_to(stack)?;
        self.link(&installation.content.hex(), &written, reusable(&installation.location, &written))
    }

    /// A tool's own cache, outside the workspace.
    pub fn cache(&self, stack: &Stack) -> io::Result<()> {
        let written = written_to(stack)?;
        self.link(&cache_name(&stack.at), &written, written.keys())
    }

    fn link<'a>(
        &self,
        name: &str,
        written: &Written,
        paths: impl IntoIterator<Item = &'a RelPath>,
    ) -> io::Result<()> {
        paths.into_iter().try_for_each(|path| {
            let link = self.0.join(name).join(path);
            link.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::hard_link(&written[path], link)
        })
    }
}

impl Built {
    /// `None` when it has been collected.
    pub fn open(folder: &Path) -> Option<Self> {
        let in_use = File::open(folder).ok()?;
        in_use.try_lock_shared().ok()?;
        // The collector removes first what was used longest ago.
        let _ = in_use.set_modified(std::time::SystemTime::now());
        folder.exists().then(|| Self { folder: folder.to_owned(), _in_use: in_use })
    }

    /// To be laid directly over the baseline's files.
    pub(crate) fn workspace(
        &self,
        toolchains: Toolchains,
        baseline: &dyn Tree,
        differences: &Differences<'_>,
    ) -> Vec<Layer> {
        let Some(folder) = self.layer(WORKSPACE) else { return Vec::new() };
        let outdated = toolchains
            .kept_builds()
            .flat_map(|kept| (kept.outdated)(&folder, baseline, differences))
            .collect();
        vec![Layer::Files(folder), Layer::Without(outdated)]
    }

    /// Parts of the workspace whose writes are best kept in memory, as far as `room` allows.
    pub(crate) fn in_memory(
        &self,
        toolchains: Toolchains,
        task_spec: &TaskSpec,
        differences: &Differences<'_>,
        room: u64,
    ) -> Vec<Stack> {
        let Some(layer) = self.layer(WORKSPACE) else { return Vec::new() };
        let folders: Vec<RelPath> = toolchains
            .kept_builds()
            .flat_map(|kept| (kept.in_memory)(&layer, &*task_spec.baseline, differences))
            .collect();
        if folders.iter().map(|folder| disk_usage(&layer.join(folder))).sum::<u64>() > room {
            return Vec::new();
        }
        let stack = |folder: &RelPath| Stack {
            at: task_spec.workspace.join(folder),
            layers: vec![Layer::Files(layer.join(folder))],
            keep_writes: false,
            is_large: false,
        };
        folders.iter().map(stack).collect()
    }

    pub fn packages(&self, content: Digest) -> Option<Layer> {
        self.layer(&content.hex()).map(Layer::Files)
    }

    pub fn cache(&self, at: &Path) -> Option<Layer> {
        self.layer(&cache_name(at)).map(Layer::Files)
    }

    fn layer(&self, name: &str) -> Option<PathBuf> {
        Some(self.folder.join(name)).filter(|folder| folder.is_dir())
    }
}

fn cache_name(at: &Path) -> String {
    format!("cache-{}", Digest::of(at.as_os_str().as_encoded_bytes()).hex())
}

fn written_to(stack: &Stack) -> io::Result<Written> {
    Ok(stack
        .own_files()?
        .into_iter()
        .filter_map(|(path, place)| Some((RelPath::new(path)?, place)))
        .collect())
}
