//! The ways to run a project's tests: what its own scripts do, and then what is usual.

use super::projects::{Project, is_apart};
use gate_contract::{Folder, Pattern, Runner, Tests};
use gate_ecosystem::{Invocation, ProjectFolder, TestScript, spell_out};
use gate_snapshot::{RelPath, Tree};
use std::collections::{BTreeMap, BTreeSet};

const MOST_WAYS: usize = 5;
const MOST_CALLS: usize = 8;
/// Variables that the sandbox sets itself, or that only concern installers, colours and coverage.
const NEEDLESS_VARIABLES: &[&str] = &[
    "HOME",
    "VIRTUAL_ENV",
    "COVERAGE",
    "CODECOV",
    "FORCE_COLOR",
    "PY_COLORS",
    "CLICOLOR",
    "CARGO_",
    "RUSTFLAGS",
    "RUSTDOCFLAGS",
    "RUST_BACKTRACE",
    "UV_",
    "PIP_",
    "POETRY_",
    "GITHUB_",
    "TOX",
    "YARN_",
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONUNBUFFERED",
];

#[derive(Clone, PartialEq)]
pub struct Way {
    /// The script that it comes from, if one.
    pub origin: Option<String>,
    /// For each call of a test runner, the suites that could stand for it, the best first.
    pub calls: Vec<Vec<Tests>>,
}

/// A project's script, with the calls that it leads to.
pub struct Script {
    folder: RelPath,
    script: TestScript,
    calls: Vec<Invocation>,
}

/// Those of every project's folder, the inner before the outer.
pub fn scripts(projects: &[Project], top: ProjectFolder<'_>) -> Vec<Script> {
    let folders: BTreeSet<&RelPath> = projects.iter().map(|project| &project.folder).collect();
    let mut scripts = Vec::new();
    for folder in folders.into_iter().rev() {
        let place = ProjectFolder { folder, ..top };
        let mut own: Vec<TestScript> =
            gate_languages::all().iter().flat_map(|it| (it.suggestions.scripts)(&place)).collect();
        // tox makes environments of its own, so its command is the less likely to fit the one that is there.
        own.sort_by_key(|script| (script.is_from_ci, !script.is_a_command));
        for script in own {
            scripts.push(Script {
                calls: (top.calls_of)(folder, &script.line),
                folder: folder.clone(),
                script,
            });
        }
    }
    scripts
}

/// The likeliest first.
pub fn of(
    project: &Project,
    projects: &[Project],
    scripts: &[Script],
    top: ProjectFolder<'_>,
) -> Vec<Way> {
    let (mut ways, mut from_ci) = (Vec::new(), Vec::new());
    for script in scripts.iter().filter(|script| {
        project.folder.is_within(&script.folder) || script.folder.is_within(&project.folder)
    }) {
        let calls = calls_for(project, projects, script, top);
        let list = if script.script.is_from_ci { &mut from_ci } else { &mut ways };
        if !calls.is_empty() && list.iter().all(|known: &Way| known.calls != calls) {
            list.push(Way { origin: Some(script.script.origin.clone()), calls });
        }
    }
    // Of several jobs, each may run only a part of the tests.
    if from_ci.len() == 1 {
        ways.append(&mut from_ci);
    }
    if !project.test_files.is_empty() {
        let usual = (project.kind.usual_suites)(&ProjectFolder { folder: &project.folder, ..top });
        let mut usual: Vec<Tests> =
            usual.into_iter().map(|tests| in_folder(tests, &project.folder)).collect();
        if let Some(paths) = own_test_folders(project, projects)
            && let Some(first) = usual.first().filter(|tests| tests.command.is_none())
        {
            usual.insert(1, Tests { paths, ..first.clone() });
        }
        let whole_scripts = scripts.iter().filter(|script| is_worth_a_try(script, project, top));
        let by_status = whole_scripts.map(|script| {
            let line = script.script.line.clone();
            let tests = Tests {
                runner: Some(Runner::Command),
                command: Some(line),
                env: variables(&script.script.variables),
                ..Tests::default()
            };
            Way {
                origin: Some(script.script.origin.clone()),
                calls: vec![vec![in_folder(tests, &project.folder)]],
            }
        });
        ways.extend((!usual.is_empty()).then(|| Way { origin: None, calls: vec![usual] }));
        from_ci.truncate(1);
        ways.extend(from_ci.into_iter().chain(by_status));
    }
    ways.truncate(MOST_WAYS);
    ways
}

