//! ruff, under the baseline's configuration.

use super::builtins;
use super::syntax::is_python;
use super::tools::python;
use gate_ecosystem::{LintGroup, Linter, LinterKind, LinterSettings, Project, Suppressions};
use gate_exec::Plan;
use gate_sandbox::{End, Finished, ReportChannel};
use gate_snapshot::{RelPath, Tree};
use gate_verdict::{Checked, GateError, Lint};
use serde::Deserialize;
use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

/// Plain mistakes only. ruff's own defaults hold hundreds of rules that a project without a configuration never chose.
const CORRECTNESS_RULES: &str = "E9,F63,F7,F82";

/// The 12 of Python 3.12, which every ruff that the gate supports has as a target.
const KNOWN_TO_EVERY_RUFF: u8 = 12;
/// Takes a minor version and ruff's command. It adds the newest target up to that version that ruff accepts.
const WITH_A_KNOWN_TARGET: &str = r#"minor=$1; shift
while [ $minor -gt 12 ] && ! "$1" check --isolated --no-cache --target-version=py3$minor - </dev/null >/dev/null 2>&1; do
    minor=$((minor - 1))
done
exec "$@" --target-version=py3$minor"#;

pub(super) const RUFF: LinterKind = LinterKind {
    name: gate_contract::Linter::Ruff,
    as_a_default: "ruff",
    groups,
    runs_ahead: true,
    is_configured: |_| true,
};

struct Ruff {
    options: Vec<String>,
    is_configured: bool,
    /// Python's minor version, where an old ruff may not know it.
    recent_target: Option<u8>,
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
fn groups<'a>(
    project: Project<'_>,
    files: &[&'a RelPath],
    _is_demanded: bool,
) -> Checked<Vec<LintGroup<'a>>> {
    let (mut folders, mut configured, mut plain) = (HashMap::new(), Vec::new(), Vec::new());
    for &path in files.iter().filter(|path| is_python(path)) {
        if is_configured(project, path, &mut folders)? {
            configured.push(path)
        } else {
            plain.push(path)
        }
    }
    let mut options = ["--isolated", "--select", CORRECTNESS_RULES].map(String::from).to_vec();
    let mut recent_target = None;
    if !plain.is_empty() {
        // Otherwise a newer built-in, such as ExceptionGroup, is an undefined name.
        match python(project.tools())?.minor_version {
            Some(minor) if minor > KNOWN_TO_EVERY_RUFF => recent_target = Some(minor),
            Some(minor) if minor > 10 => options.push(format!("--target-version=py3{minor}")),
            _ => {}
        }
    }
    let groups: [LintGroup<'a>; 2] = [
        (
            Box::new(Ruff {
                options: vec!["--force-exclude".to_owned()],
                is_configured: true,
                recent_target: None,
            }),
            configured,
        ),
        (Box::new(Ruff { options, is_configured: false, recent_target }), plain),
    ];
    Ok(groups.into_iter().filter(|(_, files)| !files.is_empty()).collect())
}

/// A project in a subfolder may have it in a virtual environment there.
fn program(project: Project<'_>) -> Result<PathBuf, GateError> {
    project.require("ruff").or_else(|missing| {
        let mut installations = project.installations()?.iter();
        let program = Path::new("bin/ruff");
        let has_it = installations.find(|it| {
            it.location.join(program).is_file() && !it.withheld.iter().any(|path| path == program)
        });
        has_it.map(|installation| installation.at.join(program)).ok_or(missing)
    })
}

impl Linter for Ruff {
    fn name(&self) -> &'static str {
        "ruff"
    }

    fn reads(&self, path: &RelPath) -> bool {
        is_python(path)
    }

    /// Any TOML file may be ruff's configuration, through `extend`.
    fn settings(&self, _baseline: &dyn Tree) -> LinterSettings {
        LinterSettings::AnyFileEndingIn("toml")
    }

    fn plan(
        &self,
        project: Project<'_>,
        files: &[&RelPath],
        suppressions: Suppressions,
    ) -> Result<Plan, GateError> {
        let mut plan = Plan::new(program(project)?, ReportChannel::StandardOutput);
        plan.arguments([
            "check",
            "--no-fix",
            "--no-fix-only",
            "--no-cache",
            "--no-respect-gitignore",
            "--output-format=json",
        ]);
        plan.arguments(&self.options);
        if suppressions == Suppressions::Ignored {
            plan.arguments(["--ignore-noqa", "--extend-select", CORRECTNESS_RULES]);
        }
        plan.arguments(project.absolute(files));
        plan.starts_no_other_tool = true;
        if let Some(minor) = self.recent_target {
            let shell = ["/bin/sh", "-c", WITH_A_KNOWN_TARGET, "sh", &minor.to_string()];
            plan.argv.splice(0..0, shell.map(Into::into));
        }
        Ok(plan)
    }

    fn parse(&self, project: Project<'_>, finished: &Finished) -> Option<Vec<Lint>> {
        if !matches!(finished.end, End::Exited(0 | 1)) {
            return None;
        }
        let diagnostics: Vec<Diagnostic> =
            serde_json::from_slice(finished.report.as_deref()?).ok()?;
        let lints = diagnostics.into_iter().map(|found| Lint {
            path: project.relative(&found.filename).unwrap_or_default(),
            line: found.location.map(|location| location.row),
            rule: found.code.unwrap_or_else(|| "invalid-syntax".to_owned()),
            message: found.message,
        });
        // Unless the project chose ruff, its interpreter has had the last word on syntax and encoding.
        let counts = |lint: &Lint| {
            self.is_configured || !matches!(lint.rule.as_str(), "invalid-syntax" | "E999" | "E902")
        };
        Some(lints.filter(counts).collect())
    }

    fn is_a_mistake(&self, finding: &Lint, text: &str) -> bool {
        if finding.rule == "F821" && builtins::is_guarded(finding, text) {
            return false;
        }
        CORRECTNESS_RULES.split(',').any(|prefix| finding.rule.starts_with(prefix))
    }

    fn by_hand(&self) -> Vec<String> {
        ["ruff", "check", "--no-fix"]
            .map(String::from)
            .into_iter()
            .chain(self.options.iter().cloned())
            .chain(self.recent_target.map(|minor| format!("--target-version=py3{minor}")))
            .collect()
    }
}

/// Whether the baseline has a ruff configuration in a folder around `path`.
fn is_configured(
    project: Project<'_>,
    path: &RelPath,
    known: &mut HashMap<RelPath, bool>,
) -> io::Result<bool> {
    let baseline = &project.task_spec.baseline;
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
