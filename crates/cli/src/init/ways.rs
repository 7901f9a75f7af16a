//! The ways to run a project's tests: what its own scripts do, and then what is usual.

use super::projects::{Project, is_apart};
use super::scripts::{Script, starts_tests, variables};
use gate_contract::{Folder, Pattern, Runner, Tests};
use gate_ecosystem::{Invocation, ProjectFolder};
use gate_snapshot::{RelPath, Tree};
use std::collections::BTreeSet;

const MOST_FROM_SCRIPTS: usize = 3;
/// A script with more calls of a test runner is run as a whole.
const MOST_CALLS: usize = 8;

#[derive(Clone, PartialEq)]
pub struct Way {
    /// The script that it comes from, if one.
    pub origin: Option<String>,
    pub fidelity: Fidelity,
    /// For each call of a test runner, the suites that could stand for it, the best first.
    pub calls: Vec<Vec<Tests>>,
}

/// How near a way is to what the developers run.
#[derive(Clone, Copy, PartialEq)]
pub enum Fidelity {
    /// It may run fewer tests: it is one job of CI's, goes by convention, or lacks a word that only a shell could spell.
    Guessed,
    /// It has each call of a test runner that their script has.
    SameCalls,
    WholeScript,
}

/// The likeliest first.
pub fn of(
    project: &Project,
    projects: &[Project],
    scripts: &[Script],
    top: ProjectFolder<'_>,
) -> Vec<Way> {
    let (mut ways, mut from_ci, mut too_long) = (Vec::new(), Vec::new(), Vec::new());
    for script in scripts.iter().filter(|it| !it.script.is_further) {
        let Some(way) = from_script(project, projects, script, top) else { continue };
        let list = if script.script.is_from_ci { &mut from_ci } else { &mut ways };
        if way.calls.len() > MOST_CALLS {
            too_long.extend(script.script.is_a_command.then(|| as_a_whole(script)));
        } else if list.iter().all(|known: &Way| known.calls != way.calls) {
            list.push(way);
        }
    }
    ways.truncate(MOST_FROM_SCRIPTS);
    ways.extend(too_long.into_iter().take(1));
    if project.test_files.is_empty() {
        return ways;
    }
    // Of several jobs, each may run only a part of the tests.
    if from_ci.len() == 1 {
        ways.append(&mut from_ci);
    }
    let usual = usual_suites(project, projects, top);
    if !usual.is_empty() {
        ways.push(Way { origin: None, fidelity: Fidelity::Guessed, calls: vec![usual] });
    }
    ways.extend(from_ci.into_iter().take(1));
    ways.extend(
        scripts.iter().filter(|script| is_worth_a_try(script, project, top)).map(as_a_whole),
    );
    ways
}

/// Those of the scripts beside the main one, such as `test:integration`.
pub fn further(
    project: &Project,
    projects: &[Project],
    scripts: &[Script],
    top: ProjectFolder<'_>,
) -> Vec<Way> {
    let further = scripts.iter().filter(|it| it.script.is_further);
    let ways = further.filter_map(|script| from_script(project, projects, script, top));
    ways.filter(|way| way.calls.len() <= MOST_CALLS).take(MOST_FROM_SCRIPTS).collect()
}

/// The suites that go by convention, the best first.
pub fn usual_suites(project: &Project, projects: &[Project], top: ProjectFolder<'_>) -> Vec<Tests> {
    let usual = (project.kind.usual_suites)(&ProjectFolder { folder: &project.folder, ..top });
    let mut usual: Vec<Tests> =
        usual.into_iter().map(|tests| in_folder(tests, &project.folder)).collect();
    if let Some(paths) = own_test_folders(project, projects)
        && let Some(first) = usual.first().filter(|tests| tests.command.is_none())
    {
        usual.insert(1, Tests { paths, ..first.clone() });
    }
    usual
}

/// Whether a script that the developers run, at the top or around its folder, starts the tests of `project`.
pub fn is_started_from_outside(
    project: &Project,
    projects: &[Project],
    scripts: &[Script],
    top: ProjectFolder<'_>,
) -> bool {
    let mut outer = scripts
        .iter()
        .filter(|it| !it.script.is_from_ci && (it.folder != project.folder || it.folder.is_root()));
    outer.any(|script| from_script(project, projects, script, top).is_some())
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

/// `None` unless `script` starts tests of `project`.
fn from_script(
    project: &Project,
    projects: &[Project],
    script: &Script,
    top: ProjectFolder<'_>,
) -> Option<Way> {
    let mut way = Way {
        origin: Some(script.script.origin.clone()),
        fidelity: if script.script.is_from_ci { Fidelity::Guessed } else { Fidelity::SameCalls },
        calls: Vec::new(),
    };
    for call in &script.calls {
        let Some(folder) = RelPath::new(&call.folder) else { continue };
        let mut of_its_kind = projects.iter().filter(|other| other.kind.name == project.kind.name);
        let is_its_own = of_its_kind
            .rfind(|other| folder.is_within(&other.folder))
            .is_some_and(|owner| owner.folder == project.folder);
        let exists = folder.is_root() || top.baseline.manifest().has_folder(&folder);
        if !is_its_own || !exists || is_apart(&folder.child("any")) {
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
        if suites.is_empty() || way.calls.contains(&suites) {
            continue;
        }
        way.calls.push(suites);
        if call
            .arguments
            .iter()
            .any(|word| word.starts_with('$') && !matches!(&**word, "$@" | "$*" | "${@}"))
        {
            way.fidelity = Fidelity::Guessed;
        }
    }
    (!way.calls.is_empty()).then_some(way)
}

fn as_a_whole(Script { folder, script, .. }: &Script) -> Way {
    let tests = Tests {
        runner: Some(Runner::Command),
        command: Some(script.line.clone()),
        env: variables(&script.variables),
        ..Tests::default()
    };
    Way {
        origin: Some(script.origin.clone()),
        fidelity: Fidelity::WholeScript,
        calls: vec![vec![in_folder(tests, folder)]],
    }
}

/// Whether `script` may run the project's tests, as a whole and judged by its exit status.
fn is_worth_a_try(script: &Script, project: &Project, top: ProjectFolder<'_>) -> bool {
    let starts = |is_own: bool| {
        script
            .calls
            .iter()
            .any(|call| starts_tests(call, top, |kind| (kind.name == project.kind.name) == is_own))
    };
    let is_a_checker = |call: &Invocation| {
        gate_languages::all()
            .iter()
            .any(|it| it.checkers.names.split_whitespace().any(|name| name == call.tool()))
    };
    let may_only_lint =
        !script.script.line.contains("test") && script.calls.iter().any(is_a_checker);
    // Such a project is tested by hand-written programs, which a script that is named for tests may well start.
    let has_no_test_runner =
        (project.kind.usual_suites)(&ProjectFolder { folder: &project.folder, ..top }).is_empty();
    script.folder == project.folder
        && script.script.is_a_command
        && !script.script.is_further
        && (starts(true) || !may_only_lint && (!starts(false) || has_no_test_runner))
}

fn in_folder(tests: Tests, folder: &RelPath) -> Tests {
    Tests { dir: Folder::try_from(folder.to_string()).ok(), ..tests }
}
