//! A tree as a list, without its files' content: what is sent to another machine first.

use crate::error::IoContext;
use crate::live_folder::{Root, read_entry};
use crate::scan::{Found, scan};
use crate::stat_cache::StatCache;
use crate::storage::{read_record, write_record};
use crate::tree::BaselineIndex;
use crate::{
    Baseline, Delta, DependencyFolder, Entry, KnownFiles, Manifest, RelPath, SnapshotError, Tree,
    TreeId, TreeLimits,
};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::time::SystemTime;

const SECRET_WORDS: &[&str] = &["secret", "credential", "password", "local", "env."];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outline {
    pub manifest: Manifest,
    pub ignored: Manifest,
}

pub struct Described {
    /// It has only those ignored files that may travel.
    pub outline: Outline,
    /// The other ignored files.
    pub staying: Vec<RelPath>,
    pub dependencies: Vec<DependencyFolder>,
}

impl Outline {
    pub fn of(baseline: &Baseline) -> Self {
        Self { manifest: baseline.manifest().clone(), ignored: baseline.ignored().clone() }
    }

    pub fn id(&self) -> TreeId {
        BaselineIndex { manifest: self.manifest.clone(), ignored: self.ignored.clone() }.id()
    }

    pub fn entries(&self) -> impl Iterator<Item = &(RelPath, Entry)> {
        self.manifest.entries().iter().chain(self.ignored.entries())
    }

    pub fn delta_to(&self, newer: &Self) -> Delta {
        let changes = |old: &Manifest, new: &Manifest| {
            old.diff(new).into_keys().map(|path| (path.clone(), new.get(&path).cloned())).collect()
        };
        Delta {
            written: changes(&self.manifest, &newer.manifest),
            ignored: changes(&self.ignored, &newer.ignored),
            left_out: BTreeSet::new(),
        }
    }

    pub fn with(&self, delta: &Delta) -> Self {
        Self {
            manifest: self.manifest.with(delta.written.clone()),
            ignored: self.ignored.with(delta.ignored.clone()),
        }
    }

    /// Leaves out the ignored files that may not travel. Returns those.
    pub fn keep_home(&mut self, known_files: &KnownFiles) -> Vec<RelPath> {
        let (going, staying) = self
            .ignored
            .entries()
            .iter()
            .cloned()
            .partition::<Vec<_>, _>(|(path, _)| may_travel(path, &self.manifest, known_files));
        self.ignored = going.into_iter().collect();
        staying.into_iter().map(|(path, _)| path).collect()
    }
}

/// Of ignored files, which may be anyone's secrets, only generated code and lock files travel.
fn may_travel(ignored: &RelPath, manifest: &Manifest, known_files: &KnownFiles) -> bool {
    let name = ignored.name();
    let is_secret = SECRET_WORDS.iter().any(|word| name.to_lowercase().contains(word));
    (known_files.is_code(ignored) && !is_secret || known_files.is_lock_file(&name))
        && ignored.parent().is_some_and(|folder| folder.is_root() || manifest.has_folder(&folder))
}

impl crate::TreeStore {
    /// `baseline`, less the ignored files that may not go to another machine.
    pub fn for_travel(
        &self,
        baseline: &Baseline,
    ) -> Result<std::sync::Arc<Baseline>, SnapshotError> {
        let mut outline = Outline::of(baseline);
        outline.keep_home(self.known_files);
        self.publish(
            self.staging()?.0,
            BaselineIndex { manifest: outline.manifest, ignored: outline.ignored },
            Some(baseline),
        )
    }
}

/// Lists `workspace` as a freeze would, and copies nothing. With `cache_file`, an untouched file is read only the first time.
pub fn describe(
    workspace: &Path,
    baseline: Option<&Manifest>,
    limits: TreeLimits,
    known_files: &KnownFiles,
    cache_file: Option<&Path>,
) -> Result<Described, SnapshotError> {
    let (started, listing) = (SystemTime::now(), scan(workspace, baseline, limits, known_files)?);
    let known: StatCache =
        cache_file.and_then(|cache_file| read_record(cache_file).ok()).unwrap_or_default();
    let root = Root { path: workspace, handle: File::open(workspace).doing("open", workspace)? };
    let entry_of = |found: &Found| match known.lookup(&found.path, found.stat) {
        Some(entry) => Ok(Some((found.path.clone(), entry.clone()))),
        None => crate::error::unless_gone(read_entry(&root, &found.path))
            .map(|entry| entry.map(|entry| (found.path.clone(), entry)))
            .doing("read", &workspace.join(&found.path)),
    };
    let delivered: Vec<_> = listing
        .delivered
        .par_iter()
        .filter_map(|found| entry_of(found).transpose())
        .collect::<Result<_, _>>()?;
    let manifest: Manifest = delivered.into_iter().collect();
    let (going, staying): (Vec<&Found>, Vec<&Found>) =
        listing.ignored.iter().partition(|found| may_travel(&found.path, &manifest, known_files));
    let ignored: Vec<_> =
        going.par_iter().filter_map(|found| entry_of(found).ok().flatten()).collect();
    let outline = Outline { manifest, ignored: ignored.into_iter().collect() };

    let settled =
        listing.delivered.iter().chain(going).filter(|found| found.stat.settled_before(started));
    if let Some((cache_file, folder)) = cache_file
        .zip(cache_file.and_then(Path::parent))
        .filter(|_| settled.clone().any(|found| known.lookup(&found.path, found.stat).is_none()))
    {
        let entry =
            |path: &RelPath| outline.manifest.get(path).or(outline.ignored.get(path)).cloned();
        let files = settled
            .filter_map(|found| Some((found.path.clone(), (found.stat, entry(&found.path)?))));
        // Without it, the next time is only slower.
        let _ = write_record(
            folder,
            cache_file,
            &StatCache { latest_baseline: None, files: files.collect() },
        );
    }
    Ok(Described {
        outline,
        staying: staying.into_iter().map(|found| found.path.clone()).collect(),
        dependencies: listing.dependencies,
    })
}

/// The dependency folders of `workspace`.
pub fn dependency_folders(
    workspace: &Path,
    known_files: &KnownFiles,
) -> Result<Vec<DependencyFolder>, SnapshotError> {
    Ok(scan(workspace, None, TreeLimits::default(), known_files)?.dependencies)
}

/// The files that git tracks in `workspace`, that are there, and that `manifest` lacks.
pub fn tracked_beyond(
    workspace: &Path,
    manifest: &Manifest,
) -> Result<Vec<RelPath>, SnapshotError> {
    let is_file =
        |path: &RelPath| workspace.join(path).symlink_metadata().is_ok_and(|found| !found.is_dir());
    Ok(crate::git::tracked_paths(workspace)?
        .into_iter()
        .filter(|path| !manifest.contains(path) && is_file(path))
        .collect())
}
