//! The tools that a task's commands have.

use crate::host::Host;
use crate::task_spec::TaskSpec;
use crate::variables::LOCALE;
use gate_sandbox::Job;
use gate_verdict::{Code, GateError};
use std::any::Any;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Where the project's packages come from.
#[derive(Clone, Copy, PartialEq)]
pub enum PackageSource {
    Workspace,
    Setup,
    /// The workspace is on another machine, and the contract installs nothing.
    Machine,
}

/// What a command is to load, where the project is both in the workspace and installed.
#[derive(Clone, Copy, PartialEq)]
pub enum ProjectAs {
    Sources,
    /// As its users get it.
    Installed,
}

/// What one toolchain has found for a project, such as its interpreter.
pub trait ProjectTools: Any + Send + Sync {
    /// Host paths that the sandbox must show.
    fn shown(&self) -> Vec<PathBuf>;

    /// The folders whose entries are installed packages.
    fn package_folders(&self, tools: &Toolbox) -> Vec<PathBuf>;

    /// A folder of packages that no scan of the workspace may have found.
    fn active_packages(&self) -> Option<&Path> {
        None
    }

    /// Those that every command gets.
    fn variables(&self) -> Vec<(OsString, OsString)> {
        Vec::new()
    }

    /// Those that decide which copy of the project a command loads.
    fn variables_to_load(
        &self,
        _task_spec: &TaskSpec,
        _as: ProjectAs,
    ) -> Vec<(OsString, OsString)> {
        Vec::new()
    }

    /// All that `program` needs to have in sight, if it is known to need no other tool.
    fn needed_by(&self, _program: &Path) -> Option<Vec<PathBuf>> {
        None
    }

    /// The gate error for one of its tools, where it has more to say than that the PATH lacks it.
    fn missing(&self, _name: &str, _tools: &Toolbox) -> Option<GateError> {
        None
    }

    /// Where the tree is a copy at another path, keeps `job` from the live workspace. It may leave files in `marks`.
    fn redirect_to_the_copy(&self, _job: &mut Job<'_>, _task_spec: &TaskSpec, _marks: &Path) {}

    /// The gate error, if a file in `marks` shows that a command has reached for the live workspace all the same.
    fn use_of_the_live_workspace(&self, _marks: &Path) -> Option<GateError> {
        None
    }
}

pub struct Toolbox {
    pub(crate) host: Host,
    pub(crate) path: Vec<PathBuf>,
    /// How many folders at the start of the path are the project's own.
    pub(crate) own_folders: usize,
    pub(crate) shown: Vec<PathBuf>,
    pub(crate) source: PackageSource,
    pub(crate) found: Vec<Box<dyn ProjectTools>>,
    pub(crate) how_to_install: Vec<(&'static str, &'static str)>,
}

impl Toolbox {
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

    pub fn source(&self) -> PackageSource {
        self.source
    }

    /// What the toolchain that gives a `T` has found.
    pub fn found<T: ProjectTools>(&self) -> Option<&T> {
        self.found.iter().find_map(|found| (&**found as &dyn Any).downcast_ref())
    }

    pub(crate) fn package_folders(&self) -> impl Iterator<Item = PathBuf> {
        self.found.iter().flat_map(|found| found.package_folders(self))
    }

    pub(crate) fn environment(&self) -> BTreeMap<OsString, OsString> {
        let variables = self.host.tool_variables().iter();
        let mut environment: BTreeMap<OsString, OsString> =
            variables.map(|(name, value)| (name.into(), value.into())).collect();
        let path = self.path.iter().filter(|folder| std::env::join_paths([folder]).is_ok());
        environment.insert("PATH".into(), std::env::join_paths(path).unwrap_or_default());
        environment.insert("HOME".into(), self.home().into());
        environment.insert(LOCALE.into(), "C.UTF-8".into());
        environment.extend(self.found.iter().flat_map(|found| found.variables()));
        environment
    }

    /// The gate error for a tool that can't be found, with the way to install it.
    pub fn missing(&self, name: &str) -> GateError {
        if let Some(error) = self.found.iter().find_map(|found| found.missing(name, self)) {
            return error;
        }
        let install = match self.how_to_install.iter().find(|(tool, _)| *tool == name) {
            Some((_, how)) => (*how).to_owned(),
            None if self.source != PackageSource::Workspace => {
                "Install it on the machine that judges".to_owned()
            }
            None => format!(
                "Install it in the project's environment or on that PATH (on Debian, try `apt-get install {name}`)"
            ),
        };
        self.not_on_the_path(name, &install)
    }

    /// `install` is a sentence without its full stop.
    pub fn not_on_the_path(&self, name: &str, install: &str) -> GateError {
        let reason = if self.source == PackageSource::Workspace {
            format!("{name} is not in the project's environment or on the dispatcher's PATH")
        } else {
            format!("{name} is not on the PATH of the machine that judges")
        };
        let searched: Vec<String> =
            self.path.iter().map(|folder| folder.display().to_string()).collect();
        GateError::new(Code::ToolMissing, reason, format!("{install}, then try again."))
            .with_evidence(format!("Looked in {}", searched.join(":")))
    }
}

/// The first program of this name in `folders`.
pub fn find_in(folders: &[PathBuf], name: &str) -> Option<PathBuf> {
    let is_program = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    folders.iter().map(|folder| folder.join(name)).find(is_program)
}
