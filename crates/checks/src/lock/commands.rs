//! What a command of the contract claims: the scripts that it runs, and the settings of the tools that those use.

use super::sections::{restore_json, restore_toml};
use super::{Claim, Strictness, Supplied, build_files, tool_settings};
use crate::TaskSpec;
use crate::command::Reach;
use crate::languages::python::is_python;
use crate::outcome::Checked;
use crate::run::Run;
use crate::test_layer::RUNNERS;
use gate_contract::{Pattern, any_match};
use gate_snapshot::{RelPath, Tree};
use std::collections::BTreeSet;

pub(crate) struct CommandClaims<'a> {
    task_spec: &'a TaskSpec,
    /// As in "the check `lint`".
    subject: String,
    reach: Reach,
    /// What the contract locks for this command by name.
    listed: &'a [Pattern],
    /// The configurations that options name, and what configurations import or extend.
    loaded: BTreeSet<RelPath>,
}

impl<'a> CommandClaims<'a> {
    pub fn new(
        task_spec: &'a TaskSpec,
        subject: impl Into<String>,
        line: &str,
        listed: &'a [Pattern],
    ) -> Self {
        let mut reach = Reach::of(line, &*task_spec.baseline, &task_spec.workspace);
        reach.scripts.retain(|script| !task_spec.names_as_artifact(script));
        reach.tests.retain(|test| !task_spec.names_as_artifact(test));
        let loaded = tool_settings::loaded_by(&reach, &*task_spec.baseline);
        Self { task_spec, subject: subject.into(), reach, listed, loaded }
    }

    /// Those of every check, and of the integration command.
    pub fn of_all(task_spec: &'a TaskSpec) -> Vec<Self> {
        let checks = task_spec.contract.checks.iter().map(|check| (&check.command, &check.lock));
        let integration = task_spec.contract.integration.iter().map(|it| (&it.command, &it.lock));
        checks
            .chain(integration)
            .map(|(line, listed)| Self::new(task_spec, "", line, listed))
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
            || any_match(self.listed, path.as_path())
    }

    /// Whether `path` has settings that the baseline supplies.
    pub fn is_steered_by(&self, path: &RelPath) -> bool {
        !self.on_settings(path).is_empty()
    }

    /// The delivery as this command is to see it. Rejects a change to a locked file.
    pub fn apply(&self, run: &Run<'_>, for_tests: Strictness) -> Checked<Supplied> {
        let supplied = super::apply(run, |path| {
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
                self.reach.scripts.contains(path) || any_match(self.listed, path.as_path());
            return self.locks(path).then(|| {
                Claim::whole(if is_fixed { Strictness::Locked } else { for_tests }, role)
            });
        }
        let is_among_scripts =
            self.locks(path) || self.reach.test_places.iter().any(|folder| path.is_within(folder));
        let is_held_back = is_among_scripts
            || self.reach.absent_scripts.contains(path)
            || self.shadows_a_module(run, path);
        (is_held_back && !self.task_spec.names_as_artifact(path))
            .then(|| Claim::whole(Strictness::Silent, role))
    }

    pub fn on_settings(&self, path: &RelPath) -> Vec<Claim<'_>> {
        // The task may be to write or change that very file.
        if self.task_spec.names_as_artifact(path) {
            return Vec::new();
        }
        let (reach, role) = (&self.reach, format!("steers {}", self.subject));
        let mut claims = tool_settings::claims(reach, path, &role);
        claims.extend(build_files::claims(reach, path, &role));
        if self.loaded.contains(path) {
            claims.push(Claim::whole(Strictness::Reported, &role));
        }
        if let Some(names) = reach.package_scripts.get(path) {
            claims.push(Claim::sections(Strictness::Reported, &role, move |revision| {
                let scripts: Vec<[&str; 2]> = names.iter().map(|name| ["scripts", name]).collect();
                restore_json(
                    revision,
                    &scripts
                        .iter()
                        .map(|keys| &keys[..])
                        .chain([&["config"][..]])
                        .collect::<Vec<_>>(),
                )
            }));
        }
        for keys in reach.task_keys.iter().filter(|_| path.name() == "pyproject.toml") {
            claims.push(Claim::sections(Strictness::Reported, &role, move |revision| {
                restore_toml(revision, &[&keys.iter().map(String::as_str).collect::<Vec<_>>()])
            }));
        }
        for (_, runner) in RUNNERS.iter().filter(|(name, _)| reach.uses(&name.to_string())) {
            claims.extend(runner.steering(path).map(|steering| steering.claim(Strictness::Silent)));
        }
        claims
    }

    /// Whether Python would import `path` in place of a standard or installed module.
    fn shadows_a_module(&self, run: &Run<'_>, path: &RelPath) -> bool {
        let uses_python =
            self.reach.invocations.iter().any(|it| it.is_python() || it.tool() == "pytest")
                || self.reach.scripts.iter().any(is_python);
        if path.extension() != "py" || !uses_python {
            return false;
        }
        let folders = self.scripts().filter_map(RelPath::parent).chain([RelPath::default()]);
        let mut tops = folders
            .filter_map(|folder| path.as_path().strip_prefix(folder).ok()?.iter().next()?.to_str());
        let python = run.executor.tools().python().ok();
        let is_taken = |name: &str| {
            let is_own =
                || self.task_spec.baseline.manifest().paths().any(|old| old.is_below_any(&[name]));
            name == "sitecustomize"
                || !is_own() && python.is_some_and(|python| python.provides(name))
        };
        tops.any(|top| is_taken(top.trim_end_matches(".py")))
    }
}
