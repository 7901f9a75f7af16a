//! Cargo's `target` folder. What it built of other people's packages always holds. What it built of the project's own
//! is trusted only to follow an edit of Rust source, since macros read files that cargo doesn't watch. So do build
//! scripts, which also leave old output in place, and the project's own therefore always run again.

use crate::shared::folders::names_in;
use gate_exec::{BaselineBuild, Differences, KeptBuilds};
use gate_snapshot::{RelPath, Tree};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The folders of a profile that are kept. The programs beside them and in `examples` could outlive their source.
const KEPT: &[&str] = &[".fingerprint", "build", "deps", "incremental"];
/// Those with a folder for each package. Without it, cargo builds the package again.
const BY_PACKAGE: &[&str] = &[".fingerprint", "build"];
const COMPILER_FACTS: &str = ".rustc_info.json";

pub(super) const KEPT_BUILDS: KeptBuilds =
    KeptBuilds { programs: &["cargo"], reusable, outdated, in_memory: incremental };

fn reusable<'a>(build: &BaselineBuild<'a>) -> Vec<&'a RelPath> {
    let BaselineBuild { baseline, written, changed, is_whole } = *build;
    let targets = targets(baseline)
        .into_iter()
        .filter(|target| written.contains_key(&target.child(COMPILER_FACTS)));
    let targets: Vec<RelPath> = targets.collect();
    if targets.is_empty() {
        return Vec::new();
    }
    let is_in_a_target = |path: &RelPath| targets.iter().any(|target| path.is_within(target));
    // What a macro wrote beside the source is thrown away, so it must run again.
    let keeps_own =
        is_whole && changed.iter().all(|path| is_in_a_target(path) || path.name() == "Cargo.lock");
    let own = own_packages(baseline);
    // The folder in which a build script has run holds what it printed.
    let outputs = written.keys().filter(|path| path.name() == "output").filter_map(RelPath::parent);
    let script_runs: BTreeSet<String> = outputs.map(|unit| unit.name().into_owned()).collect();
    let is_kept = |path: &&RelPath| {
        let Some(inside) =
            targets.iter().find_map(|target| path.as_path().strip_prefix(target).ok())
        else {
            return false;
        };
        let parts: Vec<&str> = inside.iter().filter_map(|part| part.to_str()).collect();
        match parts[..] {
            [COMPILER_FACTS | "CACHEDIR.TAG"] => true,
            ["tmp", ..] => false,
            // With `--target`, the profiles are one folder deeper.
            [_, kind, unit, ..] | [_, _, kind, unit, ..] if KEPT.contains(&kind) => {
                !BY_PACKAGE.contains(&kind)
                    || !is_unit_of(&own, unit)
                    || keeps_own && !script_runs.contains(unit)
            }
            _ => false,
        }
    };
    written.keys().filter(is_kept).collect()
}

fn outdated(layer: &Path, baseline: &dyn Tree, differences: &Differences<'_>) -> Vec<PathBuf> {
    let modified = |file: &Path| file.metadata().and_then(|found| found.modified()).ok();
    let is_noticed = |path: &&RelPath| {
        let is_vendored = path
            .folders()
            .any(|folder| baseline.manifest().contains(&folder.child(".cargo-checksum.json")));
        // Work can be submitted before the baseline is built, and then looks older than the build.
        let is_newer =
            differences.edited.get(path).is_some_and(|copy| modified(copy) > modified(layer));
        path.extension() == "rs" && !is_vendored && is_newer
    };
    if differences.all.iter().all(is_noticed) {
        return Vec::new();
    }
    let below = |folder: PathBuf| names_in(&layer.join(&folder)).map(move |name| folder.join(name));
    let profiles =
        targets(baseline).into_iter().flat_map(|target| below(target.as_path().to_owned()));
    let profiles = profiles.flat_map(|profile| below(profile.clone()).chain([profile]));
    let mut units: Vec<PathBuf> = profiles
        .flat_map(|profile| BY_PACKAGE.iter().flat_map(move |kind| below(profile.join(kind))))
        .collect();
    let own = if units.is_empty() { BTreeSet::new() } else { own_packages(baseline) };
    units.retain(|unit| is_unit_of(&own, &unit.file_name().unwrap_or_default().to_string_lossy()));
    units
}

/// The folders of the compiler's incremental cache, in packages that are still there. The compiler links to each
/// file of it, for which an overlay on disk copies and syncs that file.
fn incremental(layer: &Path, baseline: &dyn Tree, differences: &Differences<'_>) -> Vec<RelPath> {
    let is_there = |target: &RelPath| {
        let manifest = target.parent().unwrap_or_default().child("Cargo.toml");
        !differences.all.contains(&manifest) || differences.edited.contains_key(&manifest)
    };
    let profiles =
        |target: RelPath| names_in(&layer.join(&target)).map(move |profile| target.child(profile));
    let folders = targets(baseline)
        .into_iter()
        .filter(is_there)
        .flat_map(profiles)
        .map(|profile| profile.child("incremental"));
    folders.filter(|folder| layer.join(folder).is_dir()).collect()
}

fn manifests(baseline: &dyn Tree) -> impl Iterator<Item = &RelPath> {
    baseline.manifest().paths().filter(|path| path.as_bytes().ends_with(b"Cargo.toml"))
}

fn targets(baseline: &dyn Tree) -> BTreeSet<RelPath> {
    let targets =
        manifests(baseline).filter_map(|manifest| Some(manifest.parent()?.child("target")));
    targets.filter(|target| !baseline.manifest().has_folder(target)).collect()
}

fn own_packages(baseline: &dyn Tree) -> BTreeSet<String> {
    let name = |manifest| {
        let manifest: toml::Table = baseline.text(manifest).ok()??.parse().ok()?;
        Some(manifest.get("package")?.get("name")?.as_str()?.to_owned())
    };
    manifests(baseline).filter_map(name).collect()
}

/// A unit's folder is called after its package and a hash.
fn is_unit_of(packages: &BTreeSet<String>, unit: &str) -> bool {
    unit.rsplit_once('-').is_some_and(|(package, _)| packages.contains(package))
}
