//! Finds the tools of a task: the project's own first, then those on the dispatcher's PATH.

mod go;
mod prefix;
mod python;
mod variables;

pub(crate) use go::go_cache;
pub(crate) use python::Python;
pub use variables::Variables;

use crate::{Code, GateError, TaskSpec, command};
use gate_contract::{Contract, TOOL_VARIABLES};
use gate_snapshot::{DependencyFolder, DependencyKind, Digest, RelPath, Stat, Tree};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Tools that the gate runs by itself.
const BUILT_IN: &[&str] = &["python", "python3", "pytest", "ruff", "node", "cargo", "go", "gofmt"];

/// The variables that commands get from outside the contract.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Host {
    /// Those that say where tools are, on the machine whose tools are used.
    tools: BTreeMap<String, String>,
    /// Never written with the rest, since they may be secrets.
    #[serde(skip)]
    dispatchers: Variables,
}

impl Host {
    /// This process's tools.
    pub fn current() -> Self {
        let own = TOOL_VARIABLES
            .iter()
            .filter_map(|&name| Some((name.to_owned(), std::env::var(name).ok()?)));
        Self::default().with(own)
    }

    /// The same, with those of `variables` that say where tools are laid over it.
    pub fn with(mut self, variables: impl IntoIterator<Item = (String, String)>) -> Self {
        self.tools.extend(
            variables.into_iter().filter(|(name, _)| TOOL_VARIABLES.contains(&name.as_str())),
        );
        self
    }

    /// The same tools, for a dispatcher with these variables.
    pub fn passing(self, dispatchers: Variables) -> Self {
        Self { dispatchers, ..self }
    }

    pub fn tool_variables(&self) -> &BTreeMap<String, String> {
        &self.tools
    }

    /// The values of `sandbox.pass_env`.
    pub(crate) fn passed_variables(&self) -> &BTreeMap<String, String> {
        &self.dispatchers.passed
    }

    /// The names of the dispatcher's variables that commands don't get.
    pub(crate) fn withheld_variables(&self) -> impl Iterator<Item = &str> {
        self.dispatchers.withheld.iter().map(String::as_str)
    }

    /// Covers every value that commands get, for the keys of cached results.
    pub(crate) fn digest(&self) -> Digest {
        Digest::of(format!("{:?}", (&self.tools, self.passed_variables())))
    }

    fn folder(&self, variable: &str) -> Option<&Path> {
        self.tools.get(variable).map(Path::new).filter(|folder| folder.is_absolute())
    }

    fn home(&self) -> &Path {
        self.folder("HOME").unwrap_or(Path::new("/home/gate"))
    }

    pub(crate) fn cargo_home(&self) -> PathBuf {
        self.folder("CARGO_HOME").map_or_else(|| self.home().join(".cargo"), Path::to_owned)
    }

    /// Without the folders that an `[environment]` has each machine make for itself.
    pub(crate) fn without_stores(&self, contract: &Contract) -> Self {
        let is_store = |name: &String| {
            contract.environment.is_some() && matches!(name.as_str(), "CARGO_HOME" | "GOMODCACHE")
        };
        let mut host = self.clone();
        host.tools.retain(|name, _| !is_store(name));
        host
    }

    pub(crate) fn has_virtual_env(&self) -> bool {
        self.path().iter().any(|folder| folder.with_file_name("pyvenv.cfg").is_file())
    }

    /// A relative entry would let the delivery supply the tools.
    fn path(&self) -> Vec<PathBuf> {
        let path = self.tools.get("PATH").map_or("/usr/local/bin:/usr/bin:/bin", String::as_str);
        std::env::split_paths(path).filter(|folder| folder.is_absolute()).collect()
    }
}

pub(crate) struct Toolbox {
    host: Host,
    path: Vec<PathBuf>,
    /// How many folders at the start of the path are the project's own.
    own_folders: usize,
    /// Where Node looks for packages.
    node_modules: Vec<PathBuf>,
    python: Option<Python>,
    shown: Vec<PathBuf>,
    source: Source,
}

