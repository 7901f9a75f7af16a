//! eslint, where the baseline configures it. Only its errors count, as they do for its exit status.

use super::syntax::is_script;
use super::tools::{self, node_package, plug_n_play};
use gate_ecosystem::{
    LintGroup, Linter, LinterKind, LinterSettings, Project, SAMPLE_FOLDERS, Suppressions,
};
use gate_exec::{Plan, Toolbox};
use gate_sandbox::{End, Finished, ReportChannel};
use gate_snapshot::{RelPath, Tree};
use gate_verdict::{GateError, Lint};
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

pub(super) const ESLINT: LinterKind = LinterKind {
    name: gate_contract::Linter::Eslint,
    as_a_default: "eslint if the project configures it",
    groups: |project, files, is_demanded| Ok(groups(project, files, is_demanded)),
    runs_ahead: false,
    is_configured: |baseline| !configured_folders(baseline).is_empty(),
};

struct Eslint {
    /// Where it runs, and finds its configuration and its packages.
    folder: RelPath,
    /// No `eslint.config.js` applies there, so only an `.eslintrc` can.
    has_old_configuration: bool,
    has_plug_n_play: bool,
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
fn configured_folders(baseline: &dyn Tree) -> BTreeSet<RelPath> {
    let configures = |path: &&RelPath| {
        is_configuration(path)
            || path.name() == "package.json"
                && baseline
                    .text(path)
                    .ok()
                    .flatten()
                    .is_some_and(|text| text.contains("\"eslintConfig\""))
    };
    let paths = baseline.manifest().paths().filter(|path| !path.is_below_any(SAMPLE_FOLDERS));
    paths.filter(configures).filter_map(RelPath::parent).collect()
}

/// The scripts among `files`, by the folder in which each is linted. If the contract demands eslint and
/// nothing configures it, that is the workspace.
fn groups<'a>(
    project: Project<'_>,
    files: &[&'a RelPath],
    is_demanded: bool,
) -> Vec<LintGroup<'a>> {
    let scripts: Vec<&RelPath> = files.iter().copied().filter(|path| is_linted(path)).collect();
    if scripts.is_empty() {
        return Vec::new();
    }
    let baseline = &*project.task_spec.baseline;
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
                    || installed_in(project, folder).is_some())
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
    let mut groups: Vec<LintGroup<'a>> = Vec::new();
    for (folder, files) in by_folder {
        let is_flat_configuration = |path: &RelPath| {
            path.name().starts_with("eslint.config.")
                && path.parent().is_some_and(|around| folder.is_within(&around))
        };
        let eslint = Eslint {
            has_old_configuration: configured.contains(&folder)
                && !baseline.manifest().paths().any(is_flat_configuration),
            has_plug_n_play: plug_n_play::is_used(project.task_spec, &folder),
            folder,
        };
        if is_demanded || !eslint.ignores_its_configuration(project) {
            groups.push((Box::new(eslint), files));
        }
    }
    groups
}

fn is_linted(path: &RelPath) -> bool {
    is_script(path) && !is_configuration(path)
}

/// The package in the `node_modules` of `folder` itself.
fn installed_in(project: Project<'_>, folder: &RelPath) -> Option<PathBuf> {
    let package = project.task_spec.packages_root().join(folder).join("node_modules/eslint");
    package.join("package.json").is_file().then_some(package)
}

impl Eslint {
    /// From version 10, an `.eslintrc` is only a leftover.
    fn ignores_its_configuration(&self, project: Project<'_>) -> bool {
        let reads_it = |package: PathBuf| {
            Toolbox::is_older(&tools::version_of(project.tools(), &package), "10")
        };
        self.has_old_configuration && self.package(project).is_ok_and(|package| !reads_it(package))
    }

    fn package(&self, project: Project<'_>) -> Result<PathBuf, GateError> {
        if let Some(package) = tools::zipped_package(project.tools(), &self.folder, "eslint") {
            return Ok(package);
        }
        let mut folders = [self.folder.clone()].into_iter().chain(self.folder.folders());
        match folders.find_map(|folder| installed_in(project, &folder)) {
            Some(package) => Ok(package),
            None => node_package(project.tools(), "eslint").map_err(|mut missing| {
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

    fn settings(&self, baseline: &dyn Tree) -> LinterSettings {
        LinterSettings::Usual {
            configurations: baseline
                .manifest()
                .paths()
                .filter(|path| is_configuration(path))
                .cloned()
                .collect(),
        }
    }

    fn plan(
        &self,
        project: Project<'_>,
        files: &[&RelPath],
        suppressions: Suppressions,
    ) -> Result<Plan, GateError> {
        let mut plan =
            Plan::new(project.tools().require_installed("node")?, ReportChannel::StandardOutput);
        plan.directory = Some(self.folder.as_path().to_owned());
        plan.arguments([self.package(project)?.join("bin/eslint.js")]);
        plan.arguments(["--format=json"]);
        tools::load_packages(project, &mut plan, tools::contract_has_options(project.task_spec))?;
        if self.has_old_configuration {
            // Version 9 reads it only on request.
            plan.set_unless_given("ESLINT_USE_FLAT_CONFIG", "false");
        }
        if suppressions == Suppressions::Ignored {
            plan.arguments(["--no-inline-config"]);
        }
        plan.arguments(project.absolute(files));
        Ok(plan)
    }

    fn parse(&self, project: Project<'_>, finished: &Finished) -> Option<Vec<Lint>> {
        if !matches!(finished.end, End::Exited(0 | 1)) {
            return None;
        }
        let report = String::from_utf8_lossy(finished.report.as_deref()?);
        // Plugins print their own notices before the report.
        let results: Vec<FileResult> =
            report.lines().rev().find_map(|line| serde_json::from_str(line).ok())?;
        let mut lints = Vec::new();
        for file in results {
            lints.extend(file.messages.into_iter().filter(|found| found.severity == ERROR).map(
                |found| Lint {
                    path: project.relative(&file.file_path).unwrap_or_default(),
                    line: found.line,
                    rule: found.rule_id.unwrap_or_else(|| "eslint".to_owned()),
                    message: found.message,
                },
            ));
        }
        Some(lints)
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
        vec![if self.has_plug_n_play { "yarn" } else { "npx" }.to_owned(), "eslint".to_owned()]
    }

    fn folder(&self) -> RelPath {
        self.folder.clone()
    }
}
