//! Which ignored files were built from which sources, as far as their names, places and content tell.

use crate::test_layer::{TEST_FOLDERS, is_named_for_tests, words_of};
use gate_snapshot::{Baseline, RelPath, Tree};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::os::unix::fs::PermissionsExt;

const C_SOURCES: &[&str] =
    &["c", "h", "cc", "cpp", "cxx", "hpp", "hh", "pyx", "pxd", "pxi", "f90", "f", "cu", "zig"];
const OTHER_COMPILED_SOURCES: &[&str] = &["rs", "go"];
const NATIVE_LIBRARIES: &[&str] = &["so", "node", "wasm", "a"];
const JVM_SOURCES: &[&str] = &["java", "kt", "scala", "groovy"];
const SCRIPT_SOURCES: &[&str] =
    &["js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx", "vue", "svelte", "coffee"];
const SCRIPTS: &[&str] = &["js", "mjs", "cjs"];
/// Code or data is generated from these.
const SCHEMAS: &[&str] = &[
    "proto", "graphql", "gql", "prisma", "thrift", "fbs", "capnp", "y", "l", "g4", "pegjs",
    "peggy", "jison", "po", "ui",
];
const MANIFESTS: &[&str] = &[
    "package.json",
    "pyproject.toml",
    "setup.py",
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
    "go.mod",
];
const OUTPUT_FOLDERS: &[&str] =
    &["lib", "esm", "cjs", "es", "umd", "out", "dist", "build", "bin", "compiled"];
const OUTSIDE_THE_PRODUCT: &[&str] =
    &["docs", "doc", "examples", "scripts", "tools", "benchmarks", "coverage", "vendor"];

/// The ignored files and folders that were built from one of `changed`, each with such a source.
pub(super) fn outputs_of<'a>(
    baseline: &Baseline,
    changed: &[&'a RelPath],
) -> BTreeMap<RelPath, &'a RelPath> {
    let sources: Vec<&RelPath> =
        changed.iter().copied().filter(|path| is_part_of_the_product(path)).collect();
    let mut outputs = BTreeMap::new();
    if sources.is_empty() {
        return outputs;
    }
    let mut origins = Origins { baseline, compiled_folders: HashMap::new(), own_names: None };
    for file in baseline
        .ignored()
        .paths()
        .filter(|path| is_part_of_the_product(path) || path.is_below_any(&[".libs"]))
    {
        let Some(kind) = origins.kind_of(file) else { continue };
        // A compiler that finds a part of its output takes the rest for done, so a folder of scripts goes whole.
        let output = if kind == Kind::Script { origins.ignored_folder(file) } else { None }
            .unwrap_or(file.clone());
        if outputs.contains_key(&output) {
            continue;
        }
        let package = origins.package_around(file);
        if let Some(source) = sources
            .iter()
            .find(|it| it.is_within(&package) && origins.is_built_from(file, kind, it))
        {
            outputs.insert(output, *source);
        }
    }
    outputs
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

pub(super) fn is_source(path: &RelPath) -> bool {
    let kinds = [C_SOURCES, OTHER_COMPILED_SOURCES, JVM_SOURCES, SCRIPT_SOURCES, SCHEMAS];
    kinds.iter().any(|endings| endings.contains(&path.extension())) && is_part_of_the_product(path)
}

pub(super) fn is_compiled_natively(path: &RelPath) -> bool {
    (C_SOURCES.contains(&path.extension()) || path.extension() == "rs")
        && is_part_of_the_product(path)
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    NativeLibrary,
    Object,
    Program,
    JvmCode,
    Script,
    Other,
}

struct Origins<'a> {
    baseline: &'a Baseline,
    compiled_folders: HashMap<RelPath, bool>,
    /// Those of the project's folders, and of its files without their endings.
    own_names: Option<HashSet<String>>,
}

