//! One run of the test runner, on one tree view of the project.

use super::scope::TestScope;
use gate_ecosystem::Project;
use gate_ecosystem::{Parsed, Request, Rest, Scope, Selection};
use gate_exec::{EVIDENCE_LINES, Executor, Mounts, TestJob, TreeView};
use gate_sandbox::{End, Finished, Writes};
use gate_snapshot::{RelPath, Tree};
use gate_verdict::report::{Report, Test};
use gate_verdict::{Checked, GateError};
use std::fs;

/// What to run. [`Request`] explains the fields.
pub(super) struct SuiteRun<'a> {
    pub executor: &'a Executor<'a>,
    pub scope: &'a TestScope<'a>,
    pub tree_view: &'a TreeView,
    pub tests_from: &'a dyn Tree,
    pub selection: &'a Selection,
    pub partial: bool,
    pub only_list: bool,
    /// Where the output goes. Hidden tests have no log.
    pub log: Option<&'a str>,
}

pub(crate) struct Suite {
    pub finished: Finished,
    pub report: Report,
    /// Locked files that the run wrote to, and files that it made that steer the runner.
    pub written: Vec<RelPath>,
}

/// One command of a run.
struct Part {
    finished: Finished,
    parsed: Parsed,
    is_logged: bool,
}

impl Suite {
    pub fn end(&self) -> End {
        self.finished.end
    }

    pub fn last_lines(&self) -> String {
        self.finished.output.last_lines(EVIDENCE_LINES)
    }
}

impl SuiteRun<'_> {
    pub fn run(&self) -> Checked<Suite> {
        let secret = hex::encode(getrandom::u64().map_err(GateError::internal)?.to_le_bytes());
        let request = Request {
            project: Project::of(self.executor),
            scope: self.scope,
            tree_view: self.tree_view,
            tests_from: self.tests_from,
            selection: self.selection,
            partial: self.partial,
            only_list: self.only_list,
            secret: &secret,
            unbuilt: &[],
        };
        let first = self.run_past_unbuilt_files(&request)?;
        let Part { mut finished, parsed, is_logged } = self.run_past_crashes(&request, first)?;
        if !is_logged {
            finished.output.push(parsed.log.as_bytes());
            if let Some(name) = self.log {
                self.executor.log(name, &finished);
            }
        }
        let written = self.guarded_writes(&*self.executor.prepared(self.tree_view)?, &finished)?;
        Ok(Suite { finished, report: parsed.report, written })
    }

    /// Plans, runs and parses. It goes on from the build of `after`.
    fn run_part(&self, request: &Request<'_>, after: Option<&Finished>) -> Checked<Part> {
        let (executor, runner) = (self.executor, self.scope.runner);
        let plan = runner.plan(request)?;
        let tests =
            TestJob { tree_view: self.tree_view, variables: &self.scope.script.variables, after };
        let is_logged = !plan.logs_through_its_report;
        let finished = executor.run_tests(&plan, &tests, self.log)?;
        if let Some(line) = &plan.shell_line {
            executor.check_command(line, &finished)?;
        }
        Ok(Part { parsed: runner.parse(request, &finished)?, finished, is_logged })
    }

    /// A test file that doesn't build must not hide how all the others go.
    fn run_past_unbuilt_files(&self, request: &Request<'_>) -> Checked<Part> {
        let mut part = self.run_part(request, None)?;
        let (first_end, mut unbuilt, mut their_cases) = (part.finished.end, Vec::new(), Vec::new());
        while let Rest::AllBut(files) = &part.parsed.rest
            && their_cases.len() < Rest::MOST_PARTS
        {
            unbuilt.extend_from_slice(files);
            their_cases.append(&mut part.parsed.report.cases);
            part =
                self.run_part(&Request { unbuilt: &unbuilt, ..*request }, Some(&part.finished))?;
        }
        let report = &mut part.parsed.report;
        // The last part has not seen those files, and would have failed with them.
        if report.is_whole() && report.failures().next().is_none() {
            part.finished.end = first_end;
        }
        report.cases.extend(their_cases);
        Ok(part)
    }

    /// Runs the tests that a crash has kept `first` from.
    fn run_past_crashes(&self, request: &Request<'_>, mut first: Part) -> Checked<Part> {
        let Rest::Tests(mut unrun) = std::mem::replace(&mut first.parsed.rest, Rest::Nothing)
        else {
            return Ok(first);
        };
        for _ in 1..Rest::MOST_PARTS {
            if unrun.is_empty() || !first.parsed.report.is_whole() {
                break;
            }
            let tests: Vec<Test> = unrun.iter().map(|case| case.test.clone()).collect();
            let selection = Selection::Tests(tests.clone());
            let mut next =
                self.run_part(&Request { selection: &selection, ..*request }, None)?.parsed;
            next.report.cases.retain(|case| tests.contains(&case.test));
            first.parsed.report = first.parsed.report.merge(next.report);
            first.parsed.log += &next.log;
            unrun = if let Rest::Tests(still_unrun) = next.rest { still_unrun } else { Vec::new() };
        }
        first.parsed.report.cases.extend(unrun);
        Ok(first)
    }

    fn guarded_writes(
        &self,
        mounts: &Mounts,
        finished: &Finished,
    ) -> Result<Vec<RelPath>, GateError> {
        let (scope, task_spec) = (self.scope, self.executor.task_spec);
        let (written, writes) =
            (self.executor.written_paths(finished)?, self.executor.workspace_writes(finished)?);
        self.executor.note_written(self.tree_view, &written);
        let by_tests = written.into_iter().filter(|path| !self.was_only_opened(writes, path));
        let mut guarded = Vec::new();
        for path in by_tests.chain(mounts.prepared.iter().cloned()) {
            // A folder stands for the files that went with it.
            let is_locked = task_spec
                .baseline
                .manifest()
                .below(&path)
                .chain([&path])
                .any(|file| scope.is_locked(file));
            let is_hidden = task_spec.hidden_tests.as_ref().is_some_and(|hidden| {
                self.tree_view.with_hidden_tests && hidden.manifest().contains(&path)
            });
            let steers = || {
                scope
                    .steering(&path)
                    .is_some_and(|steering| steering.local && steering.sections.is_none())
            };
            if is_hidden || is_locked || steers() && !task_spec.unlocks(&path) {
                guarded.push(path);
            }
        }
        guarded.sort();
        Ok(guarded)
    }

    /// The overlay also lists a data file that was opened for writing and left alone, as SQLite does.
    fn was_only_opened(&self, writes: &Writes, path: &RelPath) -> bool {
        let state = |file: std::path::PathBuf| {
            let metadata = file.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
            Some((metadata.len(), metadata.modified().ok()?, file))
        };
        let is_data = self.scope.is_locked(path)
            && !self.scope.holds_tests(self.tests_from, path)
            && self.scope.runner.steering(path).is_none();
        if !is_data {
            return false;
        }
        let states = state(writes.location(path.as_path()))
            .zip(state(self.executor.task_spec.baseline.location(path)));
        states.is_some_and(|(now, then)| {
            (now.0, now.1) == (then.0, then.1) && fs::read(now.2).ok() == fs::read(then.2).ok()
        })
    }
}
