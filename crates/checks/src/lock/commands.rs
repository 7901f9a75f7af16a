//! What a command of the contract claims: the scripts that it runs, and the settings of the tools that those use.

use super::policy::Supplied;
use super::{policy, tool_settings};
use crate::reach::Reach;
use crate::run::Run;
use gate_contract::{Pattern, any_match};
use gate_ecosystem::{Claim, Languages, Strictness};
use gate_exec::TaskSpec;
use gate_snapshot::RelPath;
use gate_verdict::Checked;
use std::collections::BTreeSet;

pub(crate) struct CommandClaims<'a> {
    task_spec: &'a TaskSpec,
    languages: &'static Languages,
    /// As in "the check `lint`".
    subject: String,
    reach: Reach,
    /// What the contract locks for this command by name.
    listed: Vec<Pattern>,
    /// The configurations that options name, and what configurations import or extend.
    loaded: BTreeSet<RelPath>,
}

impl<'a> CommandClaims<'a> {
    pub fn new(
        task_spec: &'a TaskSpec,
        languages: &'static Languages,
        subject: impl Into<String>,
        line: &str,
        listed: &[Pattern],
    ) -> Self {
        let mut reach = Reach::of(languages, line, &*task_spec.baseline, &task_spec.workspace);
        reach.scripts.retain(|script| !task_spec.names_as_artifact(script));
        reach.tests.retain(|test| !task_spec.names_as_artifact(test));
        let loaded = tool_settings::loaded_by(languages, &reach, &*task_spec.baseline);
        Self {
            task_spec,
            languages,
            subject: subject.into(),
            reach,
            listed: listed.to_vec(),
            loaded,
        }
    }

    /// Those of every check, and of the integration command.
    pub fn of_all(task_spec: &'a TaskSpec, languages: &'static Languages) -> Vec<Self> {
        let checks = task_spec
            .contract
            .checks
            .iter()
            .map(|check| (check.command_from_the_top(), check.locked_paths()));
        let integration =
            task_spec.contract.integration.iter().map(|it| (it.command.clone(), it.lock.clone()));
        checks
            .chain(integration)
            .map(|(line, listed)| Self::new(task_spec, languages, "", &line, &listed))
            .collect()
    }

    /// The baseline's files that it runs as scripts or as tests.
    pub fn scripts(&self) -> impl Iterator<Item = &RelPath> {
        self.reach.scripts_and_tests()
    }

    /// Whether `path` judges the work as a whole.
    pub fn locks(&self, path: &RelPath) -> bool {
        self.reach.scripts.contains(path)
            || self.reach.tests.contains(path)
            || any_match(&self.listed, path.as_path())
    }

    /// Whether `path` has settings that the baseline supplies.
    pub fn is_steered_by(&self, path: &RelPath) -> bool {
        !self.on_settings(path).is_empty()
    }

    /// The delivery as this command is to see it. Rejects a change to a locked file.
    pub fn apply(&self, run: &Run<'_>, for_tests: Strictness) -> Checked<Supplied> {
        let supplied = policy::apply(run, |path| {
            let mut claims = self.on_settings(path);
            claims.extend(self.on_scripts(run, path, for_tests));
            claims
        })?;
        supplied.reject_violations(run)?;
        Ok(supplied)
    }

    fn on_scripts(
        &self,
        run: &Run<'_>,
        path: &RelPath,
        for_tests: Strictness,
    ) -> Option<Claim<'_>> {
        let role = format!("is used by {}", self.subject);
        if !run.is_added(path) {
            let is_fixed =
                self.reach.scripts.contains(path) || any_match(&self.listed, path.as_path());
            return self.locks(path).then(|| {
                Claim::whole(if is_fixed { Strictness::Locked } else { for_tests }, role)
            });
        }
        let is_among_scripts =
            self.locks(path) || self.reach.test_places.iter().any(|folder| path.is_within(folder));
        let is_held_back = is_among_scripts
            || self.reach.absent_scripts.contains(path)
            || self.languages.iter().any(|it| {
                (it.layout.shadows_a_module)(run.project(), &self.reach.for_languages(), path)
            });
        (is_held_back && !self.task_spec.names_as_artifact(path))
            .then(|| Claim::whole(Strictness::Silent, role))
    }

    pub fn on_settings(&self, path: &RelPath) -> Vec<Claim<'_>> {
        // The task may be to write or change that very file.
        if self.task_spec.names_as_artifact(path) {
            return Vec::new();
        }
        let (reach, role) = (&self.reach, format!("steers {}", self.subject));
        let mut claims = tool_settings::claims(self.languages, reach, path, &role);
        if self.loaded.contains(path) {
            claims.push(Claim::whole(Strictness::Reported, &role));
        }
        let programs = self.languages.test_runners().filter(|runner| runner.reports_each_test());
        for runner in programs.filter(|runner| reach.uses(&runner.name().to_string())) {
            claims.extend(runner.steering(path).map(|steering| steering.claim(Strictness::Silent)));
        }
        claims
    }
}