/// Where the project's packages come from.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Workspace,
    Setup,
    /// The workspace is on another machine, and the contract installs nothing.
    Machine,
}

/// The project whose tools are looked for.
struct Project<'a> {
    workspace: &'a Path,
    /// In order of preference.
    dependencies: Vec<&'a DependencyFolder>,
    python_version: Option<String>,
    memo_folder: Option<&'a Path>,
    programs: Vec<String>,
    source: Source,
}

impl Toolbox {
    pub fn for_task(task_spec: &TaskSpec, dependencies: &[DependencyFolder]) -> Self {
        let mut dependencies: Vec<&DependencyFolder> = dependencies.iter().collect();
        dependencies.sort_by_key(|folder| {
            (!task_spec.dependencies.contains(folder), folder.path.name() != ".venv")
        });
        let python_version =
            task_spec.baseline.text(&RelPath::default().child(".python-version")).ok().flatten();
        let project = Project {
            workspace: &task_spec.packages_root(),
            dependencies,
            python_version,
            memo_folder: Some(&task_spec.folder),
            programs: commands(&task_spec.contract)
                .flat_map(|line| command::programs(line))
                .collect(),
            source: match (&task_spec.contract.environment, task_spec.is_remote) {
                (Some(_), _) => Source::Setup,
                (None, true) => Source::Machine,
                (None, false) => Source::Workspace,
            },
        };
        let mut host = task_spec.host.clone();
        // The workspace's own tools are the agent's, which have no part where the gate installs them.
        if !task_spec.is_remote && task_spec.contract.environment.is_some() {
            let path = host.path().into_iter().filter(|folder| {
                !folder.canonicalize().unwrap_or(folder.clone()).starts_with(&task_spec.workspace)
            });
            let path = std::env::join_paths(
                path.filter(|folder| !folder.starts_with(&task_spec.workspace)),
            )
            .unwrap_or_default();
            host.tools.insert("PATH".to_owned(), path.to_string_lossy().into_owned());
        }
        let mut tools = Self::new(&host, &project);
        task_spec
            .installed
            .iter()
            .for_each(|installed| tools.shown.retain(|path| installed.may_show(path)));
        tools
    }

    fn new(host: &Host, project: &Project<'_>) -> Self {
        let (inside, mut outside): (Vec<PathBuf>, Vec<PathBuf>) =
            host.path().into_iter().partition(|folder| {
                folder
                    .canonicalize()
                    .unwrap_or_else(|_| folder.clone())
                    .starts_with(project.workspace)
                    || folder.starts_with(project.workspace)
            });
        let tools_of = |folder: &DependencyFolder| {
            project
                .workspace
                .join(&folder.path)
                .join(if folder.kind == DependencyKind::VirtualEnv { "bin" } else { ".bin" })
        };
        let mut own = project.dependencies.clone();
        // Nobody can activate one that the set-up command has made in a subfolder.
        let is_the_setups = |folder: &DependencyFolder| {
            project.source == Source::Setup && folder.kind == DependencyKind::VirtualEnv
        };
        own.retain(|folder| {
            folder.path.folders().count() == 1
                || inside.contains(&tools_of(folder))
                || is_the_setups(folder)
        });
        own.sort_by_key(|folder| {
            (!inside.contains(&tools_of(folder)), folder.path.folders().count())
        });
        let first_of =
            |kind: DependencyKind| own.iter().copied().find(|folder| folder.kind == kind);

        let python = match first_of(DependencyKind::VirtualEnv) {
            Some(venv) => Some(Python::at(tools_of(venv).join("python"), host)),
            None => Python::on_path(&mut outside, host, project),
        };
        let own = [DependencyKind::VirtualEnv, DependencyKind::NodeModules]
            .into_iter()
            .filter_map(first_of);
        let path: Vec<PathBuf> = own.map(tools_of).chain(outside.iter().cloned()).collect();

        let mut shown: Vec<PathBuf> =
            outside.iter().flat_map(|folder| prefix::needed_for_folder(folder, host)).collect();
        let in_use = BUILT_IN.iter().copied().chain(project.programs.iter().map(String::as_str));
        shown.extend(
            in_use
                .filter_map(|name| find_in(&outside, name))
                .flat_map(|tool| prefix::needed_for_tool(&tool, host)),
        );
        shown.extend(python.iter().flat_map(|python| python.needs(host)));
        // Scripts in a linked folder name their interpreter by its real path.
        shown.extend(
            project
                .dependencies
                .iter()
                .filter(|folder| folder.linked)
                .filter_map(|folder| folder.location(project.workspace)),
        );
        // In a monorepo, packages are installed above the workspace.
        let top = gate_snapshot::git_folders(project.workspace)
            .first()
            .and_then(|git| git.parent())
            .unwrap_or(project.workspace)
            .to_owned();
        let node_modules: Vec<PathBuf> = project
            .workspace
            .ancestors()
            .take_while(|folder| folder.starts_with(&top))
            .map(|folder| folder.join("node_modules"))
            .collect();
        shown.extend(node_modules.iter().skip(1).filter(|folder| !folder.is_symlink()).cloned());
        let go_path = host.folder("GOPATH").map_or_else(|| host.home().join("go"), Path::to_owned);
        shown.push(
            host.folder("GOMODCACHE").map_or_else(|| go_path.join("pkg/mod"), Path::to_owned),
        );
        shown.sort();
        shown.dedup();
        shown.retain(|path| prefix::is_safe_to_show(path, host, project.workspace));
        Self {
            host: host.clone(),
            own_folders: path.len() - outside.len(),
            path,
            node_modules,
            python,
            shown,
            source: project.source,
        }
    }

