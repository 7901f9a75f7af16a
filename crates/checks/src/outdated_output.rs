//! Finds the ignored build output whose sources the work has changed.

use gate_ecosystem::{
    BuildOutput, IgnoredFiles, Languages, OUTPUT_FOLDERS, TEST_FOLDERS, is_named_for_tests, stem,
};
use gate_exec::{OldBuild, OldOutput, TaskSpec};
use gate_snapshot::{Baseline, RelPath, Snapshot, Tree};
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const OUTSIDE_THE_PRODUCT: &[&str] =
    &["docs", "doc", "examples", "scripts", "tools", "benchmarks", "coverage", "vendor"];

pub(crate) fn find(task_spec: &TaskSpec, languages: &Languages, snapshot: &Snapshot) -> OldBuild {
    let changed: Vec<&RelPath> = snapshot.changes().keys().collect();
    let outputs = outputs_of(&task_spec.baseline, languages, &changed).into_iter();
    let changed_stems: BTreeSet<String> = changed.iter().map(|path| stem(path)).collect();
    let changed_at = |path: &RelPath| change_time(&task_spec.checkout().join(path));
    let last_edit = last_edit(task_spec, languages, snapshot);
    let output = |(path, source): (RelPath, &RelPath)| {
        let is_new = |file: &&RelPath| last_edit.is_some() && changed_at(file) > last_edit;
        let code = task_spec.baseline.ignored().below(&path).filter(|file| languages.is_code(file));
        // An incremental build writes only what has changed, and a bundler writes files of other names.
        let (namesakes, others): (Vec<_>, Vec<_>) =
            code.partition(|file| changed_stems.contains(&stem(file)));
        let is_of_the_work = match (&namesakes[..], &others[..]) {
            ([], []) => is_new(&&path),
            ([], others) => others.iter().any(is_new),
            (namesakes, _) => namesakes.iter().all(is_new),
        };
        OldOutput { is_of_the_work, source: source.clone(), path }
    };
    let outputs: Vec<OldOutput> = outputs.map(output).collect();
    if outputs.is_empty() {
        return OldBuild::default();
    }
    let is_a_record = |path: &&RelPath| {
        languages.all(|it| it.build_output).any(|build| build.records.contains(&path.extension()))
    };
    OldBuild {
        outputs,
        records: task_spec.baseline.ignored().paths().filter(is_a_record).cloned().collect(),
    }
}

pub(crate) fn change_time(path: &Path) -> Option<(i64, i64)> {
    path.metadata().map(|found| (found.ctime(), found.ctime_nsec())).ok()
}

/// Output that is newer was built from the work. `None` for a task, whose ignored files are frozen before the work.
pub(crate) fn last_edit(
    task_spec: &TaskSpec,
    languages: &Languages,
    snapshot: &Snapshot,
) -> Option<(i64, i64)> {
    let sources = snapshot.changes().keys().filter(|path| {
        task_spec.has_committed_baseline && is_among(languages, path, |build| build.sources)
    });
    sources.filter_map(|path| change_time(&task_spec.checkout().join(path))).max()
}

/// The ignored files and folders that were built from one of `changed`, each with such a source.
fn outputs_of<'a>(
    baseline: &Baseline,
    languages: &Languages,
    changed: &[&'a RelPath],
) -> BTreeMap<RelPath, &'a RelPath> {
    let sources: Vec<&RelPath> =
        changed.iter().copied().filter(|path| is_part_of_the_product(path)).collect();
    let mut outputs = BTreeMap::new();
    if sources.is_empty() {
        return outputs;
    }
    let builds: Vec<&BuildOutput> = languages.all(|it| it.build_output).collect();
    let ignored = IgnoredFiles::new(baseline, languages.known_files(), builds.clone());
    for path in baseline
        .ignored()
        .paths()
        .filter(|path| is_part_of_the_product(path) || path.is_below_any(&[".libs"]))
    {
        let Some(file) = ignored.file(path) else { continue };
        let goes_by_folder =
            builds.iter().any(|build| build.withheld_by_folder.contains(&path.extension()));
        let output = if goes_by_folder { ignored.ignored_folder(path) } else { None }
            .unwrap_or(path.clone());
        if outputs.contains_key(&output) {
            continue;
        }
        let is_built_from = |source: &RelPath| {
            let is_a_copy = path.name() == source.name()
                && baseline.ignored().get(path) == baseline.manifest().get(source);
            is_a_copy || builds.iter().any(|build| (build.is_built_from)(&ignored, &file, source))
        };
        let package = ignored.package_around(path);
        if let Some(source) =
            sources.iter().find(|source| source.is_within(&package) && is_built_from(source))
        {
            outputs.insert(output, *source);
        }
    }
    outputs
}

/// Whether a build of the product has `path` among the sources with these `endings`.
pub(crate) fn is_among(
    languages: &Languages,
    path: &RelPath,
    endings: fn(&BuildOutput) -> &[&str],
) -> bool {
    languages.all(|it| it.build_output).any(|build| endings(build).contains(&path.extension()))
        && is_part_of_the_product(path)
}

fn is_part_of_the_product(path: &RelPath) -> bool {
    let is_hidden = path.as_path().iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
    // Inside the source, `tools` and `app.config.js` are names like any other.
    let names = path.as_path().iter().filter_map(|name| name.to_str());
    let mut outer_names = names.take_while(|name| *name != "src" && !OUTPUT_FOLDERS.contains(name));
    let is_apart = outer_names.any(|name| {
        OUTSIDE_THE_PRODUCT.contains(&name) || name.contains(".config.") || is_named_for_tests(name)
    });
    let is_a_test = path.is_below_any(TEST_FOLDERS)
        || [".test.", ".spec.", "_test."].iter().any(|mark| path.name().contains(mark));
    !is_hidden && !is_apart && !is_a_test
}
