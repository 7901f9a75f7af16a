//! What `sandbox.prepare` or a suite's `build` has written, apart from the tree view that it ran on.

use crate::built::Built;
use crate::mounts::Mounts;
use crate::tree_view::TreeView;
use gate_sandbox::Layer;
use gate_snapshot::{Cache, RelPath};
use serde::{Deserialize, Serialize};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

const INDEX: &str = "output.json";

pub(super) struct StepOutput {
    /// By the place of the stack that they go on top of.
    layers: Vec<(PathBuf, Vec<Layer>)>,
    /// In the workspace.
    pub written: Vec<RelPath>,
    _in_use: Option<Built>,
}

/// One run of a step.
pub(super) struct EarlierStep {
    pub tree_view: TreeView,
    /// The old build output that it went without.
    pub withheld: Vec<PathBuf>,
    pub output: Arc<StepOutput>,
}

/// A kept output has this, and a numbered folder of files for each entry of `removed`.
#[derive(Serialize, Deserialize)]
struct Index {
    written: Vec<RelPath>,
    /// The place of each stack, with the paths that the step removed from it.
    removed: Vec<(PathBuf, Vec<PathBuf>)>,
}

impl StepOutput {
    /// The layers that `after` has on top of those of `before`.
    pub fn between(before: &Mounts, after: Mounts) -> Self {
        let stacks = before.stacks.all().zip(after.stacks.all());
        let layers =
            stacks.map(|(old, new)| (new.at.clone(), new.layers[old.layers.len()..].to_vec()));
        Self { layers: layers.collect(), written: after.prepared, _in_use: None }
    }

    pub fn laid_over(&self, mut mounts: Mounts) -> Mounts {
        for stack in [&mut mounts.stacks.workspace].into_iter().chain(&mut mounts.stacks.packages) {
            for (_, layers) in self.layers.iter().filter(|(at, _)| *at == stack.at) {
                stack.layers.extend_from_slice(layers);
            }
        }
        Mounts { clean: None, prepared: self.written.clone(), ..mounts }
    }

    pub fn keep(&self, cache: &Cache, name: &str) -> io::Result<()> {
        let (draft, mut removed) = (cache.draft()?, Vec::new());
        for (number, (at, layers)) in self.layers.iter().enumerate() {
            let [Layer::Owned(_, upper)] = &layers[..] else {
                return Err(io::Error::other("a step's output is not one layer"));
            };
            let mut gone = Vec::new();
            link_files(upper, &draft.path().join(number.to_string()), &mut gone)?;
            removed.push((at.clone(), gone));
        }
        let index = Index { written: self.written.clone(), removed };
        fs::write(draft.path().join(INDEX), serde_json::to_vec(&index)?)?;
        cache.keep_build(draft, name)
    }

    pub fn find(cache: &Cache, name: &str) -> Option<Self> {
        let folder = cache.builds().join(name);
        let in_use = Built::open(&folder)?;
        let index: Index = serde_json::from_slice(&fs::read(folder.join(INDEX)).ok()?).ok()?;
        let layers = index.removed.into_iter().enumerate().map(|(number, (at, gone))| {
            (at, vec![Layer::Without(gone), Layer::Files(folder.join(number.to_string()))])
        });
        Some(Self { layers: layers.collect(), written: index.written, _in_use: Some(in_use) })
    }
}

/// Links what an overlay has written, and adds what it has removed to `gone`.
fn link_files(upper: &Path, copy: &Path, gone: &mut Vec<PathBuf>) -> io::Result<()> {
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        fs::create_dir_all(copy.join(&folder))?;
        for entry in fs::read_dir(upper.join(&folder))? {
            let entry = entry?;
            let (path, kind) = (folder.join(entry.file_name()), entry.file_type()?);
            if kind.is_dir() {
                // It has taken the place of the folder below it.
                if rustix::fs::lgetxattr(entry.path(), "user.overlay.opaque", &mut [0; 8]).is_ok() {
                    gone.push(path.clone());
                }
                folders.push(path);
            } else if kind.is_char_device() {
                gone.push(path);
            } else {
                fs::hard_link(entry.path(), copy.join(path))?;
            }
        }
    }
    Ok(())
}