pub(super) fn stem(path: &RelPath) -> String {
    path.as_path().file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

impl Origins<'_> {
    fn kind_of(&self, file: &RelPath) -> Option<Kind> {
        let is_executable = || {
            self.baseline
                .location(file)
                .metadata()
                .is_ok_and(|it| it.permissions().mode() & 0o100 != 0)
        };
        Some(match file.extension() {
            ending if NATIVE_LIBRARIES.contains(&ending) || file.name().contains(".so.") => {
                Kind::NativeLibrary
            }
            "class" | "jar" => Kind::JvmCode,
            ending if SCRIPTS.contains(&ending) => Kind::Script,
            "" | "out" if is_executable() => Kind::Program,
            "o" => Kind::Object,
            "log" | "d" | "map" | "pyc" => return None,
            _ => Kind::Other,
        })
    }

    fn is_built_from(&mut self, file: &RelPath, kind: Kind, source: &RelPath) -> bool {
        let ending = source.extension();
        let is_a_copy = file.name() == source.name()
            && self.baseline.ignored().get(file) == self.baseline.manifest().get(source);
        if is_a_copy || SCHEMAS.contains(&ending) && self.is_generated_from(file, source) {
            return true;
        }
        match kind {
            Kind::NativeLibrary => {
                C_SOURCES.contains(&ending) || OTHER_COMPILED_SOURCES.contains(&ending)
            }
            Kind::Object => {
                C_SOURCES.contains(&ending)
                    && (ending.starts_with('h') || stem(file).starts_with(&stem(source)))
            }
            // Projects in Go and Rust keep the tools that they download beside their own programs.
            Kind::Program => {
                C_SOURCES.contains(&ending)
                    || OTHER_COMPILED_SOURCES.contains(&ending) && self.is_own_name(&file.name())
            }
            Kind::JvmCode => {
                JVM_SOURCES.contains(&ending)
                    && file.is_below_any(&["target", "build", "out", "bin", "classes"])
            }
            Kind::Script
                if SCRIPT_SOURCES.contains(&ending)
                    || ending == "json" && source.is_below_any(&["src"]) =>
            {
                match self.ignored_folder(file) {
                    Some(folder) => self.holds_compiled_scripts(&folder),
                    None => stem(file) == stem(source) || self.is_a_bundle(file),
                }
            }
            Kind::Script | Kind::Other => false,
        }
    }

    fn is_generated_from(&self, file: &RelPath, schema: &RelPath) -> bool {
        let is_code = gate_snapshot::is_code(file) || file.extension() == "mo";
        is_code
            && (stem(file).starts_with(&stem(schema))
                || self.ignored_folder(file).is_some_and(|it| is_named_generated(&it)))
    }

    fn holds_compiled_scripts(&mut self, folder: &RelPath) -> bool {
        if let Some(known) = self.compiled_folders.get(folder) {
            return *known;
        }
        let baseline = self.baseline;
        let is_beside_the_source = folder.parent() == Some(self.package_around(folder));
        let mut scripts =
            baseline.ignored().below(folder).filter(|file| SCRIPTS.contains(&file.extension()));
        let holds = !is_named_generated(folder)
            && (OUTPUT_FOLDERS.contains(&&*folder.name())
                || scripts.any(|file| {
                    self.is_a_bundle(file) || is_beside_the_source && self.is_own_name(&stem(file))
                }));
        self.compiled_folders.insert(folder.clone(), holds);
        holds
    }

    /// Not so a script of local settings, which is ignored too.
    fn is_a_bundle(&self, file: &RelPath) -> bool {
        let has_map = RelPath::new(format!("{file}.map"))
            .is_some_and(|map| self.baseline.ignored().contains(&map));
        let manifest =
            self.baseline.text(&self.package_around(file).child("package.json")).ok().flatten();
        has_map
            || file.name().contains(".min.")
            || manifest.is_some_and(|text| text.contains(&format!("{}\"", file.name())))
    }

    fn is_own_name(&mut self, name: &str) -> bool {
        let baseline = self.baseline;
        let names = self.own_names.get_or_insert_with(|| {
            let paths = baseline.manifest().paths().filter(|path| gate_snapshot::is_code(path));
            let mut names: HashSet<String> = paths
                .flat_map(|path| [stem(path), stem(&path.parent().unwrap_or_default())])
                .collect();
            let go_module = baseline.text_or_empty(&RelPath::default().child("go.mod"));
            names.extend(
                go_module
                    .lines()
                    .next()
                    .and_then(|line| line.trim().rsplit(['/', ' ']).next())
                    .map(str::to_owned),
            );
            names
        });
        names.contains(name)
    }

    /// The outermost folder around `file` that holds nothing but ignored files.
    fn ignored_folder(&self, file: &RelPath) -> Option<RelPath> {
        file.folders()
            .take_while(|folder| !folder.is_root() && !self.baseline.manifest().has_folder(folder))
            .last()
    }

    fn package_around(&self, path: &RelPath) -> RelPath {
        let has_manifest = |folder: &RelPath| {
            MANIFESTS.iter().any(|name| self.baseline.manifest().contains(&folder.child(name)))
        };
        path.folders().find(has_manifest).unwrap_or_default()
    }
}

fn is_named_generated(folder: &RelPath) -> bool {
    words_of(&folder.name())
        .iter()
        .any(|word| matches!(word.as_str(), "gen" | "generated" | "codegen"))
}
