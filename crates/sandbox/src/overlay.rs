//! The overlays of one command. The gate mounts them itself, since bubblewrap can do so only from version 0.11.
//!
//! They are mounted in the command's scratch folder, in a mount namespace that only its bubblewrap is started in.
//! Bubblewrap then binds each to its place.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

const MEMORY: &str = "memory";
/// In memory too, so that one look at the sandbox's root tells how much a command keeps there.
const ROOT: &str = "memory/root";

/// What is done between fork and exec, where nothing may be allocated. Paths start at the scratch folder.
pub(crate) enum Step {
    Enter(CString),
    MakeFolder(CString),
    Mount { kind: &'static CStr, at: CString, options: CString },
}

pub(crate) struct Overlays {
    scratch: PathBuf,
    steps: Vec<Step>,
    count: usize,
}

pub(crate) struct Overlay {
    /// Where bubblewrap finds it.
    pub merged: PathBuf,
    /// Where its writes go.
    pub upper: PathBuf,
}

impl Overlays {
    pub fn new(scratch: &Path) -> io::Result<Self> {
        fs::create_dir(scratch.join(MEMORY))?;
        let steps = vec![
            Step::Enter(CString::new(scratch.as_os_str().as_bytes())?),
            Step::Mount { kind: c"tmpfs", at: CString::new(MEMORY)?, options: c"mode=755".into() },
            Step::MakeFolder(CString::new(ROOT)?),
        ];
        Ok(Self { scratch: scratch.to_owned(), steps, count: 0 })
    }

    /// The folder that is to be the sandbox's root.
    pub fn root(&self) -> PathBuf {
        self.scratch.join(ROOT)
    }

    /// `layers` has the lowest first. Writes that are not kept stay in memory.
    pub fn add(&mut self, layers: &[PathBuf], keep_writes: bool) -> io::Result<Overlay> {
        let number = self.count;
        self.count += 1;
        // The options have little room, and no sure way to quote a comma or a colon. So they name short links.
        let mut links = Vec::new();
        for (index, layer) in layers.iter().enumerate().rev() {
            let link = format!("{number}.{index}");
            symlink(std::path::absolute(layer)?, self.scratch.join(&link))?;
            links.push(link);
        }
        let merged = format!("{MEMORY}/merged-{number}");
        self.steps.push(Step::MakeFolder(CString::new(&*merged)?));
        let place = if keep_writes { "." } else { MEMORY };
        let [upper, work] = ["upper", "work"].map(|name| format!("{place}/{name}-{number}"));
        for folder in [&upper, &work] {
            if keep_writes {
                // Now, so that they don't count as what the command wrote.
                fs::create_dir(self.scratch.join(folder))?;
            } else {
                self.steps.push(Step::MakeFolder(CString::new(&**folder)?));
            }
        }
        let lower = links.join(":");
        let options = format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr");
        self.steps.push(Step::Mount {
            kind: c"overlay",
            at: CString::new(&*merged)?,
            options: CString::new(options)?,
        });
        let upper = self.scratch.join(upper).components().collect();
        Ok(Overlay { merged: self.scratch.join(merged), upper })
    }

    pub fn into_steps(mut self) -> Vec<Step> {
        self.steps.push(Step::Enter(c"/".into()));
        self.steps
    }
}
