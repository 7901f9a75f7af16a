//! A command as data. A language plans one, and the executor runs it.

use gate_sandbox::{Job, ReportChannel};
use gate_snapshot::RelPath;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub const GATE_FOLDER: &str = gate_sandbox::OWN_FOLDER;

pub struct Plan {
    pub argv: Vec<OsString>,
    /// Where it runs. A relative path starts at the suite's folder for tests, and else at the workspace.
    pub directory: Option<PathBuf>,
    /// Read-only files, by their path in the sandbox.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// Paths of the workspace that it must not see.
    pub absent: Vec<RelPath>,
    pub report: ReportChannel,
    /// Its report is all that it prints, so a log for people comes from parsing that.
    pub logs_through_its_report: bool,
    /// Its program starts no other tool, and can do without the sight of them.
    pub starts_no_other_tool: bool,
    /// The contract's own command, where that is what it runs.
    pub shell_line: Option<String>,
    pub(crate) variables: Vec<(OsString, Setting)>,
    pub(crate) caches: Vec<ToolCache>,
}

pub(crate) enum Setting {
    Set(OsString),
    UnlessGiven(OsString),
    AddOption(OsString),
    Unset,
}

/// A folder outside the workspace in which a tool keeps what it has compiled. No delivery's code can add to it.
pub struct ToolCache {
    pub name: &'static str,
    /// Whether the tool notices a change to this file. Only if it notices all does it get what the baseline's run left.
    pub notices: fn(&RelPath) -> bool,
    pub warm_up: Option<WarmUp>,
}

/// A command without the project that fills a cache once for every task.
pub struct WarmUp {
    /// Names the result, and changes with the tool.
    pub key: String,
    pub plan: Box<Plan>,
}

impl ToolCache {
    /// Where commands see the cache of this name.
    pub fn path(name: &str) -> PathBuf {
        Path::new(GATE_FOLDER).join(name)
    }
}

impl Plan {
    pub fn new(program: impl Into<OsString>, report: ReportChannel) -> Self {
        Self {
            argv: vec![program.into()],
            directory: None,
            files: Vec::new(),
            absent: Vec::new(),
            report,
            logs_through_its_report: false,
            starts_no_other_tool: false,
            shell_line: None,
            variables: Vec::new(),
            caches: Vec::new(),
        }
    }

    /// For a command that the contract gives.
    pub fn shell(line: &str) -> Self {
        let mut plan = Self::new("/bin/sh", ReportChannel::None);
        plan.arguments(["-c", line]);
        Self { shell_line: Some(line.to_owned()), ..plan }
    }

    pub fn arguments(&mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) {
        self.argv.extend(arguments.into_iter().map(Into::into));
    }

    /// Adds a read-only file of the gate's own, and returns its path in the sandbox.
    pub fn add_file(&mut self, name: &str, content: impl Into<Vec<u8>>) -> PathBuf {
        let path = Path::new(GATE_FOLDER).join(name);
        self.files.push((path.clone(), content.into()));
        path
    }

    pub fn add_cache(&mut self, cache: ToolCache) {
        self.caches.push(cache);
    }

    pub fn set(&mut self, variable: &str, value: impl Into<OsString>) {
        self.variables.push((variable.into(), Setting::Set(value.into())));
    }

    pub fn set_unless_given(&mut self, variable: &str, value: impl Into<OsString>) {
        self.variables.push((variable.into(), Setting::UnlessGiven(value.into())));
    }

    /// Adds to a variable that holds options, parted by spaces.
    pub fn add_option(&mut self, variable: &str, option: impl Into<OsString>) {
        self.variables.push((variable.into(), Setting::AddOption(option.into())));
    }

    pub fn unset(&mut self, variable: &str) {
        self.variables.push((variable.into(), Setting::Unset));
    }

    /// All but its caches, and what it must not see.
    pub(crate) fn fill_in(&self, job: &mut Job<'_>) {
        (job.argv, job.report) = (self.argv.clone(), self.report);
        job.directory.extend(&self.directory);
        job.view.files.extend_from_slice(&self.files);
        for (variable, setting) in &self.variables {
            let entry = job.environment.entry(variable.clone());
            match setting {
                Setting::Set(value) => entry.or_default().clone_from(value),
                Setting::UnlessGiven(value) => _ = entry.or_insert(value.clone()),
                Setting::AddOption(option) => {
                    let options = entry.or_default();
                    if !options.is_empty() {
                        options.push(" ");
                    }
                    options.push(option);
                }
                Setting::Unset => _ = job.environment.remove(variable),
            }
        }
    }
}