/// Whether a script that the developers run, in this folder or around it, starts the tests of `project`.
pub fn is_started_from_outside(
    project: &Project,
    projects: &[Project],
    scripts: &[Script],
    top: ProjectFolder<'_>,
) -> bool {
    let outer = scripts
        .iter()
        .filter(|it| !it.script.is_from_ci && (it.folder != project.folder || it.folder.is_root()));
    outer.into_iter().any(|script| !calls_for(project, projects, script, top).is_empty())
}

/// Where its own tests are, if a test runner would find those of the projects further down too.
fn own_test_folders(project: &Project, projects: &[Project]) -> Option<Vec<Pattern>> {
    let is_further_down = |other: &&Project| {
        other.kind.name == project.kind.name
            && other.folder != project.folder
            && other.folder.is_within(&project.folder)
            && !other.test_files.is_empty()
    };
    let inner: Vec<&Project> = projects.iter().filter(is_further_down).collect();
    if inner.is_empty() {
        return None;
    }
    let outermost = |file: &RelPath| {
        let own =
            file.folders().take_while(|folder| inner.iter().all(|it| !it.folder.is_within(folder)));
        own.last().unwrap_or_else(|| file.clone())
    };
    let places: BTreeSet<RelPath> = project.test_files.iter().map(outermost).collect();
    places
        .iter()
        .map(|place| place.as_path().strip_prefix(&project.folder).ok()?.to_str()?.parse().ok())
        .collect()
}

fn calls_for(
    project: &Project,
    projects: &[Project],
    script: &Script,
    top: ProjectFolder<'_>,
) -> Vec<Vec<Tests>> {
    let mut calls = Vec::new();
    for call in &script.calls {
        let Some(folder) = RelPath::new(&call.folder) else { continue };
        let of_its_kind = projects.iter().filter(|other| other.kind.name == project.kind.name);
        let owner = of_its_kind.into_iter().rfind(|other| folder.is_within(&other.folder));
        let exists = folder.is_root() || top.baseline.manifest().has_folder(&folder);
        if !exists
            || is_apart(&folder.child("any"))
            || owner.is_none_or(|owner| owner.folder != project.folder)
        {
            continue;
        }
        let env = variables(script.script.variables.iter().chain(&call.variables));
        let suites = (project.kind.suites_for)(&ProjectFolder { folder: &folder, ..top }, call);
        let mut suites: Vec<Tests> = suites
            .into_iter()
            .map(|tests| Tests { env: env.clone(), ..in_folder(tests, &folder) })
            .collect();
        if let Some(build) = script.script.build.as_ref().filter(|_| folder == script.folder) {
            // The steps may need the network, or tools that are not there.
            let plain = std::mem::take(&mut suites);
            suites.extend(
                plain.iter().map(|tests| Tests { build: Some(build.clone()), ..tests.clone() }),
            );
            suites.extend(plain);
        }
        if !suites.is_empty() && !calls.contains(&suites) && calls.len() < MOST_CALLS {
            calls.push(suites);
        }
    }
    calls
}

/// Whether `script` may run the project's tests, as a whole and judged by its exit status.
fn is_worth_a_try(script: &Script, project: &Project, top: ProjectFolder<'_>) -> bool {
    let (languages, place) =
        (gate_languages::all(), ProjectFolder { folder: &script.folder, ..top });
    let starts_other_tests = |call: &Invocation| {
        let mut others =
            languages.all(|it| it.suggestions.kinds).filter(|kind| kind.name != project.kind.name);
        others.any(|kind| !(kind.suites_for)(&place, call).is_empty())
    };
    let is_a_checker = |call: &Invocation| {
        languages
            .iter()
            .any(|it| it.checkers.names.split_whitespace().any(|name| name == call.tool()))
    };
    let may_only_lint =
        !script.script.line.contains("test") && script.calls.iter().any(is_a_checker);
    script.folder == project.folder
        && script.script.is_a_command
        && !may_only_lint
        && !script.calls.iter().any(starts_other_tests)
}

fn in_folder(tests: Tests, folder: &RelPath) -> Tests {
    Tests { dir: Folder::try_from(folder.to_string()).ok(), ..tests }
}

fn variables<'a>(
    given: impl IntoIterator<Item = (&'a String, &'a String)>,
) -> BTreeMap<String, String> {
    let is_needed = |name: &str| {
        name != "PATH"
            && name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && !NEEDLESS_VARIABLES.iter().any(|start| name.starts_with(start))
    };
    let needed = given.into_iter().filter(|(name, value)| is_needed(name) && !value.is_empty());
    needed.filter_map(|(name, value)| Some((name.clone(), spell_out(value, ".")?))).collect()
}
