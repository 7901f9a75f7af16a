//! Which scripts of which `package.json` a command runs.

use super::Invocation;
use gate_snapshot::{RelPath, Tree};
use regex::Regex;
use serde_json::Value;

const PACKAGE_MANAGERS: &[&str] = &["npm", "pnpm", "yarn", "bun"];
/// Programs that run several scripts of one package.
const SEQUENCERS: &[&str] = &["run-s", "run-p", "npm-run-all", "concurrently"];
/// Programs and arguments that run a script in other packages of a workspace.
const ACROSS_PACKAGES: &[&str] = &[
    "turbo",
    "nx",
    "lerna",
    "-r",
    "--recursive",
    "-w",
    "-ws",
    "--workspace",
    "--workspaces",
    "workspace",
    "workspaces",
    "--filter",
    "-F",
];
const FOLDER_OPTIONS: &[&str] = &["--prefix", "--dir", "-C", "--cwd"];

pub(super) struct PackageScript {
    pub manifest: RelPath,
    pub name: String,
    /// Empty for a `pre` or `post` script that would run if it existed.
    pub line: String,
}

pub(super) fn read_manifest(tree: &dyn Tree, manifest: &RelPath) -> Value {
    serde_json::from_str(&tree.text_or_empty(manifest)).unwrap_or_default()
}

pub(super) fn run_by(invocation: &Invocation, tree: &dyn Tree) -> Vec<PackageScript> {
    let name = invocation.name();
    let words = invocation.arguments.iter().take_while(|word| *word != "--");
    let words: Vec<&str> = words.flat_map(|word| word.split(['=', ','])).chain([name]).collect();
    let is_across_packages = words.iter().any(|word| ACROSS_PACKAGES.contains(word));
    let runs_scripts = PACKAGE_MANAGERS.contains(&name)
        || SEQUENCERS.contains(&name)
        || ACROSS_PACKAGES.contains(&name)
        || name == "node" && invocation.has("--run");
    if !runs_scripts {
        return Vec::new();
    }
    let manifests: Vec<RelPath> = if is_across_packages {
        tree.manifest().paths().filter(|path| path.name() == "package.json").cloned().collect()
    } else {
        nearest_manifest(invocation, tree).into_iter().collect()
    };
    let selectors: Vec<Regex> =
        words[..words.len() - 1].iter().filter_map(|word| selector(word)).collect();
    let mut found = Vec::new();
    for manifest in manifests {
        let scripts = read_manifest(tree, &manifest)["scripts"].take();
        let names = scripts.as_object().into_iter().flat_map(|scripts| scripts.keys());
        for name in names.filter(|name| selectors.iter().any(|selector| selector.is_match(name))) {
            for name in [format!("pre{name}"), name.clone(), format!("post{name}")] {
                let line = scripts[&name].as_str().unwrap_or_default().to_owned();
                found.push(PackageScript { manifest: manifest.clone(), name, line });
            }
        }
    }
    found
}

/// The program of a package that a package manager is asked to run, as in `pnpm exec jest` or `yarn jest`.
pub(super) fn program_run_by(invocation: &Invocation) -> Option<Invocation> {
    if !PACKAGE_MANAGERS.contains(&invocation.name()) {
        return None;
    }
    let comes_before = |word: &&String| {
        word.starts_with('-') || ["exec", "dlx", "x", "run"].contains(&word.as_str())
    };
    let mut words = invocation.arguments.iter().skip_while(comes_before).cloned();
    Some(Invocation { program: words.next()?, arguments: words.collect(), ..invocation.clone() })
}

fn nearest_manifest(invocation: &Invocation, tree: &dyn Tree) -> Option<RelPath> {
    let folder =
        RelPath::new(invocation.folder.join(invocation.value_of(FOLDER_OPTIONS).unwrap_or(".")))?;
    let mut candidates = [folder.clone()]
        .into_iter()
        .chain(folder.folders())
        .map(|folder| folder.child("package.json"));
    candidates.find(|manifest| tree.manifest().contains(manifest))
}

/// The names that a word stands for: itself, a glob such as `lint:*`, or pnpm's `/^lint:/`.
fn selector(word: &str) -> Option<Regex> {
    if let Some(expression) = word.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')) {
        return Regex::new(expression).ok();
    }
    let word = match word.split_once(':') {
        Some((manager, script)) if PACKAGE_MANAGERS.contains(&manager) => script,
        _ if word == "t" => "test",
        // As in `concurrently "npm run lint"` and `run-s "lint -- --fix"`.
        _ => word.split(" -").next()?.rsplit(' ').next()?,
    };
    Regex::new(&format!("^{}$", regex::escape(word).replace(r"\*", ".*"))).ok()
}