    pub fn find(&self, name: &str) -> Option<PathBuf> {
        find_in(&self.path, name)
    }

    /// Every place where the tool is, the first choice first.
    pub fn find_all(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        self.path.iter().filter_map(move |folder| find_in(std::slice::from_ref(folder), name))
    }

    /// A compiler or a runtime, which the project's packages never supply.
    pub fn require_installed(&self, name: &str) -> Result<PathBuf, GateError> {
        find_in(&self.path[self.own_folders..], name).ok_or_else(|| self.missing(name))
    }

    pub fn node_package(&self, name: &str) -> Result<PathBuf, GateError> {
        let found = self
            .node_modules
            .iter()
            .map(|folder| folder.join(name))
            .find(|package| package.join("package.json").is_file());
        let fix = match self.source {
            Source::Workspace => {
                format!(
                    "Run `npm ci`, or install it with `npm install --save-dev {name}`, then try again."
                )
            }
            _ => format!(
                "Declare {name} in package.json, and have the contract's `environment.setup` run `npm ci`."
            ),
        };
        found.ok_or_else(|| {
            GateError::new(
                Code::ToolMissing,
                format!("{name} is not in the project's node_modules"),
                fix,
            )
        })
    }

    pub fn python(&self) -> Result<&Python, GateError> {
        self.python
            .as_ref()
            .filter(|python| python.executable.is_file())
            .ok_or_else(|| self.missing("python3"))
    }

    /// Changes when a package is installed, removed or upgraded, or the interpreter is another.
    pub fn fingerprint(&self, task_spec: &TaskSpec) -> String {
        let sites = self.python.iter().flat_map(|python| &python.site_folders);
        let node_modules = self
            .path
            .iter()
            .filter(|folder| folder.ends_with(".bin"))
            .filter_map(|folder| folder.parent());
        let folders = sites.map(PathBuf::as_path).chain(node_modules);
        let entries = folders
            .flat_map(|folder| std::fs::read_dir(folder).into_iter().flatten().flatten())
            .map(|entry| entry.path());
        let is_cache = |entry: &PathBuf| {
            entry.file_name().is_some_and(|name| {
                name == "__pycache__" || name.as_encoded_bytes().starts_with(b".")
            })
        };
        let mut packages: Vec<PathBuf> = entries.filter(|entry| !is_cache(entry)).collect();
        packages.sort();
        let places: Vec<PathBuf> =
            self.path.iter().chain(&packages).map(|place| task_spec.as_mounted(place)).collect();
        Digest::of(format!("{places:?}")).hex()
    }

