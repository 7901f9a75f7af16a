//! eslint, where the baseline configures it. Only its errors count, as they do for its exit status.

use super::lint::{Linter, Suppressions};
use super::{syntax, tool_failed};
use crate::GateError;
use crate::languages::javascript;
use crate::lock::{self, Claim, Strictness};
use crate::new_findings::Lint;
use crate::outcome::Checked;
use crate::run::Run;
use crate::tree_view::TreeView;
use gate_contract::Timeout;
use gate_sandbox::{End, ReportChannel};
use gate_snapshot::{RelPath, Tree};
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

const CORRECTNESS_RULES: &[&str] = &[
    "constructor-super",
    "getter-return",
    "no-class-assign",
    "no-const-assign",
    "no-dupe-args",
    "no-dupe-class-members",
    "no-dupe-keys",
    "no-duplicate-case",
    "no-func-assign",
    "no-import-assign",
    "no-invalid-regexp",
    "no-obj-calls",
    "no-this-before-super",
    "no-undef",
    "no-unreachable",
    "no-unsafe-negation",
    "use-isnan",
    "valid-typeof",
];
/// Names that browsers, Node or test runners define, and that a file may well declare in a comment.
const GLOBALS: &str = "window document navigator location localStorage sessionStorage self fetch console process require \
    module exports global __dirname __filename Buffer URL URLSearchParams AbortController TextEncoder TextDecoder \
    crypto performance structuredClone setTimeout clearTimeout setInterval clearInterval setImmediate queueMicrotask \
    describe it test expect beforeEach afterEach beforeAll afterAll jest";
const EXAMPLE_FOLDERS: &[&str] = &["example", "examples", "samples"];
const ERROR: u8 = 2;

pub(super) struct Eslint {
    /// Where it runs, and finds its configuration and its packages.
    folder: RelPath,
    /// The configuration is a program, so what that imports steers it too.
    settings: BTreeSet<RelPath>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FileResult {
    file_path: String,
    messages: Vec<Message>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    rule_id: Option<String>,
    severity: u8,
    message: String,
    line: Option<u32>,
}

fn is_configuration(path: &RelPath) -> bool {
    path.name().starts_with("eslint.config.") || path.name().starts_with(".eslintrc")
}

/// The folders in which the baseline configures it.
pub(super) fn configured_folders(baseline: &dyn Tree) -> BTreeSet<RelPath> {
    let configures = |path: &&RelPath| {
        is_configuration(path)
            || path.name() == "package.json"
                && baseline
                    .text(path)
                    .ok()
                    .flatten()
                    .is_some_and(|text| text.contains("\"eslintConfig\""))
    };
    let paths =
        baseline.manifest().paths().filter(|path| !path.is_below_any(super::SAMPLE_FOLDERS));
    paths.filter(configures).filter_map(RelPath::parent).collect()
}

/// The scripts among `files`, by the folder in which each is linted. If the contract demands eslint and
/// nothing configures it, that is the workspace.
pub(super) fn groups<'a>(
    run: &Run<'_>,
    files: &[&'a RelPath],
    is_demanded: bool,
) -> Vec<(Eslint, Vec<&'a RelPath>)> {
    let scripts: Vec<&RelPath> = files.iter().copied().filter(|path| is_linted(path)).collect();
    if scripts.is_empty() {
        return Vec::new();
    }
    let baseline = &*run.task_spec.baseline;
    let configured = configured_folders(baseline);
    let everywhere = is_demanded && configured.is_empty();
    let mut by_folder: BTreeMap<RelPath, Vec<&RelPath>> = BTreeMap::new();
    for path in scripts {
        let around: Vec<RelPath> =
            path.folders().filter(|folder| configured.contains(folder)).collect();
        // A package is linted from its own folder, unless it is an example that nobody has installed eslint for.
        let is_a_package = |folder: &&RelPath| {
            baseline.manifest().contains(&folder.child("package.json"))
                && (folder.is_root()
                    || !folder.is_below_any(EXAMPLE_FOLDERS)
                    || installed_in(run, folder).is_some())
        };
        let outermost = around.last().filter(|folder| !folder.is_below_any(EXAMPLE_FOLDERS));
        if let Some(folder) = around
            .iter()
            .find(is_a_package)
            .or(outermost)
            .cloned()
            .or(everywhere.then(RelPath::default))
        {
            by_folder.entry(folder).or_default().push(path);
        }
    }
    let settings = lock::with_imports(
        baseline,
        baseline.manifest().paths().filter(|path| is_configuration(path)).cloned(),
    );
    by_folder
        .into_iter()
        .map(|(folder, files)| (Eslint { folder, settings: settings.clone() }, files))
        .collect()
}

fn is_linted(path: &RelPath) -> bool {
    javascript::is_script(path) && !is_configuration(path)
}

/// The package in the `node_modules` of `folder` itself.
fn installed_in(run: &Run<'_>, folder: &RelPath) -> Option<PathBuf> {
    let package = run.task_spec.packages_root().join(folder).join("node_modules/eslint");
    package.join("package.json").is_file().then_some(package)
}

impl Eslint {
    fn package(&self, run: &Run<'_>) -> Result<PathBuf, GateError> {
        let mut folders = [self.folder.clone()].into_iter().chain(self.folder.folders());
        match folders.find_map(|folder| installed_in(run, &folder)) {
            Some(package) => Ok(package),
            None => run.executor.tools().node_package("eslint").map_err(|mut missing| {
                if !self.folder.is_root() {
                    missing.reason = format!(
                        "eslint is configured in {}, and not installed for it",
                        self.folder
                    );
                }
                missing
            }),
        }
    }
}

impl Linter for Eslint {
    fn name(&self) -> &'static str {
        "eslint"
    }

