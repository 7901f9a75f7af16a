//! The scripts of a `package.json` that test, build and migrate.

use super::suites;
use crate::node::manifest;
use crate::suggesting::calls::is_among;
use gate_ecosystem::{Invocation, ProjectFolder, SuggestedBuild, TestScript, words_of};
use gate_snapshot::RelPath;
use gate_verdict::wording;
use std::collections::BTreeMap;

/// A script with one of these in its name is not the plain way to run the tests.
const OTHER_PURPOSES: &str = "all browser ci cov cover coverage cypress debug dev e2e fix inspect only perf playwright sauce \
     snapshot snapshots ui update verbose watch";
/// Scripts and programs with these names judge the code, or only talk. They build nothing.
const NOT_BUILDING: &str = "attw audit biome check* cspell date echo eslint* flow format* jshint knip lint* oxlint prettier \
     publint readme semistandard size* standard stylelint tsd tslint type* xo";
const BUILD_NAMES: &[&str] =
    &["build", "compile", "generate", "codegen", "prepare", "prepack", "bundle", "dist", "babel"];
const MOST_BUILDS: usize = 3;
const DEEPEST_SCRIPT: usize = 8;

pub(super) fn find(project: &ProjectFolder<'_>) -> Vec<TestScript> {
    let scripts = scripts_in(project);
    let starts_tests = |name: &&String| has_a_test_call(project, &run(project, name));
    let mut names: Vec<&String> = scripts.keys().filter(|name| *name == "test").collect();
    if !names.iter().any(starts_tests) {
        let others = scripts.keys().filter(|name| is_for_plain_tests(name)).filter(starts_tests);
        let others: Vec<&String> = others.collect();
        if !others.is_empty() {
            names = others;
        }
    }
    // What `npm init` writes.
    names.retain(|name| !scripts[*name].contains("no test specified"));
    let Some(first) = names.first() else { return Vec::new() };

    let line = names.iter().map(|name| run(project, name)).collect::<Vec<_>>().join(" && ");
    let build_of = |name: &str| {
        let mut steps = Vec::new();
        add_build_steps(project, &scripts, name, &mut steps, 0);
        (!steps.is_empty()).then(|| steps.join(" && "))
    };
    let mut found = vec![TestScript { build: build_of(first), ..TestScript::called(line) }];
    for name in scripts.keys().filter(|name| !names.contains(name) && is_for_plain_tests(name)) {
        found.push(TestScript {
            build: build_of(name),
            is_further: true,
            ..TestScript::called(run(project, name))
        });
    }
    found
}

fn is_for_plain_tests(name: &str) -> bool {
    let words = words_of(name);
    words.iter().any(|word| is_among("test tests unit spec jest vitest mocha", word))
        && !words.iter().any(|word| is_among(OTHER_PURPOSES, word))
}

fn scripts_in(project: &ProjectFolder<'_>) -> BTreeMap<String, String> {
    let scripts = manifest::read(project.baseline, project.folder)["scripts"].take();
    let entries = scripts.as_object().into_iter().flatten();
    entries.filter_map(|(name, line)| Some((name.clone(), line.as_str()?.to_owned()))).collect()
}

/// npm comes with Node, and can run the scripts of any package manager that has a `node_modules`.
fn run(project: &ProjectFolder<'_>, script: &str) -> String {
    match (project.has_installed(".pnp.cjs"), script) {
        (true, _) => wording::shell_line(["yarn", "run", script]),
        (false, "test") => "npm test".to_owned(),
        (false, _) => wording::shell_line(["npm", "run", script]),
    }
}

fn has_a_test_call(project: &ProjectFolder<'_>, line: &str) -> bool {
    (project.calls_of)(project.folder, line)
        .iter()
        .any(|call| !suites::for_call(project, call).is_empty())
}

/// Adds what `script` builds before it comes to its tests. Returns whether it has come to them.
fn add_build_steps(
    project: &ProjectFolder<'_>,
    scripts: &BTreeMap<String, String>,
    script: &str,
    steps: &mut Vec<String>,
    depth: usize,
) -> bool {
    let lines = [format!("pre{script}"), script.to_owned()].map(|name| scripts.get(&name));
    for piece in lines.into_iter().flatten().flat_map(|line| line.split("&&")).map(str::trim) {
        let calls = (project.calls_of)(project.folder, piece);
        let Some(call) = calls.first() else { continue };
        let named: Vec<&String> =
            call.arguments.iter().filter(|word| scripts.contains_key(*word)).collect();
        if !has_a_test_call(project, piece) {
            if builds_something(call, &named, &calls) {
                steps.push(piece.to_owned());
            }
            continue;
        }
        // As in `run-s build test:unit`.
        for name in named.into_iter().filter(|name| depth < DEEPEST_SCRIPT && *name != script) {
            let line = run(project, name);
            if has_a_test_call(project, &line) {
                return add_build_steps(project, scripts, name, steps, depth + 1);
            }
            if builds_something(call, &[name], &(project.calls_of)(project.folder, &line)) {
                steps.push(line);
            }
        }
        return true;
    }
    false
}

