//! ruff, under the baseline's configuration.

use super::lint::{self, Linter, Suppressions};
use super::{python_builtins, syntax, tool_failed};
use crate::GateError;
use crate::languages::python::is_python;
use crate::lock::{Claim, Strictness};
use crate::new_findings::Lint;
use crate::outcome::Checked;
use crate::run::Run;
use crate::tree_view::TreeView;
use gate_contract::Timeout;
use gate_sandbox::{End, Job, ReportChannel, Running};
use gate_snapshot::{RelPath, Tree};
use serde::Deserialize;
use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

/// Plain mistakes only. ruff's own defaults hold hundreds of rules that a project without a configuration never chose.
const CORRECTNESS_RULES: &str = "E9,F63,F7,F82";

pub(super) struct Ruff {
    options: Vec<String>,
    is_configured: bool,
    /// A run that was begun before it was asked for, with its variant and its arguments.
    ahead: Cell<Option<(TreeView, Vec<OsString>, Running)>>,
}

#[derive(Deserialize)]
struct Diagnostic {
    code: Option<String>,
    message: String,
    filename: String,
    location: Option<Location>,
}

#[derive(Deserialize)]
struct Location {
    row: u32,
}

/// The Python files among `files`, apart by whether the baseline configures ruff for them.
pub(super) fn groups<'a>(
    run: &Run<'_>,
    files: &[&'a RelPath],
) -> Checked<Vec<(Ruff, Vec<&'a RelPath>)>> {
    let (mut folders, mut configured, mut plain) = (HashMap::new(), Vec::new(), Vec::new());
    for &path in files.iter().filter(|path| is_python(path)) {
        if is_configured(run, path, &mut folders)? {
            configured.push(path)
        } else {
            plain.push(path)
        }
    }
    let mut options = ["--isolated", "--select", CORRECTNESS_RULES].map(String::from).to_vec();
    if !plain.is_empty() {
        // Otherwise a newer built-in, such as ExceptionGroup, is an undefined name.
        let version = run.executor.tools().python()?.minor_version.filter(|minor| *minor > 10);
        options.extend(version.map(|minor| format!("--target-version=py3{minor}")));
    }
    let groups = [
        (
            Ruff {
                options: vec!["--force-exclude".to_owned()],
                is_configured: true,
                ahead: Cell::default(),
            },
            configured,
        ),
        (Ruff { options, is_configured: false, ahead: Cell::default() }, plain),
    ];
    Ok(groups.into_iter().filter(|(_, files)| !files.is_empty()).collect())
}

impl Ruff {
    /// Begins to lint `files`, while other checks go on. Whatever keeps it from that shows when it is asked for.
    pub fn begin(&self, run: &Run<'_>, files: &[&RelPath]) {
        let Ok(tree_view) = lint::under_its_lock(run, self) else { return };
        let arguments = self.arguments(run, files, Suppressions::Honoured);
        let start = |job: Job<'_>| run.executor.sandbox().ok()?.start(&job).ok();
        let running = (files.len() <= lint::BATCH)
            .then(|| start(job(run, &tree_view, arguments.clone()).ok()?))
            .flatten();
        self.ahead.set(running.map(|running| (tree_view, arguments, running)));
    }

    fn arguments(
        &self,
        run: &Run<'_>,
        files: &[&RelPath],
        suppressions: Suppressions,
    ) -> Vec<OsString> {
        let fixed = [
            "check",
            "--no-fix",
            "--no-fix-only",
            "--no-cache",
            "--no-respect-gitignore",
            "--output-format=json",
        ];
        let unsuppressed = ["--ignore-noqa", "--extend-select", CORRECTNESS_RULES]
            .into_iter()
            .filter(|_| suppressions == Suppressions::Ignored);
        let options = self.options.iter().map(String::as_str).chain(unsuppressed);
        fixed
            .into_iter()
            .chain(options)
            .map(Into::into)
            .chain(syntax::absolute(run, files))
            .collect()
    }
}

