//! What it takes to run one language's commands: its programs, its packages, and what its builds leave behind.

use crate::host::Host;
use crate::packages::{Packages, Written};
use crate::shell::{SimpleCommand, simple_commands};
use crate::task_spec::TaskSpec;
use crate::toolbox::{ProjectTools, Toolbox};
use crate::tree_view::Differences;
use gate_contract::{ReservedVariables, Runner};
use gate_sandbox::Job;
use gate_snapshot::{Baseline, DependencyKind, FileKinds, KnownFiles, RelPath, Tree};
use gate_verdict::GateError;
use std::path::{Path, PathBuf};

/// One language's. Each part is optional, so start from [`Toolchain::NONE`].
pub struct Toolchain {
    /// Its interpreters or compilers. Packages are installed anew when one of these is replaced.
    pub compilers: &'static [&'static str],
    /// The other programs that the gate runs by itself.
    pub programs: &'static [&'static str],
    /// Words of a command that come before the real program.
    pub launchers: &'static [&'static str],
    /// By program: a sentence without its full stop.
    pub how_to_install: &'static [(&'static str, &'static str)],
    /// A workspace with one of these at its top needs the toolchain.
    pub project_files: &'static [&'static str],
    pub files: FileKinds,
    /// A folder with one of these, such as `/opt/tool` for `/opt/tool/bin`, is an installation of it.
    pub installation_marks: &'static [&'static str],
    /// For an installation that no fixed path gives away. It is asked last, since it may have to list a folder.
    pub is_unmarked_installation: fn(&Path) -> bool,
    /// What else the programs in an installation's `bin` need to see.
    pub needed_by_installation: fn(&Path, Toolchains) -> Vec<PathBuf>,
    /// Where it keeps the packages that it has downloaded. Commands see these read-only.
    pub downloads: fn(&Host) -> Vec<PathBuf>,
    /// The same for folders that it writes to even when it only reads them, as to take a lock. What a command writes
    /// there is thrown away. Without overlays they are read-only.
    pub written_downloads: fn(&Host) -> Vec<PathBuf>,
    /// Where a new package shows in a host folder that commands see.
    pub watched: fn(&Path, &TaskSpec) -> Vec<Watched>,
    pub find: Option<FindTools>,
    /// The tools that `gate doctor` lists, where those are more than `compilers`.
    pub list_tools: Option<fn(&Toolbox) -> Vec<ListedTool>>,
    /// The dispatcher's variables that say where its tools are.
    pub tool_variables: &'static [&'static str],
    /// The same, for those that only `find` needs. Commands don't get them.
    pub search_variables: &'static [&'static str],
    /// Those that the gate sets for each command, so that a contract can't pass them on.
    pub command_variables: &'static [&'static str],
    /// Variables that list folders, so that the gate's value and the project's are joined.
    pub path_variables: &'static [&'static str],
    /// Those that services get, unless they are set.
    pub service_variables: &'static [(&'static str, &'static str)],
    pub packages: Option<Packages>,
    pub kept_builds: Option<KeptBuilds>,
    pub installer: Installer,
}

/// A folder, and how many levels of folders below it change when something is installed.
pub type Watched = (PathBuf, u8);

pub type FindTools = fn(&mut ToolSearch<'_>) -> Box<dyn ProjectTools>;

pub type ListedTool = (&'static str, Result<PathBuf, GateError>);

/// What [`Toolchain::find`] has to go by.
pub struct ToolSearch<'a> {
    pub host: &'a Host,
    pub toolchains: Toolchains,
    /// Where this machine has the project's packages.
    pub workspace: &'a Path,
    /// The folder in the workspace that commands are for: a suite's, or the top.
    pub folder: &'a RelPath,
    /// The test runner that the suite names, if it does.
    pub runner: Option<Runner>,
    /// The folder of programs among the project's own packages of this toolchain.
    pub own_programs: Option<&'a Path>,
    /// The PATH's folders outside the workspace.
    pub path: &'a mut Vec<PathBuf>,
    /// Gives the text of the nearest file of this name, in that folder or above it. It may be an ignored one.
    pub read: &'a dyn Fn(&str) -> Option<String>,
    /// Where an answer may be kept for the rest of the task.
    pub task_folder: Option<&'a Path>,
}

/// Which of the files that the baseline's run wrote to the workspace serve later runs.
pub struct KeptBuilds {
    /// A command of the contract sees the kept files only if it runs one of these.
    pub programs: &'static [&'static str],
    pub reusable: for<'a> fn(&BaselineBuild<'a>) -> Vec<&'a RelPath>,
    /// The paths in the folder of kept files that a tree view with these differences must not see.
    pub outdated: fn(&Path, &dyn Tree, &Differences<'_>) -> Vec<PathBuf>,
    /// The folders in it that are best written to in memory.
    pub in_memory: fn(&Path, &dyn Tree, &Differences<'_>) -> Vec<RelPath>,
}

pub struct BaselineBuild<'a> {
    pub baseline: &'a Baseline,
    pub written: &'a Written,
    /// All that the run wrote or removed.
    pub changed: &'a [RelPath],
    /// Everything was built, and from the baseline's own files.
    pub is_whole: bool,
}

