//! Runs what a linter has planned.

use crate::lock;
use crate::lock::{claims_of_checker, with_imports};
use crate::project_runs::ProjectRuns;
use crate::run::Run;
use gate_contract::Timeout;
use gate_ecosystem::{Claim, Linter, LinterKind, LinterSettings, Strictness, Suppressions};
use gate_exec::{TreeView, tool_failed};
use gate_sandbox::Running;
use gate_snapshot::RelPath;
use gate_verdict::{Checked, Lint};
use std::cell::Cell;
use std::ffi::OsString;
use std::io;

/// How many files one call is given, to stay below the limit on arguments.
pub(super) const BATCH: usize = 2000;

/// A linter under one configuration, with the files that it is for.
pub(super) struct Linting<'a> {
    /// That of the folder whose linter it is.
    pub run: &'a Run<'a>,
    pub linter: Box<dyn Linter>,
    pub files: Vec<&'a RelPath>,
    /// A run that was begun before it was asked for, with its tree view and its arguments.
    ahead: Cell<Option<(TreeView, Vec<OsString>, Running)>>,
}

/// The linters that the contract leaves on.
pub(super) fn wanted_kinds<'a>(run: &'a Run<'_>) -> impl Iterator<Item = &'static LinterKind> + 'a {
    run.languages
        .all(|it| it.linters)
        .filter(|kind| named_linters(run).is_none_or(|named| named.contains(&kind.name)))
}

fn named_linters<'a>(run: &'a Run<'_>) -> Option<&'a [gate_contract::Linter]> {
    run.task_spec.contract.static_analysis.as_ref()?.linters.as_deref()
}

impl<'a> Linting<'a> {
    /// One for each folder of the contract, and each configuration that the baseline has for some of `files`.
    pub fn all(
        runs: &'a ProjectRuns<'a>,
        kind: &LinterKind,
        files: &[&'a RelPath],
    ) -> Checked<Vec<Self>> {
        let mut all = Vec::new();
        for (run, files) in runs.sort_out(files) {
            for (linter, files) in
                (kind.groups)(run.project(), &files, named_linters(run).is_some())?
            {
                all.push(Self { run, linter, files, ahead: Cell::default() });
            }
        }
        Ok(all)
    }

    /// The delivery, with the linter's configuration as the baseline has it.
    pub fn under_its_lock(&self) -> io::Result<TreeView> {
        let (run, name) = (self.run, self.linter.name());
        let (baseline, role) = (&*run.task_spec.baseline, format!("configures {name}"));
        let whole = || Claim::whole(Strictness::Silent, &role);
        let supplied = match self.linter.settings(baseline) {
            LinterSettings::AnyFileEndingIn(ending) => {
                lock::apply(run, |path| Vec::from_iter((path.extension() == ending).then(whole)))?
            }
            LinterSettings::Usual { configurations } => {
                let loaded = with_imports(run.languages, baseline, configurations);
                lock::apply(run, |path| {
                    if loaded.contains(path) {
                        vec![whole()]
                    } else {
                        Vec::from_iter(claims_of_checker(run.languages, name, path, &role))
                    }
                })?
            }
        };
        Ok(supplied.tree_view)
    }

    /// Begins to lint its files, while other checks go on. Whatever keeps it from that shows when it is asked for.
    pub fn begin(&self) {
        let start = || {
            let tree_view = self.under_its_lock().ok()?;
            let plan =
                self.linter.plan(self.run.project(), &self.files, Suppressions::Honoured).ok()?;
            let job = self.run.executor.job_for_tool(&plan, &tree_view).ok()?;
            Some((tree_view, plan.argv, self.run.executor.sandbox().ok()?.start(&job).ok()?))
        };
        if self.files.len() <= BATCH {
            self.ahead.set(start());
        }
    }

    pub fn lint(
        &self,
        tree_view: &TreeView,
        files: &[&RelPath],
        suppressions: Suppressions,
    ) -> Checked<Vec<Lint>> {
        let (executor, name, mut lints) = (&self.run.executor, self.linter.name(), Vec::new());
        for batch in files.chunks(BATCH) {
            let plan = self.linter.plan(self.run.project(), batch, suppressions)?;
            let finished = match self.ahead.take() {
                Some((begun_on, begun_with, running))
                    if begun_on == *tree_view && begun_with == plan.argv =>
                {
                    executor.finish(None, running, Timeout::DEFAULT)?
                }
                _ => executor.run(
                    None,
                    &executor.job_for_tool(&plan, tree_view)?,
                    Timeout::DEFAULT,
                )?,
            };
            executor.check_limits(name, &finished)?;
            lints.extend(
                self.linter
                    .parse(self.run.project(), &finished)
                    .ok_or_else(|| tool_failed(name, &finished))?,
            );
        }
        Ok(lints)
    }
}
