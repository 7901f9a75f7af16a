//! Which ignored scripts were compiled or bundled from which sources.

use super::manifest::MANIFEST;
use gate_ecosystem::{
    BuildOutput, IgnoredFile, IgnoredFiles, OUTPUT_FOLDERS, is_named_generated, stem,
};
use gate_snapshot::{RelPath, Tree};

const SCRIPT_SOURCES: &[&str] =
    &["js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx", "vue", "svelte", "coffee"];
const SCRIPTS: &[&str] = &["js", "mjs", "cjs"];

pub(super) const BUILD_OUTPUT: BuildOutput = BuildOutput {
    sources: SCRIPT_SOURCES,
    native_libraries: &["node"],
    by_products: &["map"],
    withheld_by_folder: SCRIPTS,
    records: &["tsbuildinfo"],
    manifests: &[MANIFEST],
    is_built_from,
    is_native_module: |path| path.extension() == "node",
    ..BuildOutput::NONE
};

fn is_built_from(ignored: &IgnoredFiles<'_>, file: &IgnoredFile<'_>, source: &RelPath) -> bool {
    let ending = source.extension();
    let is_source =
        SCRIPT_SOURCES.contains(&ending) || ending == "json" && source.is_below_any(&["src"]);
    if !is_source || !SCRIPTS.contains(&file.path.extension()) {
        return false;
    }
    match ignored.ignored_folder(file.path) {
        Some(folder) => ignored.holds_output(&folder, || holds_compiled_scripts(ignored, &folder)),
        None => stem(file.path) == stem(source) || is_a_bundle(ignored, file.path),
    }
}

fn holds_compiled_scripts(ignored: &IgnoredFiles<'_>, folder: &RelPath) -> bool {
    let is_beside_the_source = folder.parent() == Some(ignored.package_around(folder));
    let is_compiled = |file: &RelPath| {
        is_a_bundle(ignored, file) || is_beside_the_source && ignored.is_own_name(&stem(file))
    };
    let mut scripts =
        ignored.baseline.ignored().below(folder).filter(|file| SCRIPTS.contains(&file.extension()));
    !is_named_generated(folder)
        && (OUTPUT_FOLDERS.contains(&&*folder.name()) || scripts.any(is_compiled))
}

/// Not so a script of local settings, which is ignored too.
fn is_a_bundle(ignored: &IgnoredFiles<'_>, file: &RelPath) -> bool {
    let has_map = RelPath::new(format!("{file}.map"))
        .is_some_and(|map| ignored.baseline.ignored().contains(&map));
    let manifest = ignored.baseline.text_or_empty(&ignored.package_around(file).child(MANIFEST));
    has_map || file.name().contains(".min.") || manifest.contains(&format!("{}\"", file.name()))
}