/// A project in a subfolder may have it in a virtual environment there.
pub(super) fn program(run: &Run<'_>) -> Result<PathBuf, GateError> {
    run.executor.require("ruff").or_else(|missing| {
        let mut installations = run.executor.environment()?.installations.iter();
        let program = Path::new("bin/ruff");
        let has_it = installations.find(|it| {
            it.location.join(program).is_file() && !it.withheld.iter().any(|path| path == program)
        });
        has_it.map(|installation| installation.at.join(program)).ok_or(missing)
    })
}

fn job<'n>(run: &Run<'_>, tree_view: &TreeView, arguments: Vec<OsString>) -> Checked<Job<'n>> {
    let mut job = run.executor.job_for_reader(tree_view, &program(run)?)?;
    job.argv.extend(arguments);
    job.report = ReportChannel::StandardOutput;
    Ok(job)
}

impl Linter for Ruff {
    fn name(&self) -> &'static str {
        "ruff"
    }

    fn reads(&self, path: &RelPath) -> bool {
        is_python(path)
    }

    /// Any TOML file may be ruff's configuration, through `extend`.
    fn claim(&self, path: &RelPath) -> Option<Claim<'static>> {
        (path.extension() == "toml").then(|| Claim::whole(Strictness::Silent, "configures ruff"))
    }

    fn lint(
        &self,
        run: &Run<'_>,
        tree_view: &TreeView,
        files: &[&RelPath],
        suppressions: Suppressions,
    ) -> Checked<Vec<Lint>> {
        let executor = &run.executor;
        let arguments = self.arguments(run, files, suppressions);
        let finished =
            match self.ahead.take().filter(|(begun_on, begun_with, _)| {
                (begun_on, begun_with) == (tree_view, &arguments)
            }) {
                Some((.., running)) => executor.finish(None, running, Timeout::DEFAULT)?,
                None => executor.run(None, &job(run, tree_view, arguments)?, Timeout::DEFAULT)?,
            };
        executor.check_limits("ruff", &finished)?;
        let report =
            finished.report.as_deref().filter(|_| matches!(finished.end, End::Exited(0 | 1)));
        let diagnostics: Option<Vec<Diagnostic>> =
            report.and_then(|report| serde_json::from_slice(report).ok());
        let lints =
            diagnostics.ok_or_else(|| tool_failed("ruff", &finished))?.into_iter().map(|found| {
                Lint {
                    path: executor.relative(&found.filename).unwrap_or_default(),
                    line: found.location.map(|location| location.row),
                    rule: found.code.unwrap_or_else(|| "invalid-syntax".to_owned()),
                    message: found.message,
                }
            });
        // Unless the project chose ruff, its interpreter has had the last word on syntax and encoding.
        Ok(lints
            .filter(|lint| {
                self.is_configured
                    || !matches!(lint.rule.as_str(), "invalid-syntax" | "E999" | "E902")
            })
            .collect())
    }

    fn is_a_mistake(&self, finding: &Lint, text: &str) -> bool {
        if finding.rule == "F821" && python_builtins::is_guarded(finding, text) {
            return false;
        }
        CORRECTNESS_RULES.split(',').any(|prefix| finding.rule.starts_with(prefix))
    }

    fn by_hand(&self) -> Vec<String> {
        ["ruff", "check", "--no-fix"]
            .map(String::from)
            .into_iter()
            .chain(self.options.iter().cloned())
            .collect()
    }
}

/// Whether the baseline has a ruff configuration in a folder around `path`.
fn is_configured(
    run: &Run<'_>,
    path: &RelPath,
    known: &mut HashMap<RelPath, bool>,
) -> io::Result<bool> {
    let baseline = &run.task_spec.baseline;
    for folder in path.folders() {
        if !known.contains_key(&folder) {
            let manifest = baseline
                .text(&folder.child("pyproject.toml"))?
                .and_then(|text| text.parse::<toml::Table>().ok());
            let configures = manifest.is_some_and(|manifest| {
                manifest.get("tool").is_some_and(|tools| tools.get("ruff").is_some())
            }) || ["ruff.toml", ".ruff.toml"]
                .iter()
                .any(|name| baseline.manifest().contains(&folder.child(name)));
            known.insert(folder.clone(), configures);
        }
        if known[&folder] {
            return Ok(true);
        }
    }
    Ok(false)
}
