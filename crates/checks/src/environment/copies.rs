//! Packages that an installer has copied from a folder of the project, as for a `file:` dependency.
//!
//! Such a copy may be older than the work, or edited apart from it. So commands are shown the project's files in it.

use super::Comparison;
use super::node_modules::{listing, package_folders};
use gate_snapshot::{Fingerprint, RelPath, Snapshot, Tree};
use serde_json::Value;
use std::collections::BTreeSet;

pub(crate) struct OwnCopy {
    /// The project's folder.
    pub source: RelPath,
    /// The package, relative to `node_modules`.
    pub package: RelPath,
    /// The files of `source`, in the baseline or in the delivery, that the copy has or had at dispatch.
    pub files: BTreeSet<RelPath>,
}

impl OwnCopy {
    /// Where the copy has, or would have, the project's `file`.
    pub fn place_of(&self, file: &RelPath) -> Option<RelPath> {
        moved(file, &self.source, &self.package)
    }

    /// Whether commands see a file of the project's in place of `path`.
    pub fn covers(&self, path: &RelPath) -> bool {
        moved(path, &self.package, &self.source).is_some_and(|file| self.files.contains(&file))
    }
}

fn moved(path: &RelPath, from: &RelPath, to: &RelPath) -> Option<RelPath> {
    to.resolve(path.as_path().strip_prefix(from).ok()?)
}

pub(super) fn find(modules: &Comparison<'_>, snapshot: Option<&Snapshot>) -> Vec<OwnCopy> {
    // The gate's own set-up runs again when the sources change.
    let Some(top) = modules.folder().parent().filter(|_| modules.standard.installed.is_none()) else {
        return Vec::new();
    };
    let is_own = |file: &RelPath| {
        modules.standard.baseline.manifest().contains(file) || snapshot.is_some_and(|it| it.manifest().contains(file))
    };
    let copy = |(package, origin): (RelPath, String)| {
        let source = top.resolve(origin).filter(|source| is_own(&source.child("package.json")))?;
        let copied = modules.before.into_iter().chain([modules.files()]).flat_map(|files| files.below(&package));
        let files = copied.filter_map(|path| moved(path, &package, &source)).filter(is_own).collect();
        modules.files().contains(&package.child("package.json")).then_some(OwnCopy { source, package, files })
    };
    let mut copies: Vec<OwnCopy> = origins(&modules.installation.now).into_iter().filter_map(copy).collect();
    copies.dedup_by(|later, earlier| later.package == earlier.package);
    copies
}

/// Packages, each with a path that its installer's record may say it came from, the likeliest first.
fn origins(modules: &Fingerprint) -> Vec<(RelPath, String)> {
    let yarn = serde_json::from_str(&modules.text(&RelPath::default().child(".yarn-integrity")).unwrap_or_default());
    let pnpm = package_folders(modules.manifest().below(&RelPath::default().child(".pnpm")))
        .flat_map(|package| pnpm_origins(&package).into_iter().map(move |origin| (package.clone(), origin)));
    npm_origins(&listing(modules)).chain(yarn_origins(&yarn.unwrap_or_default())).chain(pnpm).collect()
}

fn npm_origins(listing: &Value) -> impl Iterator<Item = (RelPath, String)> {
    listing["packages"].as_object().into_iter().flatten().filter_map(|(place, fields)| {
        let origin = fields["resolved"].as_str()?.strip_prefix("file:")?;
        Some((RelPath::new(place.strip_prefix("node_modules/")?)?, origin.to_owned()))
    })
}

/// The first pattern with a name is the one that is installed at the top.
fn yarn_origins(record: &Value) -> impl Iterator<Item = (RelPath, String)> {
    let direct = record["topLevelPatterns"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let all = record["lockfileEntries"].as_object().into_iter().flatten().map(|(pattern, _)| pattern.as_str());
    let mut seen = BTreeSet::new();
    direct.chain(all).filter_map(move |pattern| {
        let (name, wish) = pattern.split_at(pattern.match_indices('@').find(|(at, _)| *at > 0)?.0);
        let wish = seen.insert(name).then(|| &wish[1..])?;
        let origin = wish.strip_prefix("file:").or_else(|| wish.starts_with('.').then_some(wish))?;
        Some((RelPath::new(name)?, origin.to_owned()))
    })
}

/// The store's folder is named as `rates@file+libs+rates_peer@1.0.0`, and the path may have a `_` of its own.
fn pnpm_origins(package: &RelPath) -> Vec<String> {
    let name = package.as_path().iter().nth(1).unwrap_or_default().to_string_lossy();
    let path = name.strip_prefix("file+").or_else(|| Some(name.split_once("@file+")?.1));
    let Some(path) = path.map(|path| path.replace('+', "/")) else { return Vec::new() };
    let ends = path.rmatch_indices('_').map(|(end, _)| end);
    [path.len()].into_iter().chain(ends).map(|end| path[..end].to_owned()).collect()
}
