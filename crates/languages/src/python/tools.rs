//! What commands need of Python: its interpreter, and the way to the project's own modules.

mod environment_search;
mod managers;

use super::interpreter::{Python, is_conda_environment};
use gate_exec::{
    GATE_FOLDER, ListedTool, PackageSource, ProjectAs, ProjectTools, TaskSpec, ToolSearch, Toolbox,
    interpreter_of,
};
use gate_sandbox::Job;
use gate_snapshot::{RelPath, Tree};
use gate_verdict::{Code, GateError};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// Those that a project installs with pip.
const PACKAGED_TOOLS: &[&str] = &["pytest", "ruff", "mypy", "uvicorn", "bandit"];
/// They keep `uv run` and `pdm run` from asking a registry, and from installing anything.
const OFFLINE: &[(&str, &str)] =
    &[("UV_NO_SYNC", "1"), ("UV_OFFLINE", "1"), ("PDM_CHECK_UPDATE", "false")];
const OLDEST_PYTHON: &str = "3.8";
/// The file in which `sitecustomize.py` notes a module of the live workspace.
const LIVE_MARK: &str = "module";

struct PythonTools {
    /// It may be a link that leads nowhere.
    interpreter: Option<Python>,
    /// The interpreter's, if it is the project's own and no virtual environment.
    conda_environment: Option<PathBuf>,
    shown: Vec<PathBuf>,
}

pub(super) fn find(search: &mut ToolSearch<'_>) -> Box<dyn ProjectTools> {
    let kept = environment_search::find(search).map(|prefix| prefix.join("bin"));
    if let Some(programs) = &kept {
        search.path.retain(|folder| folder != programs);
        search.path.insert(0, programs.clone());
    }
    let programs = kept.as_deref().or(search.own_programs);
    let conda_environment =
        programs.and_then(Path::parent).filter(|it| is_conda_environment(it)).map(Path::to_owned);
    let interpreter = match programs {
        Some(programs) => Some(Python::at(programs.join("python"), search.host)),
        None => Python::on_path(search),
    };
    let shown = interpreter
        .iter()
        .flat_map(|python| python.needs(search.host, search.toolchains))
        .collect();
    Box::new(PythonTools { interpreter, conda_environment, shown })
}

/// The project's interpreter.
pub(super) fn python(tools: &Toolbox) -> Result<&Python, GateError> {
    tools.found().and_then(PythonTools::working_interpreter).ok_or_else(|| tools.missing("python3"))
}

/// The same, for a test runner that loads the gate's scripts.
pub(super) fn python_for_tests(tools: &Toolbox) -> Result<&Python, GateError> {
    let python = python(tools)?;
    Toolbox::require_version("Python", &python.version(), OLDEST_PYTHON)?;
    Ok(python)
}

pub(super) fn list(tools: &Toolbox) -> Vec<ListedTool> {
    let pytest = python(tools)
        .and_then(|python| python.package("pytest").ok_or_else(|| tools.missing("pytest")));
    vec![
        ("python", python(tools).map(|python| python.executable.clone())),
        ("pytest", pytest),
        ("ruff", tools.find("ruff").ok_or_else(|| tools.missing("ruff"))),
    ]
}

impl PythonTools {
    fn working_interpreter(&self) -> Option<&Python> {
        self.interpreter.as_ref().filter(|python| python.executable.is_file())
    }
}

impl ProjectTools for PythonTools {
    fn shown(&self) -> Vec<PathBuf> {
        self.shown.clone()
    }

    fn package_folders(&self, _tools: &Toolbox) -> Vec<PathBuf> {
        self.interpreter.iter().flat_map(|python| python.site_folders.clone()).collect()
    }

    fn active_packages(&self) -> Option<&Path> {
        self.working_interpreter()?.venv().or(self.conda_environment.as_deref())
    }

    fn variables(&self) -> Vec<(OsString, OsString)> {
        let venv = self.interpreter.as_ref().and_then(Python::venv);
        let venv = venv.map(|venv| ("VIRTUAL_ENV".into(), venv.into()));
        let conda = self.conda_environment.as_ref().map(|it| ("CONDA_PREFIX".into(), it.into()));
        venv.into_iter().chain(conda).collect()
    }

    fn variables_to_load(
        &self,
        task_spec: &TaskSpec,
        project_as: ProjectAs,
    ) -> Vec<(OsString, OsString)> {
        let Some(python) = self.working_interpreter() else { return Vec::new() };
        let roots = import_roots(task_spec, |module| match project_as {
            ProjectAs::Sources => python.has_installed(module),
            ProjectAs::Installed => python.has_a_release(module),
        });
        let mut variables = Vec::new();
        if let Some(path) = std::env::join_paths(roots).ok().filter(|path| !path.is_empty()) {
            variables.push(("PYTHONPATH".into(), path));
        }
        if let Some(prefix) = self.active_packages()
            && !task_spec.contract.sandbox.network
        {
            variables.extend(OFFLINE.iter().map(|(name, value)| (name.into(), value.into())));
            // uv finds a `.venv` by itself, also that of another folder in which a command may run.
            if !prefix.ends_with(".venv") {
                variables.push(("UV_PROJECT_ENVIRONMENT".into(), prefix.into()));
            }
        }
        variables
    }

