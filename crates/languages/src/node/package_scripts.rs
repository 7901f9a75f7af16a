//! Which scripts of which `package.json` a command runs.

use super::manifest;
use crate::shared::sections::restore_json;
use gate_ecosystem::{Claim, Invocation, Strictness, TaskReader, TaskStep};
use gate_snapshot::{RelPath, Tree};
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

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

/// These decide how a package manager runs a script.
const PACKAGE_MANAGER_FILES: &[&str] =
    &[".npmrc", ".yarnrc", ".yarnrc.yml", "turbo.json", "nx.json", "lerna.json"];

/// The names of the scripts that a command runs, by their manifest.
#[derive(Default)]
pub(super) struct PackageScripts(BTreeMap<RelPath, BTreeSet<String>>);

impl TaskReader for PackageScripts {
    fn follow(
        &mut self,
        invocation: &Invocation,
        tree: &dyn Tree,
        _workspace: &Path,
    ) -> Vec<TaskStep> {
        let scripts = run_by(invocation, tree);
        if scripts.is_empty() {
            return program_run_by(invocation).map(TaskStep::Program).into_iter().collect();
        }
        let mut steps = Vec::new();
        for script in scripts {
            steps.push(TaskStep::Line(
                script.line,
                invocation.in_folder(&script.manifest.parent().unwrap_or_default()),
            ));
            self.0.entry(script.manifest).or_default().insert(script.name);
        }
        steps
    }

    fn claims(&self, path: &RelPath, role: &str) -> Vec<Claim<'_>> {
        if !self.0.is_empty() && PACKAGE_MANAGER_FILES.contains(&&*path.name()) {
            return vec![Claim::whole(Strictness::Reported, role)];
        }
        let Some(names) = self.0.get(path) else { return Vec::new() };
        vec![Claim::sections(Strictness::Reported, role, move |revision| {
            let scripts: Vec<[&str; 2]> = names.iter().map(|name| ["scripts", name]).collect();
            let keys: Vec<&[&str]> =
                scripts.iter().map(|keys| &keys[..]).chain([&["config"][..]]).collect();
            restore_json(revision, &keys)
        })]
    }
}

struct PackageScript {
    manifest: RelPath,
    name: String,
    /// Empty for a `pre` or `post` script that would run if it existed.
    line: String,
}

fn run_by(invocation: &Invocation, tree: &dyn Tree) -> Vec<PackageScript> {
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
        let scripts =
            manifest::read(tree, &manifest.parent().unwrap_or_default())["scripts"].take();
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
fn program_run_by(invocation: &Invocation) -> Option<Invocation> {
    if !PACKAGE_MANAGERS.contains(&invocation.name()) {
        return None;
    }
    let comes_before = |word: &&String| {
        word.starts_with('-') || ["exec", "dlx", "x", "run"].contains(&word.as_str())
    };
    let mut words = invocation.arguments.iter().skip_while(comes_before).cloned();
    let mut started = invocation.clone();
    (started.program, started.arguments) = (words.next()?, words.collect());
    Some(started)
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
