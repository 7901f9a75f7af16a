//! Where the checkers, build tools and task runners that a command uses keep their settings.

use crate::reach::Reach;
use gate_ecosystem::{Claim, Invocation, Languages, Strictness, is_named_as_settings};
use gate_snapshot::{RelPath, Tree};
use std::collections::BTreeSet;

pub(super) fn claims<'a>(
    languages: &Languages,
    reach: &'a Reach,
    path: &RelPath,
    role: &str,
) -> Vec<Claim<'a>> {
    let checkers = checkers_in(languages, reach);
    let mut claims: Vec<Claim> =
        checkers.flat_map(|checker| claims_of_checker(languages, checker, path, role)).collect();
    for tool in languages.all(|it| it.build_tools) {
        if tool.programs.iter().any(|program| reach.uses(program)) {
            claims.extend((tool.claim)(path, role));
        }
    }
    claims.extend(reach.claims_of_tasks(path, role));
    claims
}

fn checkers_in(languages: &Languages, reach: &Reach) -> impl Iterator<Item = &'static str> {
    let by_other_command = |checker: &str| {
        languages
            .all(|it| it.checkers.other_commands)
            .any(|(other, of)| *of == checker && reach.uses(other))
    };
    let all = languages.iter().flat_map(|it| it.checkers.names.split_whitespace());
    all.filter(move |checker| reach.uses(checker) || by_other_command(checker))
}

pub(crate) fn claims_of_checker<'a>(
    languages: &Languages,
    checker: &'static str,
    path: &RelPath,
    role: &str,
) -> Option<Claim<'a>> {
    if is_settings_file(languages, checker, path) {
        return Some(Claim::whole(Strictness::Reported, role));
    }
    // Checkers pass over what these ignore.
    if matches!(&*path.name(), ".gitignore" | ".ignore") {
        return Some(Claim::whole(Strictness::Silent, role));
    }
    let restore = languages.iter().find_map(|it| (it.checkers.sections)(checker, &path.name()))?;
    Some(Claim::sections(Strictness::Reported, role, restore))
}

fn is_settings_file(languages: &Languages, checker: &str, path: &RelPath) -> bool {
    let name = path.name().to_lowercase();
    let by_a_language =
        languages.iter().find_map(|it| (it.checkers.is_settings_file)(checker, &name));
    by_a_language.unwrap_or_else(|| is_named_as_settings(checker, &name))
}

/// The files that checkers are told to load, and those that their settings import or extend.
pub(super) fn loaded_by(
    languages: &Languages,
    reach: &Reach,
    baseline: &dyn Tree,
) -> BTreeSet<RelPath> {
    let checkers: Vec<&str> = checkers_in(languages, reach).collect();
    let judging = reach
        .invocations
        .iter()
        .filter(|it| checkers.contains(&it.tool()) || it.test_targets().is_some());
    let usual = baseline
        .manifest()
        .paths()
        .filter(|path| checkers.iter().any(|tool| is_settings_file(languages, tool, path)));
    let mut loaded = with_imports(languages, baseline, usual.cloned());
    loaded
        .extend(judging.flat_map(|invocation| loaded_by_options(languages, invocation, baseline)));
    loaded
}

/// Of a manifest only a tool's own sections are claimed, also where an option names the file.
pub(crate) fn loaded_by_options(
    languages: &Languages,
    invocation: &Invocation,
    baseline: &dyn Tree,
) -> BTreeSet<RelPath> {
    let is_a_manifest =
        |path: &RelPath| languages.lists(&path.name(), |it| it.checkers.shared_files);
    let named = invocation.loaded_files().into_iter().filter_map(RelPath::new);
    with_imports(languages, baseline, named.filter(|path| !is_a_manifest(path)))
}

/// `settings` with all that they import or extend, but for the project's own code.
pub(crate) fn with_imports(
    languages: &Languages,
    baseline: &dyn Tree,
    settings: impl IntoIterator<Item = RelPath>,
) -> BTreeSet<RelPath> {
    let mut unread: Vec<RelPath> = settings.into_iter().collect();
    let mut found = BTreeSet::new();
    while let Some(path) = unread.pop() {
        if !baseline.manifest().contains(&path) || !found.insert(path.clone()) {
            continue;
        }
        let imported =
            languages.iter().flat_map(|it| (it.checkers.imports_of_settings)(baseline, &path));
        unread.extend(imported.filter(|path| !path.is_below_any(&["src", "lib"])));
        let text = baseline.text_or_empty(&path);
        for line in text.lines().filter(|line| line.contains("extend")) {
            let names = line
                .split(['"', '\''])
                .filter(|name| name.ends_with(".json") || name.ends_with(".toml"));
            unread.extend(names.filter_map(|name| path.parent()?.resolve(name)));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_told_from_code_of_a_similar_name() {
        for (tool, name, expected) in [
            ("flake8", ".flake8", true),
            ("mypy", "backend/mypy.ini", true),
            ("pylint", "pylintrc", true),
            ("pyright", "pyrightconfig.json", true),
            ("eslint", "eslint.config.mjs", true),
            ("eslint", ".eslintrc.cjs", true),
            ("prettier", ".prettierignore", true),
            ("golangci-lint", ".golangci.yml", true),
            ("pre-commit", ".pre-commit-config.yaml", true),
            ("tsc", "tsconfig.build.json", true),
            ("just", "Justfile", true),
            ("black", "src/black.py", false),
            ("black", "blacklist.json", false),
            ("ty", "types.json", false),
            ("task", "task.json", false),
        ] {
            assert_eq!(
                is_settings_file(gate_languages::all(), tool, &RelPath::new(name).unwrap()),
                expected,
                "{tool} and {name}"
            );
        }
    }
}