    /// Changes when an interpreter or a compiler is replaced.
    pub fn versions(&self) -> Vec<Option<Stat>> {
        ["python3", "node", "cargo", "go"]
            .iter()
            .map(|name| Some(Stat::of(&self.find(name)?.metadata().ok()?)))
            .collect()
    }

    /// The folders that change when a tool or a package is installed, each with how deep in it that shows.
    pub fn installation_places(&self, task_spec: &TaskSpec) -> Vec<(PathBuf, u8)> {
        let sites = self.python.iter().flat_map(|python| &python.site_folders);
        let outside = self.shown.iter().filter(|path| !path.starts_with(&task_spec.workspace));
        let has = |name: &str| {
            task_spec
                .baseline
                .manifest()
                .paths()
                .any(|path| path.as_bytes().ends_with(name.as_bytes()))
        };
        let mut places: Vec<(PathBuf, u8)> =
            self.path.iter().chain(sites).map(|folder| (folder.clone(), 0)).collect();
        for folder in outside {
            places.push((folder.clone(), 0));
            match folder.file_name().and_then(|name| name.to_str()).unwrap_or_default() {
                "registry" => places.push((folder.join("cache"), 1)),
                "git" => places.push((folder.join("checkouts"), 1)),
                "mod" if has("go.mod") => places.push((folder.clone(), u8::MAX)),
                "node_modules" => places.push((folder.clone(), 1)),
                _ if folder.join("toolchains").is_dir() => places
                    .extend([(folder.join("toolchains"), 2), (folder.join("settings.toml"), 0)]),
                _ => {}
            }
        }
        places
    }

    pub fn path(&self) -> &[PathBuf] {
        &self.path
    }

    pub fn home(&self) -> &Path {
        self.host.home()
    }

    /// Host paths that the tools need.
    pub fn shown(&self) -> &[PathBuf] {
        &self.shown
    }

    /// All that `tool` needs to have in sight, if it is a compiled program of the virtual environment.
    pub fn needs_only_python(&self, tool: &Path) -> Option<Vec<PathBuf>> {
        let python = self.python.as_ref()?;
        let venv = python.venv().filter(|venv| tool.parent() == Some(&venv.join("bin")))?;
        let is_plain = tool == python.executable
            || !tool.is_symlink() && prefix::interpreter_of(tool).is_none();
        is_plain.then(|| {
            python
                .needs(&self.host)
                .into_iter()
                .chain(venv.canonicalize())
                .chain([venv.to_owned()])
                .collect()
        })
    }

    pub fn environment(&self) -> BTreeMap<OsString, OsString> {
        let mut environment: BTreeMap<OsString, OsString> =
            self.host.tools.iter().map(|(name, value)| (name.into(), value.into())).collect();
        let path = self.path.iter().filter(|folder| std::env::join_paths([folder]).is_ok());
        environment.insert("PATH".into(), std::env::join_paths(path).unwrap_or_default());
        environment.insert("HOME".into(), self.home().into());
        environment.insert(variables::LOCALE.into(), "C.UTF-8".into());
        environment.extend(
            self.python
                .iter()
                .filter_map(|python| Some(("VIRTUAL_ENV".into(), python.venv()?.into()))),
        );
        environment
    }