/// `call` runs `scripts`, and leads to `calls`.
fn builds_something(call: &Invocation, scripts: &[&String], calls: &[Invocation]) -> bool {
    let only_checks =
        |name: &&String| words_of(name).iter().any(|word| is_among(NOT_BUILDING, word));
    if !scripts.is_empty() && scripts.iter().all(only_checks)
        || call.has("install")
        || call.has("audit")
    {
        return false;
    }
    let is_idle = |call: &Invocation| {
        is_among(NOT_BUILDING, call.tool())
            || is_among("npm pnpm yarn run-s run-p npm-run-all", call.tool())
            || call.has("--noEmit")
    };
    !calls.iter().all(is_idle)
}

pub(super) fn builds(project: &ProjectFolder<'_>, trouble: &str) -> Vec<SuggestedBuild> {
    let own = build_scripts(project, trouble).into_iter().map(SuggestedBuild::new);
    let shared = build_of_the_workspace(project).map(|command| SuggestedBuild {
        is_for_the_workspace: true,
        ..SuggestedBuild::new(command)
    });
    if !project.text(manifest::MANIFEST).contains("\"workspace:") {
        return own.chain(shared).collect();
    }
    // Its own build needs those of its neighbours. Some other package's may not work here.
    let of_its_dependencies = project
        .has_installed("pnpm-workspace.yaml")
        .then(|| SuggestedBuild::new("pnpm --filter '{.}^...' run build"));
    shared.into_iter().chain(of_its_dependencies).chain(own).collect()
}

/// The one that builds every package of a workspace. At its top, the folder's own `build` is tried anyway.
fn build_of_the_workspace(project: &ProjectFolder<'_>) -> Option<String> {
    let top = ProjectFolder { folder: &RelPath::default(), ..*project };
    let has_workspaces = !manifest::read(top.baseline, top.folder)["workspaces"].is_null();
    if scripts_in(&top).contains_key("build") {
        (!project.folder.is_root()).then(|| run(&top, "build"))
    } else if top.has("pnpm-workspace.yaml") {
        Some("pnpm --recursive run build".to_owned())
    } else if has_workspaces && top.has(".yarnrc.yml") {
        Some("yarn workspaces foreach --all --topological run build".to_owned())
    } else {
        has_workspaces.then(|| "npm run build --workspaces --if-present".to_owned())
    }
}

/// Those that name a folder which `trouble` names come first.
fn build_scripts(project: &ProjectFolder<'_>, trouble: &str) -> Vec<String> {
    let (scripts, folder) = (scripts_in(project), project.folder);
    let ignored = project.baseline.ignored().below(folder);
    let tops = ignored
        .filter_map(|path| path.as_path().strip_prefix(folder).ok()?.iter().next()?.to_str());
    let mut outputs: Vec<&str> = tops.collect();
    outputs.dedup();
    outputs.retain(|output| has_word(trouble, output));

    let mut ranked = Vec::new();
    for (name, line) in &scripts {
        let words = words_of(name);
        let Some(rank) =
            BUILD_NAMES.iter().position(|known| words.first().is_some_and(|word| word == known))
        else {
            continue;
        };
        if ["husky", "install", "--watch"].iter().any(|word| line.contains(word))
            || words.iter().any(|word| is_among("doc* watch site storybook example*", word))
        {
            continue;
        }
        let names_the_output = outputs.iter().any(|output| has_word(line, output));
        ranked.push(((!names_the_output && name != "build", words.len(), rank), name));
    }
    ranked.sort();
    ranked.into_iter().take(MOST_BUILDS).map(|(_, name)| run(project, name)).collect()
}

fn has_word(text: &str, word: &str) -> bool {
    text.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c)).any(|own| own == word)
}

pub(super) fn migrations(project: &ProjectFolder<'_>) -> Vec<String> {
    let scripts = scripts_in(project);
    let names = [
        "db:migrate",
        "migrate",
        "migrate:up",
        "migrate:latest",
        "migration:run",
        "db:setup",
        "db:push",
    ];
    let named = names.into_iter().filter(|name| scripts.contains_key(*name));
    let with_prisma = project.has("prisma/migrations").then(|| "prisma migrate deploy".to_owned());
    with_prisma.into_iter().chain(named.map(|name| run(project, name))).collect()
}
