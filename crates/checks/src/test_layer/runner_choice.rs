//! Which test runner a project uses.

use gate_contract::{Runner, Tests, any_match};
use gate_ecosystem::{Languages, TestRunner};
use gate_snapshot::{RelPath, Tree};
use gate_verdict::{Code, GateError, wording};

pub(super) fn choose_runner(
    settings: &Tests,
    languages: &Languages,
    baseline: &dyn Tree,
) -> Result<&'static dyn TestRunner, GateError> {
    let folder = &RelPath::new(settings.folder().as_path()).unwrap_or_default();
    let mut candidates = match settings.named_runner() {
        Some(named) => languages.test_runners().filter(|runner| runner.name() == named).collect(),
        None => used_runners(baseline, folder, languages),
    };
    let has_tests = |runner: &&dyn TestRunner| {
        files_with_tests(*runner, baseline, folder)
            .any(|path| settings.paths.is_empty() || any_match(&settings.paths, path.as_path()))
    };
    if candidates.len() > 1 && candidates.iter().any(has_tests) {
        candidates.retain(has_tests);
    }
    let reason = match candidates[..] {
        [chosen] => return Ok(chosen),
        [] => "the project's files don't tell which test runner it uses".to_owned(),
        _ => format!(
            "the project could use any of {}",
            wording::some_of(candidates.iter().map(|runner| runner.name()))
        ),
    };
    Err(GateError::new(Code::ToolMissing, reason, "Set `runner` under [tests] in the contract."))
}

/// The test runners that a project seems to use, the one with the most tests first.
pub fn likely_runners(tree: &dyn Tree, folder: &RelPath, languages: &Languages) -> Vec<Runner> {
    let scripts: String =
        languages.iter().map(|it| (it.layout.test_script)(tree, folder)).collect();
    let used = used_runners(tree, folder, languages).into_iter();
    let mut used: Vec<_> =
        used.map(|runner| (runner, files_with_tests(runner, tree, folder).count())).collect();
    // Of those that share their files' names, the one that the project's script runs.
    used.sort_by_key(|&(runner, files)| {
        std::cmp::Reverse((files > 0, runner.is_named_in(&scripts), files))
    });
    let has_tests = used.first().is_some_and(|(_, files)| *files > 0);
    used.into_iter()
        .filter(|(_, files)| *files > 0 || !has_tests)
        .map(|(runner, _)| runner.name())
        .collect()
}

fn used_runners(
    tree: &dyn Tree,
    folder: &RelPath,
    languages: &Languages,
) -> Vec<&'static dyn TestRunner> {
    let used = |is_second_choice: bool| -> Vec<_> {
        let runners =
            languages.test_runners().filter(|it| it.is_a_second_choice() == is_second_choice);
        runners.filter(|runner| runner.is_used_by(tree, folder)).collect()
    };
    let first_choices = used(false);
    if first_choices.is_empty() { used(true) } else { first_choices }
}

fn files_with_tests<'a>(
    runner: &'a dyn TestRunner,
    tree: &'a dyn Tree,
    folder: &'a RelPath,
) -> impl Iterator<Item = &'a RelPath> {
    tree.manifest()
        .below(folder)
        .filter(|path| runner.is_test_file(path) || runner.has_inline_tests(tree, path))
}
