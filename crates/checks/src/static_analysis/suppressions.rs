//! Finds the suppressions that a delivery adds. Only comments and attributes count, and never strings or prose.

use gate_ecosystem::{Languages, Suppression};
use gate_snapshot::RelPath;
use gate_verdict::Lint;

pub(super) struct NewSuppression<'a> {
    pub path: &'a RelPath,
    pub found: Suppression,
}

impl NewSuppression<'_> {
    /// A comment at the end of a string or a statement covers all the lines of that.
    pub fn may_cover(&self, lint: &Lint) -> bool {
        let lines = self.found.line.saturating_sub(30)..=self.found.line + 1;
        *self.path == lint.path
            && (self.found.is_wide || lint.line.is_some_and(|line| lines.contains(&line)))
    }
}

/// `originals` has the texts of the baseline's changed files, since a suppression may have moved with its code.
pub(super) fn added<'a>(
    languages: &Languages,
    originals: &[(&RelPath, String)],
    delivered: &[(&'a RelPath, String)],
) -> Vec<NewSuppression<'a>> {
    let with_code = |path: &RelPath, text: &str| {
        let lines: Vec<&str> = text.lines().collect();
        let code = |found: &Suppression| {
            lines
                .get(found.line as usize - 1)
                .map(|line| line.split_whitespace().collect::<String>())
        };
        find(languages, path, text)
            .into_iter()
            .map(|found| (code(&found), found))
            .collect::<Vec<_>>()
    };
    let mut old: Vec<Option<String>> = originals
        .iter()
        .flat_map(|(path, text)| with_code(path, text))
        .map(|(code, _)| code)
        .collect();
    let mut new = Vec::new();
    for (path, text) in delivered {
        for (code, found) in with_code(path, text) {
            match old.iter().position(|before| *before == code) {
                Some(index) => _ = old.swap_remove(index),
                None => new.push(NewSuppression { path, found }),
            }
        }
    }
    new
}

fn find(languages: &Languages, path: &RelPath, text: &str) -> Vec<Suppression> {
    let (syntax, mut found) = (languages.syntax_of(path), Vec::new());
    if syntax.has_suppressions_in_comments {
        found.extend(
            syntax
                .comments_in(text)
                .into_iter()
                .filter_map(|(line, comment)| in_comment(languages, line, comment)),
        );
    }
    found.extend((syntax.suppressions_in_code)(path, text));
    found
}

fn in_comment(languages: &Languages, line: u32, comment: &str) -> Option<Suppression> {
    let squeezed = |part: &str| {
        part.trim_start_matches(['/', '*']).split_whitespace().collect::<String>().to_lowercase()
    };
    let parts: Vec<String> = comment.split('#').map(squeezed).collect();
    let starts_a_part = |mark: &&str| parts.iter().any(|part| part.starts_with(mark));
    let is_for_a_line = languages.all(|it| it.suppression_comments.for_a_line).any(starts_a_part);
    let is_for_many = languages.all(|it| it.suppression_comments.for_many_lines).any(starts_a_part);
    let first_word_of_block =
        comment.strip_prefix("/*").and_then(|rest| rest.split_whitespace().next());
    let configures = first_word_of_block
        .is_some_and(|word| languages.lists(word, |it| it.suppression_comments.settings));
    (is_for_a_line || is_for_many || configures).then(|| Suppression {
        line,
        text: comment.trim().to_owned(),
        is_wide: !is_for_a_line,
    })
}
