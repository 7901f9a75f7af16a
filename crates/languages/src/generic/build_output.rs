//! What C and its like are compiled to, and what is generated from schemas.

use gate_ecosystem::{BuildOutput, IgnoredFile, IgnoredFiles, is_named_generated, stem};
use gate_snapshot::RelPath;

const C_SOURCES: &[&str] =
    &["c", "h", "cc", "cpp", "cxx", "hpp", "hh", "pyx", "pxd", "pxi", "f90", "f", "cu", "zig"];
/// Code or data is generated from these.
const SCHEMAS: &[&str] = &[
    "proto", "graphql", "gql", "prisma", "thrift", "fbs", "capnp", "y", "l", "g4", "pegjs",
    "peggy", "jison", "po", "ui",
];

pub(super) const COMPILED: BuildOutput = BuildOutput {
    sources: C_SOURCES,
    native_sources: C_SOURCES,
    native_libraries: &["so", "wasm", "a"],
    by_products: &["log", "d"],
    is_built_from: |_, file, source| is_compiled_from(file, source),
    ..BuildOutput::NONE
};

pub(super) const GENERATED: BuildOutput =
    BuildOutput { sources: SCHEMAS, is_built_from: is_generated_from, ..BuildOutput::NONE };

fn is_compiled_from(file: &IgnoredFile<'_>, source: &RelPath) -> bool {
    let ending = source.extension();
    let is_its_object = || {
        file.path.extension() == "o"
            && (ending.starts_with('h') || stem(file.path).starts_with(&stem(source)))
    };
    C_SOURCES.contains(&ending) && (file.is_native_library || file.is_program || is_its_object())
}

fn is_generated_from(ignored: &IgnoredFiles<'_>, file: &IgnoredFile<'_>, schema: &RelPath) -> bool {
    SCHEMAS.contains(&schema.extension())
        && (ignored.known_files.is_code(file.path) || file.path.extension() == "mo")
        && (stem(file.path).starts_with(&stem(schema))
            || ignored.ignored_folder(file.path).is_some_and(|it| is_named_generated(&it)))
}