    /// It can tell for a compiled program of the virtual environment.
    fn needed_by(&self, program: &Path) -> Option<Vec<PathBuf>> {
        let python = self.interpreter.as_ref()?;
        let venv = python.venv().filter(|venv| program.parent() == Some(&venv.join("bin")))?;
        if program != python.executable
            && (program.is_symlink() || interpreter_of(program).is_some())
        {
            return None;
        }
        Some(self.shown().into_iter().chain(venv.canonicalize()).chain([venv.to_owned()]).collect())
    }

    fn missing(&self, name: &str, tools: &Toolbox) -> Option<GateError> {
        if name == "python3" && self.interpreter.is_some() {
            let install =
                "The virtual environment's interpreter is gone. Create the environment again";
            return Some(tools.not_on_the_path(name, install));
        }
        if !PACKAGED_TOOLS.contains(&name) {
            return None;
        }
        let executable =
            self.working_interpreter().map(|python| python.executable.to_string_lossy());
        let install = if tools.source() == PackageSource::Workspace {
            format!(
                "Install it with `{} -m pip install {name}`",
                executable.as_deref().unwrap_or("python3")
            )
        } else {
            format!(
                "Have the contract's `environment.setup` install {name}, or put it on the machine that judges"
            )
        };
        // pytest is run as a module, so the PATH has no say.
        let reason = match (name, executable) {
            ("pytest", Some(_)) if tools.source() == PackageSource::Setup => {
                "pytest is not among the installed packages".to_owned()
            }
            ("pytest", Some(executable)) => format!("pytest is not installed for {executable}"),
            _ => return Some(tools.not_on_the_path(name, &install)),
        };
        Some(GateError::new(Code::ToolMissing, reason, format!("{install}, then try again.")))
    }

    /// An editable install knows nothing of the copy.
    fn redirect_to_the_copy(&self, job: &mut Job<'_>, task_spec: &TaskSpec, marks: &Path) {
        let folder = Path::new(GATE_FOLDER).join("python");
        job.view
            .files
            .push((folder.join("sitecustomize.py"), include_str!("sitecustomize.py").into()));
        let rest = job
            .environment
            .get(OsStr::new("PYTHONPATH"))
            .into_iter()
            .flat_map(std::env::split_paths);
        let variables = [
            (
                "PYTHONPATH",
                std::env::join_paths([folder].into_iter().chain(rest)).unwrap_or_default(),
            ),
            ("GATE_WORKSPACE", task_spec.workspace.clone().into()),
            (
                "GATE_LIVE_WORKSPACE",
                hex::encode(task_spec.packages_root().as_os_str().as_encoded_bytes()).into(),
            ),
            ("GATE_LIVE_MARK", marks.join(LIVE_MARK).into()),
            // The installed packages are live, and nothing but Landlock keeps them from being written to.
            ("PYTHONDONTWRITEBYTECODE", "1".into()),
        ];
        job.environment.extend(variables.map(|(name, value)| (name.into(), value)));
    }

    fn use_of_the_live_workspace(&self, marks: &Path) -> Option<GateError> {
        marks.join(LIVE_MARK).symlink_metadata().ok()?;
        let reason = "Python was about to import a module from the live workspace, and not from the frozen copy";
        let fix = "Under process isolation only the usual editable installs are pointed at the copy. Install the project with `pip install -e .`, or use namespace isolation.";
        Some(GateError::new(Code::LiveWorkspace, reason, fix))
    }
}

/// The folders of the project that must come before an installed copy of it, if that `is_stale`.
fn import_roots(task_spec: &TaskSpec, is_stale: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let is_installed = |root: &RelPath| {
        let top_module = |path: &RelPath| {
            let module = if path.name() == "__init__.py" { path.parent()? } else { path.clone() };
            (module.parent()? == *root).then(|| module.name().trim_end_matches(".py").to_owned())
        };
        let files =
            task_spec.baseline.manifest().below(root).filter(|path| path.extension() == "py");
        files.filter_map(top_module).any(|name| {
            !matches!(name.as_str(), "test" | "tests" | "setup" | "docs" | "examples")
                && is_stale(&name)
        })
    };
    let folder = &task_spec.project_folder;
    let roots = [folder.child("src"), folder.clone()].into_iter().filter(is_installed);
    roots.map(|root| task_spec.workspace.join(root)).collect()
}
