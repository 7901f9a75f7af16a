//! A project's test scripts, taken apart into the calls that test and the steps that build.

use gate_ecosystem::{Invocation, ProjectFolder, ProjectKind, TestScript, spell_out, words_of};
use gate_snapshot::{RelPath, Tree};
use gate_verdict::wording;
use std::collections::{BTreeMap, BTreeSet};

/// A call with one of these among its words makes files that the tests may load.
const BUILDING_WORDS: &[&str] =
    &["build_ext", "codegen", "compilemessages", "cythonize", "gen", "generate", "protoc"];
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

pub struct Script {
    pub folder: RelPath,
    pub script: TestScript,
    /// All that it leads to.
    pub calls: Vec<Invocation>,
}

/// Those of each of `folders`, the inner before the outer.
pub fn find(folders: BTreeSet<&RelPath>, top: ProjectFolder<'_>) -> Vec<Script> {
    let mut scripts = Vec::new();
    for folder in folders.into_iter().rev() {
        let place = ProjectFolder { folder, ..top };
        let mut own: Vec<TestScript> =
            gate_languages::all().iter().flat_map(|it| (it.suggestions.scripts)(&place)).collect();
        // tox makes environments of its own, so its command is the less likely to fit the one that is there.
        own.sort_by_key(|script| (script.is_from_ci, !script.is_a_command));
        for mut script in own {
            let mut calls = (top.calls_of)(folder, &script.line);
            calls.retain(|call| !only_passes_on(call, top));
            if script.build.is_none() && !script.is_from_ci {
                script.build = steps_that_generate(&calls, place);
            }
            scripts.push(Script { folder: folder.clone(), script, calls });
        }
    }
    scripts
}

/// Whether `call` starts tests of a kind that `picks` takes.
pub fn starts_tests(
    call: &Invocation,
    top: ProjectFolder<'_>,
    picks: impl Fn(&ProjectKind) -> bool,
) -> bool {
    let Some(folder) = RelPath::new(&call.folder) else { return false };
    let mut kinds = gate_languages::all().all(|it| it.suggestions.kinds).filter(|kind| picks(kind));
    kinds.any(|kind| !(kind.suites_for)(&ProjectFolder { folder: &folder, ..top }, call).is_empty())
}

/// Whether `call` runs a shell script that starts tests itself, which then stand for it.
fn only_passes_on(call: &Invocation, top: ProjectFolder<'_>) -> bool {
    let Some(folder) = RelPath::new(&call.folder).filter(|_| !call.scripts().is_empty()) else {
        return false;
    };
    let line = wording::shell_line([&call.program].into_iter().chain(&call.arguments));
    (top.calls_of)(&folder, &line).iter().skip(1).any(|inner| starts_tests(inner, top, |_| true))
}

/// The calls before the first tests that generate code or compile it, as one line.
fn steps_that_generate(calls: &[Invocation], place: ProjectFolder<'_>) -> Option<String> {
    let generates = |call: &&Invocation| {
        let words = || [&call.program].into_iter().chain(&call.arguments);
        let is_a_file = |word: &str| {
            place.folder.resolve(word).is_some_and(|path| place.baseline.manifest().contains(&path))
        };
        let says_so = words().any(|word| {
            BUILDING_WORDS.contains(&word.as_str())
                || is_a_file(word)
                    && words_of(word).iter().any(|part| BUILDING_WORDS.contains(&part.as_str()))
        });
        let runs_it = !call.scripts().is_empty()
            || !words().any(|word| is_a_file(word))
            || BUILDING_WORDS.contains(&call.name());
        says_so && runs_it && call.program != "echo" && !words().any(|word| word.contains('$'))
    };
    let before = calls.iter().take_while(|call| !starts_tests(call, place, |_| true));
    let own = before.filter(|call| RelPath::new(&call.folder).as_ref() == Some(place.folder));
    let line_of = |call: &Invocation| {
        let words = [&call.program].into_iter().chain(&call.arguments);
        words
            .map(|word| if word == ">" { word.clone() } else { wording::shell_line([word]) })
            .collect::<Vec<_>>()
            .join(" ")
    };
    let steps: Vec<String> = own.filter(generates).map(line_of).collect();
    (!steps.is_empty()).then(|| steps.join(" && "))
}

/// Those of `given` that a suite's `env` should have.
pub fn variables<'a>(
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
