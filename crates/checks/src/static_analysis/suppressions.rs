//! Finds the suppressions that a delivery adds. Only comments and attributes count, and never strings or prose.

use crate::languages;
use crate::new_findings::Lint;
use gate_snapshot::RelPath;

/// How a comment starts, without white space and in lower case, when it silences a tool on its own line or the next.
const FOR_A_LINE: &[&str] = &[
    "noqa",
    "ruff:ignore",
    "type:ignore",
    "pyright:ignore",
    "pylint:disable",
    "nosec",
    "pragma:nocover",
    "eslint-disable-line",
    "eslint-disable-next-line",
    "@ts-ignore",
    "@ts-expect-error",
    "istanbulignore",
    "nolint",
    "lint:ignore",
];
const FOR_MANY_LINES: &[&str] = &[
    "ruff:noqa",
    "ruff:disable",
    "ruff:file-ignore",
    "flake8:noqa",
    "mypy:ignore-errors",
    "eslint-disable",
    "@ts-nocheck",
];
/// eslint's inline configuration, which only a block comment can have.
const ESLINT_SETTINGS: &[&str] = &["eslint", "eslint-env", "global", "globals"];

pub(super) struct Suppression {
    pub path: RelPath,
    pub line: u32,
    pub text: String,
    is_wide: bool,
}

impl Suppression {
    /// A comment at the end of a string or a statement covers all the lines of that.
    pub fn may_cover(&self, lint: &Lint) -> bool {
        self.path == lint.path
            && (self.is_wide
                || lint.line.is_some_and(|line| {
                    (self.line.saturating_sub(30)..=self.line + 1).contains(&line)
                }))
    }
}

/// `originals` has the texts of the baseline's changed files, since a suppression may have moved with its code.
pub(super) fn added(
    originals: &[(&RelPath, String)],
    delivered: &[(&RelPath, String)],
) -> Vec<Suppression> {
    let with_code = |(path, text): &(&RelPath, String)| {
        let lines: Vec<&str> = text.lines().collect();
        let key = |found: &Suppression| {
            lines
                .get(found.line as usize - 1)
                .map(|line| line.split_whitespace().collect::<String>())
        };
        find(path, text).into_iter().map(|found| (key(&found), found)).collect::<Vec<_>>()
    };
    let mut old: Vec<Option<String>> =
        originals.iter().flat_map(with_code).map(|(key, _)| key).collect();
    let is_new = |(key, _): &(Option<String>, Suppression)| {
        old.iter().position(|before| before == key).map(|index| old.swap_remove(index)).is_none()
    };
    delivered.iter().flat_map(with_code).filter(is_new).map(|(_, found)| found).collect()
}

fn find(path: &RelPath, text: &str) -> Vec<Suppression> {
    let suppression = |line: u32, text: &str, is_wide: bool| Suppression {
        path: path.clone(),
        line,
        text: text.trim().to_owned(),
        is_wide,
    };
    if path.extension() == "rs" {
        let code = languages::without_comments(path, text);
        let allowing = code.lines().zip(1..).filter(|(line, _)| {
            ["#[allow(", "#![allow("].iter().any(|start| line.trim_start().starts_with(start))
        });
        return allowing.map(|(line, number)| suppression(number, line, true)).collect();
    }
    let classify = |(line, comment): (u32, String)| {
        let parts: Vec<String> = comment
            .split('#')
            .map(|part| {
                part.trim_start_matches(['/', '*'])
                    .split_whitespace()
                    .collect::<String>()
                    .to_lowercase()
            })
            .collect();
        let starts = |marks: &[&str]| {
            parts.iter().any(|part| marks.iter().any(|mark| part.starts_with(mark)))
        };
        let configures = comment
            .strip_prefix("/*")
            .and_then(|rest| rest.split_whitespace().next())
            .is_some_and(|word| ESLINT_SETTINGS.contains(&word));
        (starts(FOR_A_LINE) || starts(FOR_MANY_LINES) || configures)
            .then(|| suppression(line, &comment, !starts(FOR_A_LINE)))
    };
    // After one of these, ruff can no longer tell that a name is undefined.
    let is_star_import = |line: &str| {
        path.extension() == "py"
            && path.name() != "__init__.py"
            && line.starts_with("from ")
            && line.trim_end().ends_with(" import *")
    };
    let star_imports = text
        .lines()
        .zip(1..)
        .filter(|(line, _)| is_star_import(line))
        .map(|(line, number)| suppression(number, line, false));
    languages::comments(path, text).into_iter().filter_map(classify).chain(star_imports).collect()
}
