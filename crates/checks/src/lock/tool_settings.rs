//! Where checkers and task runners keep their settings. Most name their files and sections after themselves.

use super::sections::{restore_ini, restore_json, restore_toml};
use super::{Claim, Strictness};
use crate::command::{Invocation, Reach};
use crate::languages::javascript;
use gate_snapshot::{RelPath, Tree};
use std::collections::BTreeSet;

/// Tools that judge code. A bundler's or a compiler's settings are a part of the product, and stay free.
const CHECKERS: &str = "ava bandit basedpyright biome black checkstyle clang-format clang-tidy clippy codespell \
    commitlint coverage cspell cypress deny deptry dprint eslint flake8 golangci-lint hadolint isort just knip \
    markdownlint mocha mypy nox oxlint phpcs phpstan phpunit playwright pre-commit prettier pycodestyle pydocstyle \
    pylint pyrefly pyright rspec rubocop ruff rustfmt semgrep shellcheck sqlfluff staticcheck stylelint task tox tsc ty \
    typos vulture xo yamllint";

/// The commands that stand for a checker of another name.
const OTHER_COMMANDS: &[(&str, &str)] = &[
    ("fmt", "rustfmt"),
    ("vue-tsc", "tsc"),
    ("tsgo", "tsc"),
    ("basedpyright", "pyright"),
    ("markdownlint-cli2", "markdownlint"),
];
const SETTINGS_ENDINGS: &[&str] = &[
    "",
    "toml",
    "ini",
    "cfg",
    "conf",
    "json",
    "jsonc",
    "json5",
    "yml",
    "yaml",
    "xml",
    "xml.dist",
    "neon",
    "neon.dist",
];
/// These decide how a package manager runs a script.
const PACKAGE_MANAGER_FILES: &[&str] =
    &[".npmrc", ".yarnrc", ".yarnrc.yml", "turbo.json", "nx.json", "lerna.json"];

pub(super) fn claims<'a>(reach: &Reach, path: &RelPath, role: &str) -> Vec<Claim<'a>> {
    let mut claims: Vec<Claim> =
        checkers_in(reach).flat_map(|tool| claims_of_checker(tool, path, role)).collect();
    if !reach.package_scripts.is_empty() && PACKAGE_MANAGER_FILES.contains(&&*path.name()) {
        claims.push(Claim::whole(Strictness::Reported, role));
    }
    claims
}

fn checkers_in(reach: &Reach) -> impl Iterator<Item = &'static str> {
    let by_other_command =
        |tool: &str| OTHER_COMMANDS.iter().any(|(other, of)| *of == tool && reach.uses(other));
    CHECKERS.split_whitespace().filter(move |tool| reach.uses(tool) || by_other_command(tool))
}

pub(crate) fn claims_of_checker<'a>(
    tool: &'static str,
    path: &RelPath,
    role: &str,
) -> Option<Claim<'a>> {
    let reported = Strictness::Reported;
    if is_settings_file(tool, path) {
        return Some(Claim::whole(reported, role));
    }
    Some(match &*path.name() {
        // Checkers pass over what these ignore.
        ".gitignore" | ".ignore" => Claim::whole(Strictness::Silent, role),
        "pyproject.toml" => {
            Claim::sections(reported, role, move |file| restore_toml(file, &[&["tool", tool]]))
        }
        "setup.cfg" | "tox.ini" => {
            Claim::sections(reported, role, move |file| restore_ini(file, tool))
        }
        "package.json" => Claim::sections(reported, role, move |file| {
            restore_json(file, &[&[tool], &[&format!("{tool}Config")], &[&format!("{tool}Ignore")]])
        }),
        "Cargo.toml" if tool == "clippy" => Claim::sections(reported, role, |file| {
            restore_toml(file, &[&["lints"], &["workspace", "lints"]])
        }),
        _ => return None,
    })
}

/// As `.flake8`, `mypy.ini`, `pylintrc`, `.prettierrc.json`, `eslint.config.js` or `.stylelintignore`.
fn is_settings_file(tool: &str, path: &RelPath) -> bool {
    let name = path.name().to_lowercase();
    let stem = match tool {
        "tsc" => return name.starts_with("tsconfig") && name.ends_with(".json"),
        "just" | "task" | "nox" => {
            return name.trim_start_matches('.').split('.').next() == Some(&format!("{tool}file"));
        }
        "prettier" if name == ".editorconfig" => return true,
        "golangci-lint" => "golangci",
        _ => tool,
    };
    let Some(rest) = name.trim_start_matches(['.', '_']).strip_prefix(stem) else { return false };
    let (suffix, ending) = rest.split_once('.').unwrap_or((rest, ""));
    match suffix {
        "rc" | "ignore" | "config" | "-config" | "-suppressions" => true,
        "" => ending.starts_with("config.") || SETTINGS_ENDINGS.contains(&ending) && name != stem,
        _ => false,
    }
}

/// The files that checkers are told to load, and those that their settings import or extend.
pub(super) fn loaded_by(reach: &Reach, baseline: &dyn Tree) -> BTreeSet<RelPath> {
    let checkers: Vec<&str> = checkers_in(reach).collect();
    let judging = reach
        .invocations
        .iter()
        .filter(|it| checkers.contains(&it.tool()) || it.test_targets().is_some());
    let usual = baseline
        .manifest()
        .paths()
        .filter(|path| checkers.iter().any(|tool| is_settings_file(tool, path)));
    let mut loaded = with_imports(baseline, usual.cloned());
    loaded.extend(judging.flat_map(|invocation| loaded_by_options(invocation, baseline)));
    loaded
}

/// Of a manifest only a tool's own sections are claimed, also where an option names the file.
pub(crate) fn loaded_by_options(invocation: &Invocation, baseline: &dyn Tree) -> BTreeSet<RelPath> {
    let is_a_manifest = |path: &RelPath| {
        matches!(&*path.name(), "pyproject.toml" | "setup.cfg" | "tox.ini" | "package.json")
    };
    let named = invocation.loaded_files().into_iter().filter_map(RelPath::new);
    with_imports(baseline, named.filter(|path| !is_a_manifest(path)))
}

/// `settings` with all that they import or extend, but for the project's own code.
pub(crate) fn with_imports(
    baseline: &dyn Tree,
    settings: impl IntoIterator<Item = RelPath>,
) -> BTreeSet<RelPath> {
    let mut unread: Vec<RelPath> = settings.into_iter().collect();
    let mut found = BTreeSet::new();
    while let Some(path) = unread.pop() {
        if !baseline.manifest().contains(&path) || !found.insert(path.clone()) {
            continue;
        }
        let imported = javascript::local_imports(baseline, &path);
        unread.extend(imported.into_iter().filter(|path| !path.is_below_any(&["src", "lib"])));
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
                is_settings_file(tool, &RelPath::new(name).unwrap()),
                expected,
                "{tool} and {name}"
            );
        }
    }
}