/// What the contract's `environment.setup` needs, where it runs this toolchain's installers.
pub struct Installer {
    /// The names of the files that decide what is installed.
    pub lock_files: &'static [&'static str],
    /// Whether a file of another name does.
    pub is_other_lock_file: fn(&RelPath) -> bool,
    /// Files by whose mere presence it finds the project's packages.
    pub package_markers: &'static [&'static str],
    /// Each variable that says where downloads are kept, with a name for that folder.
    pub stores: &'static [(&'static str, &'static str)],
    /// How the names of the variables begin that say where its registry is.
    pub registry_variables: &'static [&'static str],
    /// A line to run first, given the text of the command and of its scripts.
    pub first_line: fn(&str) -> Option<&'static str>,
    /// Adjusts the command. The folder is the one that holds the `stores`.
    pub adjust: fn(&mut Job<'_>, &Host, &Path),
}

impl Toolchain {
    pub const NONE: Self = Self {
        compilers: &[],
        programs: &[],
        launchers: &[],
        how_to_install: &[],
        project_files: &[],
        files: FileKinds::NONE,
        installation_marks: &[],
        is_unmarked_installation: |_| false,
        needed_by_installation: |_, _| Vec::new(),
        downloads: |_| Vec::new(),
        written_downloads: |_| Vec::new(),
        watched: |_, _| Vec::new(),
        find: None,
        list_tools: None,
        tool_variables: &[],
        search_variables: &[],
        command_variables: &[],
        path_variables: &[],
        service_variables: &[],
        packages: None,
        kept_builds: None,
        installer: Installer::NONE,
    };
}

impl Installer {
    pub const NONE: Self = Self {
        lock_files: &[],
        is_other_lock_file: |_| false,
        package_markers: &[],
        stores: &[],
        registry_variables: &[],
        first_line: |_| None,
        adjust: |_, _, _| {},
    };
}

/// Those of every language.
#[derive(Clone, Copy)]
pub struct Toolchains {
    pub list: &'static [&'static Toolchain],
    /// Their `files`, joined.
    pub known_files: &'static KnownFiles,
    pub reserved_variables: &'static ReservedVariables,
}

impl Toolchains {
    pub fn iter(self) -> impl Iterator<Item = &'static Toolchain> {
        self.list.iter().copied()
    }

    /// The entries that each has in one list.
    pub fn all<T: Copy + 'static>(
        self,
        list: fn(&'static Toolchain) -> &'static [T],
    ) -> impl Iterator<Item = T> {
        self.iter().flat_map(list).copied()
    }

    pub fn packages(self) -> impl Iterator<Item = &'static Packages> {
        self.iter().filter_map(|toolchain| toolchain.packages.as_ref())
    }

    pub fn packages_of(self, kind: DependencyKind) -> Option<&'static Packages> {
        self.packages().find(|packages| packages.kind == kind)
    }

    pub fn kept_builds(self) -> impl Iterator<Item = &'static KeptBuilds> {
        self.iter().filter_map(|toolchain| toolchain.kept_builds.as_ref())
    }

    pub fn is_installation(self, prefix: &Path) -> bool {
        if prefix.parent().is_none() {
            return false;
        }
        self.all(|it| it.installation_marks).any(|mark| prefix.join(mark).exists())
            || self.iter().any(|toolchain| (toolchain.is_unmarked_installation)(prefix))
    }

    /// The installation whose `bin` has `program`.
    pub fn installation_around(self, program: &Path) -> Option<PathBuf> {
        program.ancestors().nth(2).filter(|prefix| self.is_installation(prefix)).map(Path::to_owned)
    }

    /// The simple commands of a shell line.
    pub fn commands_in(self, line: &str) -> Vec<SimpleCommand> {
        simple_commands(line, |word| self.all(|it| it.launchers).any(|launcher| launcher == word))
    }

    /// The programs that `line` looks up on the PATH.
    pub fn programs_in(self, line: &str) -> Vec<String> {
        let first_word = line.split_whitespace().next().map(str::to_owned);
        let commands =
            self.commands_in(line).into_iter().filter(|command| !command.changes_the_shell());
        let programs = first_word.into_iter().chain(commands.map(|command| command.program));
        programs.filter(|program| !program.contains(['/', '$', '=', '(', '\'', '"'])).collect()
    }
}