    /// The gate error for a tool that can't be found, with the way to install it.
    pub fn missing(&self, name: &str) -> GateError {
        let python = self.python.as_ref().filter(|python| python.executable.is_file());
        let pip = python.map_or("python3".into(), |python| python.executable.to_string_lossy());
        let install = match name {
            "pytest" | "ruff" | "mypy" | "uvicorn" | "bandit" if self.source != Source::Workspace => {
                format!("Have the contract's `environment.setup` install {name}, or put it on the machine that judges")
            }
            "pytest" | "ruff" | "mypy" | "uvicorn" | "bandit" => {
                format!("Install it with `{pip} -m pip install {name}`")
            }
            "python3" if self.python.is_some() => {
                "The virtual environment's interpreter is gone. Create the environment again".to_owned()
            }
            "node" => "Install it with `apt-get install nodejs`".to_owned(),
            "cargo" => "Install it with rustup, from https://rustup.rs".to_owned(),
            "go" | "gofmt" => "Install it with `apt-get install golang-go`".to_owned(),
            "python3" => "Install it with `apt-get install python3`".to_owned(),
            "python" => {
                "Write `python3` in the contract, or install it with `apt-get install python-is-python3`".to_owned()
            }
            _ if self.source != Source::Workspace => "Install it on the machine that judges".to_owned(),
            _ => format!(
                "Install it in the project's environment or on that PATH (on Debian, try `apt-get install {name}`)"
            ),
        };
        let searched = self
            .path
            .iter()
            .map(|folder| folder.display().to_string())
            .collect::<Vec<_>>()
            .join(":");
        let (reason, evidence) = match python.filter(|_| name == "pytest") {
            Some(_) if self.source == Source::Setup => {
                ("pytest is not among the installed packages".to_owned(), String::new())
            }
            None if self.source != Source::Workspace => (
                format!("{name} is not on the PATH of the machine that judges"),
                format!("Looked in {searched}"),
            ),
            Some(python) => (
                format!("pytest is not installed for {}", python.executable.display()),
                String::new(),
            ),
            None => (
                format!("{name} is not in the project's environment or on the dispatcher's PATH"),
                format!("Looked in {searched}"),
            ),
        };
        GateError::new(Code::ToolMissing, reason, format!("{install}, then try again."))
            .with_evidence(evidence)
    }
}

fn commands(contract: &Contract) -> impl Iterator<Item = &String> {
    let integration = contract.integration.iter();
    let services = integration
        .clone()
        .flat_map(|integration| integration.services.values().map(|service| &service.command));
    let checks = contract.checks.iter().map(|check| &check.command);
    let preparations = contract
        .environment
        .iter()
        .map(|environment| &environment.setup)
        .chain(&contract.sandbox.prepare);
    integration
        .map(|integration| &integration.command)
        .chain(services)
        .chain(checks)
        .chain(preparations)
}

fn find_in(folders: &[PathBuf], name: &str) -> Option<PathBuf> {
    let is_program = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    folders.iter().map(|folder| folder.join(name)).find(is_program)
}

/// Where a tool is, or why it is not to be had.
pub struct ToolReport {
    pub name: &'static str,
    /// The project in the workspace looks as if it uses this tool.
    pub is_needed: bool,
    pub found: Result<PathBuf, GateError>,
}

/// The tools that a task dispatched from here, for `workspace`, would get.
pub fn survey_tools(host: &Host, workspace: &Path) -> Vec<ToolReport> {
    let dependencies = gate_snapshot::top_dependency_folders(workspace);
    let python_version = std::fs::read_to_string(workspace.join(".python-version")).ok();
    let project = Project {
        workspace,
        dependencies: dependencies.iter().collect(),
        python_version,
        memo_folder: None,
        programs: Vec::new(),
        source: Source::Workspace,
    };
    let tools = Toolbox::new(host, &project);
    let pytest = tools
        .python()
        .and_then(|python| python.package("pytest").ok_or_else(|| tools.missing("pytest")));
    let python = tools.python().map(|python| python.executable.clone());
    let has = |names: &[&str]| names.iter().any(|name| workspace.join(name).exists());
    let is_python = has(&["pyproject.toml", "setup.py", "requirements.txt", "pytest.ini"]);
    let found = [
        ("python", is_python, python),
        ("pytest", is_python, pytest),
        ("ruff", is_python, tools.find("ruff").ok_or_else(|| tools.missing("ruff"))),
        ("node", has(&["package.json"]), tools.require_installed("node")),
        ("cargo", has(&["Cargo.toml"]), tools.require_installed("cargo")),
        ("go", has(&["go.mod"]), tools.require_installed("go")),
    ];
    found
        .into_iter()
        .map(|(name, is_needed, found)| ToolReport { name, is_needed, found })
        .collect()
}
