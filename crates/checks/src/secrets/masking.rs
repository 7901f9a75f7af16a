//! Finds the secrets of a task in a text.

use super::choice::{Origin, Project, Secret};
use super::{dotenv, spellings};
use aho_corasick::{AhoCorasick, AhoCorasickKind};
use gate_ecosystem::Languages;
use gate_exec::{TaskSpec, setup};
use gate_snapshot::{Snapshot, Tree};
use std::collections::BTreeSet;
use std::ops::Range;

const MASK: &str = "***";
pub struct Secrets {
    /// `None` when there is no secret.
    finder: Option<AhoCorasick>,
}

impl Secrets {
    /// With a snapshot, also those of the `.env` files that were added or changed since the baseline.
    pub fn of(
        task_spec: &TaskSpec,
        languages: &'static Languages,
        snapshot: Option<&Snapshot>,
    ) -> Self {
        let project =
            Project { workspace: &task_spec.workspace, files: task_spec.baseline.manifest() };
        let mut values = BTreeSet::new();
        for (name, value) in task_spec.host.passed_variables() {
            values.extend(project.secrets_in(name, value, Origin::Passed));
        }
        for text in dotenv::ignored_files(task_spec, snapshot) {
            for (name, value) in dotenv::assignments(&text) {
                values.extend(project.secrets_in(&name, &value, Origin::Dotenv));
            }
        }
        if task_spec.contract.environment.is_some() {
            for (name, value) in setup::registry_variables(languages.toolchains()) {
                values.extend(project.secrets_in(
                    &name.to_string_lossy(),
                    &value.to_string_lossy(),
                    Origin::Registry,
                ));
            }
        }
        Self::among(&values)
    }

    pub(super) fn among(values: &BTreeSet<Secret>) -> Self {
        let patterns: BTreeSet<Vec<u8>> = values.iter().flat_map(spellings::patterns).collect();
        if patterns.is_empty() {
            return Self { finder: None };
        }
        // This kind is the quickest to build, and a run has little text to search.
        let finder =
            AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(patterns);
        Self {
            finder: Some(finder.expect("the limit is two billion states, which no memory holds")),
        }
    }

    pub fn mask(&self, text: &str) -> String {
        let (mut masked, mut shown_from) = (String::with_capacity(text.len()), 0);
        for place in self.places_in(text) {
            masked += &text[shown_from..place.start];
            masked += MASK;
            shown_from = place.end;
        }
        masked + &text[shown_from..]
    }

    /// In order. Pieces that touch or overlap make one place.
    fn places_in(&self, text: &str) -> Vec<Range<usize>> {
        let Some(finder) = &self.finder else { return Vec::new() };
        let mut places: Vec<Range<usize>> = Vec::new();
        // Matches come in the order of their ends.
        for found in finder.find_overlapping_iter(text) {
            let mut place =
                text.floor_char_boundary(found.start())..text.ceil_char_boundary(found.end());
            while let Some(earlier) = places.pop_if(|earlier| earlier.end >= place.start) {
                place.start = place.start.min(earlier.start);
            }
            places.push(place);
        }
        places
    }
}