    fn reads(&self, path: &RelPath) -> bool {
        is_linted(path) && path.is_within(&self.folder)
    }

    fn claim(&self, path: &RelPath) -> Option<Claim<'static>> {
        let role = "configures eslint";
        if self.settings.contains(path) {
            return Some(Claim::whole(Strictness::Silent, role));
        }
        lock::claims_of_checker("eslint", path, role)
    }

    fn lint(
        &self,
        run: &Run<'_>,
        tree_view: &TreeView,
        files: &[&RelPath],
        suppressions: Suppressions,
    ) -> Checked<Vec<Lint>> {
        let (executor, tools) = (&run.executor, run.executor.tools());
        let mut job = executor.job(
            &executor.mounts(tree_view)?,
            [tools.require_installed("node")?, self.package(run)?.join("bin/eslint.js")],
        );
        job.directory.push(&self.folder);
        job.argv.extend(
            ["--format=json"]
                .into_iter()
                .chain((suppressions == Suppressions::Ignored).then_some("--no-inline-config"))
                .map(Into::into),
        );
        job.argv.extend(syntax::absolute(run, files));
        job.report = ReportChannel::StandardOutput;
        let finished = executor.run(None, &job, Timeout::DEFAULT)?;
        executor.check_limits("eslint", &finished)?;
        let report = String::from_utf8_lossy(
            finished
                .report
                .as_deref()
                .filter(|_| matches!(finished.end, End::Exited(0 | 1)))
                .unwrap_or_default(),
        );
        // Plugins print their own notices before the report.
        let results: Option<Vec<FileResult>> =
            report.lines().rev().find_map(|line| serde_json::from_str(line).ok());
        let mut lints = Vec::new();
        for file in results.ok_or_else(|| tool_failed("eslint", &finished))? {
            lints.extend(file.messages.into_iter().filter(|found| found.severity == ERROR).map(
                |found| Lint {
                    path: executor.relative(&file.file_path).unwrap_or_default(),
                    line: found.line,
                    rule: found.rule_id.unwrap_or_else(|| "eslint".to_owned()),
                    message: found.message,
                },
            ));
        }
        Ok(lints)
    }

    fn is_a_mistake(&self, finding: &Lint, _text: &str) -> bool {
        let is_real_global = finding.rule == "no-undef"
            && finding
                .message
                .split('\'')
                .nth(1)
                .is_some_and(|name| GLOBALS.split_whitespace().any(|known| known == name));
        CORRECTNESS_RULES.contains(&finding.rule.as_str()) && !is_real_global
    }

    fn by_hand(&self) -> Vec<String> {
        vec!["npx".to_owned(), "eslint".to_owned()]
    }

    fn folder(&self) -> RelPath {
        self.folder.clone()
    }
}
